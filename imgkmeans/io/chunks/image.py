"""An image whose tiles are worked on by Dask, on this machine's threads or on a cluster."""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.base import get_scheduler
from dask.delayed import Delayed, delayed
from numpy.typing import NDArray

from imgkmeans.errors import InputError, OptionError
from imgkmeans.forks import cached_property
from imgkmeans.imaging.window import Shape
from imgkmeans.io.channels import ChannelSample, is_ambiguous
from imgkmeans.io.chunks import is_chunked
from imgkmeans.io.chunks.readers import ArrayReader, Reader, whole_shape
from imgkmeans.io.chunks.tiling import Place, Region, Tile, Tiling
from imgkmeans.io.codec import SAMPLES_PER_PIXEL, Request
from imgkmeans.io.reading import read_map, request_for, without_gaps
from imgkmeans.io.source import Source, no_pixels
from imgkmeans.runtime import Progress, run_inline, thread_count

Result = TypeVar("Result")

# Tiles computed in one go: more keep the workers busier, and hold more results. A Dask array's
# chunks may share costly steps, which every go repeats, so it takes more.
TILES_PER_WORKER = 16
LAZY_TILES = 256


@dataclass(frozen=True)
class Chunks:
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
    """

    reader: Reader
    request: Request
    mask: ArrayReader | None = None
    nodata: float | None = None
    scheduler: Any = None
    findings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, image: Any, mask: Any = None, nodata: Any = None, **reading: Any) -> "Chunks":
        """Take a Dask or Zarr array under the reading options. `Chunks` have had them applied."""
        if isinstance(image, Chunks):
            return image
        request = request_for(nodata=nodata, **reading)
        return cls(ArrayReader.of(image, request), request).leaving_out(mask, nodata)

    def leaving_out(self, mask: Any, nodata: float | None) -> "Chunks":
        """The same image less the pixels outside a mask, and those with a nodata value."""
        image = replace(self._surveyed(), nodata=nodata)
        if mask is None:
            return image
        shape = self.reader.layout.shape
        values = mask if is_chunked(mask) else read_map(mask, "mask", False, math.prod(shape))
        if values.shape == shape[-2:] != shape:
            values = da.broadcast_to(da.asarray(values), shape)
        if values.shape != shape:
            raise InputError(
                f"mask has shape {values.shape} but the image has {shape}; give a value per pixel."
            )
        return replace(image, mask=ArrayReader.of(values, request_for(None)))

    @property
    def shape(self) -> Shape:
        """The image's (depth, height, width)."""
        return whole_shape(self.reader.layout)

    @cached_property
    def corner(self) -> Tile:
        """The first pixel, which tells what all tiles are like."""
        region = (slice(0, 1),) * 3
        return self._tile(Place((0, 0, 0), region, region, self.shape))

    def check_fits(self, reason: str) -> None:
        """Refuse to hold more pixels than the limit, for a `reason` that needs them all."""
        pixels, channels = math.prod(self.shape), self.reader.channels
        if self.request.excess(pixels, channels):
            bands = f", with their {channels:,} bands," * (channels > SAMPLES_PER_PIXEL)
            raise OptionError(
                f"{reason} needs all {pixels:,} pixels of {self.request.name}{bands} in memory; do "
                "without it, or raise max_pixels (--max-pixels)."
            )

    def require_pixels(self, has_some: Callable[[Source], bool]) -> None:
        """Refuse an image of which no tile has pixels to work on. The search ends at the first."""
        if not has_some(self.corner.source) and not any(self.each(partial(_on_source, has_some))):
            raise no_pixels(self.request.name)

    def load(self, reason: str) -> Source:
        """All pixels, for a `reason` that cannot be served tile by tile, if the limit allows."""
        self.check_fits(reason)
        region = tuple(slice(0, length) for length in self.shape)
        source = self._tile(Place((0, 0, 0), region, region, self.shape)).source
        return replace(source, layout=self.reader.layout)

    def each(
        self, function: Callable[[Tile], Result], halo: int = 0, progress: Progress | None = None
    ) -> Iterator[Result]:
        """What a function makes of every tile, in reading order."""
        for results in self._batches(function, halo, progress):
            yield from results

    def reduce(
        self,
        function: Callable[[Tile], Result],
        merge: Callable[[Result, Result], Result],
        halo: int = 0,
        progress: Progress | None = None,
    ) -> Result:
        """What a function makes of the tiles, merged."""
        batches = self._batches(function, halo, progress)
        return functools.reduce(merge, map(partial(functools.reduce, merge), batches))

    def lazily(self, function: Callable[[Tile], NDArray], halo: int = 0) -> da.Array:
        """A Dask array of the (depth, height, width, ...) values a function gives each tile."""
        tiling, sample = Tiling.of(self.shape, halo), function(self.corner)
        blocks = np.empty([*map(len, tiling.lengths), *[1] * (sample.ndim - 3)], object)
        for place, task in zip(tiling.places(), self._tasks(function, tiling), strict=True):
            block = da.from_delayed(task, place.shape + sample.shape[3:], sample.dtype)
            blocks[place.cell + (0,) * (sample.ndim - 3)] = block
        return da.block(blocks.tolist())

    def restore_map(self, values: da.Array) -> da.Array:
        """Drop the depth axis of per-pixel values if the image has none."""
        return values if self.reader.layout.has_depth else values[0]

    def restore_picture(self, picture: da.Array) -> da.Array:
        """Give (depth, height, width, channels) the image's own axes."""
        picture, axis = self.restore_map(picture), self.reader.layout.channel_axis
        if axis is None:
            return picture[..., 0] if picture.shape[-1] == 1 else picture
        return da.moveaxis(picture, -1, axis)

    def _surveyed(self) -> "Chunks":
        if self.reader.layout.dtype == np.uint8 or not is_ambiguous(self.corner.source):
            return self
        survey = self.reduce(_survey, ChannelSample.merge)
        return replace(self, findings=survey.findings(self.corner.source))

    def _batches(
        self, function: Callable[[Tile], Result], halo: int, progress: Progress | None
    ) -> Iterator[tuple[Result, ...]]:
        tiling, (options, workers) = Tiling.of(self.shape, halo), self._scheduling()
        size = max(TILES_PER_WORKER * workers, LAZY_TILES * _is_lazy(self.reader))
        tasks, done = self._tasks(function, tiling), 0
        while batch := list(islice(tasks, size)):
            yield dask.compute(*batch, **options)
            done += len(batch)
            if progress:
                progress(done / math.prod(map(len, tiling.lengths)))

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
            self, reader=_emptied(self.reader), mask=_emptied(self.mask), scheduler=None
        )
        work = delayed(partial(_work, light, function), traverse=False)
        for place in tiling.places():
            given = (each if each is None else each[*place.cell, 0] for each in blocks)
            yield delayed(partial(_call, place))(work, *given)

    def _tile(self, place: Place, pixels: Any = None, mask: Any = None) -> Tile:
        source = replace(_read(self.reader, place.read, pixels), **self.findings)
        if self.mask:
            values = _read(self.mask, place.read, mask).pixels[..., 0]
            source = source.within(without_gaps(values) != 0)
        if self.nodata is not None:
            source = replace(source, nodata=float(self.nodata))
        shape = source.pixels.shape[:3][-len(self.reader.layout.shape) :]
        layout = source.layout._replace(shape=shape, channel_axis=len(shape))
        return Tile(replace(source, layout=layout), place)


def _survey(tile: Tile) -> ChannelSample:
    return ChannelSample.of(tile.source, tile.place.origin, tile.place.whole)


def _on_source(function: Callable[[Source], Result], tile: Tile) -> Result:
    return function(tile.source)


def _call(place: Place, work: Callable[..., Result], *blocks: NDArray | None) -> Result:
    return work(place, *blocks)


def _work(chunks: Chunks, function: Callable[[Tile], Result], place: Place, *blocks: Any) -> Result:
    with run_inline():
        return function(chunks._tile(place, *blocks))


def _read(reader: Any, region: Region, block: NDArray | None) -> Source:
    return reader.read(region) if block is None else reader.source_of(block)


def _is_lazy(reader: Any) -> bool:
    return isinstance(getattr(reader, "array", None), da.Array)


def _emptied(reader: Any) -> Any:
    return replace(reader, array=None) if _is_lazy(reader) else reader


def _blocks(reader: Any, tiling: Tiling) -> NDArray | None:
    """A Dask array's tiles with their overlap, by index."""
    if not _is_lazy(reader):
        return None
    array = reader.select((slice(None),) * 3).rechunk((*tiling.lengths, -1))
    depths = {axis: tiling.halo * (count > 1) for axis, count in enumerate(array.numblocks)}
    return da.overlap.overlap(array, depths, "none", allow_rechunk=False).to_delayed()
