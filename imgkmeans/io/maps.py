"""Per-pixel maps that callers supply: masks, weights and hints."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.decoders import explained, sniff
from imgkmeans.io.decoders.request import MAX_PIXELS
from imgkmeans.io.depth import full_scale
from imgkmeans.io.layout import as_real_array
from imgkmeans.io.opening import file_name, is_file, is_pillow_image, opened
from imgkmeans.io.reading import load
from imgkmeans.io.source import Source

if TYPE_CHECKING:
    from PIL.Image import Image


def read_map(values: Any, name: str, indices: bool, image_size: int = 0) -> NDArray:
    """Return one number per pixel: an array's own, or a picture's opacity or brightness.

    It may be as large as an image that was let past the size limit.
    """
    limit = max(image_size, MAX_PIXELS)
    if isinstance(values, Source) or is_pillow_image(values):
        if indices and getattr(values, "mode", None) == "P":
            return np.asarray(values)
        return _one_number(load(values, max_pixels=limit), name, indices)
    if not is_file(values):
        return as_real_array(values, name)
    with opened(values) as stream:
        if sniff(stream) == "npy":
            with explained(file_name(values), "NPY"):
                return as_real_array(np.load(stream), name)
        source = load(stream, max_pixels=limit)
        if indices and not source.layout.has_depth and (image := open_indexed(stream, source)):
            return np.asarray(image)
    return _one_number(source, name, indices)


def open_indexed(stream: Any, source: Source) -> "Image | None":
    """Open the file that gave the source again, as indices and a palette, if it has those."""
    from imgkmeans.io.decoders.pillow import open_image

    format = source.metadata.format
    if format not in ("png", "gif", "bmp", "tiff") or source.kind != "rgb":
        return None
    with suppress(SyntaxError):  # a TIFF beyond Pillow has no palette
        image = open_image(stream, format)
        if image.mode == "P":
            return image
    return None


def _one_number(source: Source, name: str, indices: bool) -> NDArray:
    """A picture with transparency was painted on a clear layer or cut out: its opacity counts."""
    pixels = source.pixels
    numbers = source.bands.max(axis=-1)
    if source.has_alpha and not indices and pixels[..., -1].min() < full_scale(pixels.dtype):
        numbers = pixels[..., -1]
    elif source.visible is not None:
        numbers = np.where(source.visible, numbers, 0)
    if name == "mask" and source.metadata.format == "jpeg":  # its black is not quite zero
        numbers = numbers > full_scale(pixels.dtype) // 2
    return source.layout.restore_map(numbers)
