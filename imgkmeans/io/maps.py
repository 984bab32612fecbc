"""Per-pixel maps that callers supply: masks, weights and hints."""

from contextlib import suppress
from math import prod
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.chunks import is_chunked
from imgkmeans.io.decoders import explained, sniff
from imgkmeans.io.decoders.request import MAX_PIXELS
from imgkmeans.io.layout import as_real_array
from imgkmeans.io.opening import file_name, is_file, is_pillow_image, opened
from imgkmeans.io.reading import load
from imgkmeans.io.source import Source

if TYPE_CHECKING:
    from PIL.Image import Image

_FADED_SHARE = 0.01  # in fewer pixels than this, translucency is a stray and not the weights
_RINGING = 16  # 8-bit levels: lossy coding leaves values below this around every edge
_LOSSY_TIFF = {6, 7, 22610, 33003, 33005, 34712, 34892, 34934, 50001, 50002, 52546}


def read_map(values: Any, name: str, indices: bool, image_size: int = 0) -> NDArray:
    """Return one number per pixel: an array's own, or a picture's opacity or brightness.

    Missing values are 0. The map may be as large as an image that was let past the size limit.
    """
    limit = max(image_size, MAX_PIXELS)
    if isinstance(values, Source):
        return _from_picture(values, None, False, name, indices)
    if is_pillow_image(values):
        indexed = values if values.mode == "P" else None
        source = load(values, max_pixels=limit)
        return _from_picture(source, indexed, _was_lossy(values), name, indices)
    if not is_file(values):
        if is_chunked(values):
            _check_size(values.shape, name, image_size)
        if type(values) is not np.ndarray and np.ma.is_masked(values):
            values = values.filled(0)
        return without_gaps(as_real_array(values, name))
    with opened(values) as stream:
        if sniff(stream) == "npy":
            from imgkmeans.io.decoders.npy import read_array, read_shape

            with explained(file_name(values), "NPY"):
                _check_size(read_shape(stream), name, image_size)
                return without_gaps(read_array(stream))
        source = load(stream, max_pixels=limit)
        is_lossy = _is_lossy(stream, source.metadata.format)
        return _from_picture(source, open_indexed(stream, source), is_lossy, name, indices)


def without_gaps(values: NDArray) -> NDArray:
    """Return a map with 0 for NaN, which is how rasters mark what lies outside."""
    if values.dtype.kind == "f" and np.isnan(values.min(initial=0)):
        return np.where(np.isnan(values), 0, values)
    return values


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


def _check_size(shape: tuple[int, ...], name: str, image_size: int) -> None:
    if prod(shape) > (limit := image_size or MAX_PIXELS):
        raise InputError(
            f"{name} has shape {shape}, which is more than {limit:,} values; "
            "give one value per pixel of the image."
        )


def _is_lossy(stream: IO[bytes], format: str | None) -> bool:
    stream.seek(0)
    if format == "webp":
        from imgkmeans.io.decoders.webp import is_lossy

        return is_lossy(stream.read())
    if format == "tiff":
        from tifffile import TiffFile

        from imgkmeans.io.decoders.chatter import quietly

        with quietly(), TiffFile(stream, name="image.tif") as file:
            return file.pages.first.compression in _LOSSY_TIFF
    return format in ("jpeg", "avif", "heic")


def _was_lossy(image: "Image") -> bool:
    """Whether it may have been. After ``convert`` only its ``info`` tells where it came from."""
    return (
        image.format in ("JPEG", "MPO", "JPEG2000", "WEBP", "AVIF", "HEIF")
        or not image.info.keys().isdisjoint({"jfif", "adobe", "timestamp", "bit_depth"})
        or image.info.get("compression") in ("jpeg", "tiff_jpeg", "webp")
    )


def _from_picture(
    source: Source, indexed: "Image | None", is_lossy: bool, name: str, indices: bool
) -> NDArray:
    if source.layout.has_depth:
        indexed = None
    if indices and indexed:
        return np.asarray(indexed)
    numbers = source.bands.max(axis=-1)
    if source.has_alpha and not indices and _is_drawn_in_alpha(source, numbers, name):
        numbers = source.pixels[..., -1]
    if source.visible is not None:
        numbers = np.where(source.visible, numbers, 0)
    if is_lossy and indices and source.metadata.format is not None:
        raise InputError(
            f"{name} is stored with lossy compression, which changes its numbers; save it as PNG."
        )
    if is_lossy and name == "mask":
        numbers = _without_ringing(numbers)
    if name == "mask" and numbers.all() and _is_colormapped(source, indexed):
        return _off_background(indexed, numbers)
    return source.layout.restore_map(numbers)


def _is_drawn_in_alpha(source: Source, brightness: NDArray, name: str) -> bool:
    """Whether it was painted on a clear layer or cut out, and not painted on black."""
    alpha, black = source.pixels[..., -1], brightness == 0
    faded = alpha == 0 if name == "mask" else alpha < alpha.max()
    if alpha.min() == alpha.max():
        return not alpha.any()
    if (black | (alpha == 0)).all():
        return True
    strays = 0 if name == "mask" else _FADED_SHARE * alpha.size
    return bool(np.count_nonzero(faded) > max(np.count_nonzero(black & ~faded), strays))


def _without_ringing(numbers: NDArray) -> NDArray:
    """Cut at half the brightness, unless the numbers show that nothing was lost."""
    levels = to_depth(numbers, np.uint8)
    is_exact = levels.min() == 0 and not ((levels > 0) & (levels < _RINGING)).any()
    if is_exact or levels.max() < 2 * _RINGING:
        return numbers
    return levels > levels.max() // 2


def _is_colormapped(source: Source, indexed: "Image | None") -> bool:
    """Whether it has several colours, not only greys, and indices or flat areas as no photo has."""
    bands = source.bands
    if source.kind != "rgb" or (bands == bands[0, 0, 0]).all() or (bands == bands[..., :1]).all():
        return False
    same = (bands[:, :, 1:] == bands[:, :, :-1]).all(axis=-1)
    return bool(indexed or np.count_nonzero(same) > same.size / 2)


def _off_background(indexed: "Image | None", brightness: NDArray) -> NDArray:
    """Of a coloured mask without black, the indices, if 0 can be trusted to be the background."""
    if indexed:
        indices = np.asarray(indexed)
        zero = indices == 0
        border = np.concatenate([zero[0], zero[-1], zero[:, 0], zero[:, -1]])
        if not zero.any() or border.mean() > 0.5 or zero.flat[brightness.argmin()]:
            return indices
    raise InputError(
        "mask is a coloured picture with no black or transparent pixel, so its background is "
        "unclear; save it as white on black."
    )
