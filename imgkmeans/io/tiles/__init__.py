"""Any image as tiles: one for an image in memory, and many, on Dask, for a larger one.

A task calls `api.open_image` and works through the `image.TiledImage` that it returns.
"""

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
