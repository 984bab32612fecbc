"""Any image as tiles: one for an image in memory, and many, on Dask, for a larger one.

A task calls `api.open_image` and works through the `image.TiledImage` that it returns.
"""

from typing import Any

from imgkmeans.errors import OptionError
from imgkmeans.io.formats import TIFF_SUFFIXES

CHUNKED_SUFFIXES = ".zarr", *TIFF_SUFFIXES
TILED_FORMATS = "tiff", "zarr"


def is_chunked(image: object) -> bool:
    """Whether this is a Dask array, a Zarr array or group, or an opened tiled file."""
    home = type(image).__module__
    return home.startswith(("dask.array", "zarr.", __name__))


def computed(array: Any) -> Any:
    """A Dask array's values, with the mask that ``np.asarray`` would drop; others as they are."""
    return array.compute() if hasattr(array, "compute") else array


def require_dask(purpose: str) -> None:
    """Say how to get the optional packages, if they are missing."""
    if not has_dask():
        raise OptionError(f"{purpose} needs Dask and Zarr; run pip install 'imgkmeans[dask]'.")


def has_dask() -> bool:
    """Whether the optional packages are installed."""
    from importlib.util import find_spec

    return all(map(find_spec, ("dask", "distributed", "zarr")))
