"""Which of a command's files are read a tile at a time."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from imgkmeans.errors import MissingFileError
from imgkmeans.io.chunks import has_dask, require_dask
from imgkmeans.io.chunks.tiling import check_bands
from imgkmeans.io.codec import explained
from imgkmeans.io.reading import request_for

if TYPE_CHECKING:
    from imgkmeans.io.chunks.image import Chunks

# Above this many pixels, saving memory is worth decoding a tiled TIFF twice, and importing Dask.
WORTH_TILING = 100_000_000


def open_chunks(
    path: Path, scheduler: Any, mask: Any = None, nodata: float | None = None, **reading: Any
) -> "Chunks | None":
    """Open a Zarr store or a large tiled TIFF, of any size. Other files give None."""
    request = request_for(nodata=nodata, **reading)._replace(name=str(path))
    if path.suffix.lower() == ".zarr":
        reader = _store_reader(path, request._replace(format="zarr"))
    elif request.channel_axis == "auto":
        from imgkmeans.io.chunks.tiff import TiffReader, tiled_size

        pixels, channels = tiled_size(path, request.frame)
        if not request.excess(pixels, channels) and (pixels <= WORTH_TILING or not has_dask()):
            return None
        check_bands(request, pixels, channels)
        require_dask(f"A TIFF of {pixels:,} pixels")
        reader = TiffReader(path, request._replace(format="tiff"))
    else:
        return None
    from imgkmeans.io.chunks.image import Chunks

    return Chunks(reader, request, scheduler=scheduler).leaving_out(mask, nodata)


def _store_reader(path: Path, request: Any) -> Any:
    require_dask("A Zarr store")
    import zarr

    from imgkmeans.io.chunks.readers import ArrayReader

    if not path.exists():
        raise MissingFileError(f"{path} does not exist; check the path.")
    with explained(request.name, "Zarr"):
        return ArrayReader.of(zarr.open(path.absolute(), mode="r"), request)
