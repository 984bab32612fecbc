"""How each pixel compares with the subject's colours and the background's: the refiner's input.

A pixel near the outline is a mixture, ``alpha * subject + (1 - alpha) * background``. Given a guess
at alpha, the two colours are the means of the unmixed pixels nearby, carried across the outline by
pull-push interpolation (Gortler, Grzeszczuk, Szeliski and Cohen, "The lumigraph", 1996).
"""

from math import isqrt

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.interpolation import Grid
from imgkmeans.imaging.resizing import shrink
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH, Lanes

Colors = NDArray[np.uint8]  # (height, width, 3)
Opacity = NDArray[np.uint8]  # alpha, from 0 to 255

# The weights in `refiner.npz` hold for these values only.
CHANNELS = 12
BLOCK = 4  # pixels along the side of the blocks that the means are taken in
SPARSE = 0.1  # a block with this share of unmixed pixels takes half of its mean from further away
NOISE = 3.0  # the least standard deviation of either side's colours, in levels
BINS = 32  # of the colour histograms, along each channel

_PURITY = np.linspace(0, 1, 256, dtype=np.float32) ** 12  # by opacity: a pixel's weight as subject
_SAMPLES = 1 << 15  # pixels that the histograms are taken from
# A block's vector holds red, green, blue, their squared length and the weight, for each side.
_SUBJECT, _BACKGROUND, _SQUARE, _WEIGHT = 0, 8, 3, 4


def color_counts(colors: Colors, opacity: Opacity) -> NDArray[np.float32]:
    """Smoothed colour histograms of the subject and the background, each with a sum of 1."""
    step = 1 + isqrt(opacity.size // _SAMPLES)
    red, green, blue = (colors[::step, ::step] // (256 // BINS)).reshape(-1, 3).T.astype(np.intp)
    bins, alphas = (red * BINS + green) * BINS + blue, opacity[::step, ::step].reshape(-1)
    weights = _PURITY.take(alphas), _PURITY.take(~alphas)
    counts = np.array([np.bincount(bins, side, BINS**3) for side in weights], np.float32)
    for stride in 1, BINS, BINS**2:  # a binomial blur along blue, green and red
        pairs = counts[:, stride:] + counts[:, :-stride]
        counts[:, :-stride] += pairs
        counts[:, stride:] += pairs
    return counts / (counts.sum(1, keepdims=True) + 1e-6)


def local_means(colors: Colors, opacity: Opacity) -> NDArray:
    """For each block, the mean colour and the mean squared colour of either side nearby."""
    levels = [np.zeros((*(-(-side // BLOCK) for side in opacity.shape), WIDTH), np.float32)]
    _sum_blocks(colors, opacity, _PURITY, levels[0])
    while levels[-1].size > WIDTH:
        levels.append(2 * shrink(levels[-1], 2))  # doubled, so that sparse samples count more
    sides = levels.pop().reshape(2, -1)
    sides += 1e-6 * sides.sum(0)  # a side that is absent takes the other's colour
    means = (sides / sides[:, _WEIGHT, None]).reshape(1, 1, WIDTH)
    for level in reversed(levels):
        _push(means, level)
        means = level
    return means


def input_channels(
    colors: Colors, opacity: Opacity, hints: NDArray[np.int8], counts: NDArray, kind: float
) -> NDArray[np.float32]:
    """The refiner's input, as (height, width, CHANNELS), each within -2 and 2.

    The channels are the guess; the pixel's place on the line between the two means; fine detail in
    brightness; red, green and blue; the distance from either mean, against that side's spread; the
    means' contrast; which side the colour is commoner on, by `counts`; the hints; and the `kind`.
    """
    channels = np.empty((*opacity.shape, CHANNELS), np.float32)
    means, line = local_means(colors, opacity), np.empty((opacity.shape[1], WIDTH), np.float32)
    _write_channels(colors, opacity, hints, counts, np.float32(kind), means, line, channels)
    return channels


def subject_colors(colors: Colors, opacity: Opacity, positions: NDArray[np.intp]) -> NDArray:
    """The colours at some flat positions, as (n, 3) levels, with the background taken out.

    Forte and Pitié, "Approximate fast foreground colour estimation", 2021.
    """
    rows, columns = np.divmod(positions.astype(np.int32), opacity.shape[1])
    means = Grid(local_means(colors, opacity), (1 / BLOCK, 1 / BLOCK)).at(rows, columns)
    subject, background = means[:, _SUBJECT : _SUBJECT + 3], means[:, _BACKGROUND : _BACKGROUND + 3]
    alphas = opacity.take(positions)[:, None] / np.float32(255)
    misfits = colors.reshape(-1, 3).take(positions, 0) - (
        alphas * subject + (1 - alphas) * background
    )
    # Exact unmixing would divide the misfit by alpha, which magnifies every error.
    return subject + alphas * misfits


@kernel
def _sum_blocks(colors: Colors, opacity: Opacity, purity: np.ndarray, out: np.ndarray) -> None:
    for y in range(opacity.shape[0]):
        for x in range(opacity.shape[1]):
            block = out[y // BLOCK, x // BLOCK]
            for side in range(0, WIDTH, _BACKGROUND):
                alpha = abs(np.int64(opacity[y, x]) - 255 * (side == _BACKGROUND))
                if alpha > 64:  # saves time: below this the weight is next to nothing
                    weight = purity[alpha] / np.float32(BLOCK**2)
                    for at in range(3):
                        share = weight * colors[y, x, at]
                        block[side + at] += share
                        block[side + _SQUARE] += share * colors[y, x, at]
                    block[side + _WEIGHT] += weight


@kernel
def _push(coarse: np.ndarray, fine: np.ndarray) -> None:
    """Turn sums into means, blending in the coarser means where a block has little weight."""
    for y in range(fine.shape[0]):
        for x in range(fine.shape[1]):
            at = (y * fine.shape[1] + x) * WIDTH
            subject = lanes.splat(fine[y, x, _SUBJECT + _WEIGHT])
            background = lanes.splat(fine[y, x, _BACKGROUND + _WEIGHT])
            weights = lanes.where(lanes.numbers() < _BACKGROUND, subject, background)
            sums = lanes.load(fine, at) + _interpolated(coarse, 2, y, x) * SPARSE
            lanes.store(fine, at, sums / (weights + SPARSE))


@kernel
def _write_channels(
    colors: Colors,
    opacity: Opacity,
    hints: np.ndarray,
    counts: np.ndarray,
    kind: np.float32,
    means: np.ndarray,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    height, width = opacity.shape
    for y in range(height):
        above, below = colors[max(y - 1, 0)], colors[min(y + 1, height - 1)]
        for x in range(width):  # a separate loop, or the next would stall on each store
            lanes.store(line, x * WIDTH, _interpolated(means, BLOCK, y, x))
        for x in range(width):
            here = line[x]
            left, right = colors[y, max(x - 1, 0)], colors[y, min(x + 1, width - 1)]
            contrast = along = to_subject = to_background = detail = 0.0
            subject_spread, background_spread = here[_SQUARE], here[_BACKGROUND + _SQUARE]
            channels, place = out[y, x], np.int64(0)
            for at in range(3):
                value = np.int64(colors[y, x, at])
                subject, background = here[_SUBJECT + at], here[_BACKGROUND + at]
                contrast += (subject - background) ** 2
                along += (value - background) * (subject - background)
                to_subject += (value - subject) ** 2
                to_background += (value - background) ** 2
                subject_spread -= subject * subject
                background_spread -= background * background
                detail += 4.0 * value - above[x, at] - below[x, at] - left[at] - right[at]
                place = place * BINS + value // (256 // BINS)
                channels[3 + at] = value / 64 - 2
            as_subject, as_background = counts[0, place], counts[1, place]
            channels[0] = opacity[y, x] / 127.5 - 1
            channels[1] = min(max((2 * along - contrast) / (contrast + 3 * NOISE**2), -2), 2)
            channels[2] = 2 * detail / (abs(detail) + 200)
            channels[6] = _ratio(to_subject, max(subject_spread, 0) + 3 * NOISE**2)
            channels[7] = _ratio(to_background, max(background_spread, 0) + 3 * NOISE**2)
            channels[8] = _ratio(contrast, max(background_spread, 0) * 4 + 2500)
            channels[9] = (as_subject - as_background) / (as_subject + as_background + 1e-5)
            channels[10] = hints[y, x]
            channels[11] = kind


@inline
def _ratio(square: float, usual: float) -> float:
    """The ratio of two distances, both given squared, mapped to the range from -2 to 2."""
    ratio = np.sqrt(np.float32(square) / np.float32(usual))
    return 2 * (ratio - 1.5) / (ratio + 1.5)


@inline
def _interpolated(blocks: np.ndarray, side: int, y: int, x: int) -> Lanes:
    """The blocks' vector at a pixel, by bilinear interpolation."""
    rows, columns, _ = blocks.shape
    down, across = max((y + 0.5) / side - 0.5, 0.0), max((x + 0.5) / side - 0.5, 0.0)
    top, left = int(down), int(across)
    at = (top * columns + left) * WIDTH
    right, below = WIDTH * (left + 1 < columns), WIDTH * columns * (top + 1 < rows)
    upper, lower = lanes.load(blocks, at), lanes.load(blocks, at + below)
    upper += (lanes.load(blocks, at + right) - upper) * (across - left)
    lower += (lanes.load(blocks, at + below + right) - lower) * (across - left)
    return upper + (lower - upper) * (down - top)
