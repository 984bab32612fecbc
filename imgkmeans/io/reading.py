"""The one reader behind every function and command, and its options."""

from collections.abc import Callable
from dataclasses import replace
from inspect import signature
from numbers import Real
from typing import Any, TypeVar

from numpy.typing import NDArray

from imgkmeans.errors import OptionError, check_choice, check_integer
from imgkmeans.io.codec import MAX_PIXELS, Request
from imgkmeans.io.decoding import ImageLike, decode
from imgkmeans.io.files import is_pillow_image
from imgkmeans.io.source import ChannelAxis, Source
from imgkmeans.options import Reading, published

Function = TypeVar("Function", bound=Callable[..., Any])


def with_read_options(function: Function) -> Function:
    """Have a function's ``**reading`` act as the fields of `Reading`, also in ``help()``."""
    *own, _ = signature(function).parameters.values()
    return published(function, [*own, *signature(Reading).parameters.values()], function)


@with_read_options
def read_image(source: ImageLike, **reading: Any) -> NDArray:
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


def load(image: ImageLike, mask: Any = None, **reading: Any) -> Source:
    """Turn anything that is an image into a `Source`, given reading options."""
    request = request_for(**reading)
    source = image if isinstance(image, Source) else decode(image, request)
    if mask is not None:
        from imgkmeans.io.maps import load_map

        source = source.within(load_map(mask, source.layout, "mask") != 0)
    return source if request.nodata is None else replace(source, nodata=request.nodata)


def load_reduced(
    image: ImageLike, min_pixels: int | None, min_side: int = 0, **reading: Any
) -> Source:
    """Like `load`, but a JPEG may come at a half to an eighth of its size, which is far quicker.

    It keeps at least ``min_pixels`` in all and ``min_side`` each way. With a mask or a nodata
    value it keeps its full size.
    """
    if reading.get("mask") is None and reading.get("nodata") is None:
        reading |= {"min_pixels": min_pixels, "min_side": min_side}
    return load(image, **reading)


def request_for(
    channel_axis: ChannelAxis = "auto",
    channel_order: str = "rgb",
    frame: int | None = None,
    max_pixels: int | None = None,
    nodata: float | None = None,
    **others: Any,
) -> Request:
    """Check the reading options but for the mask. `others` are further fields of the request."""
    check_choice("channel_order", channel_order, ("rgb", "bgr"))
    if nodata is not None and not isinstance(nodata, Real):
        raise OptionError(f"nodata must be a number, not {nodata!r}.")
    return Request(
        channel_axis,
        channel_order == "bgr",
        None if frame is None else check_integer("frame", frame, 0),
        MAX_PIXELS if max_pixels is None else check_integer("max_pixels", max_pixels, 1),
        None if nodata is None else float(nodata),
        **others,
    )
