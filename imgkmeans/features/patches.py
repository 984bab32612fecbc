"""Small square patches of an image, freed of their brightness and contrast."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import TILE
from imgkmeans.errors import InputError
from imgkmeans.features import builders
from imgkmeans.io.source import Source
from imgkmeans.runtime import inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

# Added to a patch's variance, as a share of the image's: less brings out fainter grain, and noise.
_QUIET = np.float32(0.01)
_BLOCK_WORK = 1 << 25


class Patches(NamedTuple):
    """Standardised planes, mirrored at the borders. A patch with a pixel left out is all NaN."""

    planes: NDArray[np.float32]
    height: int
    width: int
    side: int

    @classmethod
    def of(cls, source: Source, side: int, color: bool) -> "Patches":
        """Prepare an image's intensity, or its red, green and blue."""
        if len(source.pixels) > 1:
            raise InputError(
                f"{source.metadata.name} has {len(source.pixels)} planes and patches are flat; "
                "give the planes one by one."
            )
        _, height, width, _ = source.pixels.shape
        features = builders.colors(source, "rgb") if color else builders.intensity(source)
        planes = np.moveaxis(features.reshape(height, width, -1), -1, 0)
        known = planes if source.visible is None else planes[:, source.visible[0]]
        if known.size:
            planes = (planes - np.float32(known.mean(dtype=float))) / np.float32(
                known.std(dtype=float) or 1
            )
        reach, spare = side // 2, -width % TILE
        padding = (0, 0), (reach, reach), (reach, reach + spare)
        return cls(np.pad(np.ascontiguousarray(planes), padding, "symmetric"), height, width, side)

    def at(self, positions: NDArray) -> NDArray[np.float32]:
        """The patches around some flat positions, a row each."""
        windows = np.lib.stride_tricks.sliding_window_view(self.planes, (self.side,) * 2, (1, 2))
        rows = np.moveaxis(windows, 0, 2)[np.divmod(positions, self.width)]
        rows = rows.reshape(len(positions), len(self.planes) * self.side**2)
        return (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + _QUIET)

    def strongest(self, filters: NDArray, biases: NDArray) -> NDArray[np.int32]:
        """For each pixel, the filter with the greatest response to its patch, from 1; 0 for NaN."""
        labels = np.empty((self.height, lanes.padded(self.width, TILE)), np.int32)
        bank = np.ascontiguousarray(filters, np.float32), biases.astype(np.float32)

        def label_rows(rows: slice) -> None:
            tile = lanes.aligned((filters.shape[1], TILE), np.float32)
            _label_rows(self.planes, self.side, rows.start, *bank, tile, labels[rows])

        map_blocks(label_rows, self.height, _BLOCK_WORK // (filters.size * labels.shape[1]) + 1)
        return np.ascontiguousarray(labels[:, : self.width])


@kernel
def _label_rows(
    planes: NDArray,
    side: int,
    top: int,
    filters: NDArray,
    biases: NDArray,
    tile: NDArray,
    labels: NDArray,
) -> None:
    for y in range(len(labels)):
        for left in range(0, labels.shape[1], TILE):
            for at in range(0, TILE, WIDTH):
                _normalize(planes, side, top + y, left + at, tile, at)
            for at in range(0, TILE, WIDTH):
                lanes.store(labels[y], left + at, _strongest(tile, at, filters, biases))


@inline
def _normalize(planes: NDArray, side: int, top: int, left: int, tile: NDArray, at: int) -> None:
    """Put sixteen neighbouring patches in the tile's columns."""
    total = squares = lanes.splat(np.float32(0))
    place = at
    for plane in planes:
        for y in range(top, top + side):
            for x in range(left, left + side):
                values = lanes.load(plane[y], x)
                lanes.store(tile, place, values)
                total += values
                place += TILE
    for place in range(at, tile.size, TILE):
        offsets = lanes.load(tile, place) - total / len(tile)
        squares += offsets * offsets
    scale = 1 / lanes.sqrt(squares / len(tile) + _QUIET)
    for place in range(at, tile.size, TILE):
        lanes.store(tile, place, (lanes.load(tile, place) - total / len(tile)) * scale)


@inline
def _strongest(tile: NDArray, at: int, filters: NDArray, biases: NDArray) -> lanes.Lanes:
    best, owners = lanes.splat(np.float32(-np.inf)), lanes.splat(np.int32(0))
    last = len(filters) - 1
    for word in range(0, len(filters), 4):  # four filters share each load of the patches
        words = word, min(word + 1, last), min(word + 2, last), min(word + 3, last)
        one = two = three = four = lanes.splat(np.float32(0))
        for pixel in range(len(tile)):
            values = lanes.load(tile, pixel * TILE + at)
            one += values * filters[words[0], pixel]
            two += values * filters[words[1], pixel]
            three += values * filters[words[2], pixel]
            four += values * filters[words[3], pixel]
        for member, response in enumerate((one, two, three, four)):
            response += biases[words[member]]
            owners = lanes.where(response > best, words[member] + 1, owners)
            best = lanes.maximum(response, best)
    return owners
