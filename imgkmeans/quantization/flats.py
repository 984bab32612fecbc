"""The colours of flat fills, which people expect back exactly."""

import numpy as np

from imgkmeans.imaging.depth import to_depth
from imgkmeans.quantization.histogram import Tally

_LEAST_SHARE = 0.0005  # of the image, in flat patches; less is as likely a run of JPEG blocks
_RAMP_REACH = 2.5 / 255  # two steps of an 8-bit gradient
_MOST_FILLS = 256


def find_fills(tally: Tally, least_in_all: float = 0.0) -> Tally:
    """The distinct colours that fill flat areas, largest first; a gradient's bands do not count.

    There are none if all flat areas together weigh less than `least_in_all`.
    """
    least = _LEAST_SHARE * tally.weights.sum()
    if tally.flat.sum() < max(least, least_in_all):
        return tally.take(np.empty(0, np.intp))
    flat = tally.take(np.flatnonzero(tally.flat > 0)).grouped()
    flat = flat.take(np.argsort(-flat.flat, kind="stable")[: 2 * _MOST_FILLS])
    count = min(np.count_nonzero(flat.flat >= least), _MOST_FILLS)
    rivals = flat.flat >= flat.flat[:count, None] / 4
    for channel in to_depth(flat.colors, np.float32).T:
        rivals &= abs(channel - channel[:count, None]) <= _RAMP_REACH
    return flat.take(np.flatnonzero(rivals.sum(1) < 3))  # each is its own rival
