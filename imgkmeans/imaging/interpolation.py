"""Reading a grid of vectors at the pixels of an image that it covers at another resolution."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import Fixed, inline, kernel

_MOST_UNROLLED = 16


class Grid(NamedTuple):
    """Vectors, and where they lie. Pixel p's middle is at ``(p + 0.5) * step - start`` cells."""

    values: NDArray[np.float32]  # (rows, columns, channels)
    steps: tuple[float, float]
    starts: tuple[float, float] = (0.0, 0.0)

    def at(self, rows: NDArray[np.int32], columns: NDArray[np.int32]) -> NDArray[np.float32]:
        """The bilinear blend of the four cells around each pixel, as (pixels, channels)."""
        out = np.empty((len(rows), self.values.shape[2]), np.float32)
        self.write(rows, columns, out, 0)
        return out

    def write(self, rows: NDArray, columns: NDArray, out: NDArray, first: int) -> None:
        """Put what `at` gives into the columns of `out` from `first` on."""
        channels = self.values.shape[2]
        count = Fixed(channels) if channels <= _MOST_UNROLLED else channels
        _interpolate(self, count, rows, columns, out, first)

    def around(self, rows: slice, columns: slice) -> "Grid":
        """A copy of just the cells that some pixels need."""
        down, across = (
            slice(max(int(axis.start * step - start) - 1, 0), int(axis.stop * step - start) + 2)
            for axis, step, start in zip((rows, columns), self.steps, self.starts, strict=True)
        )
        starts = self.starts[0] + down.start, self.starts[1] + across.start
        return Grid(np.ascontiguousarray(self.values[down, across]), self.steps, starts)


@kernel
def _interpolate(
    grid: Grid, channels: int, rows: NDArray, columns: NDArray, out: NDArray, first: int
) -> None:
    values = grid.values
    for pixel in range(len(rows)):
        top, bottom, down = _between(rows[pixel], grid.steps[0], grid.starts[0], values.shape[0])
        left, right, across = _between(
            columns[pixel], grid.steps[1], grid.starts[1], values.shape[1]
        )
        a, b = values[top, left], values[top, right]
        c, d = values[bottom, left], values[bottom, right]
        blend = out[pixel, first:]
        for channel in range(channels):
            upper = a[channel] + across * (b[channel] - a[channel])
            lower = c[channel] + across * (d[channel] - c[channel])
            blend[channel] = upper + down * (lower - upper)


@inline
def _between(pixel: int, step: float, start: float, cells: int) -> tuple[int, int, np.float32]:
    place = min(max((pixel + 0.5) * step - 0.5 - start, 0.0), cells - 1.0)
    before = int(place)
    return before, min(before + 1, cells - 1), np.float32(place - before)
