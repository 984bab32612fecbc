"""From pixels to the points that are classified: colour, then position, then texture.

Pixels are encoded a short run at a time, so an image's points are never all in memory.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import unrolled
from imgkmeans.features.coloring import RUN, Coloring, Conversion
from imgkmeans.features.grid import TEXTURE_SHIFTS, cell_means, cell_size, cell_texture
from imgkmeans.features.position import Spacing, coordinates
from imgkmeans.imaging.window import Window, mask_rows
from imgkmeans.runtime import inline, kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


class Scene(NamedTuple):
    """An image, or a tile, with all that kernels need to encode any run of its pixels."""

    pixels: NDArray  # (depth, height, width, channels)
    visible: NDArray  # see `mask_rows`
    conversion: Conversion
    axes: int  # how many of the places, from the last, are features
    places: tuple[NDArray, ...]
    texture: NDArray  # (shifts or 0, depth, rows + 2, columns + 2)
    cell: int
    dimensions: int


@dataclass(frozen=True, eq=False)
class Encoding:
    """The frozen scaling of every feature.

    There are `axes` positions, times their weight. Texture is left out if its weight is 0.
    """

    coloring: Coloring
    axes: int = 0
    position_weight: float = 0.0
    texture_weight: float = 0.0

    @property
    def bands(self) -> int:
        """How many of an image's channels are used."""
        return len(self.coloring.offsets)

    @property
    def dimensions(self) -> int:
        """How many coordinates a point has."""
        return self.bands + self.axes + (len(TEXTURE_SHIFTS) if self.texture_weight else 0)

    def rescaled(self, gain: float) -> "Encoding":
        """The encoding that gives the same points for pixels `gain` times as large."""
        offsets, scales = self.coloring.offsets * gain, self.coloring.scales / gain
        coloring = replace(self.coloring, offsets=offsets, scales=scales)
        return replace(self, coloring=coloring, texture_weight=self.texture_weight / gain)

    def scene(
        self, pixels: NDArray, visible: NDArray | None, window: Window, spacing: Spacing
    ) -> Scene:
        """Prepare to encode an image's pixels."""
        cell, texture = cell_size(window.whole), np.empty((0, 0, 0, 0), np.float32)
        if self.texture_weight:
            grain = cell_texture(pixels, self.bands, visible, cell) * self.texture_weight
            texture = np.pad(grain.astype(np.float32), [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
        conversion = self.coloring.conversion(pixels.dtype, pixels.shape[-1])
        places, dimensions = self._places(window, spacing, 1), unrolled(self.dimensions)
        return Scene(
            pixels, mask_rows(visible), conversion, self.axes, places, texture, cell, dimensions
        )

    def cells(self, scene: Scene, window: Window, spacing: Spacing) -> tuple[NDArray, NDArray]:
        """Each cell's point, as (dimensions, depth, rows, columns), and whether it is visible."""
        visible = scene.visible if len(scene.visible) else None
        means, known = cell_means(scene.pixels, self.bands, visible, scene.cell)
        points = np.empty((self.dimensions, *known.shape), np.float32)
        colors = self.coloring.encode(means.reshape(known.size, -1))
        points[: self.bands] = colors.reshape(-1, *known.shape)
        if self.axes:
            places = self._places(window, spacing, scene.cell)
            grids = np.ix_(*[place[:-WIDTH] for place in places])
            for axis, grid in enumerate(grids[-self.axes :], self.bands):
                points[axis] = grid
        if self.texture_weight:
            points[self.bands + self.axes :] = scene.texture[..., 1:-1, 1:-1]
        return points, known

    def _places(self, window: Window, spacing: Spacing, cell: int) -> tuple[NDArray, ...]:
        if not self.axes:
            return (np.empty(0, np.float32),) * 3
        places = coordinates(window, spacing, cell)
        return tuple((place * self.position_weight).astype(np.float32) for place in places)


def run_scratch(scene: Scene) -> NDArray[np.float32]:
    """Room for the points of one run."""
    columns = lanes.aligned((scene.dimensions, RUN + WIDTH), np.float32)
    columns[:] = 0
    return columns


def encode_rows(scene: Scene, rows: slice) -> NDArray[np.float32]:
    """The points, (dimensions, n), of some rows of a scene, counted on through its planes."""
    points = np.empty((scene.dimensions, rows.stop - rows.start, scene.pixels.shape[2]), np.float32)
    _encode_rows(scene, rows.start, run_scratch(scene), points)
    return points.reshape(len(points), -1)


@kernel
def encode_run(scene: Scene, row: int, start: int, stop: int, columns: NDArray) -> None:
    """Encode one row's pixels from `start`, a multiple of `RUN`, to `stop`."""
    plane, y = divmod(row, scene.pixels.shape[1])
    conversion = scene.conversion
    conversion.spread(
        scene.pixels[plane, y, start:stop], conversion.offsets, conversion.scales, columns, 0
    )
    conversion.convert(columns, 0, stop - start, conversion.space, conversion.weights)
    stride, after = columns.shape[1], len(conversion.offsets) + scene.axes
    if scene.axes:
        planes, rows, across = scene.places
        for at in range(0, stop - start, WIDTH):
            if scene.axes == 3:
                lanes.store(columns, (after - 3) * stride + at, lanes.splat(planes[plane]))
            lanes.store(columns, (after - 2) * stride + at, lanes.splat(rows[y]))
            lanes.store(columns, (after - 1) * stride + at, lanes.load(across, start + at))
    for shift in range(len(scene.texture)):
        _interpolate(
            scene.texture[shift, plane], scene.cell, y, start, stop, columns[after + shift]
        )


@inline
def between_cells(pixel: int, cell: int) -> tuple[int, np.float32]:
    """The cell before a pixel in a grid with a border of one, and the way on to the next, 0..1."""
    before, past = divmod(pixel + cell // 2, cell)
    return before, np.float32((past + 0.5) / cell)


@kernel
def _interpolate(grid: NDArray, cell: int, y: int, start: int, stop: int, line: NDArray) -> None:
    row, down = between_cells(y, cell)
    steps = lanes.convert(lanes.numbers(), np.float32) * (1 / cell)
    column, across = between_cells(start, cell)
    at = 0
    while at < stop - start:  # each store spills over, and the next one covers that
        left = grid[row, column] + down * (grid[row + 1, column] - grid[row, column])
        right = grid[row, column + 1] + down * (grid[row + 1, column + 1] - grid[row, column + 1])
        lanes.store(line, at, left + (steps + across) * (right - left))
        at += cell if at else cell // 2
        column, across = column + 1, np.float32(0.5 / cell)


@kernel
def _encode_rows(scene: Scene, first: int, columns: NDArray, points: NDArray) -> None:
    _, rows, width = points.shape
    for row in range(rows):
        for start in range(0, width, RUN):
            encode_run(scene, first + row, start, min(start + RUN, width), columns)
            for axis in range(len(points)):
                line = points[axis, row, start : start + RUN]
                for x in range(len(line)):
                    line[x] = columns[axis, x]
