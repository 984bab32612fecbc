"""A mask of an image's subject, ink or cells."""

from collections.abc import Iterator, Sequence
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.features.planes import to_brightness
from imgkmeans.imaging.filters import Mask, border_pixels
from imgkmeans.imaging.resizing import fill_gaps
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.reading import ImageLike, ReadOptions, load, load_map, with_read_options
from imgkmeans.io.source import Source
from imgkmeans.masks.cells import find_cells
from imgkmeans.masks.documents import find_ink
from imgkmeans.masks.marks import are_light
from imgkmeans.masks.objects import Box, find_object
from imgkmeans.masks.options import ForegroundOptions, Polarity, Scene
from imgkmeans.masks.result import Doubt, Estimate, Foreground
from imgkmeans.runtime import Progress

NEARLY_FULL = 0.9  # a mask that covers more of what it could is doubtful
CUT_OUT_BORDER = 2 / 3  # an image whose border is this transparent has been cut out already


@with_read_options
def foreground(
    image: ImageLike,
    *,
    scene: Scene = "object",
    box: Sequence[float] | None = None,
    hints: ImageLike | None = None,
    polarity: Polarity = "auto",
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

    Raises
    ------
    OptionError
        If an option is unknown or malformed, or `polarity` is given for an object.
    InputError
        If the box lies outside the image, or the hints have another size or other values.
    FileError
        If a file cannot be read.

    Examples
    --------
    >>> import imgkmeans as ik, numpy as np
    >>> image = np.full((100, 150, 3), 240, np.uint8)
    >>> image[30:70, 50:110] = 200, 40, 40
    >>> found = ik.foreground(image)
    >>> found.bounds()
    (50, 30, 110, 70)
    >>> found.cutout(crop=0).shape
    (40, 60, 4)

    References
    ----------
    .. [1] Rother, Kolmogorov and Blake, "GrabCut: interactive foreground extraction using iterated
           graph cuts", 2004.
    .. [2] Jiang, Zhang, Lu, Yang and Yang, "Saliency detection via absorbing Markov chain", 2013.
    """
    options = ForegroundOptions(scene, box, hints, polarity, seed)
    source = load(image, **reading).require_pixels()
    area = None if options.box is None else _box_slices(options.box, source)
    signs = None if hints is None else _hint_signs(hints, source)
    if scene == "object":
        estimates = _objects(source, area, signs)
    else:
        estimates = _marks(source, area, options)

    mask, doubts = np.zeros(source.pixels.shape[:-1], bool), []
    inside = area or np.s_[:, :]
    for frame, estimate in enumerate(estimates):
        mask[frame][inside] = estimate.mask
        doubts.append(estimate.doubt)
        if progress:
            progress((frame + 1) / len(mask))
    if signs is not None:
        np.copyto(mask, signs > 0, where=signs != 0)
    if source.visible is not None:
        mask &= source.visible
    doubt = _doubt_of_size(mask[:, *inside]) or next(filter(None, doubts), None)
    return Foreground(mask, source, scene, doubt)


def _objects(source: Source, box: Box | None, signs: NDArray[np.int8] | None) -> Iterator[Estimate]:
    """The subject of each frame."""
    for frame, colors in enumerate(to_rgb8(source)):
        visible = None if source.visible is None else source.visible[frame]
        if visible is not None and box is None and _is_cut_out(source, frame):
            yield Estimate(visible)
        else:
            yield find_object(colors, visible, box, None if signs is None else signs[frame])


def _marks(source: Source, box: Box | None, options: ForegroundOptions) -> Iterator[Estimate]:
    """The ink or the cells of each frame."""
    find = find_ink if options.scene == "document" else find_cells
    planes, step = to_brightness(source)
    inside = box or np.s_[:, :]
    for frame, whole in enumerate(planes):
        plane = np.ascontiguousarray(whole[inside])
        if source.visible is not None:
            plane = fill_gaps(plane, source.visible[frame][inside])
        light = are_light(plane) if options.polarity == "auto" else options.polarity == "light"
        yield find(plane, light, step)


def _is_cut_out(source: Source, frame: int) -> bool:
    clear = border_pixels(source.pixels[frame, ..., -1]) == 0
    return source.has_alpha and clear.mean() >= CUT_OUT_BORDER


def _doubt_of_size(mask: Mask) -> Doubt | None:
    share = np.count_nonzero(mask) / mask.size
    return "empty" if share == 0 else "nearly full" if share > NEARLY_FULL else None


def _box_slices(corners: Sequence[float], source: Source) -> Box:
    """A box as rows and columns, cut to the image, since detectors' boxes often overhang."""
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


def _hint_signs(hints: ImageLike, source: Source) -> NDArray[np.int8]:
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
