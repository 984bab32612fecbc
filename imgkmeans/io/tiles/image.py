"""Tiles, and the interface through which a task works on an image of one tile or of many."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise, product
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.window import Shape, Window
from imgkmeans.io.codec import Request
from imgkmeans.io.source import Source, no_pixels
from imgkmeans.runtime import Progress

Halo = int | Shape  # how far a tile reads past its edges: along every axis, or along each
Region = tuple[slice, ...]
Result = TypeVar("Result")

# A tile's side in pixels. A larger tile wastes less on its overlap, but takes more memory per
# thread. A volume's tiles overlap in depth too, so they are narrower.
SIDE = 2048
VOLUME_SIDE = 512


def check_bands(request: Request, pixels: int, channels: int) -> None:
    """Refuse an image with so many bands that even one tile of it is past the size limit."""
    request.check_tile(min(pixels, SIDE**2), channels)


class Place(NamedTuple):
    """A tile's own region of the whole image, and the one that is read with its overlap.

    Its `position` counts the tiles before it along each axis.
    """

    position: tuple[int, ...]
    own: Region
    read: Region
    whole: Shape

    @classmethod
    def first(cls, size: Shape, whole: Shape) -> "Place":
        """A region of some size at the start of the image, with no overlap."""
        region = slice(0, size[0]), slice(0, size[1]), slice(0, size[2])
        return cls((0, 0, 0), region, region, whole)

    @property
    def origin(self) -> Shape:
        """Where the region that is read starts."""
        return self.read[0].start, self.read[1].start, self.read[2].start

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

    @property
    def window(self) -> Window:
        """Where the pixels lie in the whole image."""
        return Window(self.source.pixels.shape[:3], self.place.origin, self.place.whole)

    def trim(self, values: NDArray) -> NDArray:
        """Take the overlap off per-pixel values."""
        place = self.place
        return np.ascontiguousarray(values if place.own == place.read else values[place.inner])

    def trimmed(self) -> Source:
        """The tile's own pixels."""
        source = self.source
        if self.place.own == self.place.read:
            return source
        layout = source.layout._replace(shape=self.place.shape[-len(source.layout.shape) :])
        mask, hidden = (m if m is None else self.trim(m) for m in (source.mask, source.hidden))
        pixels = self.trim(source.pixels)
        return replace(source, pixels=pixels, layout=layout, mask=mask, hidden=hidden)


Paint = Callable[[Tile], NDArray]
"""Gives a tile's own (depth, height, width, channels) values."""


class Tiling(NamedTuple):
    """The edges between tiles along each axis, and how far a tile reads past them."""

    edges: tuple[list[int], ...]
    halos: Shape

    @classmethod
    def of(cls, whole: Shape, halo: Halo = 0) -> "Tiling":
        """Cut an image into tiles. A remainder narrower than the halo joins its neighbour."""
        halos = (halo, halo, halo) if isinstance(halo, int) else halo
        side = VOLUME_SIDE if halos[0] and whole[0] > 1 else SIDE
        depth = max(1, halos[0], SIDE**2 // (min(side, whole[1]) * min(side, whole[2])))
        edges = (
            [0, *range(step, length - max(reach - 1, 0), step), length]
            for length, step, reach in zip(whole, (depth, side, side), halos, strict=True)
        )
        return cls(tuple(edges), halos)

    @classmethod
    def squares(cls, whole: tuple[int, ...], side: int, halo: int) -> "Tiling":
        """Cut each plane on its own into squares of a given side."""
        steps = zip(whole, (1, side, side), strict=True)
        return cls(tuple([*range(0, n, step), n] for n, step in steps), (0, halo, halo))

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
                slice(max(axis.start - halo, 0), min(axis.stop + halo, length))
                for axis, length, halo in zip(own, whole, self.halos, strict=True)
            )
            yield Place(index, tuple(own), tuple(read), (depth, height, width))


class TiledImage:
    """An image with its reading options applied, which a task works on a tile at a time.

    An image in memory is a single tile. The subclass `LazyImage` reads many tiles on demand. So a
    function that is applied to tiles must be picklable, since it may run on a cluster. A lazy tile
    reads ``halo`` pixels past its own region.

    Attributes
    ----------
    template : Tile
        A tile that is at hand, for the dtype, channels and metadata that all tiles share.
    layout : Layout
        The whole image's shape and axes, as the caller holds them.
    shape : tuple of int
        The whole image's (depth, height, width).
    is_lazy : bool
        Whether pixels are read on demand, so each pass costs a read and maps are Dask arrays.
    """

    is_lazy = False

    def __init__(self, source: Source) -> None:
        self.layout, self.shape = source.layout, source.layout.canonical_shape
        self.template = Tile(source, Place.first(self.shape, self.shape))

    def each(self, function: Callable[[Tile], Result], halo: Halo = 0) -> Iterator[Result]:
        """Apply a function to every tile, in reading order."""
        yield function(self.template)

    def reduce(
        self,
        function: Callable[[Tile], Result],
        merge: Callable[[Result, Result], Result],
        halo: Halo = 0,
    ) -> Result:
        """Apply a function to every tile, and merge the results."""
        return reduce(merge, self.each(function, halo))

    def map(self, function: Callable[[Tile], NDArray], halo: Halo = 0) -> Any:
        """Join each tile's own (depth, height, width, ...) values into a NumPy or Dask array.

        It has no depth axis if the image has none.
        """
        values = function(self.template)
        return values if self.layout.has_depth else values[0]

    def map_picture(self, function: Callable[[Tile], NDArray], halo: Halo = 0) -> Any:
        """Join pictures, each in the layout of its tile's source, into one in the image's."""
        return function(self.template)

    def loaded(self, reason: str) -> "TiledImage":
        """Return the image in memory. Past the size limit, the error starts with the `reason`."""
        return self

    def converted(self, function: Callable[[Source], Source]) -> "TiledImage":
        """Return the image with a function applied to each tile's source: once, if in memory."""
        source = function(self.template.source)
        return self if source is self.template.source else TiledImage(source)

    def reporting(self, progress: Progress | None) -> "TiledImage":
        """Return the image that, if it is lazy, reports the share of each pass that is done."""
        return self

    def require_pixels(self, has_some: Callable[[Source], bool]) -> None:
        """Refuse an image of which no tile has pixels to work on. The search ends at the first."""
        source = self.template.source
        if not has_some(source) and not any(self.each(partial(_on_source, has_some))):
            raise no_pixels(source.metadata.name)


class TileValues(NamedTuple):
    """What is to be written of an image: the values that `paint` makes of each tile."""

    image: TiledImage
    paint: Paint
    meaning: Mapping[str, Any]  # of the values in a TIFF, as keywords of `tiff_options`
    halo: Halo = 0


def _on_source(function: Callable[[Source], Result], tile: Tile) -> Result:
    return function(tile.source)
