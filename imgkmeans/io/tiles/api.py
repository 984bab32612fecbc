"""Opening any image as tiles, and writing tiles. Dask is imported only for what needs it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from imgkmeans.errors import MissingFileError
from imgkmeans.io.codec import Request, as_decoding_errors
from imgkmeans.io.files import Destination
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.reading import ImageLike, load, request_for
from imgkmeans.io.tiles import has_dask, is_chunked, require_dask
from imgkmeans.io.tiles.image import TiledImage, TileValues, check_bands

if TYPE_CHECKING:
    from imgkmeans.io.tiles.lazy import LazyImage

# Above this many pixels, saving memory is worth decoding a tiled TIFF twice, and importing Dask.
WORTH_TILING = 100_000_000


def open_image(image: ImageLike | TiledImage, mask: Any = None, **reading: Any) -> TiledImage:
    """Open a Dask or Zarr array lazily, and read any other image as one tile.

    A `TiledImage` has had its reading options applied, and passes through.
    """
    if isinstance(image, TiledImage):
        return image
    if not is_chunked(image):
        return TiledImage(load(image, mask, **reading))
    require_dask("An array in chunks")
    from imgkmeans.io.tiles.arrays import ArrayReader
    from imgkmeans.io.tiles.lazy import LazyImage

    request = request_for(**reading)
    return LazyImage(ArrayReader.of(image, request), request, mask)


def open_large_file(
    path: Path, scheduler: Any, mask: Any = None, **reading: Any
) -> "LazyImage | None":
    """Open a Zarr store or a large tiled TIFF, of any size. Other files give None."""
    is_store = path.suffix.lower() == ".zarr"
    request = request_for(**reading, name=str(path), format="zarr" if is_store else "tiff")
    reader = _store_reader(path, request) if is_store else _tiff_reader(path, request)
    if reader is None:
        return None
    from imgkmeans.io.tiles.lazy import LazyImage

    return LazyImage(reader, request, mask, scheduler)


def write_tiles(
    file: Destination, format: str, values: TileValues, metadata: Metadata, overwrite: bool
) -> None:
    """Write an image's values as ``"zarr"``, or as ``"tiff"`` with the `metadata`."""
    if format == "zarr":
        from imgkmeans.io.tiles.arrays import write_zarr

        write_zarr(file, values, overwrite)
    else:
        from imgkmeans.io.tiles.tiff import write_tiff

        write_tiff(file, values, metadata, overwrite)


def _store_reader(path: Path, request: Request) -> Any:
    require_dask("A Zarr store")
    import zarr

    from imgkmeans.io.tiles.arrays import ArrayReader

    if not path.exists():
        raise MissingFileError(f"{path} does not exist; check the path.")
    with as_decoding_errors(request.name, "Zarr"):
        return ArrayReader.of(zarr.open(path.absolute(), mode="r"), request)


def _tiff_reader(path: Path, request: Request) -> Any:
    from imgkmeans.io.tiles.tiff import TiffReader, tiled_size

    pixels, channels = tiled_size(path, request.frame) if request.channel_axis == "auto" else (0, 0)
    if not request.excess(pixels, channels) and (pixels <= WORTH_TILING or not has_dask()):
        return None
    check_bands(request, pixels, channels)
    require_dask(f"A TIFF of {pixels:,} pixels")
    return TiffReader(path, request)
