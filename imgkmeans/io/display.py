"""Any image as colours that a screen can show."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.channels import DIMMEST_WHITE
from imgkmeans.io.ranges import value_range
from imgkmeans.io.source import OVERSHOOT, Source
from imgkmeans.runtime import map_blocks

CLIPPED_SHARE = 0.002  # at each end of a stretched range: more gives contrast and burns highlights
NARROWEST_RANGE = 0.01  # less is a measurement on a large offset, which 8 bits would flatten
_BLOCK = 1 << 15


def display_colors(source: Source) -> NDArray[np.uint8]:
    """Any image as new 8-bit RGB of shape (depth, height, width, 3), black where left out.

    Measurements, which have no white of their own, are stretched to show their range; of several
    bands the first three are shown.
    """
    source = source.in_srgb()
    values = source.pixels
    bands = values[..., :3] if source.band_count >= 3 else values[..., :1]
    if bands.dtype != np.uint8:
        bands = _stretched(bands, *_display_range(source, bands.shape[-1]))
    if bands.shape[-1] == 3 and bands.flags.c_contiguous and source.visible is None:
        return bands.copy()
    picture = np.empty((*bands.shape[:-1], 3), np.uint8)
    for channel in range(3):  # NumPy is several times slower along a short last axis
        band = bands[..., channel % bands.shape[-1]]
        picture[..., channel] = band if source.visible is None else band * source.visible
    return picture


def _stretched(bands: NDArray, black: float, white: float) -> NDArray[np.uint8]:
    rows = bands.reshape(-1, bands.shape[-1])
    levels = np.empty(rows.shape, np.uint8)

    def stretch_block(at: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = np.subtract(rows[at], black) * (255 / (white - black))
            levels[at] = np.rint(scaled.clip(0, 255, out=scaled), out=scaled)

    map_blocks(stretch_block, len(rows), _BLOCK)
    return levels.reshape(bands.shape)


def _display_range(source: Source, bands: int) -> tuple[float, float]:
    lows, highs = value_range(source, CLIPPED_SHARE)
    low, high, white = lows[:bands].min(), highs[:bands].max(), source.white
    is_picture = low >= -OVERSHOOT and DIMMEST_WHITE <= high / white <= 1 + OVERSHOOT
    if low == high or (is_picture and (high - low) / white >= NARROWEST_RANGE):
        return 0.0, float(white)
    return low, high
