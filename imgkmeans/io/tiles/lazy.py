"""An image whose tiles are worked on by Dask, on this machine's threads or on a cluster."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed, delayed
from numpy.typing import NDArray

from imgkmeans.errors import InputError, OptionError
from imgkmeans.forks import cached_property
from imgkmeans.io.channels import ChannelSample, is_ambiguous
from imgkmeans.io.codec import SAMPLES_PER_PIXEL, Request
from imgkmeans.io.maps import read_map, without_gaps
from imgkmeans.io.source import Layout, Source
from imgkmeans.io.tiles import is_chunked
from imgkmeans.io.tiles.arrays import ArrayReader, Reader
from imgkmeans.io.tiles.image import Halo, Place, Region, Result, Tile, TiledImage, Tiling
from imgkmeans.runtime import Progress, run_inline, thread_count

# Tiles computed in one batch: more keep the workers busier, and hold more results. A Dask array's
# chunks may share costly steps, which every batch repeats, so its batches are larger.
TILES_PER_WORKER = 16
LAZY_TILES = 256


@dataclass(frozen=True)
class LazyImage(TiledImage):
    """An image with its reading options. No method but `load` holds all its pixels.

    Attributes
    ----------
    reader : Reader
    request : Request
    mask : ArrayReader, optional
    nodata : float, optional
    scheduler : optional
        As Dask takes it. By default the current client or setting, or else threads.
    findings : dict
        What a `ChannelSample` of the whole image says of every tile.
    conversions : tuple of callable
        Applied in turn to each tile's source, once it is read.
    """

    reader: Reader
    request: Request
    mask: ArrayReader | None = None
    nodata: float | None = None
    scheduler: Any = None
    findings: dict[str, Any] = field(default_factory=dict)
    conversions: tuple[Callable[[Source], Source], ...] = ()

    is_lazy = True

    def leaving_out(self, mask: Any, nodata: float | None) -> "LazyImage":
        """The same image less the pixels outside a mask, and those with a nodata value."""
        image = replace(self._with_inferred_channels(), nodata=nodata)
        if mask is None:
            return image
        shape = self.layout.shape
        values = mask if is_chunked(mask) else read_map(mask, "mask", math.prod(shape))
        if values.shape == shape[-2:] != shape:
            values = da.broadcast_to(da.asarray(values), shape)
        if values.shape != shape:
            raise InputError(
                f"mask has shape {values.shape} but the image has {shape}; give a value per pixel."
            )
        return replace(image, mask=ArrayReader.of(values, Request(channel_axis=None)))

    @property
    def layout(self) -> Layout:
        return self.reader.layout

    @cached_property
    def template(self) -> Tile:
        return self._tile(Place.first((1, 1, 1), self.shape))

    def check_fits(self, reason: str) -> None:
        """Refuse to hold more pixels than the limit, for a `reason` that needs them all."""
        pixels, channels = math.prod(self.shape), self.reader.channels
        if self.request.excess(pixels, channels):
            bands = f", with their {channels:,} bands," * (channels > SAMPLES_PER_PIXEL)
            raise OptionError(
                f"{reason} needs all {pixels:,} pixels of {self.request.name}{bands} in memory; do "
                "without it, or raise max_pixels (--max-pixels)."
            )

    def load(self, reason: str) -> Source:
        self.check_fits(reason)
        source = self._tile(Place.first(self.shape, self.shape)).source
        return replace(source, layout=self.layout)

    def converted(self, function: Callable[[Source], Source]) -> "LazyImage":
        return replace(self, conversions=(*self.conversions, function))

    def each(
        self, function: Callable[[Tile], Result], halo: Halo = 0, progress: Progress | None = None
    ) -> Iterator[Result]:
        tiling, (options, workers) = Tiling.of(self.shape, halo), self._scheduling()
        size = max(TILES_PER_WORKER * workers, LAZY_TILES * _is_dask(self.reader))
        tasks, done = self._tasks(function, tiling), 0
        while batch := list(islice(tasks, size)):
            yield from dask.compute(*batch, **options)
            done += len(batch)
            if progress:
                progress(done / math.prod(map(len, tiling.lengths)))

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

    def _with_inferred_channels(self) -> "LazyImage":
        if not is_ambiguous(self.template.source):
            return self
        sample = self.reduce(_channel_sample, ChannelSample.merge)
        return replace(self, findings=sample.findings(self.template.source))

    def _scheduling(self) -> tuple[dict[str, Any], int]:
        """The options for ``dask.compute``, and how many tiles it will work on at once."""
        get = get_scheduler(scheduler=self.scheduler)
        if client := getattr(get, "__self__", None):
            return {"scheduler": get}, max(1, sum(client.nthreads().values()))
        workers = thread_count()
        own = "threads" if workers > 1 else "synchronous"
        return {"scheduler": get or own, "num_workers": workers}, workers

    def _tasks(self, function: Callable[[Tile], Any], tiling: Tiling) -> Iterator[Delayed]:
        """A task per tile. Dask hands over a Dask array's pixels; others are read by the task."""
        blocks = [_blocks(reader, tiling) for reader in (self.reader, self.mask)]
        light = replace(
            self,
            reader=_without_dask_array(self.reader),
            mask=_without_dask_array(self.mask),
            scheduler=None,
        )
        work = delayed(partial(_work, light, function), traverse=False)
        for place in tiling.places():
            given = (each if each is None else each[*place.position, 0] for each in blocks)
            yield delayed(partial(_call, place))(work, *given)

    def _tile(self, place: Place, pixels: Any = None, mask: Any = None) -> Tile:
        source = replace(_read(self.reader, place.read, pixels), **self.findings)
        if self.mask:
            given = _read(self.mask, place.read, mask)
            values = given.pixels if given.hidden is None else given.pixels * ~given.hidden
            source = source.within(without_gaps(values[..., 0]) != 0)
        if self.nodata is not None:
            source = replace(source, nodata=float(self.nodata))
        for convert in self.conversions:
            source = convert(source)
        shape = source.pixels.shape[:3][-len(self.layout.shape) :]
        layout = source.layout._replace(shape=shape, channel_axis=len(shape))
        return Tile(replace(source, layout=layout), place)


def _channel_sample(tile: Tile) -> ChannelSample:
    return ChannelSample.of(tile.source, tile.place.origin, tile.place.whole)


def _with_all_axes(function: Callable[[Tile], NDArray], tile: Tile) -> NDArray:
    return function(tile).reshape(*tile.place.shape, -1)


def _call(place: Place, work: Callable[..., Result], *blocks: NDArray | None) -> Result:
    return work(place, *blocks)


def _work(
    image: LazyImage, function: Callable[[Tile], Result], place: Place, *blocks: Any
) -> Result:
    with run_inline():
        return function(image._tile(place, *blocks))


def _read(reader: Any, region: Region, block: NDArray | None) -> Source:
    return reader.read(region) if block is None else reader.source_of(block)


def _is_dask(reader: Any) -> bool:
    return isinstance(getattr(reader, "array", None), da.Array)


def _without_dask_array(reader: Any) -> Any:
    return replace(reader, array=None) if _is_dask(reader) else reader


def _blocks(reader: Any, tiling: Tiling) -> NDArray | None:
    """A Dask array's tiles with their overlap, by index."""
    if not _is_dask(reader):
        return None
    array = reader.select((slice(None),) * 3).rechunk((*tiling.lengths, -1))
    depths = {axis: halo * (array.numblocks[axis] > 1) for axis, halo in enumerate(tiling.halos)}
    return da.overlap.overlap(array, depths, "none", allow_rechunk=False).to_delayed()
