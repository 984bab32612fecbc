"""Where a tile lies in its image, and which of its pixels count."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, int, int]  # depth, height, width

_NO_MASK = np.empty((0, 0), bool)


class Window(NamedTuple):
    """Where a block of (depth, height, width) pixels lies in an image."""

    shape: Shape
    origin: Shape
    whole: Shape

    @classmethod
    def of(
        cls, shape: tuple[int, ...], origin: Shape = (0, 0, 0), whole: Shape | None = None
    ) -> "Window":
        """The window of an array whose first three axes are spatial; by default the whole image."""
        spatial = shape[0], shape[1], shape[2]
        return cls(spatial, origin, whole or spatial)

    @property
    def whole_size(self) -> int:
        """How many pixels the whole image has."""
        return self.whole[0] * self.whole[1] * self.whole[2]

    def in_whole(self, positions: np.ndarray) -> np.ndarray:
        """Turn flat positions in the window into flat positions in the whole image."""
        if self.shape == self.whole:
            return positions
        local = np.unravel_index(positions, self.shape)
        return np.ravel_multi_index(tuple(map(np.add, local, self.origin)), self.whole)


def mask_rows(visible: NDArray | None) -> NDArray[np.bool_]:
    """A mask as rows. None becomes an empty array, so that one build of a kernel serves both."""
    if visible is None:
        return _NO_MASK
    return np.ascontiguousarray(visible).reshape(-1, visible.shape[-1])


def bounding_box(changed: NDArray[np.bool_]) -> tuple[slice, slice]:
    """Return the rows and columns that hold every changed pixel; one pixel if there is none."""
    rows = np.flatnonzero(changed.any(axis=1))
    if not rows.size:
        return slice(0, 1), slice(0, 1)
    columns = np.flatnonzero(changed.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(columns[0]), int(columns[-1]) + 1)
