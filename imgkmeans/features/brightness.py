"""Any image as one band from 0 to 1, on a scale that outliers such as hot pixels do not set."""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.color import to_gray
from imgkmeans.imaging.sampling import visible_positions
from imgkmeans.io.ranges import HEADROOM, OUTLIERS, RANGE_SAMPLE
from imgkmeans.io.source import Source

FEWEST_LEVELS = 50  # an image with coarser steps is a drawing, not a dim exposure


class Brightness(NamedTuple):
    """Brightness from 0 to 1. 0 stands for the value 0, or for the lowest if that is negative."""

    planes: np.ndarray  # float32 (depth, height, width)
    step: float  # the least difference that the stored numbers can show


def to_brightness(source: Source) -> Brightness:
    """Luma for colour, and the mean of any other bands. Hidden pixels count for nothing."""
    source = source.in_srgb()
    planes = to_gray(source.pixels, source.band_count, source.kind == "rgb")
    planes = planes.astype(np.float32, copy=False)
    shown = planes.reshape(-1) if source.visible is None else planes[source.visible]
    low, high = float(shown.min()), float(shown.max())
    chosen = visible_positions(planes.size, source.visible, RANGE_SAMPLE)
    usual = float(np.sort(planes.take(chosen))[int((1 - OUTLIERS) * (len(chosen) - 1))])
    gaps = np.diff(np.unique(source.pixels.reshape(planes.size, -1)[chosen, 0]).astype(float))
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
