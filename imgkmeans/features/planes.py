"""Any image as compact planes of whole numbers, for algorithms that pass over it many times."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import unrolled
from imgkmeans.features.scaling import RANGE_SAMPLE, in_srgb, value_range
from imgkmeans.io.source import Source
from imgkmeans.runtime import inline, kernel, map_blocks
from imgkmeans.runtime.lanes import WIDTH

# Shading changes brightness within an object and leaves hue alone, so chroma counts for more.
CHROMA_WEIGHT = 4.0
# The share of values at either end that may be outliers, and how many times the range of the rest
# they may add before they are clipped: contrast of rare objects against precision for the others.
OUTLIERS, HEADROOM = 0.001, 3.0

# Luma, red against green and yellow against blue, each a byte: weights of R, G, B and an offset.
# On superpixels this is as good as CIELAB, in a third of the time.
_OPPONENTS = np.float32(255) * np.array(
    [[0.3, 0.6, 0.1, 0], [0.5, -0.5, 0, 0.5], [0.25, 0.25, -0.5, 0.5]], np.float32
)
_ROUNDING = np.float32(0.49)  # not a half, where ties would fall differently for each dtype
_BLOCK_VALUES = 1 << 19


class Planes(NamedTuple):
    """An image as 8-bit luma and chroma, or else as 16-bit bands, stretched to its own range.

    Times `scales`, values are comparable between planes; black and white are then 100 apart.
    """

    values: np.ndarray  # (planes, pixels + WIDTH): flat, with room for a last vector load
    scales: np.ndarray  # float32 by plane; all 0 if the image is constant
    shape: tuple[int, int, int]
    valid: np.ndarray | None  # bool of that shape: the pixels that count

    @property
    def size(self) -> int:
        """The number of pixels."""
        return self.values.shape[1] - WIDTH

    @property
    def valid_size(self) -> int:
        """The number of pixels that count."""
        return self.size if self.valid is None else int(np.count_nonzero(self.valid))

    @property
    def monochrome(self) -> bool:
        """Whether at most one plane varies in a sample, as in a grey picture, be it stored as RGB."""
        chosen = slice(0, self.size, self.size // RANGE_SAMPLE | 1)
        sample = self.values[:, chosen]
        if self.valid is not None:
            sample = sample[:, self.valid.reshape(-1)[chosen]]
        return np.count_nonzero((sample != sample[:, :1]).any(1)) < 2

    @property
    def channels(self) -> int:
        """The number of planes, as kernels take it."""
        return unrolled(len(self.values))


def to_planes(source: Source) -> Planes:
    """Convert an image. The result does not depend on the type or range of its numbers."""
    source = in_srgb(source)
    depth, height, width, stride = source.pixels.shape
    rows = source.pixels.reshape(-1, stride)
    lows, highs = _useful_range(source)
    varies = lows < highs
    if source.kind == "rgb":
        lows, highs = np.full(3, lows.min()), np.full(3, highs.max())
        fill, values = _fill_colors, np.empty((3, len(rows) + WIDTH), np.uint8)
        scales = np.array([1, CHROMA_WEIGHT, CHROMA_WEIGHT]) * (varies.any() * 100 / 0xFF)
    else:
        fill, values = _fill_bands, np.empty((len(lows), len(rows) + WIDTH), np.uint16)
        scales = varies * (100 / 0xFFFF / max(1, varies.sum()) ** 0.5)
    working = np.result_type(rows.dtype, np.float32)
    half_spans = np.maximum(highs / 2 - lows / 2, np.finfo(working).tiny)
    stretch = lows.astype(working), (0.5 / half_spans).astype(working)
    map_blocks(
        lambda block: fill(rows[block], unrolled(stride), *stretch, values, block.start),
        len(rows),
        1 + _BLOCK_VALUES // stride,
    )
    return Planes(values, scales.astype(np.float32), (depth, height, width), source.visible)


def _useful_range(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Each band's extremes, short of far outliers such as hot pixels."""
    rows = source.pixels.reshape(-1, source.pixels.shape[-1])
    visible = None if source.visible is None else source.visible.reshape(-1)
    first = rows[0 if visible is None else visible.argmax(), : rows.shape[1] - source.has_alpha]
    counts = unrolled(rows.shape[1]), unrolled(len(first))

    def extremes(block: slice) -> np.ndarray:
        found = np.array([first, first])
        _widen(rows[block], *counts, None if visible is None else visible[block], found)
        return found

    found = np.concatenate(map_blocks(extremes, len(rows), 1 + 8 * _BLOCK_VALUES // rows.shape[1]))
    lows, highs = found.min(0).astype(float), found.max(0).astype(float)
    if rows.itemsize == 1:  # no precision to lose
        return lows, highs
    usual_lows, usual_highs = value_range(source, OUTLIERS)
    room = np.where(usual_lows < usual_highs, HEADROOM * (usual_highs - usual_lows), np.inf)
    return np.fmax(lows, usual_lows - room), np.fmin(highs, usual_highs + room)


@kernel
def _widen(
    pixels: np.ndarray, stride: int, bands: int, visible: np.ndarray | None, extremes: np.ndarray
) -> None:
    flat = pixels.flat
    for band in range(bands):
        low = high = usual = extremes[0, band]
        for pixel in range(len(pixels)):
            value = flat[pixel * stride + band]
            if visible is not None:
                value = value if visible[pixel] else usual
            low, high = min(low, value), max(high, value)
        extremes[0, band], extremes[1, band] = low, high


@kernel
def _fill_colors(
    pixels: np.ndarray, stride: int, lows: np.ndarray, gains: np.ndarray, out: np.ndarray, at: int
) -> None:
    flat, low, gain = pixels.flat, lows[0], gains[0]
    planes = out[0, at:], out[1, at:], out[2, at:]
    for pixel in range(len(pixels)):
        red = _stretch(flat[pixel * stride], low, gain)
        green = _stretch(flat[pixel * stride + 1], low, gain)
        blue = _stretch(flat[pixel * stride + 2], low, gain)
        for plane in range(3):
            mix = _OPPONENTS[plane]
            level = mix[3] + _ROUNDING + mix[0] * red + mix[1] * green + mix[2] * blue
            planes[plane][pixel] = np.int32(level)


@kernel
def _fill_bands(
    pixels: np.ndarray, stride: int, lows: np.ndarray, gains: np.ndarray, out: np.ndarray, at: int
) -> None:
    flat = pixels.flat
    for band in range(len(out)):
        plane, low, gain = out[band, at:], lows[band], gains[band]
        for pixel in range(len(pixels)):
            share = _stretch(flat[pixel * stride + band], low, gain)
            plane[pixel] = np.int32(share * np.float32(0xFFFF) + _ROUNDING)


@inline
def _stretch(value: float, low: float, gain: float) -> np.float32:
    """A value's place in its range, from 0 to 1; NaN gives 0."""
    share = np.float32((value - low) * gain)
    return min(share, np.float32(1)) if share > np.float32(0) else np.float32(0)
