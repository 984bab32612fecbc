"""The range of an image's numbers, whatever their type and units, and the image in 8 bits."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.ranges import RANGE_SAMPLE, robust_range, stretch_to_bytes
from imgkmeans.imaging.sampling import visible_positions
from imgkmeans.io.channels import DIMMEST_WHITE
from imgkmeans.io.source import OVERSHOOT, Source

CLIPPED_SHARE = 0.002  # at each end of a stretched range: more gives contrast and burns highlights
NARROWEST_RANGE = 0.01  # less is a measurement on a large offset, which 8 bits would flatten


def value_range(source: Source, clipped: float = 0.0) -> tuple[NDArray, NDArray]:
    """Each band's `robust_range`, as float64, from a sample of the visible pixels."""
    rows = source.pixels.reshape(-1, source.pixels.shape[-1])
    chosen = visible_positions(len(rows), source.visible, RANGE_SAMPLE)
    bands = rows.take(chosen, axis=0).T[: source.band_count].astype(float, order="C")
    if not bands.size:
        return np.zeros(len(bands)), np.zeros(len(bands))
    if source.chosen:  # the other bands may have gaps where the pixel is visible
        known = np.isfinite(bands) & (bands != source.nodata)
        bands = np.where(known, bands, bands[source.chosen[0]])
    return robust_range(bands, clipped)


def to_rgb8(source: Source) -> NDArray[np.uint8]:
    """Any image as new 8-bit RGB of shape (depth, height, width, 3), black where left out.

    Measurements, which have no white of their own, are stretched over their range, so that a level
    means about the same contrast in any image. Of several bands the first three are taken.
    """
    source = source.in_srgb()
    values = source.pixels
    bands = values[..., :3] if source.band_count >= 3 else values[..., :1]
    if bands.dtype != np.uint8:
        bands = stretch_to_bytes(bands, *_black_and_white(source, bands.shape[-1]))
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
