"""The inks of thin lettering and lines on a plain ground, of which no pixel may be pure.

Soft edges and JPEG spread an ink over its neighbours, but keep its sum. So a block's mean offset
from the ground points toward the ink, and its luma, which JPEG keeps sharp, tells how far that is.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.modes import blended
from imgkmeans.core.nearest import nearest
from imgkmeans.core.peaks import Density
from imgkmeans.core.points import from_rows
from imgkmeans.imaging.color import JPEG_LUMA
from imgkmeans.imaging.depth import to_depth, to_rgba
from imgkmeans.quantization.flat_colors import solid_fills
from imgkmeans.quantization.histogram import Histogram

_BLOCK = 8  # pixels across: wide enough to hold a stroke's smear, and seldom two inks
_MOST_BLOCKS = 1500  # with marks, of which the rest are a sample
_LEAST_GROUND = 0.35  # of the image, in flat patches

# Distances in sRGB, from 0 to 1.
_NOISE = 0.06
_SAME_INK = 0.2

_SAME_DIRECTION = 0.17  # radians
_PUREST = 0.8  # the quantile of an ink's blocks that shows it whole; beyond lies ringing
_LEAST_LUMA = 0.15  # of an offset's length, for luma to measure it

# Shares of the blocks with marks.
_LEAST_INK = 0.03
_MOST_STRAYS = 0.1  # that strokes and fills do not explain; more is a photo or a gradient


class _Marks(NamedTuple):
    """The blocks that hold something besides the ground."""

    pixels: np.ndarray  # (n, pixels, 3) offsets from the ground
    means: np.ndarray
    area: float  # of the image that each stands for, in pixels


def fills_and_inks(pixels: np.ndarray, histogram: Histogram) -> Histogram | None:
    """The few colours of opaque pixels (height, width, channels), if they are such a drawing."""
    fills = solid_fills(histogram)
    if not len(fills) or fills.flat[0] < _LEAST_GROUND * histogram.weights.sum():
        return None
    flat = to_depth(fills.colors[:, :3], np.float32)
    ground, solids = flat[0], flat - flat[0]
    marks = _find_marks(pixels, fills.colors[0])
    is_thin = _touch(marks.pixels, solids[:1])
    if not is_thin.any():
        return None
    areas = []
    for estimate, coverage in _inks(marks.pixels[is_thin], marks.means[is_thin]):
        ink = estimate.clip(-ground, 1 - ground)
        if len(solids) == 1 or not blended(ink[None], solids, _SAME_INK)[0]:
            solids = np.vstack([solids, ink])
            areas.append(coverage * marks.area)
    is_explained = _touch(marks.pixels, solids) & blended(marks.means, solids, _NOISE)
    if is_explained.mean() < 1 - _MOST_STRAYS:
        return None
    colors = (ground + solids).clip(0, 1)
    labels = nearest(from_rows(to_depth(histogram.colors[:, :3], np.float32)), colors)[0]
    weights = np.bincount(labels, histogram.weights, len(solids))[: len(fills)]
    inks = to_rgba(to_depth(colors[len(fills) :], fills.colors.dtype))
    found = Histogram(inks, np.array(areas), np.zeros(len(areas)))
    return Histogram.join([Histogram(fills.colors, weights, fills.flat), found])


def _find_marks(pixels: np.ndarray, ground: np.ndarray) -> _Marks:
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


def _touch(blocks: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """Which blocks have a pixel of one of the colours, give or take the smear of its neighbours."""
    if not len(blocks):
        return np.zeros(0, bool)
    distances = nearest(from_rows(blocks.reshape(-1, 3)), colors)[1]
    return distances.reshape(len(blocks), -1).min(1) < _SAME_INK**2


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
        extent = np.quantile((blocks[own] @ measure).max(1), _PUREST)
        inks.append((direction * extent, float(np.linalg.norm(offset) / extent)))
    return inks
