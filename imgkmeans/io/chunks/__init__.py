"""Images that are read and written a tile at a time, on Dask. This module itself needs no Dask."""

from imgkmeans.errors import OptionError
from imgkmeans.io.formats import TIFF_SUFFIXES

CHUNKED_SUFFIXES = ".zarr", *TIFF_SUFFIXES
TILED_FORMATS = "tiff", "zarr"


def is_chunked(image: object) -> bool:
    """Whether this is a Dask array, a Zarr array or group, or an opened tiled file."""
    home = type(image).__module__
    return home.startswith(("dask.array", "zarr.", __name__))


def require_dask(purpose: str) -> None:
    """Say how to get the optional packages, if they are missing."""
    if not has_dask():
        raise OptionError(f"{purpose} needs Dask and Zarr; run pip install 'imgkmeans[dask]'.")


def has_dask() -> bool:
    from importlib.util import find_spec

    return all(map(find_spec, ("dask", "distributed", "zarr")))
