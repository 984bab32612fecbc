"""The one reader behind every function and command: images, and the maps that go with them."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import prod
from numbers import Real
from os import SEEK_END, PathLike
from typing import IO, TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar, Union, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from imgkmeans.errors import (
    FileError,
    InputError,
    OptionError,
    TooLargeError,
    check_choice,
    check_integer,
)
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.channels import with_inferred_channels
from imgkmeans.io.codec import MAX_PIXELS, Request, captured_logs, explained, interruptible
from imgkmeans.io.files import file_name, is_file, is_pillow_image, opened
from imgkmeans.io.formats import FORMATS, module_for, sniff
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.io.source import ChannelAxis, Layout, Source, as_real_array, working_dtype
from imgkmeans.io.tiles import is_chunked

if TYPE_CHECKING:
    from PIL.Image import Image

ImageLike: TypeAlias = Union[str, PathLike[str], IO[bytes], "Image", ArrayLike, Source]
Function = TypeVar("Function", bound=Callable[..., Any])

_FADED_SHARE = 0.01  # alpha holds the weights only if more pixels than this are translucent
_MAP_SLACK, _SMALL_MAP = 4, 1 << 23  # a map's tiles may overhang it, and count in full
_RINGING = 16  # 8-bit levels: lossy coding leaves values below this around every edge


class ReadOptions(TypedDict, total=False):
    """How to take an image.

    Other Parameters
    ----------------
    channel_axis : int, None or "auto", default "auto"
        Where an array's channels are. By default a 2-D array is grey, a last axis of at most 4
        holds channels, and anything else is an error. None makes a 3-D array a volume. Files
        follow their own axes.
    channel_order : {"rgb", "bgr"}, default "rgb"
        The order of your arrays: "bgr" turns an OpenCV array into RGB, and a file into BGR.
    frame : int, optional
        One frame or page, counted from 0. By default all are read.
    max_pixels : int, default 500 million
        A file with more pixels, over all frames read, is refused from its header.
    mask : array-like or image, optional
        Zero for pixels that a task should leave out.
    nodata : float, optional
        Tasks leave out a pixel that has this value in any measured band, or in all of its colour
        channels. NaN always counts as missing.
    """

    channel_axis: ChannelAxis
    channel_order: Literal["rgb", "bgr"]
    frame: int | None
    max_pixels: int | None
    mask: ImageLike | None
    nodata: float | None


def with_read_options(function: Function) -> Function:
    """Have ``help()`` show a function's ``**reading`` as the options that it stands for."""
    defaults = {"channel_axis": "auto", "channel_order": "rgb"}
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    added = (
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name))
        for name in ReadOptions.__annotations__
    )
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *added])
    section = inspect.cleandoc(ReadOptions.__doc__ or "").partition("\n\n")[2]
    before, heading, after = inspect.cleandoc(function.__doc__ or "").partition("\n\nReturns\n")
    function.__doc__ = f"{before}\n\n{section}{heading}{after}"
    return function


@with_read_options
def read_image(source: ImageLike, **reading: Unpack[ReadOptions]) -> NDArray:
    """Read an image as an array: upright, in sRGB, at its own depth, with alpha if it has any.

    Parameters
    ----------
    source : path, binary file, Pillow image or array-like
        A PNG, JPEG, WebP, AVIF, HEIC, GIF, BMP, PNM, TIFF or .npy file, known by its content.
        `mask` and `nodata` do not affect the array returned here.

    Returns
    -------
    ndarray of shape ([frames,] height, width[, channels])
        Grey images without alpha have no channel axis.

    Examples
    --------
    >>> ik.read_image("coffee.png").shape
    (400, 600, 3)
    """
    image = load(source, **reading).in_srgb()
    last = None if image.layout.channel_axis is None else len(image.layout.shape)
    decoded = image.metadata.format not in (None, "npy") or is_pillow_image(source)
    layout = image.layout._replace(channel_axis=last, bgr=image.layout.bgr and decoded)
    return layout.restore_values(image.pixels)


def load(image: ImageLike, **reading: Unpack[ReadOptions]) -> Source:
    """Turn anything that is an image into a `Source`. A `Source` passes through."""
    return load_reduced(image, None, **reading)


def load_reduced(
    image: ImageLike, min_pixels: int | None, **reading: Unpack[ReadOptions]
) -> Source:
    """Like `load`, but a JPEG may come at a half to an eighth of its size, which is far quicker.

    It keeps at least ``min_pixels``, and all of them if some are to be left out.
    """
    options: dict[str, Any] = dict(reading)
    mask, nodata = options.pop("mask", None), options.get("nodata")
    request = request_for(**options)
    if min_pixels and mask is None and nodata is None:
        request = request._replace(min_pixels=min_pixels)
    source = (
        image if isinstance(image, Source) else with_inferred_channels(_to_source(image, request))
    )
    if mask is not None:
        source = source.within(load_map(mask, source.layout, "mask") != 0)
    return source if nodata is None else replace(source, nodata=float(nodata))


def request_for(
    channel_axis: ChannelAxis = "auto",
    channel_order: str = "rgb",
    frame: int | None = None,
    max_pixels: int | None = None,
    nodata: float | None = None,
    **unknown: object,
) -> Request:
    """Check the reading options, and return those that a decoder needs."""
    if unknown:
        raise TypeError(f"got an unexpected keyword argument {next(iter(unknown))!r}")
    check_choice("channel_order", channel_order, ("rgb", "bgr"))
    if nodata is not None and not isinstance(nodata, Real):
        raise OptionError(f"nodata must be a number, not {nodata!r}.")
    return Request(
        NO_METADATA.name,
        channel_axis,
        channel_order == "bgr",
        None if frame is None else check_integer("frame", frame, 0),
        MAX_PIXELS if max_pixels is None else check_integer("max_pixels", max_pixels, 1),
    )


def _to_source(image: Any, request: Request) -> Source:
    if is_file(image):
        with opened(image) as stream:
            return _decode_file(stream, request._replace(name=file_name(image)))
    if is_pillow_image(image):
        from imgkmeans.io.formats.pillow import from_pillow

        with explained(request.name, "Pillow"):
            return from_pillow(image, request)
    if is_chunked(image):
        from imgkmeans.io.tiles.arrays import read_whole

        return read_whole(image, request)
    return _from_array(image, request)


def _from_array(image: Any, request: Request) -> Source:
    array = as_real_array(image, "an image")
    source = request.array_source(array)
    source = replace(source, borrowed=np.may_share_memory(source.pixels, array))
    if type(image) is not np.ndarray and np.ma.is_masked(image):
        return replace(source, hidden=request.array_source(np.ma.getmaskarray(image)).pixels > 0)
    return source


def _decode_file(stream: IO[bytes], request: Request) -> Source:
    """Decode a seekable file of any format."""
    format = sniff(stream)
    if format is None:
        state = "is not an image in a known format" if stream.read(1) else "is empty"
        known = ", ".join(map(str.upper, FORMATS))
        raise FileError(f"{request.name} {state}; give one of {known}.")
    decoder = module_for(format)

    def run() -> Source:
        with explained(request.name, format.upper()), captured_logs():
            stream.seek(0)
            return decoder.decode(stream, request._replace(format=format))

    stream.seek(0, SEEK_END)
    return interruptible(run, stream.tell())


# --- Per-pixel maps: masks, weights and hints ---


def load_map(values: object, layout: Layout, name: str, *, indices: bool = False) -> NDArray:
    """Return the caller's per-pixel map, such as a mask, as (depth, height, width).

    ``values`` is an array, a Pillow image or an image file, and ``name`` its option's name.
    One plane serves every frame of a stack. With ``indices``, an indexed image gives its
    indices instead of its colours' brightness.
    """
    array = read_map(values, name, indices, prod(layout.shape))
    for shape in layout.shape, layout.shape[-2:]:
        if array.shape in (shape, (*shape, 1), (1, *shape)):
            planes = np.broadcast_to(array.reshape(shape), (1, *layout.shape)[-3:])
            return np.ascontiguousarray(planes, working_dtype(array.dtype))
    raise InputError(
        f"{name} has shape {array.shape} but the image has {layout.shape}; "
        "give one value per pixel."
    )


def read_map(values: Any, name: str, indices: bool, image_size: int = 0) -> NDArray:
    """Return one number per pixel: an array's own, or a picture's opacity or brightness.

    Missing values are 0. The map may be as large as an image that was let past the size limit.
    """
    if isinstance(values, Source):
        return _map_from_picture(values, None, False, name, indices)
    if is_pillow_image(values):
        indexed = values if values.mode == "P" else None
        source = load_picture(values, name, image_size)
        return _map_from_picture(source, indexed, _may_be_lossy(values), name, indices)
    if not is_file(values):
        if is_chunked(values):
            _check_map_size(values.shape, name, image_size)
        if type(values) is not np.ndarray and np.ma.is_masked(values):
            values = values.filled(0)
        return without_gaps(as_real_array(values, name))
    with opened(values) as stream:
        if sniff(stream) == "npy":
            from imgkmeans.io.formats.npy import read_array, read_shape

            with explained(file_name(values), "NPY"):
                _check_map_size(read_shape(stream), name, image_size)
                return without_gaps(read_array(stream))
        source = load_picture(stream, name, image_size)
        lossy = is_lossy(stream, source.metadata.format)
        return _map_from_picture(source, open_indexed(stream, source), lossy, name, indices)


def without_gaps(values: NDArray) -> NDArray:
    """Return a map with 0 for NaN, which is how rasters mark what lies outside."""
    if values.dtype.kind == "f" and np.isnan(values.min(initial=0)):
        return np.where(np.isnan(values), 0, values)
    return values


def open_indexed(stream: Any, source: Source) -> "Image | None":
    """Open the file that gave the source again, as indices and a palette, if it has those."""
    from imgkmeans.io.formats.pillow import open_image

    format = source.metadata.format
    if format not in ("png", "gif", "bmp", "tiff") or source.kind != "rgb":
        return None
    with suppress(SyntaxError):  # a TIFF beyond Pillow has no palette
        image = open_image(stream, format)
        if image.mode == "P":
            return image
    return None


def load_picture(picture: Any, name: str, image_size: int) -> Source:
    """Read a map, unless its header shows that it is far larger than its image."""
    limit = max(image_size, MAX_PIXELS)
    if not image_size or (plausible := _MAP_SLACK * max(image_size, _SMALL_MAP)) >= limit:
        return load(picture, max_pixels=limit)
    try:
        return load(picture, max_pixels=plausible)
    except TooLargeError:
        raise TooLargeError(
            f"{name} is far larger than the image's {image_size:,} pixels; "
            "give one value per pixel."
        ) from None


def _check_map_size(shape: tuple[int, ...], name: str, image_size: int) -> None:
    if prod(shape) > (limit := image_size or MAX_PIXELS):
        raise InputError(
            f"{name} has shape {shape}, which is more than {limit:,} values; "
            "give one value per pixel of the image."
        )


def is_lossy(stream: IO[bytes], format: str | None) -> bool:
    """Whether a file of this format was compressed with loss."""
    if format in ("webp", "tiff"):
        stream.seek(0)
        return module_for(format).is_lossy(stream)
    return format in ("jpeg", "avif", "heic")


def _may_be_lossy(image: "Image") -> bool:
    """Whether it came from a lossy format. After ``convert``, only its ``info`` can tell."""
    return (
        image.format in ("JPEG", "MPO", "JPEG2000", "WEBP", "AVIF", "HEIF")
        or not image.info.keys().isdisjoint({"jfif", "adobe", "timestamp", "bit_depth"})
        or image.info.get("compression") in ("jpeg", "tiff_jpeg", "webp")
    )


def _map_from_picture(
    source: Source, indexed: "Image | None", is_lossy: bool, name: str, indices: bool
) -> NDArray:
    if source.layout.has_depth:
        indexed = None
    if indices and indexed:
        return np.asarray(indexed)
    numbers = source.bands.max(axis=-1)
    if name == "labels" and (source.bands != numbers[..., None]).any():
        raise InputError("labels are colours, not numbers; save them as a grey or indexed image.")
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
        return _mask_from_indices(indexed, numbers)
    return source.layout.restore_map(numbers)


def _is_drawn_in_alpha(source: Source, brightness: NDArray, name: str) -> bool:
    """Whether the map's values are its alpha, as on a transparent layer, not its brightness."""
    alpha, black = source.pixels[..., -1], brightness == 0
    faded = alpha == 0 if name == "mask" else alpha < alpha.max()
    if alpha.min() == alpha.max():
        return not alpha.any()
    if (black | (alpha == 0)).all():
        return True
    strays = 0 if name == "mask" else _FADED_SHARE * alpha.size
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
        indices = np.asarray(indexed)
        zero = indices == 0
        border = np.concatenate([zero[0], zero[-1], zero[:, 0], zero[:, -1]])
        if not zero.any() or border.mean() > 0.5 or zero.flat[brightness.argmin()]:
            return indices
    raise InputError(
        "mask is a coloured picture with no black or transparent pixel, so its background is "
        "unclear; save it as white on black."
    )
