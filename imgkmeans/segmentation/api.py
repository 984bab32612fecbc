"""The public functions that sort pixels into classes.

`segment` summarises an image's tiles, fits classes to the summary, and labels each tile.
"""

from collections.abc import Iterable, Iterator
from functools import partial, reduce
from operator import length_hint

from imgkmeans.core.driver import part_of
from imgkmeans.errors import InputError
from imgkmeans.io.reading import ImageLike
from imgkmeans.io.sequences import each_image
from imgkmeans.io.source import Source, no_pixels
from imgkmeans.io.tiles.api import open_image
from imgkmeans.options import takes
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.assignment import assign
from imgkmeans.segmentation.bands import as_measured, read_by
from imgkmeans.segmentation.clustering.fitting import fit
from imgkmeans.segmentation.clustering.summary import merge, summarize_image
from imgkmeans.segmentation.options import SegmenterOptions, SegmentOptions
from imgkmeans.segmentation.result import Segmentation
from imgkmeans.segmentation.segmenter import Segmenter


@takes(SegmentOptions)
def segment(image: ImageLike, options: SegmentOptions) -> Segmentation:
    """Sort pixels into classes of similar ones, which may lie apart.

    Classes are numbered from 1, dark to light by the mean of their bands. One band without
    position or texture is solved exactly, and the result then has ``thresholds``. Pixels that
    are masked out, nodata, NaN or under 10% opaque get label 0 and affect nothing.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        An image or a volume, of any numeric range. A Dask or Zarr array is read tile by tile,
        and its ``labels`` are a Dask array.
    classes : int or "auto", default 5
        How many classes. An image with fewer distinct pixels gives fewer.
    hints : array or image, optional
        Examples of the classes, which are then learned from colour and texture at several scales.
        Whole numbers give each pixel's class, or 0 if it is unknown; in a picture of strokes on a
        clear or black ground, each colour is a class. Hinted pixels keep their class, and classes
        their numbers. Beside a `model`, hints only overrule it.
    features : "semantic", array or callable, optional
        What to compare instead of colour, by cosine, or with `hints` beside it: a pretrained
        network's features, which need the ``semantic`` extra; an array of shape ([depth,] rows,
        columns, dimensions) that covers the image at any resolution; or a function from the
        image's array to one. Borders are placed along colour edges.
    space : {"auto", "oklab", "lab", "rgb", "hsv", "intensity", "raw"}, default "auto"
        What is compared. ``"raw"`` standardises every channel and takes none for alpha. ``"auto"``
        is intensity for one band, raw for bands that are not colour, and for colour luma and chroma
        on the perceptual scale, with chroma weighed above shading unless it is noise.
    spatial : float, default 0
        The weight of position: 0 ignores it, and at 1 it weighs as much as colour.
    texture : float, default 0
        The weight of local grain. At 1, areas of equal mean colour and different grain separate.
    smooth : float or "auto", default "auto"
        How strongly neighbours pull a pixel into their class, except across edges. 0 gives each
        pixel its nearest centre. ``"auto"`` is 1 for colour, hints and features, and otherwise 0.
    min_size : int, default 0
        Connected components of fewer pixels join the most similar class that they touch.
    bands : sequence of int, optional
        The channels to use, counted from 0. With a colour space: red, green and blue.
    spacing : sequence of float, optional
        A pixel's size along each axis. It shapes position and smoothing, by default as the file
        says, and when given here is also the table's unit.
    model : Segmenter or path, optional
        Classes from `fit_segmenter`, to apply instead of fitting. Any other option that you give,
        except `seed`, must equal the model's. Features of your own must be given again.
    names : sequence of str, optional
        Each class's name, for tables, COCO, GeoJSON and SVG.
    algorithm : str, default "auto"
        The variant of k-means; see `kmeans`. Pixels are assigned by that variant's own rule.
    init : str or array of shape (classes, bands), default "auto"
        How to start; see `kmeans`. Centres are in the image's units.
    seed : int
        Decides which pixels the fit samples.
    progress : callable, optional
        Called with the fraction done.

    Returns
    -------
    Segmentation

    Raises
    ------
    OptionError
        If an option is out of range, or contradicts the `model`.
    InputError
        If the image has no pixels left to work on, or lacks the bands that are asked for.

    References
    ----------
    .. [1] J. Kopf, M. Cohen, D. Lischinski and M. Uyttendaele, "Joint bilateral upsampling", ACM
       Transactions on Graphics 26, 2007. The smoothing.

    Examples
    --------
    >>> ik.segment([[0, 1, 8, 9]], 2).labels
    array([[1, 1, 2, 2]], dtype=int32)
    >>> ik.segment([[0, 1, 8, 9]], hints=[[7, 0, 0, 3]]).labels
    array([[7, 7, 3, 3]], dtype=int32)
    """
    settings, progress = options.settings, options.progress
    model = options.model if isinstance(options.model, Segmenter) else None
    tiles = open_image(image, **options.reading)
    if settings.min_size > 1:
        tiles = tiles.loaded("min_size")
    # A lazy image reports each pass over its tiles. In memory, fitting and labelling are half each.
    halves = part_of(progress, 0, 2), part_of(progress, 1, 2)
    fitting, labeling = (None, progress) if model or tiles.is_lazy else halves

    if options.hints is not None or settings.features:
        from imgkmeans.segmentation.learning.training import guided_model

        tiles, model = guided_model(tiles, options, model)
    tiles = tiles.reporting(progress)
    if model is None:
        tiles = tiles.converted(partial(as_measured, settings=settings))
        summary = summarize_image(tiles, settings)
        if summary.is_empty:
            raise no_pixels(summary.name)
        model = fit(summary, settings, fitting)
    tiles, model = read_by(model, tiles)
    tiles.require_pixels(_has_visible_pixels)
    if tiles.is_lazy:
        from imgkmeans.segmentation.lazy import LazySegmentation

        result: Segmentation = LazySegmentation(model, tiles)
    else:
        source, labels = tiles.template.source, assign(model, tiles.template, labeling)
        result = Segmentation(labels, model.count, source, spacing=settings.spacing, model=model)
        if progress:
            progress(1.0)
    if options.names is not None:
        result.names = options.names
    return result


@takes(SegmenterOptions)
def fit_segmenter(images: ImageLike | Iterable[ImageLike], options: SegmenterOptions) -> Segmenter:
    """Fit classes once, so that each has the same number in every image.

    Parameters
    ----------
    images : image, or iterable of images
        They are read once, one at a time, and every pixel weighs the same.
    hints : hints, or iterable of hints, optional
        As for `segment`, one for each image. An image whose hints are None is passed over. A number
        or a colour is the same class in all.
    features : "semantic", callable, or iterable of arrays, optional
        As for `segment`; of arrays, one for each image.
    classes, space, spatial, texture, smooth, min_size, bands, spacing, algorithm, init, seed
        As for `segment`. The model keeps them, along with ``nodata`` and the features' scaling.
    progress : callable, optional
        Called with the fraction done.

    Returns
    -------
    Segmenter
        Pass it to `segment` as ``model``, or ``save`` it.

    Raises
    ------
    OptionError
        If an option is out of range.
    InputError
        If there are no pixels to fit on, or the images differ in their bands.

    Examples
    --------
    >>> import numpy as np
    >>> model = ik.fit_segmenter([np.array([[0, 1]]), np.array([[8, 9]])], 2)
    >>> ik.segment([[9, 7]], model=model).labels
    array([[2, 2]], dtype=int32)
    """
    settings, stream = options.settings, _reporting(each_image(images), options.progress)
    if options.hints is not None or settings.features:
        from imgkmeans.segmentation.learning.training import train

        model = train(stream, options)
    else:
        summaries = (
            summarize_image(open_image(image, **options.reading), settings, number)
            for number, image in enumerate(stream)
        )
        model = fit(reduce(merge, summaries), settings)
    if options.progress:
        options.progress(1.0)
    return model


def _reporting(images: Iterator[ImageLike], progress: Progress | None) -> Iterator[ImageLike]:
    """Yield the images, and report progress after each. Having none at all is an error."""
    total, done = length_hint(images), 0
    for done, image in enumerate(images, 1):
        yield image
        if progress and done <= total:
            progress(done / (total + 1))
    if not done:
        raise InputError("There are no images to fit on; give at least one.")


def _has_visible_pixels(source: Source) -> bool:
    return source.visible is None or bool(source.visible.any())
