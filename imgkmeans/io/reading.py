"""The one reader behind every function and command."""

import sys
from dataclasses import replace
from os import PathLike
from typing import IO, TYPE_CHECKING, Literal, TypeAlias, TypedDict, Union, Unpack

from numpy.typing import ArrayLike, NDArray

from imgkmeans.io.decoders import decode_file
from imgkmeans.io.layout import ChannelAxis, as_real_array
from imgkmeans.io.source import Source

if TYPE_CHECKING:
    from PIL.Image import Image

ImageLike: TypeAlias = Union[str, PathLike[str], IO[bytes], "Image", ArrayLike, Source]


class ReadOptions(TypedDict, total=False):
    """How to take an image; `read_image` describes each option."""

    channel_axis: ChannelAxis
    channel_order: Literal["rgb", "bgr"]
    frame: int | None
    max_pixels: int | None
    mask: ImageLike | None
    nodata: float | None


def read_image(source: ImageLike, **reading: Unpack[ReadOptions]) -> NDArray:
    """Read an image as an array."""
    loaded = load(source, **reading)
    return loaded.layout.restore_values(loaded.pixels)


def load(
    image: ImageLike,
    *,
    channel_axis: ChannelAxis = "auto",
    channel_order: Literal["rgb", "bgr"] = "rgb",
    frame: int | None = None,
    max_pixels: int | None = None,
    mask: ImageLike | None = None,
    nodata: float | None = None,
) -> Source:
    """Turn anything that is an image into a `Source`. A `Source` passes through."""
    if isinstance(image, Source):
        source = image
    elif is_file(image):
        source = decode_file(image)
    else:
        source = Source.from_array(
            as_real_array(image, "an image"), channel_axis, channel_order == "bgr"
        )
    if mask is not None:
        source = replace(source, mask=source.layout.fit_map(mask, "mask") != 0)
    if nodata is not None:
        source = replace(source, nodata=nodata)
    return source


def is_file(image: object) -> bool:
    """Whether this is a path or an open file."""
    return isinstance(image, str | PathLike) or hasattr(image, "read")


def is_pillow_image(image: object) -> bool:
    """Whether this is a Pillow image, found out without importing Pillow."""
    return isinstance(image, getattr(sys.modules.get("PIL.Image"), "Image", ()))
