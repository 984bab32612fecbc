"""Small pictures as addresses that hold their own data, for the report."""

from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from imgkmeans.errors import Error
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.display import display_colors
from imgkmeans.io.reading import load, load_reduced
from imgkmeans.io.source import Source

# Sharper thumbnails make a heavier page.
SIDE = 224
QUALITY = 65
SAMPLES_PER_SIDE = 8 * SIDE  # a larger image is thinned first, which is quick but loses thin lines


def before_and_after(
    image: Any, reading: Mapping[str, Any], picture: Callable[[], Any] | None
) -> list[str]:
    """Thumbnails of an input and its result. One that cannot be drawn is an empty string."""
    before = _thumbnail(lambda: load_reduced(image, 4 * SIDE**2, **reading))
    return [before, _thumbnail(lambda: load(picture()))] if picture else [before]


def color_strip(colors: Sequence[str]) -> str:
    """A row of one pixel per colour."""
    shown = colors[:: 1 + len(colors) // 1024]
    row = np.array([[ImageColor.getcolor(color, "RGBA") for color in shown]], np.uint8)
    return _address(Image.fromarray(row), "png")


def _thumbnail(read: Callable[[], Source]) -> str:
    try:
        image = Image.fromarray(_shown(read()))
    except Error:
        return ""
    image.thumbnail((SIDE, SIDE))
    return _address(image, "webp", quality=QUALITY, method=2)


def _shown(source: Source) -> NDArray[np.uint8]:
    """The middle plane, thinned, as 8-bit RGB(A)."""
    depth, height, width, _ = source.pixels.shape
    step = 1 + max(height, width) // SAMPLES_PER_SIDE
    part = np.s_[depth // 2 : depth // 2 + 1, ::step, ::step]
    mask = None if source.mask is None else source.mask[part]
    plane = replace(source, pixels=np.ascontiguousarray(source.pixels[part]), mask=mask)
    colors = display_colors(plane)[0]
    if not source.has_alpha:
        return colors
    return np.dstack([colors, to_depth(plane.pixels[0, ..., -1], np.uint8)])


def _address(image: Image.Image, format: str, **options: Any) -> str:
    image.save(file := BytesIO(), format, **options)
    return f"data:image/{format};base64,{b64encode(file.getvalue()).decode()}"
