"""Arguments that are one image or many, and copies that outlast a loop's reused buffer."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from io import BytesIO
from itertools import islice
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np

from imgkmeans.errors import Error
from imgkmeans.io.codec import as_decoding_errors
from imgkmeans.io.files import file_name, is_file, is_pillow_image, opened
from imgkmeans.io.metadata import NO_METADATA


def each_image(images: Any) -> Iterator[Any]:
    """Go through one image, or lazily through an iterable of them."""
    return frames_apart(images if are_many(images) else [images])


def are_many(images: Any) -> bool:
    """Whether this is an iterable of images. Nested numbers are one image."""
    first = images
    while isinstance(first, list | tuple) and first:
        first = first[0]
    is_one = (
        is_file(images)
        or hasattr(images, "__array__")
        or isinstance(first, int | float | np.number)
    )
    return not is_one and isinstance(images, Iterable)


def is_stored(images: Iterable[Any]) -> bool:
    """Whether all the images exist already, so that taking one cannot overwrite another."""
    return isinstance(images, list | tuple | np.ndarray)


def frames_apart(images: Iterable[Any]) -> Iterator[Any]:
    """Go through images, telling Pillow's ``ImageSequence`` frames from whole animations."""
    return iter(images) if is_stored(images) else _FrameLookahead(images)


class _FrameLookahead(Iterator[Any]):
    """Looks one image ahead, because ``ImageSequence`` yields the same object for every frame.

    An animated image at frame 0 is taken whole, unless the next item is that object at a later
    frame.
    """

    def __init__(self, images: Iterable[Any]) -> None:
        self._images, self._ahead = iter(images), list[Any]()

    def __length_hint__(self) -> int:
        return length_hint(self._images) + len(self._ahead)

    def __next__(self) -> Any:
        image = self._ahead.pop() if self._ahead else next(self._images)
        if not _is_whole_animation(image):
            return image
        try:
            first = _current_frame(image)
        except Error:
            return image
        self._ahead.extend(islice(self._images, 1))
        if self._ahead and self._ahead[0] is image and image.tell():
            return first
        return _reopened(image)


def detached(image: Any) -> Any:
    """Return an image of the same kind that stays as it is when the caller reuses this one."""
    if is_pillow_image(image):
        return image if _is_whole_animation(image) else _current_frame(image)
    if hasattr(image, "read"):
        with opened(image) as stream:
            copy = BytesIO(stream.read())
        copy.name = file_name(image)
        return copy
    if isinstance(image, list | tuple):
        return getattr(image, "_make", type(image))(map(detached, image))
    if type(image) is dict:
        return {key: detached(value) for key, value in image.items()}
    if isinstance(image, memoryview):
        return np.array(image).data
    if hasattr(image, "clone"):  # deepcopy would copy the whole storage behind a tensor's view
        return image.clone()
    is_array = hasattr(image, "__array__") or hasattr(image, "__array_interface__")
    is_lazy = hasattr(image, "chunks") and not hasattr(image, "copy")  # Zarr and HDF5
    return deepcopy(image) if isinstance(image, bytearray) or (is_array and not is_lazy) else image


def _is_whole_animation(image: Any) -> bool:
    return is_pillow_image(image) and not image.tell() and getattr(image, "is_animated", False)


def _current_frame(image: Any) -> Any:
    with as_decoding_errors(NO_METADATA.name, "Pillow"):
        frame = image.copy()
    frame.format, frame.filename = image.format, getattr(image, "filename", "")
    return frame


def _reopened(animation: Any) -> Any:
    """Open an animation again, because looking ahead may have made the caller's loop close it."""
    from PIL import Image

    with suppress(OSError):
        return Image.open(BytesIO(Path(animation.filename).read_bytes()))
    return animation
