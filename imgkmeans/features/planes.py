"""Any image as compact planes of whole numbers, for algorithms that pass over it many times."""

from typing import NamedTuple

import numpy as np

from imgkmeans.features.color import SPACES, ColorSpace, convert
from imgkmeans.features.scaling import in_srgb, value_range
from imgkmeans.io.source import Source
from imgkmeans.runtime import Fixed, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

# Shading changes lightness within an object and leaves hue alone, so chroma counts for more.
CHROMA_WEIGHT = 2.0
# The share of values at either end that may be outliers, and how many times the range of the rest
# they may add before they are clipped: contrast of rare objects against precision for the others.
OUTLIERS, HEADROOM = 0.001, 1.0

_LEVELS_PER_LAB_UNIT = np.array([2.55, 1.15, 1.15])  # the most that fits sRGB's gamut into a byte
_BLOCK_VALUES = 1 << 19
_RUN = 64 * WIDTH


class Planes(NamedTuple):
    """An image as 8-bit CIELAB if it is colour, else as 16-bit bands, stretched to its own range.

    Times `scales`, values are comparable between planes; lightness, or a band, then spans 0 to 100.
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
    def channels(self) -> int:
        """The number of planes, as kernels take it."""
        return _compiled_in(len(self.values))


def to_planes(source: Source) -> Planes:
    """Convert an image. The result does not depend on the type or range of its numbers."""
    source = in_srgb(source)
    depth, height, width, stride = source.pixels.shape
    rows = source.pixels.reshape(-1, stride)
    lows, highs = _useful_range(source)
    varies = lows < highs
    if source.kind == "rgb":
        lows, highs = np.full(3, lows.min()), np.full(3, highs.max())
        values = np.empty((3, len(rows) + WIDTH), np.uint8)
        scales = np.array([1, CHROMA_WEIGHT, CHROMA_WEIGHT]) / _LEVELS_PER_LAB_UNIT * varies.any()
        space = _BYTE_LAB
    else:
        values = np.empty((len(lows), len(rows) + WIDTH), np.uint16)
        scales, space = varies * (100 / 0xFFFF), None
    working = np.result_type(rows.dtype, np.float32)
    half_spans = np.maximum(highs / 2 - lows / 2, np.finfo(working).tiny)
    stretch = lows.astype(working), (0.5 / half_spans).astype(working)
    counts = _compiled_in(stride), _compiled_in(len(values))

    def fill(block: slice) -> None:
        scratch = np.zeros((len(values), _RUN), np.float32)
        _fill(rows[block], *counts, *stretch, space, scratch, values, block.start)

    map_blocks(fill, len(rows), _RUN * max(1, _BLOCK_VALUES // stride // _RUN))
    return Planes(values, scales.astype(np.float32), (depth, height, width), source.visible)


def _compiled_in(channels: int) -> int:
    return Fixed(channels) if channels <= 4 else channels


def _useful_range(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Each band's extremes, short of far outliers such as hot pixels."""
    rows = source.pixels.reshape(-1, source.pixels.shape[-1])
    visible = None if source.visible is None else source.visible.reshape(-1)
    first = rows[0 if visible is None else visible.argmax(), : rows.shape[1] - source.has_alpha]
    counts = _compiled_in(rows.shape[1]), _compiled_in(len(first))

    def extremes(block: slice) -> np.ndarray:
        found = np.array([first, first])
        _widen(rows[block], *counts, None if visible is None else visible[block], found)
        return found

    found = np.concatenate(map_blocks(extremes, len(rows), 1 + 8 * _BLOCK_VALUES // rows.shape[1]))
    lows, highs = found.min(0).astype(float), found.max(0).astype(float)
    usual_lows, usual_highs = value_range(source, OUTLIERS)
    room = np.where(usual_lows < usual_highs, HEADROOM * (usual_highs - usual_lows), np.inf)
    return np.fmax(lows, usual_lows - room), np.fmin(highs, usual_highs + room)


def _in_bytes(lab: ColorSpace) -> ColorSpace:
    maps = lab.maps.copy()
    maps[1] *= _LEVELS_PER_LAB_UNIT[:, None]
    maps[1, :, 3] += [0.5, 128.5, 128.5]
    return ColorSpace(lab.curve, maps)


_BYTE_LAB = _in_bytes(SPACES["lab"])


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
def _fill(
    pixels: np.ndarray,
    stride: int,
    bands: int,
    lows: np.ndarray,
    gains: np.ndarray,
    space: ColorSpace | None,
    scratch: np.ndarray,
    values: np.ndarray,
    offset: int,
) -> None:
    """Stretch a run of pixels at a time to 0..1 in `scratch`, then convert and store it."""
    zero, one = np.float32(0), np.float32(1)
    for start in range(0, len(pixels), _RUN):
        run = pixels[start : start + _RUN]
        flat = run.flat
        for band in range(bands):
            low, gain = lows[band], gains[band]
            for pixel in range(len(run)):
                share = np.float32((flat[pixel * stride + band] - low) * gain)
                scratch[band, pixel] = min(share, one) if share > zero else zero
        for at in range(0, len(run), WIDTH):
            to, plane = offset + start + at, values.shape[1]
            if space is None:
                for band in range(bands):
                    levels = lanes.load(scratch, band * _RUN + at) * 0xFFFF + 0.5
                    lanes.store(values, band * plane + to, levels)
            else:
                red, green = lanes.load(scratch, at), lanes.load(scratch, _RUN + at)
                color = convert(red, green, lanes.load(scratch, 2 * _RUN + at), space)
                for band in range(3):
                    lanes.store(values, band * plane + to, color[band])
