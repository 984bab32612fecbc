"""Writing tiles as they are finished, to a tiled TIFF or a Zarr store."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import compress, groupby, product
from os import PathLike
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
import zarr
from numpy.typing import NDArray

from imgkmeans.errors import ExistingFileError, OptionError
from imgkmeans.io.chunks.image import Chunks
from imgkmeans.io.chunks.stores import scale_attributes
from imgkmeans.io.chunks.tiling import Place, Tile, Tiling
from imgkmeans.io.files import Destination, adding_to, atomic_file, atomic_folder
from imgkmeans.io.formats.tiff import tiff_options
from imgkmeans.io.metadata import Metadata
from imgkmeans.runtime import Progress

Paint = Callable[[Tile], NDArray]
"""Gives a tile's own (depth, height, width, channels) values."""

# Both divide the sides of the tiles that are worked on, so no two workers write to one.
TIFF_SIDE = 256
ZARR_SIDE = 512
DEFLATE_LEVEL = 3  # higher levels take longer than the labelling, for files a tenth smaller


def write_tiff(
    file: Destination,
    chunks: Chunks,
    paint: Paint,
    halo: int,
    progress: Progress | None,
    overwrite: bool,
    metadata: Metadata,
    **meaning: Any,
) -> None:
    """Write a tiled TIFF, whose `meaning` is as for `tiff_options`. The workers compress."""
    sample = paint(chunks.corner)
    options = tiff_options((*chunks.shape, sample.shape[-1]), sample.dtype, metadata, **meaning)
    pieces = _in_file_order(chunks.each(partial(_compressed, paint), halo, progress))
    opened = atomic_file(file, overwrite) if isinstance(file, str | PathLike) else nullcontext(file)
    with opened as stream:
        tifffile.imwrite(stream, pieces, tile=(TIFF_SIDE, TIFF_SIDE), **options)


def write_zarr(
    path: Destination,
    chunks: Chunks,
    paint: Paint,
    halo: int,
    progress: Progress | None,
    overwrite: bool,
) -> None:
    """Write a Zarr array, straight from the workers. It appears only when it is whole."""
    if not isinstance(path, str | PathLike):
        raise OptionError("A Zarr store is a folder; give its path.")
    if Path(path).exists() and not (overwrite and _is_array(Path(path))):
        raise ExistingFileError(f"{path} exists; choose another name.")
    sample = paint(chunks.corner)
    channels, planes = sample.shape[-1], Tiling.of(chunks.shape, halo).lengths[0]
    kept = [chunks.reader.layout.has_depth, True, True, channels > 1]

    def of_kept_axes(*values: Any) -> tuple[Any, ...]:
        return tuple(compress(values, kept))

    names = of_kept_axes("z", "y", "x", "c")
    with atomic_folder(path) as draft:
        array = zarr.create_array(
            draft,
            shape=of_kept_axes(*chunks.shape, channels),
            chunks=of_kept_axes(planes[0], ZARR_SIDE, ZARR_SIDE, channels),
            dtype=sample.dtype,
            dimension_names=names,
            attributes=scale_attributes(names, chunks.corner.source.metadata),
        )
        for _ in chunks.each(partial(_store, draft, array, kept, paint), halo, progress):
            pass


def _is_array(path: Path) -> bool:
    """Only a lone array is ever replaced, not a group or any other folder."""
    try:
        zarr.open_array(path, mode="r")
    except (OSError, ValueError):
        return False
    return True


def _store(draft: Path, array: Any, kept: list[bool], paint: Paint, tile: Tile) -> None:
    region = tuple(compress(tile.place.own, kept))
    values = paint(tile)[tuple(slice(None) if is_kept else 0 for is_kept in kept)]
    with adding_to(draft):
        array[region] = values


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
        pieces[front + z, top + y, left + x] = imagecodecs.deflate_encode(
            bytes(padded), DEFLATE_LEVEL
        )
    return tile.place, pieces


def _in_file_order(tiles: Iterator[tuple[Place, dict[tuple[int, ...], bytes]]]) -> Iterator[bytes]:
    """A file goes plane by plane and row by row, so a row or slab of tiles is held together."""

    def row_or_slab(tile: tuple[Place, object]) -> tuple[int, ...]:
        place = tile[0]
        return place.cell[: 2 if place.shape[0] == 1 else 1]

    for _, group in groupby(tiles, row_or_slab):
        pieces = {position: data for _, some in group for position, data in some.items()}
        yield from (pieces[position] for position in sorted(pieces))
