"""Arguments that are one image or many."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from imgkmeans.io.opening import is_file


def each_image(images: Any) -> Iterator[Any]:
    """Go through one image, or lazily through an iterable of them. Nested numbers are one image."""
    first = images
    while isinstance(first, list | tuple) and first:
        first = first[0]
    is_one = (
        is_file(images)
        or hasattr(images, "__array__")
        or isinstance(first, int | float | np.number)
    )
    return iter([images] if is_one or not isinstance(images, Iterable) else images)
