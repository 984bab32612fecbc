"""Bilinear interpolation: reading a coarse grid at the pixels of the image that it covers."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.runtime import Fixed, inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

_MOST_UNROLLED = 16  # each count of channels up to this gets its own, faster, machine code


class Grid(NamedTuple):
    """A vector for each cell. Pixel p's middle lies ``(p + 0.5) * step - start`` cells in."""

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
def interpolate_row(
    grid: NDArray, factor: int, y: int, start: int, stop: int, line: NDArray[np.float32]
) -> None:
    """Fill a line with the pixels `start` to `stop` of a row of a plane enlarged by `factor`.

    The line needs `WIDTH` spare places, since each store spills over and the next overwrites that.
    """
    step, last = 1 / factor, grid.shape[1] - 1
    top, bottom, down = between(y, step, 0.0, len(grid))
    upper, lower = grid[top], grid[bottom]
    ramp = lanes.convert(lanes.numbers(), np.float32) * step
    x, cell = start, (start - factor // 2) // factor  # the last cell whose middle lies before x
    right = _blend(upper[max(cell, 0)], lower[max(cell, 0)], down)
    while x < stop:
        after = np.uint64(min(cell + 1, last))
        left, right = right, _blend(upper[after], lower[after], down)
        end = min((cell + 1) * factor + factor // 2, stop)
        while x < end:
            across = ramp + np.float32((x + 0.5) * step - 0.5 - cell)
            lanes.store(line, x - start, _blend(left, right, across))
            x += WIDTH
        x, cell = end, cell + 1


@kernel
def _interpolate(
    grid: Grid, channels: int, rows: NDArray, columns: NDArray, out: NDArray, first: int
) -> None:
    values = grid.values
    for pixel in range(len(rows)):
        top, bottom, down = between(rows[pixel], grid.steps[0], grid.starts[0], values.shape[0])
        left, right, across = between(
            columns[pixel], grid.steps[1], grid.starts[1], values.shape[1]
        )
        a, b = values[top, left], values[top, right]
        c, d = values[bottom, left], values[bottom, right]
        blend = out[pixel, first:]
        for channel in range(channels):
            upper = _blend(a[channel], b[channel], across)
            blend[channel] = _blend(upper, _blend(c[channel], d[channel], across), down)


@inline
def _blend(start: float, end: float, share: lanes.Lanes) -> lanes.Lanes:
    return start + share * (end - start)


@inline
def between(pixel: int, step: float, start: float, cells: int) -> tuple[int, int, np.float32]:
    """The cells on either side of a pixel, and how far it lies from the first to the second."""
    place = min(max((pixel + 0.5) * step - 0.5 - start, 0.0), cells - 1.0)
    before = int(place)
    return before, min(before + 1, cells - 1), np.float32(place - before)
