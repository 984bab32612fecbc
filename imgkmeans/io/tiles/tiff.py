"""Tiled TIFFs: reading only the tiles that a region touches, and writing tiles as they come."""

import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, product
from pathlib import Path
from typing import IO, Any

import imagecodecs
import numpy as np
import tifffile
from numpy.typing import NDArray

from imgkmeans.errors import FileError
from imgkmeans.io.codec import Request, as_decoding_errors
from imgkmeans.io.files import Destination, atomic_file
from imgkmeans.io.formats import tiff, tiff_pages
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Layout, Source
from imgkmeans.io.tiles.image import Paint, Place, Region, Tile, TileValues

TIFF_SIDE = 256  # pixels, of a file's tiles; it must divide the side of the tiles that tasks use
DEFLATE_LEVEL = 3  # higher levels take longer than the labelling, for files a tenth smaller
# A file with more samples than this in one tile is read whole, within the size limit.
_LARGEST_TILE = 1 << 28


class TiffReader:
    """The full-resolution image of a tiled TIFF. It is pickled as its path."""

    def __init__(self, path: Path, request: Request) -> None:
        self._path, self._request = path.absolute(), request
        with as_decoding_errors(request.name, "TIFF"):
            file = tifffile.TiffFile(path)
            weakref.finalize(self, file.close)
            self._series = _main_series(file, request.frame)
            self.channels = tiff.size(self._series)[1]
            tiff_pages.prepare(self._series)
            self._pages = _pages_by_plane(self._series, request)
            height, width = self._series.keyframe.shaped[2:4]
            masks = (s.keyframe for s in file.series if s.keyframe.is_mask)
            self._mask = next((_Page(m) for m in masks if m.shape == (height, width)), None)
        # The first read loads the tags' values, which threads must not do through one handle.
        corner = self.read((slice(0, 1),) * 3).layout
        shape = (len(self._pages), height, width)[len(self._pages) == 1 :]
        channel_axis = None if corner.channel_axis is None else len(shape)
        self.layout: Layout = corner._replace(shape=shape, channel_axis=channel_axis)

    def __reduce__(self) -> tuple[Any, ...]:
        return TiffReader, (self._path, self._request)

    def read(self, region: Region) -> Source:
        window = region[1:]
        with as_decoding_errors(self._request.name, "TIFF"), self._path.open("rb") as stream:
            planes = [
                _joined([page.read(stream, *window) for page in bands], axis=-1)
                for bands in self._pages[region[0]]
            ]
            samples = _joined(planes, axis=0)
            mask = self._mask.read(stream, *window)[..., 0] != 0 if self._mask else None
            return tiff.source_of(samples, self._series, self._request, len(self._pages) > 1, mask)


def tiled_size(path: Path | str, frame: int | None) -> tuple[int, int]:
    """How many pixels and channels a file has if `TiffReader` can read it, and otherwise 0."""
    # A damaged file gives 0 too, and reading it whole then says what is wrong.
    with suppress(FileError), as_decoding_errors("", "TIFF"), tifffile.TiffFile(path) as file:
        series = _main_series(file, frame)
        page = series.keyframe
        fits = page.imagedepth == 1 and len(tiff.depth_axes(series)) <= 1
        upright = page.tags.valueof("Orientation", 1) == 1
        tile = page.tilelength * page.tilewidth * page.shaped[-1]
        if page.is_tiled and fits and upright and tile <= _LARGEST_TILE:
            return tiff.size(series)
    return 0, 0


class _Page:
    """Where a page's tiles lie in the file, and the key page that knows how to decode them."""

    def __init__(self, page: Any) -> None:
        self.key, self.offsets, self.counts = page.keyframe, page.dataoffsets, page.databytecounts

    def read(self, stream: IO[bytes], rows: slice, columns: slice) -> NDArray:
        """A window as (1, height, width, samples). A tile that was never written is nodata."""
        key = self.key
        planar, _, height, width, interleaved = key.shaped  # two ways to store samples
        tall, wide = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, width)
        down, across = -(-height // tall), -(-width // wide)
        shape = 1, rows.stop - rows.start, columns.stop - columns.start, planar * interleaved
        window = np.full(shape, key.nodata, key.dtype)
        spans = range(planar), _spans(rows, tall), _spans(columns, wide)
        for band, (y, tile_rows, own_rows), (x, tile_columns, own_columns) in product(*spans):
            number = (band * down + y) * across + x
            if self.counts[number] and self.offsets[number]:
                stream.seek(self.offsets[number])
                data = stream.read(self.counts[number])
                tile = key.decode(data, number, jpegtables=key.jpegtables)[0]
                bands = slice(band, band + interleaved)
                window[:, own_rows, own_columns, bands] = tile[:, tile_rows, tile_columns]
        return window


def _spans(wanted: slice, side: int) -> list[tuple[int, slice, slice]]:
    """The tiles that a range touches: each one's number, its part, and where that goes."""
    spans = []
    for number in range(wanted.start // side, -(-wanted.stop // side)):
        edge = number * side
        start, stop = max(edge, wanted.start), min(edge + side, wanted.stop)
        own = slice(start - wanted.start, stop - wanted.start)
        spans.append((number, slice(start - edge, stop - edge), own))
    return spans


def _main_series(file: tifffile.TiffFile, frame: int | None) -> Any:
    """The one image, which must hold the frame that is asked for."""
    images = tiff.all_images(file)
    [main] = tiff.main_images(images)
    if frame is not None and (main is not images[0] or frame >= tiff.frame_count(main)):
        raise IndexError(frame)
    return main


def _pages_by_plane(series: Any, request: Request) -> list[list[_Page]]:
    """For each plane that is wanted, the pages that hold its bands."""
    leading = {a: n for a, n in zip(*tiff.dimensions(series), strict=True) if a not in "YXS"}
    numbers = np.arange(len(series)).reshape(list(leading.values()))
    if "C" in leading:
        numbers = np.moveaxis(numbers, list(leading).index("C"), -1)
    planes = numbers.reshape(-1, leading.get("C", 1)).tolist()
    return [[_Page(series[n]) for n in planes[at]] for at in request.frames(len(planes))]


def _joined(parts: list[NDArray], axis: int) -> NDArray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def write_tiff(file: Destination, values: TileValues, metadata: Metadata, overwrite: bool) -> None:
    """Write a tiled TIFF. The workers compress."""
    image, paint, meaning, halo = values
    sample = paint(image.template)
    options = tiff.tiff_options((*image.shape, sample.shape[-1]), sample.dtype, metadata, **meaning)
    tiles = image.each(partial(_compressed, paint), halo)
    with atomic_file(file, overwrite) as stream:
        tifffile.imwrite(stream, _in_file_order(tiles), tile=(TIFF_SIDE, TIFF_SIDE), **options)


def _compressed(paint: Paint, tile: Tile) -> tuple[Place, dict[tuple[int, ...], bytes]]:
    """A tile as the file's smaller tiles, each by the position of its first pixel."""
    values = paint(tile)
    pieces: dict[tuple[int, ...], Any] = {}
    depth, height, width, channels = values.shape
    front, top, left = (axis.start for axis in tile.place.own)
    for z, y, x in product(range(depth), range(0, height, TIFF_SIDE), range(0, width, TIFF_SIDE)):
        part = values[z, y : y + TIFF_SIDE, x : x + TIFF_SIDE]
        padded = np.zeros((TIFF_SIDE, TIFF_SIDE, channels), values.dtype)
        padded[: part.shape[0], : part.shape[1]] = part
        position = front + z, top + y, left + x
        pieces[position] = imagecodecs.deflate_encode(bytes(padded), DEFLATE_LEVEL)
    return tile.place, pieces


def _in_file_order(tiles: Iterator[tuple[Place, dict[tuple[int, ...], bytes]]]) -> Iterator[bytes]:
    """Sort each row of tiles, or each slab of a volume, by plane, row and column."""

    def row_or_slab(tile: tuple[Place, object]) -> tuple[int, ...]:
        place = tile[0]
        return place.position[: 2 if place.shape[0] == 1 else 1]

    for _, group in groupby(tiles, row_or_slab):
        pieces = {position: data for _, some in group for position, data in some.items()}
        yield from (pieces[position] for position in sorted(pieces))
