"""The part of an animation's frame that has to be stored."""

import numpy as np
from numpy.typing import NDArray


def bounding_box(changed: NDArray[np.bool_]) -> tuple[slice, slice]:
    """Return the rows and columns that hold every changed pixel; one pixel if there is none."""
    rows = np.flatnonzero(changed.any(axis=1))
    if not rows.size:
        return slice(0, 1), slice(0, 1)
    columns = np.flatnonzero(changed.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
