"""Pixels near a mask's outline, as mixtures of the two sides' colours nearby."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.filters import Mask, near_outline
from imgkmeans.runtime import inline, kernel, map_blocks

WIDEST_BLUR = 8  # pixels to either side of the outline that a soft edge may take
SIDE_PER_BLUR = 700  # a small image gets less: what goes on changing there is texture
SETTLED = 0.93  # an edge ends where this much of its step is done: more is softer and noisier
NOISE = 3.0  # in levels: a smaller difference in colour says nothing of the mixture
GRAIN_MARGIN = 2.0  # nor does one within this many deviations of the background's own texture
MISFIT_WEIGHT = 2.0  # the higher, the sooner a colour that is no mixture is left as the mask has it

_TAPS = 4  # samples to either side of a pixel
_BLOCK = 1 << 12
_PROBES = 2000
_INSIDE, _UNSURE = 1, 2  # the bits of a pixel's state


class Matte(NamedTuple):
    """The pixels near an outline."""

    positions: NDArray[np.intp]  # in the flattened image
    alphas: NDArray[np.float32]  # how much of each is subject
    corrections: NDArray[np.float32]  # (n, 3) levels to add, to take the background out


def unmix(colors: NDArray[np.uint8], mask: Mask, reach: int) -> Matte:
    """Work out the mixtures within `reach` pixels of the outline, in an RGB image."""
    unsure = near_outline(mask, reach)
    positions = np.flatnonzero(unsure)
    states = unsure.view(np.uint8)
    states *= _UNSURE
    states += mask
    alphas, corrections = np.empty(len(positions), np.float32), np.empty((len(positions), 3), "f4")
    stride = (reach + 1) // 2

    def unmix_block(at: slice) -> None:
        _unmix(colors, states, stride, positions[at], alphas[at], corrections[at])

    map_blocks(unmix_block, len(positions), _BLOCK)
    return Matte(positions, alphas, corrections)


def snap(colors: NDArray[np.uint8], mask: Mask, reach: int) -> None:
    """Move the outline, by up to `reach` pixels, to where the mixture is even."""
    matte = unmix(colors, mask, reach)
    mask.reshape(-1)[matte.positions] = matte.alphas > 0.5


def edge_steps(colors: NDArray[np.uint8], mask: Mask) -> NDArray:
    """The mean change in colour across the outline, from 1, 2, ... pixels to either side of it."""
    sizes, offsets = [np.empty((0, WIDEST_BLUR + 1))], np.arange(WIDEST_BLUR + 1)
    for image, inside in (colors, mask), (colors.swapaxes(0, 1), mask.T):
        skip = 1 + len(inside) // 256
        found = np.argwhere(inside[::skip, 1:] != inside[::skip, :-1])
        rows, columns = found[:: 1 + len(found) // _PROBES].T[..., None]
        before = image[rows * skip, np.maximum(columns - offsets, 0)]
        after = image[rows * skip, np.minimum(columns + 1 + offsets, inside.shape[1] - 1)]
        sizes.append(abs(after.astype(np.int16) - before).max(-1))
    steps = np.concatenate(sizes)
    return steps.sum(0) / max(len(steps), 1)


def blur_reach(colors: NDArray[np.uint8], mask: Mask) -> int:
    """How many pixels to either side of the outline are mixtures."""
    steps = edge_steps(colors, mask)
    settled = np.append(steps[:-1] >= SETTLED * steps[1:], True)
    return min(int(settled.argmax()) + 1, WIDEST_BLUR, 3 + max(mask.shape) // SIDE_PER_BLUR)


@kernel
def _unmix(
    colors: np.ndarray,
    states: np.ndarray,
    stride: int,
    positions: np.ndarray,
    alphas: np.ndarray,
    corrections: np.ndarray,
) -> None:
    outside, inside = np.uint8(0), np.uint8(_INSIDE)  # each literal would get its own builds
    for at in range(len(positions)):
        y, x = divmod(positions[at], states.shape[1])
        back, noise, back_known = _mean(colors, states, y, x, stride, outside)
        front, _, front_known = _mean(colors, states, y, x, stride, inside)
        if not back_known:
            rough = front if front_known else _color(colors, y, x)
            back = _farthest(colors, states, y, x, outside, rough)
        if not front_known:
            front = _farthest(colors, states, y, x, inside, back)
        span, offset = _minus(front, back), _minus(_color(colors, y, x), back)
        contrast = _dot(span, span) + 1e-6
        share = _dot(offset, span) / contrast
        misfit = _dot(offset, offset) - max(share, 0) ** 2 * contrast
        if share < 0.5 and share**2 * contrast < GRAIN_MARGIN**2 * noise:
            share = 0.0
        doubt = (MISFIT_WEIGHT * (misfit + noise) + 3 * NOISE**2) / contrast
        trust = 1 / (1 + doubt**2)
        alpha = trust * min(max(share, 0), 1) + (1 - trust) * _coverage(states, y, x)
        alphas[at] = alpha
        # Exact unmixing divides the misfit by alpha, and with it the noise; this fades it instead.
        for channel in range(3):
            leftover = offset[channel] - alpha * span[channel]
            corrections[at, channel] = (1 - alpha) * (span[channel] - leftover)


Color = tuple[float, float, float]


@kernel
def _mean(
    colors: np.ndarray, states: np.ndarray, y: int, x: int, stride: int, state: np.uint8
) -> tuple[Color, float, bool]:
    """The mean and variance of the colours nearby that are in a state, and whether any is."""
    height, width = states.shape
    red = green = blue = squares = total = 0.0
    for down in range(-_TAPS, _TAPS + 1):
        row = min(max(y + down * stride, 0), height - 1)
        for across in range(-_TAPS, _TAPS + 1):
            column = min(max(x + across * stride, 0), width - 1)
            if states[row, column] == state:
                weight = 1 / (1 + down * down + across * across) ** 2
                color = _color(colors, row, column)
                red += weight * color[0]
                green += weight * color[1]
                blue += weight * color[2]
                squares += weight * _dot(color, color)
                total += weight
    if total == 0:
        return (0.0, 0.0, 0.0), 0.0, False
    mean = red / total, green / total, blue / total
    return mean, squares / total - _dot(mean, mean), True


@kernel
def _farthest(
    colors: np.ndarray, states: np.ndarray, y: int, x: int, side: np.uint8, other: Color
) -> Color:
    """The purest colour of a part too thin for sure pixels: the one least like the other side."""
    height, width = states.shape
    best, greatest = other, -1.0
    for row in range(max(y - _TAPS, 0), min(y + _TAPS + 1, height)):
        for column in range(max(x - _TAPS, 0), min(x + _TAPS + 1, width)):
            if states[row, column] & _INSIDE == side:
                color = _color(colors, row, column)
                offset = _minus(color, other)
                if _dot(offset, offset) > greatest:
                    best, greatest = color, _dot(offset, offset)
    return best


@kernel
def _coverage(states: np.ndarray, y: int, x: int) -> float:
    """The mask, slightly blurred."""
    height, width = states.shape
    count = 0
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            count += states[min(max(row, 0), height - 1), min(max(column, 0), width - 1)] & _INSIDE
    return count / 9


@inline
def _color(colors: np.ndarray, y: int, x: int) -> Color:
    return float(colors[y, x, 0]), float(colors[y, x, 1]), float(colors[y, x, 2])


@inline
def _minus(one: Color, other: Color) -> Color:
    return one[0] - other[0], one[1] - other[1], one[2] - other[2]


@inline
def _dot(one: Color, other: Color) -> float:
    return one[0] * other[0] + one[1] * other[1] + one[2] * other[2]
