"""TIFF, through tifffile."""

import math
import re
from io import BytesIO
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.metadata import Metadata

GDAL_NODATA = 42113
_CLASSIC_LIMIT = 2**32 - 2**25
_IMAGEJ_UNITS = {"µm": "um", "in": "inch"}
_NIL_UUID = "00000000-0000-0000-0000-000000000000"  # tifffile's own holds the time and MAC address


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
    if metadata.pixel_size:
        options.update(_calibrated(options, metadata, *metadata.pixel_size))
    return options


def _calibrated(
    options: dict[str, Any], metadata: Metadata, height: float, width: float
) -> dict[str, Any]:
    """State the voxel size as ImageJ does, or as OME does where ImageJ cannot hold the image."""
    axes, dtype = options["metadata"]["axes"], options["dtype"]
    step, unit = metadata.plane_step if "Z" in axes else None, metadata.unit
    is_rgb = options["photometric"] == "rgb" and not options["extrasamples"] and dtype == np.uint8
    has_type = is_rgb if "S" in axes else dtype.char in "BHf"
    if has_type and not options["bigtiff"] and all(1e-6 < side < 1e6 for side in (height, width)):
        word = _IMAGEJ_UNITS.get(unit) or re.sub(r"[^ -~]", lambda c: f"\\u{ord(c[0]):04X}", unit)
        # ImageJ takes slices without a stated step to be one unit apart; frames have none.
        stated = {"axes": axes, "spacing": step} if step else {"axes": axes.replace("Z", "T")}
        return {
            "imagej": True,
            "resolution": (1 / width, 1 / height),
            "resolutionunit": {"cm": "centimeter", "in": "inch"}.get(unit, "none"),
            "metadata": stated | {"unit": word},
        }
    stated = {"axes": axes, "UUID": _NIL_UUID}
    for axis, side in zip("ZYX", (step, height, width), strict=True):
        if side:
            stated |= {f"PhysicalSize{axis}": side, f"PhysicalSize{axis}Unit": unit}
    return {"ome": True, "metadata": stated}
