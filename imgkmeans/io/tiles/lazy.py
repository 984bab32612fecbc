"""An image whose tiles are worked on by Dask, on this machine's threads or on a cluster."""

import math
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed, delayed
from numpy.typing import NDArray

from imgkmeans.errors import InputError, OptionError
from imgkmeans.io.channels import ChannelSample, is_ambiguous
from imgkmeans.io.codec import SAMPLES_PER_PIXEL, Request
from imgkmeans.io.maps import read_map, without_gaps
from imgkmeans.io.source import Source
from imgkmeans.io.tiles import is_chunked
from imgkmeans.io.tiles.arrays import ArrayReader
from imgkmeans.io.tiles.image import Halo, Place, Region, Result, Tile, TiledImage, Tiling
from imgkmeans.runtime import Progress, run_inline, thread_count

# Tiles are computed in batches. A larger batch keeps the workers busier, and holds more results in
# memory. The chunks of a Dask array may share costly steps that every batch repeats, so a batch of
# those has at least DASK_ARRAY_TILES.
TILES_PER_WORKER = 16
DASK_ARRAY_TILES = 256


class LazyImage(TiledImage):
    """An image whose tiles are read on demand. No method but `loaded` holds all its pixels.

    The `reader` is an `ArrayReader` or a `TiffReader`. The `scheduler` is as Dask takes it: by
    default the current client or setting, or else threads.
    """

    is_lazy = True
    _progress: Progress | None = None

    def __init__(
        self, reader: Any, request: Request, mask: Any = None, scheduler: Any = None
    ) -> None:
        self.layout, self.shape = reader.layout, reader.layout.canonical_shape
        self._request, self._scheduler = request, scheduler
        self._tiles = _TileReader(reader)
        corner = Place.first((1, 1, 1), self.shape)
        self.template = self._tiles.read(corner)
        findings = {}
        if is_ambiguous(source := self.template.source):
            findings = self.reduce(_channel_sample, ChannelSample.merge).findings(source)
        if request.nodata is not None:
            findings["nodata"] = request.nodata
        self._tiles = _TileReader(reader, _mask_reader(mask, self.layout.shape), findings)
        self.template = self._tiles.read(corner)

    def check_fits(self, reason: str) -> None:
        """Refuse to hold more pixels than the limit, for a `reason` that needs them all."""
        pixels, channels = math.prod(self.shape), self._tiles.reader.channels
        if self._request.excess(pixels, channels):
            bands = f", with their {channels:,} bands," * (channels > SAMPLES_PER_PIXEL)
            raise OptionError(
                f"{reason} needs all {pixels:,} pixels of {self._request.name}{bands} in memory; "
                "do without it, or raise max_pixels (--max-pixels)."
            )

    def loaded(self, reason: str) -> TiledImage:
        self.check_fits(reason)
        source = self._tiles.read(Place.first(self.shape, self.shape)).source
        return TiledImage(replace(source, layout=self.layout))

    def converted(self, function: Callable[[Source], Source]) -> "LazyImage":
        image = copy(self)
        image._tiles = self._tiles._replace(conversions=(*self._tiles.conversions, function))
        image.template = self.template._replace(source=function(self.template.source))
        return image

    def reporting(self, progress: Progress | None) -> "LazyImage":
        image = copy(self)
        image._progress = progress
        return image

    def each(self, function: Callable[[Tile], Result], halo: Halo = 0) -> Iterator[Result]:
        tiling, (options, workers) = Tiling.of(self.shape, halo), self._scheduling()
        size = max(TILES_PER_WORKER * workers, DASK_ARRAY_TILES * _is_dask(self._tiles.reader))
        tasks, done = self._tasks(function, tiling), 0
        while batch := list(islice(tasks, size)):
            yield from dask.compute(*batch, **options)
            done += len(batch)
            if self._progress:
                self._progress(done / math.prod(map(len, tiling.lengths)))

    def map(self, function: Callable[[Tile], NDArray], halo: Halo = 0) -> da.Array:
        tiling, sample = Tiling.of(self.shape, halo), function(self.template)
        blocks = np.empty([*map(len, tiling.lengths), *[1] * (sample.ndim - 3)], object)
        for place, task in zip(tiling.places(), self._tasks(function, tiling), strict=True):
            block = da.from_delayed(task, place.shape + sample.shape[3:], sample.dtype)
            blocks[place.position + (0,) * (sample.ndim - 3)] = block
        values = da.block(blocks.tolist())
        return values if self.layout.has_depth else values[0]

    def map_picture(self, function: Callable[[Tile], NDArray], halo: Halo = 0) -> da.Array:
        picture = self.map(partial(_with_all_axes, function), halo)
        if self.layout.channel_axis is None:
            return picture[..., 0] if picture.shape[-1] == 1 else picture
        return da.moveaxis(picture, -1, self.layout.channel_axis)

    def _scheduling(self) -> tuple[dict[str, Any], int]:
        """The options for ``dask.compute``, and how many tiles it will work on at once."""
        get = get_scheduler(scheduler=self._scheduler)
        if client := getattr(get, "__self__", None):
            return {"scheduler": get}, max(1, sum(client.nthreads().values()))
        workers = thread_count()
        own = "threads" if workers > 1 else "synchronous"
        return {"scheduler": get or own, "num_workers": workers}, workers

    def _tasks(self, function: Callable[[Tile], Any], tiling: Tiling) -> Iterator[Delayed]:
        """A task per tile. Dask hands over a Dask array's pixels; others are read by the task."""
        reader, mask = self._tiles.reader, self._tiles.mask
        blocks = _blocks(reader, tiling), _blocks(mask, tiling)
        tiles = self._tiles._replace(reader=_without_dask(reader), mask=_without_dask(mask))
        work = delayed(partial(_work, tiles, function), traverse=False)
        for place in tiling.places():
            given = (each if each is None else each[*place.position, 0] for each in blocks)
            yield delayed(partial(_call, place))(work, *given)


class _TileReader(NamedTuple):
    """What a worker needs in order to make the tile at any place."""

    reader: Any
    mask: ArrayReader | None = None
    fields: Mapping[str, Any] = {}  # those of `Source` that are settled for the whole image
    conversions: tuple[Callable[[Source], Source], ...] = ()

    def read(self, place: Place, pixels: Any = None, mask: Any = None) -> Tile:
        source = replace(_read(self.reader, place.read, pixels), **self.fields)
        if self.mask:
            given = _read(self.mask, place.read, mask)
            values = given.pixels if given.hidden is None else given.pixels * ~given.hidden
            source = source.within(without_gaps(values[..., 0]) != 0)
        shape = source.pixels.shape[:3][-len(self.reader.layout.shape) :]
        layout = source.layout._replace(shape=shape, channel_axis=len(shape))
        source = replace(source, layout=layout)
        for convert in self.conversions:
            source = convert(source)
        return Tile(source, place)


def _mask_reader(mask: Any, shape: tuple[int, ...]) -> ArrayReader | None:
    if mask is None:
        return None
    values = mask if is_chunked(mask) else read_map(mask, "mask", math.prod(shape))
    if values.shape == shape[-2:] != shape:
        values = da.broadcast_to(da.asarray(values), shape)
    if values.shape != shape:
        raise InputError(
            f"mask has shape {values.shape} but the image has {shape}; give a value per pixel."
        )
    return ArrayReader.of(values, Request(channel_axis=None))


def _channel_sample(tile: Tile) -> ChannelSample:
    return ChannelSample.of(tile.source, tile.place.origin, tile.place.whole)


def _with_all_axes(function: Callable[[Tile], NDArray], tile: Tile) -> NDArray:
    return function(tile).reshape(*tile.place.shape, -1)


def _call(place: Place, work: Callable[..., Result], *blocks: NDArray | None) -> Result:
    """All tasks share `work` as one node of the graph, so it is sent to each worker only once."""
    return work(place, *blocks)


def _work(tiles: _TileReader, function: Callable, place: Place, *blocks: Any) -> Any:
    with run_inline():
        return function(tiles.read(place, *blocks))


def _read(reader: Any, region: Region, block: NDArray | None) -> Source:
    return reader.read(region) if block is None else reader.source_of(block)


def _is_dask(reader: Any) -> bool:
    return isinstance(getattr(reader, "array", None), da.Array)


def _without_dask(reader: Any) -> Any:
    return replace(reader, array=None) if _is_dask(reader) else reader


def _blocks(reader: Any, tiling: Tiling) -> NDArray | None:
    """A Dask array's tiles with their overlap, by index."""
    if not _is_dask(reader):
        return None
    array = reader.select((slice(None),) * 3).rechunk((*tiling.lengths, -1))
    depths = {axis: halo * (array.numblocks[axis] > 1) for axis, halo in enumerate(tiling.halos)}
    return da.overlap.overlap(array, depths, "none", allow_rechunk=False).to_delayed()
