"""Any image as colours that a screen can show."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.ranges import value_range
from imgkmeans.io.depth import full_scale
from imgkmeans.io.source import OVERSHOOT, Source

CLIPPED_SHARE = 0.002  # at each end of a stretched range: more gives contrast and burns highlights
DIMMEST_WHITE = 0.25  # deep pixels that all lie below this are, say, 12 bits in a 16-bit file


def display_colors(source: Source) -> NDArray[np.uint8]:
    """Any image as new 8-bit RGB of shape (depth, height, width, 3), black where left out.

    Measurements, which have no white of their own, are stretched to show their range; of several
    bands the first three are shown.
    """
    source = source.in_srgb()
    values = source.pixels
    bands = values[..., :3] if source.band_count >= 3 else values[..., :1]
    picture = np.empty((*bands.shape[:-1], 3), np.uint8)
    if bands.dtype == np.uint8:
        picture[:] = bands
    else:
        black, white = _display_range(source, bands.shape[-1])
        with np.errstate(invalid="ignore", over="ignore"):
            for plane, shown in zip(bands, picture, strict=True):
                scaled = np.subtract(plane, black) * (255 / (white - black))
                shown[:] = np.rint(scaled.clip(0, 255, out=scaled), out=scaled)
    if source.visible is not None:
        picture[~source.visible] = 0
    return picture


def _display_range(source: Source, bands: int) -> tuple[float, float]:
    lows, highs = value_range(source, CLIPPED_SHARE)
    low, high, white = lows[:bands].min(), highs[:bands].max(), full_scale(source.pixels.dtype)
    if low == high or (low >= -OVERSHOOT and DIMMEST_WHITE <= high / white <= 1 + OVERSHOOT):
        return 0.0, float(white)
    return low, high
