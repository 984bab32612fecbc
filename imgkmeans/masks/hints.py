"""Which hinted pixels are foreground and which background, whether numbered or painted."""

from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.io.files import file_name, is_file
from imgkmeans.io.labels.hints import Brush, hints_in
from imgkmeans.io.maps import MapImage, indices_of, open_map
from imgkmeans.io.source import Layout

Signs = NDArray[np.int8]  # 1 for foreground, -1 for background and 0 for unknown

_WHITE = 255, 255, 255
_VOC_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0]  # in which labelling tools show 0, 1 and 2


def read_signs(hints: Any, layout: Layout) -> Signs:
    """Read hints as (depth, height, width). One plane serves every frame of a stack."""
    name = file_name(hints) if is_file(hints) else "hints"
    with open_map(hints, name, prod(layout.shape)) as given:
        shape = given.source.layout.shape if isinstance(given, MapImage) else given.shape
        is_plane = layout.has_depth and shape[:3] != layout.shape
        own = layout.without_depth() if is_plane else layout
        if isinstance(given, MapImage) and given.indexed and indices_of(given.indexed).max() <= 2:
            signs = _signs_of_indexed(given, own, name)
        else:
            signs = _signs(given, own, name)
    return np.ascontiguousarray(np.broadcast_to(signs, layout.canonical_shape))


def _signs_of_indexed(picture: MapImage, layout: Layout, name: str) -> Signs:
    """An indexed picture's indices count, unless its colours are strokes that contradict them."""
    assert picture.indexed
    painted = numbered = _signs(indices_of(picture.indexed), layout, name)
    if (picture.indexed.getpalette() or [])[:9] != _VOC_PALETTE:
        with suppress(InputError):
            painted = _signs(picture._replace(indexed=None), layout, name)
    if (painted * numbered < 0).any():
        raise InputError(
            f"In {name}, the palette's colours and its indices disagree on what is foreground; "
            "save strokes as RGB, or numbers as a grey image."
        )
    return numbered


def _signs(given: NDArray | MapImage, layout: Layout, name: str) -> Signs:
    strokes, brushes, _ = hints_in(given, layout, name)
    if all(brush.number in (1, 2) for brush in brushes):
        signs = [1 if brush.number == 1 else -1 for brush in brushes]
    else:  # the stray values come first, so that the error names one of them
        signs = [_paint_sign(brush, name) for brush in reversed(brushes)][::-1]
    return np.array([0, *signs], np.int8)[strokes]


def _paint_sign(brush: Brush, name: str) -> int:
    """1 for green or white, and -1 for red or black."""
    if color := brush.color or (_WHITE if brush.number == 255 else None):
        red, green, blue = color
        if max(color) < 64 or red > 1.5 * max(green, blue):
            return -1
        if min(color) > 191 or green > 1.25 * max(red, blue):
            return 1
    mark = f"the value {brush.number}" if brush.number else f"the colour {brush.color}"
    raise InputError(
        f"{name} holds {mark}; use 1, green or white for foreground, 2, red or black for "
        "background, and 0 or no paint for unknown."
    )
