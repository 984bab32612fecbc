"""Cutting a (depth, height, width) image into overlapping tiles."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.window import Shape
from imgkmeans.io.codec import Request
from imgkmeans.io.source import Source

Region = tuple[slice, ...]

# A larger tile wastes less on its overlap and takes more memory per thread. A volume's tiles
# overlap in depth too, so they are narrower.
SIDE = 2048
VOLUME_SIDE = 512


def check_bands(request: Request, pixels: int, channels: int) -> None:
    """Refuse an image with so many bands that even one tile of it is past the size limit."""
    request.check_tile(min(pixels, SIDE**2), channels)


class Place(NamedTuple):
    """A tile's own region of the whole image, and the one that is read with its overlap.

    Its `cell` numbers it along each axis.
    """

    cell: tuple[int, ...]
    own: Region
    read: Region
    whole: Shape

    @property
    def origin(self) -> Shape:
        """Where the region that is read starts."""
        plane, row, column = (axis.start for axis in self.read)
        return plane, row, column

    @property
    def inner(self) -> Region:
        """The tile's own region within what is read."""
        starts = zip(self.own, self.origin, strict=True)
        return tuple(slice(axis.start - start, axis.stop - start) for axis, start in starts)

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of the tile's own region."""
        return tuple(axis.stop - axis.start for axis in self.own)


class Tile(NamedTuple):
    """The pixels of a place, overlap included."""

    source: Source
    place: Place

    def trim(self, values: NDArray) -> NDArray:
        """Take the overlap off per-pixel values."""
        return np.ascontiguousarray(values[self.place.inner])

    def trimmed(self) -> Source:
        """The tile's own pixels."""
        source = self.source
        layout = source.layout._replace(shape=self.place.shape[-len(source.layout.shape) :])
        mask = None if source.mask is None else self.trim(source.mask)
        return replace(source, pixels=self.trim(source.pixels), layout=layout, mask=mask)


class Tiling(NamedTuple):
    """The edges between tiles along each axis, and how far a tile reads past them."""

    edges: tuple[list[int], ...]
    halo: int

    @classmethod
    def of(cls, whole: Shape, halo: int = 0) -> "Tiling":
        """Tiles of about equal cost. A strip narrower than the overlap joins its neighbour."""
        side = VOLUME_SIDE if halo and whole[0] > 1 else SIDE
        depth = max(1, halo, SIDE**2 // (min(side, whole[1]) * min(side, whole[2])))
        edges = (
            [0, *range(step, length - max(halo - 1, 0), step), length]
            for length, step in zip(whole, (depth, side, side), strict=True)
        )
        return cls(tuple(edges), halo)

    @property
    def lengths(self) -> tuple[tuple[int, ...], ...]:
        """The tiles' sizes along each axis, which Dask calls chunks."""
        return tuple(tuple(stop - start for start, stop in pairwise(axis)) for axis in self.edges)

    def places(self) -> Iterator[Place]:
        """Every tile, in reading order."""
        depth, height, width = whole = [axis[-1] for axis in self.edges]
        for index in product(*(range(len(axis) - 1) for axis in self.edges)):
            own = [slice(*axis[at : at + 2]) for axis, at in zip(self.edges, index, strict=True)]
            read = (
                slice(max(axis.start - self.halo, 0), min(axis.stop + self.halo, length))
                for axis, length in zip(own, whole, strict=True)
            )
            yield Place(index, tuple(own), tuple(read), (depth, height, width))
