"""The range of an image's numbers, whatever their type and units, and the image in 8 bits."""

from functools import reduce

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.sampling import visible_positions
from imgkmeans.imaging.window import mask_rows
from imgkmeans.io.channels import DIMMEST_WHITE
from imgkmeans.io.source import OVERSHOOT, Source
from imgkmeans.runtime import Fixed, kernel, map_blocks

RANGE_SAMPLE = 4096  # pixels: more find the extremes better and take longer
OUTLIERS = 0.001  # the share of the values at either end that may be outliers, such as hot pixels
# How many times the range of the other values outliers may add to it. More keeps the contrast of
# rare, bright objects, and leaves fewer levels for everything else.
HEADROOM = 3.0
CLIPPED_SHARE = 0.002  # at each end of a stretched range: more gives contrast and burns highlights
NARROWEST_RANGE = 0.01  # less is a measurement on a large offset, which 8 bits would flatten

_BLOCK_VALUES, _STRETCHED_PIXELS = 1 << 22, 1 << 15


def exact_range(pixels: NDArray, bands: int, visible: NDArray | None, step: int = 1) -> NDArray:
    """A row of each band's lowest visible value and a row of its highest, as float64.

    Every `step`-th row and column of each plane is read. With no pixel, the rows are inf and -inf.
    """
    depth, height, width, channels = pixels.shape
    lines, shown = pixels.reshape(depth * height, -1), mask_rows(visible).view(np.uint8)
    info = (np.finfo if pixels.dtype.kind == "f" else np.iinfo)(pixels.dtype)
    limits = np.array([info.max, info.min], pixels.dtype)

    def measure(rows: slice) -> NDArray:
        columns = limits.repeat(width * channels).reshape(2, -1)
        flags, ends = np.ones(width * channels, np.uint8), np.empty((2, bands))
        chosen = rows.start, rows.stop, height, step
        _find_column_ranges(lines, shown, chosen, Fixed(channels), flags, columns)
        _join_columns(columns, channels, step, ends)
        return ends

    blocks = map_blocks(measure, len(lines), step * (64 + _BLOCK_VALUES // lines.shape[1]))
    return reduce(lambda a, b: np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])]), blocks)


def value_range(source: Source, clipped: float = 0.0) -> tuple[NDArray, NDArray]:
    """Each band's low and high value, as float64, from a sample of the visible pixels.

    The share `clipped` of the values may lie beyond each end, unless that would leave no range.
    """
    rows = source.pixels.reshape(-1, source.pixels.shape[-1])
    chosen = visible_positions(len(rows), source.visible, RANGE_SAMPLE)
    bands = rows.take(chosen, axis=0).T[: source.band_count].astype(float, order="C")
    if not bands.size:
        return np.zeros(len(bands)), np.zeros(len(bands))
    if source.chosen:  # the other bands may have gaps where the pixel is visible
        known = np.isfinite(bands) & (bands != source.nodata)
        bands = np.where(known, bands, bands[source.chosen[0]])
    if skipped := int(clipped * bands.shape[1]):
        ordered = np.sort(bands)
        if (ordered[:, skipped] < ordered[:, -1 - skipped]).any():
            return ordered[:, skipped], ordered[:, -1 - skipped]
    return bands.min(1), bands.max(1)


def useful_range(source: Source) -> NDArray:
    """The `exact_range`, but reaching no further than `HEADROOM` toward outliers."""
    ends = exact_range(source.pixels, source.band_count, source.visible)
    if source.pixels.itemsize == 1:  # 8-bit values keep all their levels, however wide the range
        return ends
    lows, highs = value_range(source, OUTLIERS)
    room = np.where(lows < highs, HEADROOM * (highs - lows), np.inf)
    return np.array([np.fmax(ends[0], lows - room), np.fmin(ends[1], highs + room)])


def to_rgb8(source: Source) -> NDArray[np.uint8]:
    """Any image as new 8-bit RGB of shape (depth, height, width, 3), black where left out.

    Measurements, which have no white of their own, are stretched over their range, so that a level
    means about the same contrast in any image. Of several bands the first three are taken.
    """
    source = source.in_srgb()
    values = source.pixels
    bands = values[..., :3] if source.band_count >= 3 else values[..., :1]
    if bands.dtype != np.uint8:
        bands = _stretch_to_bytes(bands, *_black_and_white(source, bands.shape[-1]))
    if bands.shape[-1] == 3 and bands.flags.c_contiguous and source.visible is None:
        return bands.copy()
    picture = np.empty((*bands.shape[:-1], 3), np.uint8)
    for channel in range(3):  # NumPy is several times slower along a short last axis
        band = bands[..., channel % bands.shape[-1]]
        picture[..., channel] = band if source.visible is None else band * source.visible
    return picture


def _black_and_white(source: Source, bands: int) -> tuple[float, float]:
    lows, highs = value_range(source, CLIPPED_SHARE)
    low, high, white = lows[:bands].min(), highs[:bands].max(), source.white
    is_picture = low >= -OVERSHOOT and DIMMEST_WHITE <= high / white <= 1 + OVERSHOOT
    if low == high or (is_picture and (high - low) / white >= NARROWEST_RANGE):
        return 0.0, float(white)
    return low, high


def _stretch_to_bytes(bands: NDArray, black: float, white: float) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, clipping what lies beyond."""
    rows = bands.reshape(-1, bands.shape[-1])
    levels = np.empty(rows.shape, np.uint8)

    def stretch_block(at: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = np.subtract(rows[at], black) * (255 / (white - black))
            levels[at] = np.rint(scaled.clip(0, 255, out=scaled), out=scaled)

    map_blocks(stretch_block, len(rows), _STRETCHED_PIXELS)
    return levels.reshape(bands.shape)


@kernel
def _find_column_ranges(
    lines: NDArray, visible: NDArray, chosen: tuple, channels: int, flags: NDArray, ends: NDArray
) -> None:
    """Each column of values has its own extremes and its own flag, so that the loops vectorise."""
    lows, highs, most, least = ends[0], ends[1], ends[0, 0], ends[1, 0]
    first, end, height, step = chosen
    for row in range(first, end):
        if row % height % step:
            continue
        for x in range(visible.shape[1]):
            flag = visible[row, x]
            for channel in range(channels):
                flags[np.uint64(x * channels + channel)] = flag
        for at in range(len(flags)):
            value, is_shown = lines[row, at], flags[at] != 0
            lows[at] = min(lows[at], value if is_shown else most)
            highs[at] = max(highs[at], value if is_shown else least)


@kernel
def _join_columns(columns: NDArray, channels: int, step: int, ends: NDArray) -> None:
    for band in range(ends.shape[1]):
        low, high = columns[0, band], columns[1, band]
        for at in range(band, columns.shape[1], step * channels):
            low, high = min(low, columns[0, at]), max(high, columns[1, at])
        ends[0, band], ends[1, band] = (
            (float(low), float(high)) if low <= high else (np.inf, -np.inf)
        )
