"""TIFF, through tifffile."""

import math
from io import BytesIO
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from imgkmeans.io.depth import to_depth
from imgkmeans.io.metadata import Metadata

GDAL_NODATA = 42113
_CLASSIC_LIMIT = 2**32 - 2**25


def encode_tiff(pixels: NDArray, metadata: Metadata, **meaning: Any) -> bytes:
    """Encode (pages, height, width, channels) pixels, described as for `tiff_options`."""
    options = tiff_options(pixels.shape, pixels.dtype, metadata, **meaning)
    tifffile.imwrite(stream := BytesIO(), pixels.reshape(options["shape"]), **options)
    return stream.getvalue()


def tiff_options(
    shape: tuple[int, ...],
    dtype: np.dtype,
    metadata: Metadata,
    *,
    color: bool = True,
    rgb: NDArray[np.uint8] | None = None,
    nodata: float | None = None,
) -> dict[str, Any]:
    """Return ``tifffile.imwrite``'s keywords for (pages, height, width, channels) pixels.

    The channels are indices if ``rgb`` is given, grey or RGB with or without alpha if ``color``,
    and otherwise plain bands.
    """
    pages, _, _, channels = shape
    axes = "Z" * (pages > 1) + "YX" + "S" * (channels > 1)
    options: dict[str, Any] = {
        "shape": tuple(size for axis, size in zip("ZYXS", shape, strict=True) if axis in axes),
        "dtype": dtype,
        "photometric": "rgb" if color and channels > 2 else "minisblack",
        "planarconfig": "contig" if channels > 1 else None,
        "extrasamples": ["unassalpha"] if color and channels in (2, 4) else None,
        "extratags": list(metadata.georeferencing),
        "iccprofile": metadata.profile,
        "metadata": {"axes": axes},
        "compression": "zlib",
        "bigtiff": math.prod(shape) * dtype.itemsize > _CLASSIC_LIMIT,
        "software": False,
    }
    if rgb is not None:
        colormap = np.zeros((3, 256), np.uint16)
        colormap[:, : len(rgb)] = to_depth(rgb, np.uint16).T
        options.update(photometric="palette", colormap=colormap)
    if nodata is not None:
        options["extratags"].append((GDAL_NODATA, "s", 0, str(nodata), True))
    if metadata.dpi:
        options.update(resolution=metadata.dpi, resolutionunit="inch")
    fits_imagej = axes == "ZYX" and rgb is None and dtype.char in "BHf" and not options["bigtiff"]
    if metadata.spacing and fits_imagej:
        depth, height, width = metadata.spacing
        options.update(imagej=True, resolution=(1 / width, 1 / height), resolutionunit="none")
        unit = metadata.spacing_unit.replace("µ", "u").encode("ascii", "replace").decode()
        options["metadata"].update(spacing=depth, unit=unit)
    return options
