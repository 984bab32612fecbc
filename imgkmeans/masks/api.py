"""A mask of an image's subject, ink or cells."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.features.brightness import Brightness
from imgkmeans.features.position import voxel_size
from imgkmeans.imaging.filters import Mask, border_pixels
from imgkmeans.imaging.resizing import fill_gaps
from imgkmeans.imaging.window import bounding_box
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.reading import ImageLike, load
from imgkmeans.io.source import Source
from imgkmeans.masks.doubts import Doubt, Estimate
from imgkmeans.masks.hints import Signs, read_signs
from imgkmeans.masks.marks.cells import find_cells
from imgkmeans.masks.marks.ink import find_ink
from imgkmeans.masks.marks.readings import Reading, choose_reading, readings_of
from imgkmeans.masks.marks.watershed import APART, SEAM, TISSUE_SEAM, cell_depths, split_clumps
from imgkmeans.masks.objects.finding import find_object
from imgkmeans.masks.objects.refiner import opacity_of
from imgkmeans.masks.objects.views import Box, View
from imgkmeans.masks.options import ForegroundOptions
from imgkmeans.masks.result import Foreground
from imgkmeans.options import takes
from imgkmeans.segmentation.bands import as_measured
from imgkmeans.segmentation.options import SegmentSettings

NEARLY_FULL = 0.9  # a mask that covers more of the image or box is doubtful
CUT_OUT_BORDER = 2 / 3  # an image with this much of its border transparent is cut out already


@takes(ForegroundOptions)
def foreground(image: ImageLike, options: ForegroundOptions) -> Foreground:
    """Separate a photo's subject, a page's ink or a micrograph's cells from the background.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        Each page or frame of a stack is taken on its own. Transparent pixels are background.
    scene : {"object", "document", "cells"}
        What to look for: the main subject or everything on a plain backdrop, writing, or many
        small objects. In tissue that is stained with haematoxylin and eosin or DAB, "cells" finds
        the nuclei, and the table gives each stain's amount.
    features : {"semantic"}, optional
        Find an object by what the photo shows, not by colour alone, which is far more accurate.
        It needs the extra ``imgkmeans[semantic]``, and downloads a network on first use.
    box : (left, top, right, bottom), optional
        Where the foreground lies, in pixels, as in Pillow.
    hints : image, optional
        1 where a pixel is foreground, 2 where it is background, 0 elsewhere; or a layer of painted
        strokes, green or white for foreground and red or black for background. They are always
        obeyed, even outside the box, and in a photo they spread as far as the next edge. Hints
        that leave only a band along the outline unknown are a trimap, for alpha matting.
    polarity : {"auto", "dark", "light"}
        Whether ink or cells are darker or lighter than their background.
    bands : sequence of int, optional
        The channels in which to look for ink or cells, counted from 0; several are averaged. The
        table still measures all. Cells in an image of several bands that are not colour need it.
    sensitivity : float, default 0.5
        From 0 to 1: more finds fainter ink or cells, and less leaves them out.
    diameter : float, optional
        A typical cell's width in pixels. By default it is found from the image.
    grow : float
        Extend each cell by this many pixels, but not into its neighbours, so that the table also
        measures the cytoplasm around a nucleus.
    min_size : int
        Leave out objects of fewer pixels.
    clear_border : bool
        Leave out objects that touch a side of the image or box, and so are cut off.
    spacing : sequence of float, optional
        A pixel's size along each axis, for the table and for splitting cells in a volume. By
        default it is the file's.
    names : str or sequence of str, optional
        What the objects are called in tables, COCO, GeoJSON and SVG; "folders" names them after
        the folder that the image file is in.
    seed : int
        Has no effect, since nothing is random; it lets every task be called alike.
    progress : callable, optional
        Called with the fraction done.

    Returns
    -------
    Foreground
        The mask, its soft edge and cut-out, and whether it is doubtful.

    Raises
    ------
    OptionError
        If an option is unknown or malformed, or is given for a scene that has no use for it.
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
    source = load(image, **options.reading)
    if options.bands is not None:
        source = as_measured(source, SegmentSettings(bands=options.bands))
    source.require_pixels()
    voxel = voxel_size(source, options.spacing)
    spacing = [side / min(voxel[1:]) for side in voxel]  # in pixels
    if source.metadata.is_time_series and options.spacing is None:
        spacing[0] = APART
    box = None if options.box is None else _box_slices(options.box, source)
    inside = box or np.s_[:, :]
    signs = None if options.hints is None else read_signs(options.hints, source.layout)
    if options.scene == "object":
        readings, searches = [Reading([])], [_objects(source, box, signs, options)]
    else:
        readings = readings_of(source, options)
        searches = [_marks(reading, source, inside, options) for reading in readings]

    frames = []
    for estimates in zip(*searches, strict=True):
        frames.append(estimates)
        if options.progress:
            options.progress(len(frames) / len(source.pixels))
    (images, stains), chosen = choose_reading(readings, *zip(*frames, strict=True))
    masks, doubts, opacities, logits = zip(*chosen, strict=True)
    opacity = _pasted(opacities, source, inside) if options.scene == "object" else None
    split = None
    if options.scene == "cells":
        brightness = images[0].planes[:, *inside]
        depths = cell_depths(np.array(logits), np.array(masks), brightness, spacing[0])
        depths = _pasted(depths, source, inside)
        seam = TISSUE_SEAM if stains else SEAM
        split = partial(split_clumps, depths=depths, is_volume=spacing[0] < APART, seam=seam)
    mask = _constrained(_pasted(masks, source, inside), source, signs)
    details = options.spacing, split, opacity, stains and stains.as_bands, options.names
    found = Foreground(mask, source, options.scene, None, *details)
    if options.min_size or options.clear_border:
        found = found._filtered(options.min_size, inside if options.clear_border else None, signs)
    found.doubt = _doubt_of_size(found.mask[..., *inside]) or next(filter(None, doubts), None)
    if options.grow:
        allowed = _constrained(_pasted(np.ones_like(masks), source, inside), source, signs)
        found = _grown(found, options.grow, spacing, allowed)
    return found


def _objects(
    source: Source, box: Box | None, signs: Signs | None, options: ForegroundOptions
) -> Iterator[Estimate]:
    """The subject of each frame."""
    for frame, colors in enumerate(to_rgb8(source)):
        visible = None if source.visible is None else source.visible[frame]
        if visible is not None and box is None and _is_cut_out(source, frame):
            yield Estimate(visible, None, opacity_of(visible))
        else:
            hints = None if signs is None else signs[frame]
            yield find_object(View(colors, visible, box, hints), options.features is not None)


def _marks(
    reading: Reading, source: Source, inside: Box, options: ForegroundOptions
) -> Iterator[Estimate]:
    """The ink or the cells of each frame."""
    images = [_cropped(whole, source, inside) for whole in reading.images]
    for planes in zip(*(image.planes for image in images), strict=True):
        if options.scene == "document":
            yield find_ink(planes[0], images[0].step, options)
        else:
            yield find_cells(planes, images[0].step, options, reading.stains is not None)


def _cropped(image: Brightness, source: Source, inside: Box) -> Brightness:
    """The part within the box, with hidden pixels filled in from those around them."""
    planes = np.ascontiguousarray(image.planes[:, *inside])
    if source.visible is not None:
        for plane, visible in zip(planes, source.visible[:, *inside], strict=True):
            plane[:] = fill_gaps(plane, visible)
    return image._replace(planes=planes)


def _pasted(frames: Sequence[NDArray] | NDArray, source: Source, inside: Box) -> NDArray:
    """Maps of the box, one for each frame, as a map of the whole image."""
    whole = np.zeros(source.pixels.shape[:-1], frames[0].dtype)
    np.stack(frames, out=whole[:, *inside])  # type: ignore[arg-type]
    return whole


def _constrained(mask: Mask, source: Source, signs: Signs | None) -> Mask:
    """Change a mask so that it obeys the hints, and holds no hidden pixel."""
    if signs is not None:
        np.copyto(mask, signs > 0, where=signs != 0)
    if source.visible is not None:
        mask &= source.visible
    return mask


def _grown(found: Foreground, distance: float, spacing: list[float], allowed: Mask) -> Foreground:
    """Give each allowed pixel within `distance` of a cell to the nearest one."""
    from skimage.segmentation import expand_labels

    labels = found.objects.labels
    grown = expand_labels(labels, distance, spacing[-labels.ndim :])
    return found._with_objects(grown.reshape(allowed.shape) * allowed)


def _is_cut_out(source: Source, frame: int) -> bool:
    """Whether a frame is transparent around its subject, and is no photo between clear bars."""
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
