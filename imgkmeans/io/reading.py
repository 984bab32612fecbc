"""The one reader behind every function and command, and its options."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from numbers import Real
from os import PathLike
from typing import (
    IO,
    TYPE_CHECKING,
    Any,
    Literal,
    TypeAlias,
    TypedDict,
    TypeVar,
    Union,
    Unpack,
    cast,
)

from numpy.typing import ArrayLike, NDArray

from imgkmeans.errors import (
    OptionError,
    check_choice,
    check_integer,
)
from imgkmeans.io.codec import MAX_PIXELS, Request
from imgkmeans.io.decoding import decode
from imgkmeans.io.files import is_pillow_image
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.io.source import ChannelAxis, Source

if TYPE_CHECKING:
    from PIL.Image import Image

ImageLike: TypeAlias = Union[str, PathLike[str], IO[bytes], "Image", ArrayLike, Source]
Function = TypeVar("Function", bound=Callable[..., Any])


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
    """Have a function's ``**reading`` act as the options that it stands for, also in ``help()``."""
    defaults = {"channel_axis": "auto", "channel_order": "rgb"}
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    added = (
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name))
        for name in ReadOptions.__annotations__
    )
    signature = signature.replace(parameters=[*own, *added])

    @wraps(function)
    def checked(*arguments: Any, **options: Any) -> Any:
        if unknown := options.keys() - signature.parameters.keys():
            name = min(unknown)
            raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}")
        return function(*arguments, **options)

    vars(checked)["__signature__"] = signature
    section = inspect.cleandoc(ReadOptions.__doc__ or "").partition("\n\n")[2]
    before, heading, after = inspect.cleandoc(function.__doc__ or "").partition("\n\nReturns\n")
    checked.__doc__ = f"{before}\n\n{section}{heading}{after}"
    return cast(Function, checked)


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
    image: ImageLike, min_pixels: int | None, min_side: int = 0, **reading: Unpack[ReadOptions]
) -> Source:
    """Like `load`, but a JPEG may come at a half to an eighth of its size, which is far quicker.

    It keeps at least ``min_pixels``, ``min_side`` each way, and all if some are to be left out.
    """
    options: dict[str, Any] = dict(reading)
    mask, nodata = options.pop("mask", None), options.get("nodata")
    request = request_for(**options)
    if min_pixels and mask is None and nodata is None:
        request = request._replace(min_pixels=min_pixels, min_side=min_side)
    source = image if isinstance(image, Source) else decode(image, request)
    if mask is not None:
        from imgkmeans.io.maps import load_map

        source = source.within(load_map(mask, source.layout, "mask") != 0)
    return source if nodata is None else replace(source, nodata=float(nodata))


def request_for(
    channel_axis: ChannelAxis = "auto",
    channel_order: str = "rgb",
    frame: int | None = None,
    max_pixels: int | None = None,
    nodata: float | None = None,
) -> Request:
    """Check the reading options, and return those that a decoder needs."""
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
