"""A mask of an image's subject, ink or cells."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.features.brightness import to_brightness
from imgkmeans.features.position import voxel_size
from imgkmeans.imaging.filters import Mask, border_pixels
from imgkmeans.imaging.resizing import fill_gaps
from imgkmeans.imaging.window import bounding_box
from imgkmeans.io.maps import load_map
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.reading import ImageLike, ReadOptions, load, with_read_options
from imgkmeans.io.source import Source
from imgkmeans.masks.doubts import Doubt, Estimate
from imgkmeans.masks.marks.cells import find_cells
from imgkmeans.masks.marks.ink import find_ink
from imgkmeans.masks.marks.watershed import split_clumps
from imgkmeans.masks.objects.finding import find_object
from imgkmeans.masks.objects.refiner import opacity_of
from imgkmeans.masks.objects.views import Box, View
from imgkmeans.masks.options import Features, ForegroundOptions, Polarity, Scene
from imgkmeans.masks.result import Foreground
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.bands import as_measured, select_bands
from imgkmeans.segmentation.options import SegmentOptions

NEARLY_FULL = 0.9  # a mask that covers more of what it could is doubtful
CUT_OUT_BORDER = 2 / 3  # an image whose border is this transparent has been cut out already


@with_read_options
def foreground(
    image: ImageLike,
    *,
    scene: Scene = "object",
    features: Features | None = None,
    box: Sequence[float] | None = None,
    hints: ImageLike | None = None,
    polarity: Polarity = "auto",
    bands: Sequence[int] | None = None,
    sensitivity: float = 0.5,
    min_size: int = 0,
    clear_border: bool = False,
    spacing: Sequence[float] | None = None,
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
    features : {"semantic"}, optional
        Find an object by what the photo shows, not by colour alone, which is far more accurate.
        It needs the extra ``imgkmeans[semantic]``, and downloads a network on first use.
    box : (left, top, right, bottom), optional
        Where the foreground lies, in pixels, as in Pillow.
    hints : integer image, optional
        1 where a pixel is foreground, 2 where it is background, 0 elsewhere. They are always
        obeyed, even outside the box, and in a photo they spread as far as the next edge. Hints
        that leave only a band along the outline unknown are a trimap, for alpha matting.
    polarity : {"auto", "dark", "light"}
        Whether ink or cells are darker or lighter than their ground.
    bands : sequence of int, optional
        The channels in which to look for ink or cells, counted from 0; several are averaged. The
        table still measures all. Cells in an image of several bands that are not colour need it.
    sensitivity : float, default 0.5
        From 0 to 1: more finds fainter ink or cells, and less leaves them out.
    min_size : int
        Leave out objects of fewer pixels.
    clear_border : bool
        Leave out objects that touch a side of the image or box, and so are cut off.
    spacing : sequence of float, optional
        A pixel's size along each axis, for the table and for parting cells in a volume. By default
        it is the file's.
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
        If an option is unknown or malformed, or one for ink and cells is given for an object.
    InputError
        If the box lies outside the image, the hints have another size or other values, or `bands`
        is needed or names one that the image lacks.
    FileError
        If a file cannot be read, or the network's weights cannot be had.
    MissingExtraError
        If `features` is given and the extra is not installed.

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
    .. [3] Ronneberger, Fischer and Brox, "U-Net: convolutional networks for biomedical image
           segmentation", 2015.
    """
    options = ForegroundOptions(
        scene,
        features,
        box,
        hints,
        polarity,
        seed,
        bands,
        sensitivity,
        min_size,
        clear_border,
        spacing,
    )
    source = load(image, **reading)
    if options.bands is not None:
        source = as_measured(source, SegmentOptions(bands=options.bands))
    source.require_pixels()
    between_planes, *sides = voxel_size(source, options.spacing)
    area = None if options.box is None else _box_slices(options.box, source)
    signs = None if hints is None else _hint_signs(hints, source)
    shape = source.pixels.shape[:-1]
    depths = np.zeros(shape, np.int8) if scene == "cells" and shape[0] == 1 else None
    opacity = np.zeros(shape, np.uint8) if scene == "object" else None
    if scene == "object":
        estimates = _objects(source, area, signs, semantic=features is not None)
    else:
        estimates = _marks(source, area, options, depths)

    mask, doubts = np.zeros(shape, bool), []
    inside = area or np.s_[:, :]
    for frame, estimate in enumerate(estimates):
        mask[frame][inside] = estimate.mask
        if opacity is not None:
            opacity[frame][inside] = estimate.opacity
        doubts.append(estimate.doubt)
        if progress:
            progress((frame + 1) / len(mask))
    if signs is not None:
        np.copyto(mask, signs > 0, where=signs != 0)
    if source.visible is not None:
        mask &= source.visible
    split = None
    if scene == "cells":
        split = partial(split_clumps, predicted=depths, plane_step=between_planes / min(sides))
    found = Foreground(mask, source, scene, None, options.spacing, split, opacity)
    if min_size or clear_border:
        found = found._filtered(options.min_size, inside if clear_border else None, signs)
    found.doubt = _doubt_of_size(found.mask[..., *inside]) or next(filter(None, doubts), None)
    return found


def _objects(
    source: Source, box: Box | None, signs: NDArray[np.int8] | None, semantic: bool
) -> Iterator[Estimate]:
    """The subject of each frame."""
    for frame, colors in enumerate(to_rgb8(source)):
        visible = None if source.visible is None else source.visible[frame]
        if visible is not None and box is None and _is_cut_out(source, frame):
            yield Estimate(visible, None, opacity_of(visible))
        else:
            hints = None if signs is None else signs[frame]
            yield find_object(View(colors, visible, box, hints), semantic)


def _marks(
    source: Source, box: Box | None, options: ForegroundOptions, depths: NDArray[np.int8] | None
) -> Iterator[Estimate]:
    """The ink or the cells of each frame. A flat image's cells also fill `depths`."""
    planes, step = to_brightness(_searched_bands(source, options))
    inside = box or np.s_[:, :]
    for frame, whole in enumerate(planes):
        plane = np.ascontiguousarray(whole[inside])
        if source.visible is not None:
            plane = fill_gaps(plane, source.visible[frame][inside])
        if options.scene == "document":
            yield find_ink(plane, step, options)
        else:
            within = None if depths is None else depths[frame][inside]
            yield find_cells(plane, step, options, within)


def _searched_bands(source: Source, options: ForegroundOptions) -> Source:
    """The image with only the channels in which marks are looked for."""
    if options.bands is not None:
        chosen = select_bands(source, SegmentOptions(bands=options.bands))
        return Source(chosen.pixels, 0, False, source.layout, mask=chosen.visible)
    if options.scene == "cells" and source.kind == "bands":
        raise InputError(
            f"{source.metadata.name} has {source.band_count} bands, which may show different "
            f"things; set bands to the one with the cells, from 0 to {source.band_count - 1}."
        )
    return source


def _is_cut_out(source: Source, frame: int) -> bool:
    """Whether a frame is clear around its subject, as opposed to a photo between clear bars."""
    shown = source.pixels[frame, ..., -1] != 0
    if not source.has_alpha or 1 - border_pixels(shown).mean() < CUT_OUT_BORDER:
        return False
    picture = shown[bounding_box(shown)]
    spans = picture.shape[0] == shown.shape[0] or picture.shape[1] == shown.shape[1]
    return not (spans and picture.all())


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
    values = load_map(hints, source.layout, "hints")
    wanted, unwanted = values == 1, values == 2
    strays = values[(values != 0) & ~wanted & ~unwanted]
    if strays.size:
        raise InputError(
            f"hints holds the value {strays[0]}; use 1 for foreground, 2 for background and 0 for "
            "unknown."
        )
    return wanted.view(np.int8) - unwanted.view(np.int8)
