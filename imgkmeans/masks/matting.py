"""Alpha matting: a mask's soft edge, and the colours that are mixed along it.

A pixel near the outline is a mixture, ``alpha * subject + (1 - alpha) * background``. The two
colours are sampled from the unmixed pixels nearby, as in Wang and Cohen, "Optimized color sampling
for robust matting", 2007.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.filters import Mask, box_mean, dilate, erode, near_outline
from imgkmeans.imaging.resizing import fill_gaps, shrink
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.source import Source
from imgkmeans.masks.edge_profiles import WIDEST_BLUR, blur_reach
from imgkmeans.masks.keying import cut_from_key
from imgkmeans.runtime import inline, kernel, map_blocks

Color = tuple[float, float, float]

NOISE = 3.0  # in levels: a smaller difference in colour says nothing of the mixture
GRAIN_MARGIN = 2.0  # nor does one within this many deviations of the background's own texture
MISFIT_WEIGHT = 2.0  # the higher, the sooner a colour that is no mixture is left as the mask has it
FRINGE = 0.06  # alphas this near 0 or 1 are noise: more gives a cleaner and harder edge

STRAND_REACH = 0.025  # of the image's side: how far hair may stand out from the mask,
LONGEST_STRAND = 48  # up to this many pixels
FAINTEST_STRAND = 16  # levels by which one differs from what lies to both sides
SPARSEST_HAIR = 0.016  # of the pixels around: a lone line is a seam in the background

_ALMOST_HALF = 0.49
_TAPS = 4  # samples to either side of a pixel
_BLOCK_MIXED = 1 << 12
_PAPER_BLOCK = 8  # pixels along the side of the blocks that the paper's colour is taken from
_INSIDE, _UNSURE = 1, 2  # the bits of a pixel's state in the trimap


class Matte(NamedTuple):
    """The pixels near an outline."""

    positions: NDArray[np.intp]  # in the flattened image
    alphas: NDArray[np.float32]  # how much of each is subject
    corrections: NDArray[np.float32]  # (n, 3) levels to add, to take the background out


def soft_edge(source: Source, mask: Mask, ink: bool = False, strands: bool = False) -> Matte:
    """The mixed pixels of all frames. Those in the mask are at least half subject, others less."""
    mattes = [Matte(np.empty(0, np.intp), np.empty(0, np.float32), np.empty((0, 3), np.float32))]
    for frame, (colors, plane) in enumerate(zip(to_rgb8(source), mask, strict=True)):
        if cut_from_key(colors) is not None:  # nothing is mixed
            continue
        reach = 1 if ink else blur_reach(colors, plane)
        matte = unmix_ink(colors, plane) if ink else unmix(colors, plane, reach)
        if strands:
            matte = _with_strands(colors, plane, matte)
        if source.visible is not None:  # beside hidden pixels there is no background to take out
            clear = ~dilate(~source.visible[frame], reach).reshape(-1)[matte.positions]
            matte = Matte(*(column[clear] for column in matte))
        mattes.append(matte._replace(positions=matte.positions + frame * plane.size))
    positions, alphas, corrections = map(np.concatenate, zip(*mattes, strict=True))
    alphas = (alphas - FRINGE) / (1 - 2 * FRINGE)
    inside = mask.reshape(-1)[positions]
    alphas = np.where(inside, alphas.clip(0.5, 1), alphas.clip(0, _ALMOST_HALF))
    return Matte(positions, alphas, corrections)


def _with_strands(colors: NDArray[np.uint8], mask: Mask, edge: Matte) -> Matte:
    """Add to an edge the hair and fur that stand out further from the mask.

    Of what a wide band outside it holds of the subject's colour, only thin lines count that grow
    from the mask in numbers. The rest is shadow, or a background of like colour.
    """
    reach = min(max(round(STRAND_REACH * mask.size**0.5), WIDEST_BLUR), LONGEST_STRAND)
    wide = unmix(colors, mask, reach)
    inside, width = mask.reshape(-1)[wide.positions], 1 + reach // 16
    green = np.ascontiguousarray(colors[..., 1])
    # The top-hat transforms, which leave only what is thin.
    lines = green - dilate(erode(green, width), width) > FAINTEST_STRAND
    lines |= erode(dilate(green, width), width) - green > FAINTEST_STRAND
    strands = np.zeros_like(mask)
    strands.reshape(-1)[wide.positions] = (wide.alphas > 2 * FRINGE) & ~inside
    strands &= lines
    parts = find_components(strands | dilate(mask, 1), diagonal=True)
    strands &= parts.paint(parts.holding(mask))
    crowding = box_mean(shrink((strands & ~dilate(mask, width)).astype(np.float32), reach), 1)
    rows, columns = np.divmod(wide.positions, mask.shape[1])
    crowded = crowding[rows // reach, columns // reach] > SPARSEST_HAIR
    alphas = wide.alphas * (strands.reshape(-1)[wide.positions] & crowded)
    near = wide.positions.searchsorted(edge.positions)
    kept = inside[near] | (edge.alphas >= alphas[near])
    alphas[near[kept]], wide.corrections[near[kept]] = edge.alphas[kept], edge.corrections[kept]
    mixed = alphas > 0
    mixed[near] = True
    return Matte(wide.positions[mixed], alphas[mixed], wide.corrections[mixed])


def unmix(colors: NDArray[np.uint8], mask: Mask, reach: int) -> Matte:
    """Work out the mixtures within `reach` pixels of the outline, in an RGB image."""
    unsure = near_outline(mask, reach)
    positions = np.flatnonzero(unsure)
    trimap = unsure.view(np.uint8)
    trimap *= _UNSURE
    trimap += mask
    alphas, corrections = np.empty(len(positions), np.float32), np.empty((len(positions), 3), "f4")
    stride = (reach + 1) // 2

    def unmix_block(at: slice) -> None:
        _unmix(colors, trimap, stride, positions[at], alphas[at], corrections[at])

    map_blocks(unmix_block, len(positions), _BLOCK_MIXED)
    return Matte(positions, alphas, corrections)


def unmix_ink(colors: NDArray[np.uint8], mask: Mask) -> Matte:
    """Work out the mixtures along strokes, which are too thin to have unmixed pixels to sample.

    Only the paper is taken out of a pixel, so each ink keeps its hue and a stroke's middle is kept.
    """
    positions, inked = np.flatnonzero(near_outline(mask, 1)), dilate(mask, 1)
    rows, columns = np.divmod(positions, mask.shape[1])
    shares = shrink((~inked).astype(np.float32), _PAPER_BLOCK)
    means = shrink(colors * ~inked[..., None], _PAPER_BLOCK) / shares.clip(0.25)[..., None]
    paper = np.dstack([fill_gaps(means[..., channel], shares >= 0.25) for channel in range(3)])
    tints = colors[rows, columns] - paper[rows // _PAPER_BLOCK, columns // _PAPER_BLOCK]
    strengths = np.zeros(mask.shape, np.uint8)
    strengths[rows, columns] = own = abs(tints).max(1).clip(0, 255)
    alphas = (own / dilate(strengths, 1)[rows, columns].clip(1)).clip(0, 1)
    shown = np.where(mask[rows, columns], alphas.clip(0.5), alphas.clip(FRINGE, _ALMOST_HALF))
    return Matte(positions, alphas, tints * (1 / shown - 1)[:, None])


def snap(colors: NDArray[np.uint8], mask: Mask, reach: int) -> None:
    """Move the outline, by up to `reach` pixels, to where the mixture is even."""
    matte = unmix(colors, mask, reach)
    mask.reshape(-1)[matte.positions] = matte.alphas > 0.5


@kernel
def _unmix(
    colors: np.ndarray,
    trimap: np.ndarray,
    stride: int,
    positions: np.ndarray,
    alphas: np.ndarray,
    corrections: np.ndarray,
) -> None:
    """Project each colour on the line between the two sides' colours nearby.

    Where that line is short, or the colour lies far from it, the mask's own coverage counts more.
    """
    outside, inside = np.uint8(0), np.uint8(_INSIDE)  # each literal would get its own builds
    for at in range(len(positions)):
        y, x = divmod(positions[at], trimap.shape[1])
        background, noise, has_background = _local_mean(colors, trimap, y, x, stride, outside)
        subject, _, has_subject = _local_mean(colors, trimap, y, x, stride, inside)
        if not has_background:
            rough = subject if has_subject else _color(colors, y, x)
            background = _purest_color(colors, trimap, y, x, outside, rough)
        if not has_subject:
            subject = _purest_color(colors, trimap, y, x, inside, background)
        span, offset = _minus(subject, background), _minus(_color(colors, y, x), background)
        contrast = _dot(span, span) + 1e-6
        share = _dot(offset, span) / contrast
        misfit = _dot(offset, offset) - max(share, 0) ** 2 * contrast
        if share < 0.5 and share**2 * contrast < GRAIN_MARGIN**2 * noise:
            share = 0.0
        uncertainty = (MISFIT_WEIGHT * (misfit + noise) + 3 * NOISE**2) / contrast
        trust = 1 / (1 + uncertainty**2)
        alpha = trust * min(max(share, 0), 1) + (1 - trust) * _coverage(trimap, y, x)
        alphas[at] = alpha
        # Exact unmixing would divide the misfit by alpha and magnify noise, so it is faded instead.
        for channel in range(3):
            leftover = offset[channel] - alpha * span[channel]
            corrections[at, channel] = (1 - alpha) * (span[channel] - leftover)


@kernel
def _local_mean(
    colors: np.ndarray, trimap: np.ndarray, y: int, x: int, stride: int, state: np.uint8
) -> tuple[Color, float, bool]:
    """The mean and variance of the colours nearby in a trimap state, and whether any is."""
    height, width = trimap.shape
    red = green = blue = squares = total = 0.0
    for down in range(-_TAPS, _TAPS + 1):
        row = min(max(y + down * stride, 0), height - 1)
        for across in range(-_TAPS, _TAPS + 1):
            column = min(max(x + across * stride, 0), width - 1)
            if trimap[row, column] == state:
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
def _purest_color(
    colors: np.ndarray, trimap: np.ndarray, y: int, x: int, side: np.uint8, other: Color
) -> Color:
    """For a part so thin that all its pixels are mixed: its colour least like the other side."""
    height, width = trimap.shape
    best, greatest = other, -1.0
    for row in range(max(y - _TAPS, 0), min(y + _TAPS + 1, height)):
        for column in range(max(x - _TAPS, 0), min(x + _TAPS + 1, width)):
            if trimap[row, column] & _INSIDE == side:
                color = _color(colors, row, column)
                offset = _minus(color, other)
                if _dot(offset, offset) > greatest:
                    best, greatest = color, _dot(offset, offset)
    return best


@kernel
def _coverage(trimap: np.ndarray, y: int, x: int) -> float:
    """The mask, slightly blurred."""
    height, width = trimap.shape
    count = 0
    for row in range(y - 1, y + 2):
        for column in range(x - 1, x + 2):
            count += trimap[min(max(row, 0), height - 1), min(max(column, 0), width - 1)] & _INSIDE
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
