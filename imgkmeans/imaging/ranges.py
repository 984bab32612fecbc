"""The range of some values, short of outliers, and stretching a range over 8 bits."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import map_blocks

RANGE_SAMPLE = 4096  # pixels: more find the extremes better and take longer
# The share of values at either end that may be outliers, such as hot pixels, and how many times the
# range of the rest they may add: contrast of rare objects against precision for the others.
OUTLIERS, HEADROOM = 0.001, 3.0

_BLOCK_PIXELS = 1 << 15


def robust_range(bands: NDArray, clipped: float) -> tuple[NDArray, NDArray]:
    """The low and the high value of each row of a sample ``(bands, n)``.

    The share `clipped` of the values may lie beyond each end, unless that would leave no range.
    """
    if skipped := int(clipped * bands.shape[1]):
        ordered = np.sort(bands)
        if (ordered[:, skipped] < ordered[:, -1 - skipped]).any():
            return ordered[:, skipped], ordered[:, -1 - skipped]
    return bands.min(1), bands.max(1)


def stretch_to_bytes(bands: NDArray, black: float, white: float) -> NDArray[np.uint8]:
    """Map `black` to 0 and `white` to 255, clipping what lies beyond."""
    rows = bands.reshape(-1, bands.shape[-1])
    levels = np.empty(rows.shape, np.uint8)

    def stretch_block(at: slice) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            scaled = np.subtract(rows[at], black) * (255 / (white - black))
            levels[at] = np.rint(scaled.clip(0, 255, out=scaled), out=scaled)

    map_blocks(stretch_block, len(rows), _BLOCK_PIXELS)
    return levels.reshape(bands.shape)
