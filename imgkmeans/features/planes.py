"""Any image as planes of small integers, for algorithms that pass over it many times."""

from typing import NamedTuple

import numpy as np

from imgkmeans.core.points import unrolled
from imgkmeans.imaging.resizing import Halving, halve
from imgkmeans.imaging.sampling import visible_positions
from imgkmeans.io.ranges import RANGE_SAMPLE, useful_range
from imgkmeans.io.source import Source
from imgkmeans.runtime import inline, kernel, map_blocks
from imgkmeans.runtime.lanes import WIDTH

# Shading changes brightness within an object and leaves hue alone, so chroma counts for more.
CHROMA_WEIGHT = 4.0

# Opponent colours in 8 bits: luma, red minus green, and yellow minus blue. A row has the weights of
# R, G and B and an offset. Superpixels are nearly as good in these as in CIELAB, and come sooner.
_OPPONENTS = np.float32(255) * np.array(
    [[0.3, 0.6, 0.1, 0], [0.5, -0.5, 0, 0.5], [0.25, 0.25, -0.5, 0.5]], np.float32
)
_ROUNDING = np.float32(0.49)  # not a half, where ties would fall differently for each dtype
_BLOCK_VALUES = 1 << 19
_RUN_VALUES = 1 << 13  # each band is read in a pass of its own, so runs must stay in the cache


class Planes(NamedTuple):
    """An image as 8-bit luma and chroma, or else as 16-bit bands, stretched to its own range.

    Multiplying by `scales` makes the planes comparable, and puts black and white 100 apart.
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
        """Whether at most one plane varies in a sample, as for grey, even when stored as RGB."""
        sample = self.values.take(visible_positions(self.size, self.valid, RANGE_SAMPLE), axis=1)
        return int((sample != sample[:, :1]).any(1).sum()) < 2

    @property
    def channels(self) -> int:
        """The number of planes, as kernels take it."""
        return unrolled(len(self.values))

    def halved(self, step: Halving) -> "Planes":
        """The means of each block's valid pixels. A block is valid if any of its pixels is."""
        values, valid = halve(self.values, self.valid, step)
        return Planes(values, self.scales, step.coarse, valid)


def to_planes(source: Source) -> Planes:
    """Convert an image. The result does not depend on the type or range of its numbers."""
    source = source.in_srgb()
    depth, height, width, stride = source.pixels.shape
    rows = source.pixels.reshape(-1, stride)
    limits = useful_range(source)
    varies = [low < high for low, high in zip(*limits.tolist(), strict=True)]
    if source.kind == "rgb":
        fill, values = _fill_colors, np.empty((3, len(rows) + WIDTH), np.uint8)
        scales = [any(varies) * weight * 100 / 0xFF for weight in (1, CHROMA_WEIGHT, CHROMA_WEIGHT)]
    else:
        fill, values = _fill_bands, np.empty((len(varies), len(rows) + WIDTH), np.uint16)
        scales = [100 / 0xFFFF / sum(varies) ** 0.5 if band else 0 for band in varies]
    limits = limits.astype(np.promote_types(rows.dtype, np.float32))
    map_blocks(
        lambda block: fill(rows[block], unrolled(stride), limits, values, block.start),
        len(rows),
        1 + _BLOCK_VALUES // stride,
    )
    return Planes(values, np.array(scales, np.float32), (depth, height, width), source.visible)


@kernel
def _fill_colors(
    pixels: np.ndarray, stride: int, limits: np.ndarray, out: np.ndarray, at: int
) -> None:
    flat, low = pixels.flat, min(limits[0, 0], limits[0, 1], limits[0, 2])
    gain = np.float32(1) / (max(limits[1, 0], limits[1, 1], limits[1, 2]) - low)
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
    pixels: np.ndarray, stride: int, limits: np.ndarray, out: np.ndarray, at: int
) -> None:
    length = _RUN_VALUES // stride + WIDTH
    for start in range(0, len(pixels), length):
        run = pixels[start : start + length]
        flat = run.flat
        for band in range(len(out)):
            plane, low = out[band, at + start :], limits[0, band]
            gain = np.float32(1) / (limits[1, band] - low)
            for pixel in range(len(run)):
                share = _stretch(flat[pixel * stride + band], low, gain)
                plane[pixel] = np.int32(share * np.float32(0xFFFF) + _ROUNDING)


@inline
def _stretch(value: float, low: float, gain: float) -> np.float32:
    """A value's place in its range, from 0 to 1; NaN gives 0."""
    share = np.float32((value - low) * gain)
    return min(share, np.float32(1)) if share > np.float32(0) else np.float32(0)
