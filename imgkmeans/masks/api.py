"""A mask of an image's subject, ink or cells."""

from collections.abc import Callable, Iterable, Sequence
from math import isfinite
from numbers import Real
from typing import Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError, OptionError, check_choice
from imgkmeans.features.planes import to_brightness
from imgkmeans.imaging.filters import Mask, border_pixels
from imgkmeans.imaging.resizing import fill_gaps
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.reading import ImageLike, ReadOptions, load, load_map
from imgkmeans.io.source import Source
from imgkmeans.masks.cells import find_cells
from imgkmeans.masks.documents import find_ink
from imgkmeans.masks.finding import Finding
from imgkmeans.masks.marks import are_light
from imgkmeans.masks.objects import find_object
from imgkmeans.masks.result import Foreground
from imgkmeans.runtime import Progress

Window = tuple[slice, slice]

SCENES = ("object", "document", "cells")
POLARITIES = ("auto", "dark", "light")
NEARLY_FULL = 0.9  # a mask that covers more of what it could is doubtful
CUT_OUT_BORDER = 2 / 3  # an image whose border is this transparent has been cut out already


def foreground(
    image: ImageLike,
    *,
    scene: Literal["object", "document", "cells"] = "object",
    box: Sequence[int] | None = None,
    hints: ImageLike | None = None,
    polarity: Literal["auto", "dark", "light"] = "auto",
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Foreground:
    """Separate a photo's subject, a page's ink or a micrograph's cells from the background.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        Each page or frame of a stack is taken on its own. Transparent pixels are background.
    scene : {"object", "document", "cells"}
        What to look for: the main subject or everything on a plain backdrop, writing, or many
        small objects.
    box : (left, top, right, bottom), optional
        Where the foreground lies, in pixels, as in Pillow.
    hints : integer image, optional
        1 where a pixel is foreground, 2 where it is background, 0 elsewhere. They are always
        obeyed, even outside the box, and in a photo they spread as far as the next edge.
    polarity : {"auto", "dark", "light"}
        Whether ink or cells are darker or lighter than their ground.
    seed : int
        Has no effect, since nothing is random; it lets every task be called alike.
    progress : callable, optional
        Called with the fraction done.
    **reading
        The options of `read_image`, such as ``mask``, ``nodata`` and ``channel_axis``.

    Returns
    -------
    Foreground
        The mask, its soft edge and cut-out, and whether it is doubtful.
    """
    check_choice("scene", scene, SCENES)
    check_choice("polarity", polarity, POLARITIES)
    if scene == "object" and polarity != "auto":
        raise OptionError("polarity is for documents and cells; set scene, or leave it out.")
    source = load(image, **reading).require_pixels()
    window = None if box is None else _window(box, source)
    signs = None if hints is None else _signs(hints, source)
    if scene == "object":
        find = _object_finder(source, window, signs)
    else:
        find = _mark_finder(
            source, window, find_ink if scene == "document" else find_cells, polarity
        )

    mask, doubts = np.zeros(source.pixels.shape[:-1], bool), []
    inside = window or np.s_[:, :]
    for frame, plane in enumerate(mask):
        plane[inside], doubt = find(frame)
        doubts.append(doubt)
        if progress:
            progress((frame + 1) / len(mask))
    if signs is not None:
        np.copyto(mask, signs > 0, where=signs != 0)
    if source.visible is not None:
        mask &= source.visible
    doubts = [_doubt_of_size(mask[:, *inside]), *doubts]
    return Foreground(mask, source, scene, next(filter(None, doubts), None))


def _object_finder(
    source: Source, window: Window | None, signs: NDArray[np.int8] | None
) -> Callable[[int], Finding]:
    colors = to_rgb8(source)

    def find(frame: int) -> Finding:
        visible = None if source.visible is None else source.visible[frame]
        if visible is not None and window is None and _is_cut_out(source, frame):
            return Finding(visible)
        return find_object(colors[frame], visible, window, None if signs is None else signs[frame])

    return find


def _mark_finder(
    source: Source, window: Window | None, method: Callable[..., Finding], polarity: str
) -> Callable[[int], Finding]:
    planes, step = to_brightness(source)
    inside = window or np.s_[:, :]

    def find(frame: int) -> Finding:
        plane = np.ascontiguousarray(planes[frame][inside])
        visible = None if source.visible is None else source.visible[frame][inside]
        if visible is not None:
            plane = fill_gaps(plane, visible)
        return method(plane, are_light(plane) if polarity == "auto" else polarity == "light", step)

    return find


def _is_cut_out(source: Source, frame: int) -> bool:
    clear = border_pixels(source.pixels[frame, ..., -1]) == 0
    return source.has_alpha and clear.mean() >= CUT_OUT_BORDER


def _doubt_of_size(mask: Mask) -> str | None:
    share = np.count_nonzero(mask) / mask.size
    return "empty" if share == 0 else "nearly full" if share > NEARLY_FULL else None


def _window(box: Sequence[int], source: Source) -> Window:
    """A box as rows and columns, cut to the image, since detectors' boxes often overhang."""
    corners = tuple(box) if isinstance(box, Iterable) else ()
    if len(corners) != 4 or not all(isinstance(at, Real) and isfinite(at) for at in corners):
        raise OptionError(f"box must be four numbers, (left, top, right, bottom), not {box!r}.")
    height, width = source.pixels.shape[1:3]
    left, top, right, bottom = (
        np.clip(np.array(corners, float), 0, [width, height] * 2).round().astype(int).tolist()
    )
    if left >= right or top >= bottom:
        raise InputError(
            f"The box ({', '.join(map(str, corners))}) holds no pixel of {source.metadata.name}, "
            f"which is {width} by {height}; give (left, top, right, bottom) in pixels."
        )
    return np.s_[top:bottom, left:right]


def _signs(hints: ImageLike, source: Source) -> NDArray[np.int8]:
    """Hints as 1 for foreground and -1 for background."""
    values = load_map(hints, source.layout, "hints", indices=True)
    wanted, unwanted = values == 1, values == 2
    strays = values[(values != 0) & ~wanted & ~unwanted]
    if strays.size:
        raise InputError(
            f"hints holds the value {strays[0]}; use 1 for foreground, 2 for background and 0 for "
            "unknown."
        )
    return wanted.view(np.int8) - unwanted.view(np.int8)
