"""An image as one plane of brightness, whatever its bands and the range of its numbers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.color import intensity
from imgkmeans.io.ranges import RANGE_SAMPLE
from imgkmeans.io.source import Source

OUTLIERS = 0.001  # the share of pixels at the top that may be hot
HEADROOM = 3.0  # they are clipped at this many times the range of the rest
FEWEST_LEVELS = 50  # an image with coarser steps is a drawing, not a dim exposure


class Brightness(NamedTuple):
    """Brightness from 0, which is no light unless the image has negative numbers, to 1."""

    planes: NDArray[np.float32]  # (depth, height, width)
    step: float  # the least difference that the stored numbers can show


def to_brightness(source: Source) -> Brightness:
    """Luma for colour, and the mean of any other bands. Hidden pixels count for nothing."""
    source = source.in_srgb()
    bands = source.bands
    with np.errstate(invalid="ignore", over="ignore"):
        planes = bands.mean(-1, np.float32) if source.kind == "bands" else intensity(source.pixels)
    shown = planes.reshape(-1) if source.visible is None else planes[source.visible]
    low, high = float(shown.min()), float(shown.max())
    skip = shown.size // RANGE_SAMPLE | 1
    some = np.sort(shown[::skip])
    usual = float(some[int((1 - OUTLIERS) * (len(some) - 1))])
    gaps = np.diff(np.unique(bands.reshape(-1, bands.shape[-1])[::skip, 0]).astype(float))
    step = gaps[gaps > 0].min(initial=high - min(low, 0))
    ceiling = low + max(HEADROOM * (usual - low), FEWEST_LEVELS * step)
    if ceiling < high or source.visible is not None:
        high = min(high, ceiling)
        planes.clip(low, high, out=planes)
    black = min(low, 0)
    span = high - black or 1
    if black:
        planes -= black
    planes /= span
    return Brightness(planes, min(float(step / span), 1 / FEWEST_LEVELS))
