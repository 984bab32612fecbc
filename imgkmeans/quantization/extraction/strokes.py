"""The inks of thin lettering and lines on a plain ground, of which no pixel may be pure.

Soft edges and JPEG spread an ink over the pixels around it, but keep its total. So the mean of a
block differs from the ground colour in the direction of the ink. How far the ink lies in that
direction is read from luma, which JPEG keeps sharp.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.blends import blended
from imgkmeans.core.mean_shift import Density
from imgkmeans.core.points import from_rows
from imgkmeans.core.search.nearest import nearest
from imgkmeans.imaging.color import JPEG_LUMA
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.imaging.sampling import spread_positions, spread_sample
from imgkmeans.quantization.appearance import OPAQUE, opacity, over_black_and_white
from imgkmeans.quantization.fitting.flat_colors import is_graphic, solid_fills
from imgkmeans.quantization.fitting.histogram import Histogram
from imgkmeans.quantization.keys import keys_of

_BLOCK = 8  # pixels across: wide enough to hold a stroke's smear, and seldom two inks
_MOST_BLOCKS = 1500  # if more blocks have marks, a sample of them is used
_LEAST_GROUND = 0.55  # the share of the image that has the ground's colour

# The colours that a histogram gives for lines are only noise if under `_LEAST_EXACT` of their
# weight has exactly those colours, or if over `_MOST_ALIKE` of them are close to another of them.
_LEAST_EXACT, _MOST_ALIKE = 0.04, 0.6

# Pale lines are looked for in blocks around some of the soft pixels among a sample of the image.
_PROBES, _LINE_BLOCKS = 1 << 14, 200
_LEAST_LINE, _LEAST_LINE_BLOCKS = 0.1, 8  # the share and the number of blocks that must agree

# Distances in sRGB, from 0 to 1.
_NOISE = 0.06
_SAME_INK = 0.2

_SAME_DIRECTION = 0.17  # radians
_PLATEAU = 0.87  # if many pixels have this share of the strongest one's ink, its excess is ringing
_PUREST = 0.8  # the quantile of an ink's blocks at which their strongest pixels are pure ink
_LEAST_LUMA = 0.15  # the share of luma in an ink's direction, for luma to measure its strength

# Shares of the blocks with marks.
_LEAST_INK = 0.03  # for one ink
_MOST_STRAYS = 0.1  # if inks and fills leave more unexplained, it is a photo or a gradient


class _Marks(NamedTuple):
    """The blocks that hold something besides the ground."""

    pixels: np.ndarray  # (n, pixels, 3) offsets from the ground
    means: np.ndarray
    area: float  # of the image that each stands for, in pixels


def are_clean(solids: Histogram, histogram: Histogram) -> bool:
    """Whether a histogram's solid colours are few, and its lines have exact colours, not noise."""
    if not is_graphic(solids):
        return False
    lines = solids.take(np.flatnonzero(solids.flat == 0))
    exact = histogram.weights[np.isin(keys_of(histogram.colors), keys_of(lines.colors))].sum()
    colors = to_depth(lines.colors[:, :3], np.float32)
    alike = (np.linalg.norm(colors[:, None] - colors, axis=2) < _SAME_INK).sum(1) > 1
    return exact >= _LEAST_EXACT * lines.weights.sum() and alike.sum() <= _MOST_ALIKE * len(lines)


def with_pale_lines(solids: Histogram, pixels: np.ndarray) -> Histogram:
    """Add the colours of lines that pass for blends, as those of grey text beside black do.

    Around a soft edge, the lightest and the darkest pixels have solid colours. Around such a line,
    one of them has the line's.
    """
    known, rows = to_depth(solids.colors[:, :3], np.float32), pixels.reshape(-1, pixels.shape[-1])

    def are_new(colors: np.ndarray) -> np.ndarray:
        distances = nearest(from_rows(to_depth(colors[:, :3], np.float32)), known)[1]
        return (distances > _SAME_INK**2) & (opacity(colors) == OPAQUE)

    probes = spread_positions(len(rows), _PROBES)
    soft = probes[are_new(to_rgba(rows[probes]))]
    if len(soft) < _LEAST_LINE_BLOCKS:
        return solids
    extremes = _plateaus(pixels, at := spread_sample(soft, _LINE_BLOCKS))
    extremes, area = extremes[are_new(extremes)], len(rows) / len(probes) * len(soft) / len(at)
    colors = to_depth(extremes[:, :3], np.float32)
    gaps = np.linalg.norm(colors[:, None] - colors, axis=2)
    votes = np.maximum(1 - gaps / _NOISE, 0).sum(1) * blended(colors, known, _NOISE)
    while votes.max(initial=0) >= max(_LEAST_LINE_BLOCKS, _LEAST_LINE * len(at)):
        best = [votes.argmax()]
        line = Histogram(extremes[best], area * votes[best], np.zeros(1))
        solids = Histogram.join([solids, line])
        votes[gaps[best[0]] < _SAME_INK] = 0
    return solids


def _plateaus(pixels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The darkest and the lightest colour of the block around each position, if many share it.

    That leaves out a line thinner than a pixel, whose shade varies along it.
    """
    height, width, channels = pixels.shape
    y, x = np.divmod(positions[:, None], width)
    down, across = np.indices((_BLOCK + 1,) * 2).reshape(2, -1) - _BLOCK // 2
    blocks = (y + down).clip(0, height - 1) * width + (x + across).clip(0, width - 1)
    around = to_rgba(pixels.reshape(-1, channels).take(blocks.ravel(), 0))
    lumas = np.einsum("nc,c->n", over_black_and_white(around)[1], JPEG_LUMA)
    order = lumas.reshape(blocks.shape).argsort(1, kind="stable")
    order += len(down) * np.arange(len(order))[:, None]
    ends = np.vstack([order[:, : _BLOCK + 1], order[:, -_BLOCK - 1 :]])
    return around[ends[np.ptp(lumas[ends], axis=1) < _NOISE, _BLOCK // 2]]


def fills_and_inks(pixels: np.ndarray, histogram: Histogram) -> Histogram | None:
    """The few colours of opaque pixels (height, width, channels); None if they are no drawing."""
    fills = solid_fills(histogram)
    if not len(fills):
        return None
    flat, colors = (to_depth(each.colors[:, :3], np.float32) for each in (fills, histogram))
    ground = flat[0]
    solids, offsets = flat - ground, from_rows(colors - ground, histogram.weights)
    is_ground = nearest(offsets, solids[:1])[1] < _SAME_INK**2
    if offsets.total(is_ground) < _LEAST_GROUND * histogram.weights.sum():
        return None
    marks = _find_marks(pixels, fills.colors[0])
    is_thin = _have(marks.pixels, solids[:1], _SAME_INK).any(1)
    if not is_thin.any():
        return None
    areas = []
    for estimate, coverage in _inks(marks.pixels[is_thin], marks.means[is_thin]):
        ink = estimate.clip(-ground, 1 - ground)
        if len(solids) == 1 or not blended(ink[None], solids, _SAME_INK)[0]:
            solids = np.vstack([solids, ink])
            areas.append(coverage * marks.area)
    is_filled = _have(marks.pixels, solids, 2 * _NOISE).mean(1) > 0.5
    is_explained = (is_thin | is_filled) & blended(marks.means, solids, _NOISE)
    if is_explained.mean() < 1 - _MOST_STRAYS:
        return None
    weights = offsets.masses(nearest(offsets, solids)[0], len(solids))[: len(fills)]
    inks = to_rgba(to_depth((ground + solids[len(fills) :]).clip(0, 1), fills.colors.dtype))
    found = Histogram(inks, np.array(areas), np.zeros(len(areas)))
    return Histogram.join([Histogram(fills.colors, weights, fills.flat), found])


def _find_marks(pixels: np.ndarray, ground: np.ndarray) -> _Marks:
    """A sample of the blocks that differ from the ground by more than noise."""
    down, across, channels = pixels.shape[0] // _BLOCK, pixels.shape[1] // _BLOCK, pixels.shape[2]
    whole = pixels[: down * _BLOCK, : across * _BLOCK]
    rows = whole.reshape(down, _BLOCK, across * _BLOCK * channels)
    plain = np.tile(ground[[0, 1, 2, 3] if channels > 2 else [0, 3]][:channels], across * _BLOCK)
    differs = (rows.min(1) != plain) | (rows.max(1) != plain)
    places = np.argwhere(differs.reshape(down, across, _BLOCK * channels).any(2))
    y, x = np.random.default_rng(0).permutation(places)[:_MOST_BLOCKS].T
    blocks = rows.reshape(down, _BLOCK, across, _BLOCK, channels)[y, :, x]
    colors = to_rgba(blocks.reshape(len(y), _BLOCK**2, channels))[..., :3]
    offsets = to_depth(colors, np.float32) - to_depth(ground[:3], np.float32)
    offsets = offsets[abs(offsets).max((1, 2), initial=0) > 2 * _NOISE]
    return _Marks(offsets, offsets.mean(1), _BLOCK**2 * len(places) / max(len(y), 1))


def _have(blocks: np.ndarray, colors: np.ndarray, reach: float) -> np.ndarray:
    """Which pixels of each block are within reach of one of the colours."""
    if not len(blocks):
        return np.zeros(blocks.shape[:2], bool)
    return nearest(from_rows(blocks.reshape(-1, 3)), colors)[1].reshape(len(blocks), -1) < reach**2


def _inks(blocks: np.ndarray, means: np.ndarray) -> list[tuple[np.ndarray, float]]:
    """Each ink's offset from the ground, and how many whole blocks it would cover."""
    lengths = np.linalg.norm(means, axis=1) + 1e-9
    directions = from_rows(means / lengths[:, None], np.sqrt(lengths))
    peaks = Density(directions, _SAME_DIRECTION).peaks().centers
    labels, distances = nearest(directions, peaks)
    inks = []
    for label in range(len(peaks)):
        own = (labels == label) & (distances < _SAME_DIRECTION**2)
        if own.mean() < _LEAST_INK:
            continue
        offset = means[own].sum(0)
        direction, luma = offset / np.linalg.norm(offset), np.array(JPEG_LUMA, np.float32)
        measure = luma / (direction @ luma) if abs(direction @ luma) > _LEAST_LUMA else direction
        levels = np.sort(blocks[own] @ measure)
        tips, bodies = np.quantile(levels[:, [-1, -_BLOCK]], _PUREST, axis=0)
        extent = bodies if bodies > _PLATEAU * tips else tips
        inks.append((direction * extent, float(np.linalg.norm(offset) / extent)))
    return inks
