"""TIFF, through tifffile."""

from io import BytesIO
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from imgkmeans.io.depth import to_depth
from imgkmeans.io.metadata import Metadata

GDAL_NODATA = 42113
_CLASSIC_LIMIT = 2**32 - 2**25


def encode_tiff(
    pixels: NDArray,
    metadata: Metadata,
    *,
    color: bool = True,
    rgb: NDArray[np.uint8] | None = None,
    nodata: float | None = None,
) -> bytes:
    """Encode (pages, height, width, channels) pixels.

    The channels are grey or RGB with or without alpha if ``color``, indices if ``rgb`` is given,
    and otherwise plain bands.
    """
    pages, _, _, channels = pixels.shape
    axes = "Z" * (pages > 1) + "YX" + "S" * (channels > 1)
    options: dict[str, Any] = {
        "photometric": "rgb" if color and channels > 2 else "minisblack",
        "planarconfig": "contig" if channels > 1 else None,
        "extrasamples": ["unassalpha"] if color and channels in (2, 4) else None,
        "extratags": list(metadata.georeferencing),
        "metadata": {"axes": axes},
    }
    if rgb is not None:
        colormap = np.zeros((3, 256), np.uint16)
        colormap[:, : len(rgb)] = to_depth(rgb, np.uint16).T
        options.update(photometric="palette", colormap=colormap)
    if nodata is not None:
        options["extratags"].append((GDAL_NODATA, "s", 0, str(nodata), True))
    if metadata.dpi:
        options.update(resolution=metadata.dpi, resolutionunit="inch")
    if metadata.spacing and axes == "ZYX" and rgb is None and pixels.dtype.char in "BHf":
        depth, height, width = metadata.spacing
        options.update(imagej=True, resolution=(1 / width, 1 / height), resolutionunit="none")
        options["metadata"].update(spacing=depth, unit=metadata.spacing_unit)
    tifffile.imwrite(
        stream := BytesIO(),
        pixels[slice(None) if pages > 1 else 0, ..., slice(None) if channels > 1 else 0],
        compression="zlib",
        bigtiff=pixels.nbytes > _CLASSIC_LIMIT,
        iccprofile=metadata.profile,
        software=False,
        **options,
    )
    return stream.getvalue()
