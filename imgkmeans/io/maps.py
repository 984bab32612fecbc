"""The per-pixel maps that go with an image: masks, weights, labels and hints."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError, TooLargeError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.filters import border_pixels
from imgkmeans.io.codec import MAX_PIXELS, SAMPLES_PER_PIXEL, Request, as_decoding_errors, upright
from imgkmeans.io.decoding import decode
from imgkmeans.io.files import file_name, is_file, is_pillow_image, opened
from imgkmeans.io.formats import has_lossy_coding, sniff
from imgkmeans.io.formats.exif import read_exif
from imgkmeans.io.source import Layout, Source, as_real_array, is_masked, working_dtype
from imgkmeans.io.tiles import computed, is_chunked

if TYPE_CHECKING:
    from PIL.Image import Image

Role = Literal["mask", "weights", "labels"]

_FADED_SHARE = 0.01  # alpha holds the weights only if more pixels than this are translucent
# A map's file may have _SLACK times the pixels of its image, or of _SMALL_MAP if that is more,
# because the parts of a TIFF's tiles that overhang its edges count too.
_SLACK, _SMALL_MAP = 4, 1 << 23
_RINGING = 16  # 8-bit levels: lossy coding leaves values below this around every edge


class MapImage(NamedTuple):
    """A map that came as a picture. If it is one frame with a palette, `indexed` has that."""

    source: Source
    indexed: "Image | None" = None
    is_lossy: bool = False


def load_map(values: object, layout: Layout, role: Role) -> NDArray:
    """Return the caller's array, Pillow image or file as (depth, height, width).

    One plane serves every frame of a stack.
    """
    array = read_map(values, role, prod(layout.shape))
    for shape in layout.shape, layout.shape[-2:]:
        if array.shape in (shape, (*shape, 1), (1, *shape)):
            planes = np.broadcast_to(array.reshape(shape), layout.canonical_shape)
            return np.ascontiguousarray(planes, working_dtype(array.dtype))
    raise InputError(
        f"{role} has shape {array.shape} but the image has {layout.shape}; "
        "give one value per pixel."
    )


def read_map(values: object, role: Role, image_size: int) -> NDArray:
    """Return one number per pixel: an array's own, or a picture's opacity or brightness.

    An indexed picture of labels gives its indices. Missing values are 0.
    """
    with open_map(values, role, image_size) as given:
        return _from_picture(given, role) if isinstance(given, MapImage) else given


@contextmanager
def open_map(values: Any, name: str, image_size: int) -> Iterator[NDArray | MapImage]:
    """Give a map as an array or a picture, unless it is far larger than its image."""
    if isinstance(values, Source):
        yield MapImage(values)
    elif is_pillow_image(values):
        source = _decode_picture(values, name, image_size)
        is_indexed = values.mode == "P" and not source.layout.has_depth
        yield MapImage(source, values if is_indexed else None, _may_be_lossy(values))
    elif is_file(values):
        with opened(values) as stream:
            yield _from_file(stream, name, image_size)
    else:
        if is_chunked(values):
            _check_size(values.shape, name, image_size)
            values = computed(values)
        yield without_gaps(as_real_array(values.filled(0) if is_masked(values) else values, name))


def without_gaps(values: NDArray) -> NDArray:
    """Return a map with 0 for NaN, which is how rasters mark what lies outside."""
    if values.dtype.kind == "f" and np.isnan(values.min(initial=0)):
        return np.where(np.isnan(values), 0, values)
    return values


def open_indexed(stream: Any, source: Source) -> "Image | None":
    """Open a source's file again as indices and a palette, if it is one frame of those."""
    from imgkmeans.io.formats.pillow import open_image

    format = source.metadata.format
    is_flat_rgb = source.kind == "rgb" and not source.layout.has_depth
    if format not in ("png", "gif", "bmp", "tiff") or not is_flat_rgb:
        return None
    with suppress(SyntaxError):  # a TIFF that Pillow cannot open has no palette
        image = open_image(stream, format)
        if image.mode == "P":
            return image
    return None


def indices_of(indexed: "Image") -> NDArray:
    """Return an indexed image's indices, turned upright as its colours are."""
    indices = np.asarray(indexed)[None, ..., None]
    return upright(indices, read_exif(indexed.info.get("exif") or b"").orientation)[0, ..., 0]


def _from_file(stream: IO[bytes], name: str, image_size: int) -> NDArray | MapImage:
    if sniff(stream) == "npy":
        from imgkmeans.io.formats.npy import read_array, read_header

        with as_decoding_errors(file_name(stream), "NPY"):
            _check_size(read_header(stream)[0], name, image_size)
            return without_gaps(read_array(stream))
    source = _decode_picture(stream, name, image_size)
    is_lossy = has_lossy_coding(stream, source.metadata.format)
    return MapImage(source, open_indexed(stream, source), is_lossy)


def _decode_picture(picture: Any, name: str, image_size: int) -> Source:
    """Decode a map under a size limit that follows from its image's size."""
    limit = min(_SLACK * max(image_size, _SMALL_MAP), max(image_size, MAX_PIXELS))
    try:
        return decode(picture, Request(max_pixels=limit))
    except TooLargeError:
        raise _too_large(name, image_size) from None


def _check_size(shape: tuple[int, ...], name: str, image_size: int) -> None:
    if prod(shape) > SAMPLES_PER_PIXEL * image_size:
        raise _too_large(name, image_size)


def _too_large(name: str, image_size: int) -> TooLargeError:
    return TooLargeError(
        f"{name} is far larger than the image's {image_size:,} pixels; give one value per pixel."
    )


def _may_be_lossy(image: "Image") -> bool:
    """Whether it came from a lossy format. After ``convert``, only its ``info`` can tell."""
    return (
        image.format in ("JPEG", "MPO", "JPEG2000", "WEBP", "AVIF", "HEIF")
        or not image.info.keys().isdisjoint({"jfif", "adobe", "timestamp", "bit_depth"})
        or image.info.get("compression") in ("jpeg", "tiff_jpeg", "webp")
    )


def _from_picture(picture: MapImage, role: Role) -> NDArray:
    source, indexed, is_lossy = picture
    if role == "labels" and indexed:
        return indices_of(indexed)
    if role == "labels" and is_lossy and source.metadata.format is not None:
        raise InputError(
            "labels is stored with lossy compression, which changes its numbers; save it as PNG."
        )
    numbers = source.bands.max(axis=-1)
    if role == "labels" and (source.bands != numbers[..., None]).any():
        raise InputError("labels are colours, not numbers; save them as a grey or indexed image.")
    if source.has_alpha and role != "labels" and _is_drawn_in_alpha(source, numbers, role):
        numbers = source.pixels[..., -1]
    if source.visible is not None:
        numbers = np.where(source.visible, numbers, 0)
    if is_lossy and role == "mask":
        numbers = _without_ringing(numbers)
    if role == "mask" and numbers.all() and _is_colormapped(source, indexed):
        return _mask_from_indices(indexed, numbers)
    return source.layout.restore_map(numbers)


def _is_drawn_in_alpha(source: Source, brightness: NDArray, role: Role) -> bool:
    """Whether the map was drawn on a transparent layer, so that its values are its alpha."""
    alpha, black = source.pixels[..., -1], brightness == 0
    faded = alpha == 0 if role == "mask" else alpha < alpha.max()
    if alpha.min() == alpha.max():
        return not alpha.any()
    if (black | (alpha == 0)).all():
        return True
    strays = 0 if role == "mask" else _FADED_SHARE * alpha.size
    return bool(np.count_nonzero(faded) > max(np.count_nonzero(black & ~faded), strays))


def _without_ringing(numbers: NDArray) -> NDArray:
    """Threshold a lossy mask at half its brightness, unless it has no compression artefacts."""
    levels = to_depth(numbers, np.uint8)
    is_exact = levels.min() == 0 and not ((levels > 0) & (levels < _RINGING)).any()
    if is_exact or levels.max() < 2 * _RINGING:
        return numbers
    return levels > levels.max() // 2


def _is_colormapped(source: Source, indexed: "Image | None") -> bool:
    """Whether this is a label map in false colours: not grey, and indexed or mostly flat."""
    bands = source.bands
    if source.kind != "rgb" or (bands == bands[0, 0, 0]).all() or (bands == bands[..., :1]).all():
        return False
    same = (bands[:, :, 1:] == bands[:, :, :-1]).all(axis=-1)
    return bool(indexed or np.count_nonzero(same) > same.size / 2)


def _mask_from_indices(indexed: "Image | None", brightness: NDArray) -> NDArray:
    """Return the indices of a coloured mask without black, if index 0 is its background."""
    if indexed:
        indices = indices_of(indexed)
        zero = indices == 0
        if not zero.any() or border_pixels(zero).mean() > 0.5 or zero.flat[brightness.argmin()]:
            return indices
    raise InputError(
        "mask is a coloured picture with no black or transparent pixel, so its background is "
        "unclear; save it as white on black."
    )
