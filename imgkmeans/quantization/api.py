"""Reducing images to a palette, and listing their dominant colours.

Each function summarises the pixels as a histogram of colours. `extract_palette` picks its peaks,
and the others fit a palette to it by weighted k-means. `quantize` then gives every pixel an entry.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from imgkmeans.errors import InputError
from imgkmeans.io.reading import ImageLike
from imgkmeans.io.sequences import are_many, each_image
from imgkmeans.io.source import Snapshot
from imgkmeans.io.tiles import is_chunked
from imgkmeans.io.tiles.api import open_image
from imgkmeans.io.tiles.image import TiledImage
from imgkmeans.options import takes
from imgkmeans.quantization.fitting.summary import pool
from imgkmeans.quantization.options import ExtractOptions, PaletteOptions, QuantizeOptions
from imgkmeans.quantization.palette import Palette, listed_colors
from imgkmeans.quantization.parameters import DOMINANT, FitParameters
from imgkmeans.quantization.pipeline import Assignment, Pipeline
from imgkmeans.quantization.prepared import PreparedImage, animated, has_content
from imgkmeans.quantization.result import Quantized, Target, paint_as_input
from imgkmeans.runtime import start_task


@takes(QuantizeOptions)
def quantize(image: ImageLike | Iterable[ImageLike], options: QuantizeOptions) -> Quantized:
    """Reduce an image, or an animation, to a palette.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        A Dask or Zarr array is summarised tile by tile, and gives lazy ``indices``. With
        `durations`, it may also be several images of one size, which become the frames.
    colors : int or "auto", default 256
        The palette's size, up to 65,536; with `quality` or a budget, its greatest size.
    quality : float or (float, float), optional
        Give the smallest file with at least this SSIMULACRA2 score, from 0 to 100: 70 is high, 80
        very high and 90 visually lossless. No small part of the picture may be far worse. Out of
        reach, it gives the best picture, with a ``doubt``. A range such as ``(65, 80)`` aims at 80,
        and is in doubt only below 65.
    size : int or (int, int), optional
        First shrink the image, so that its longer side is at most this. A width and a height are
        met exactly, by the middle of the image, which may also be enlarged.
    space : {"oklab", "lab", "rgb"}
        Where distances are measured.
    effort : {"fast", "default", "max"}
        How hard to search for the palette.
    dither : bool or {"adaptive", "floyd-steinberg", "atkinson", "bayer", "blue-noise"}
        True is "adaptive": error diffusion that spares edges, noise and flat fills. `quality`
        and `max_bytes` choose their own dithering, unless a method is named.
    dither_strength : float
        From 0 to 1.
    linear_light : bool
        Dither by the light that the entries give, as on e-paper, instead of by their sRGB values.
    palette : Palette, file or colours, optional
        Map to these entries, in this order, instead of fitting any.
    keep : colours
        Colours that must be in the palette; the rest is fitted around them.
    weights : image, optional
        How much each pixel matters.
    max_error : float, optional
        Use the fewest colours that give at most this mean CIEDE2000, before dithering, both
        with and without any large flat backgrounds, and at most three times as much in any part.
    max_bytes : int, optional
        Give the best picture whose file is no larger; with `quality`, only check the size.
    format : str, optional
        The format for `quality`, `max_bytes` and ``to_bytes()``; by default PNG, or an
        animation's own.
    matte : colour, optional
        Lay translucent pixels on this colour. Clear ones stay clear, unless a given `palette` has
        no clear entry.
    durations : float or sequence of float, optional
        Make the image's frames an animation, with these milliseconds for all or for each.
    keep_profile : bool
        Work in the file's own RGB space and embed its profile, instead of converting to sRGB.
    depth : {8, 16}, optional
        The bits per channel of the entries; by default the image's own, or 8 with `quality`.
    algorithm, init : str
        The variant of k-means and its seeding, as in `kmeans`.
    seed : int
        Decides which pixels are sampled.
    progress : callable, optional
        Called with the fraction done.
    **reading
        As in `read_image`. Pixels outside `mask` are mapped but do not shape the palette; `nodata`
        and NaN pixels get a clear entry.

    Returns
    -------
    Quantized
        The palette, and each pixel's index into it.

    Raises
    ------
    OptionError
        If an option is out of range, or clashes with another.
    InputError
        If no pixel is left, or `colors` cannot hold the colours to keep.
    BudgetError
        If no palette meets `max_error` or `max_bytes`.

    Examples
    --------
    >>> ik.quantize("coffee.png", quality=80).save("light.png")
    >>> ik.quantize("coffee.png", 16, dither=True).save("small.png")
    >>> ik.quantize("coffee.png", palette="black white").to_array()

    References
    ----------
    Celebi, "Improving the performance of k-means for color quantization", 2011.
    Floyd and Steinberg, "An adaptive algorithm for spatial greyscale", 1976.
    Ottosson, "A perceptual color space for image processing" (Oklab), 2020.
    Sneyers, "SSIMULACRA 2: structural similarity unveiling local and compression related
    artifacts", 2023.
    """
    prepared = _prepared(image, options)
    # The result's copy of the caller's pixels is made during the fit, which leaves cores idle.
    snapshot = start_task(partial(Snapshot, prepared.template.source))
    assignment, target = _assigned(prepared, options)
    # A lazy image reports each of its passes itself.
    report = None if prepared.tiles.is_lazy else options.progress
    if report:
        report(0.5)
    result = Quantized(prepared, assignment, target, snapshot)
    if report:
        report(1.0)
    return result


def quantized_array(image: ImageLike, options: QuantizeOptions) -> np.ndarray:
    """``quantize(...).to_array()``, without the copy of the image that a result keeps."""
    prepared = _prepared(image, options)
    return paint_as_input(prepared, _assigned(prepared, options)[0])


def _prepared(image: ImageLike | Iterable[ImageLike], options: QuantizeOptions) -> PreparedImage:
    preparation = options.settled(Pipeline.of).preparation
    tiles, weights = _opened(image, options)
    tiles.require_pixels(has_content)
    if options.durations is not None:
        tiles = tiles.converted(partial(animated, options.durations))
    return PreparedImage.of(tiles.reporting(options.progress), preparation, weights)


def _assigned(image: PreparedImage, options: QuantizeOptions) -> tuple[Assignment, Target]:
    """The palette and how pixels get their entries; and the file that these were chosen for."""
    pipeline = options.settled(Pipeline.of)
    if options.colors is None and options.palette is None:
        pipeline = pipeline.with_room_to_animate(image)
    aim: dict[str, Any] = {"params": pipeline.params, "freedom": pipeline.freedom(options)}
    if not options.has_budget:
        return pipeline.fit(image), Target(options.format, **aim)
    from imgkmeans.quantization.budgets import meet_budgets

    assignment, target = meet_budgets(pipeline, image, options)
    return assignment, target._replace(**aim)


def _opened(image: Any, options: QuantizeOptions) -> tuple[TiledImage, ImageLike | None]:
    """The image and its weights at their size, and in memory unless tiles will do."""
    size, weights, reading = options.size, options.weights, options.reading
    are_frames = options.durations is not None and are_many(image)
    if size or are_frames:
        from imgkmeans.quantization import frames
    early_size = size if weights is None else None  # weights fit only the original's size
    if are_frames:
        image, reading = frames.joined(each_image(image), early_size, **reading), {}
    elif early_size and not (is_chunked(image) or isinstance(image, TiledImage)):
        image, reading = frames.load_for(image, early_size, **reading), {}
    tiles = open_image(image, **reading)
    if tiles.is_lazy and (reason := options.needs_all_pixels):
        tiles = tiles.loaded(reason)
    if not size:
        return tiles, weights
    source, weights = frames.at_size(tiles.template.source, size, weights)
    return TiledImage(source), weights


@takes(PaletteOptions)
def fit_palette(images: ImageLike | Iterable[ImageLike], options: PaletteOptions) -> Palette:
    """Fit one palette for quantizing several images, such as sprites or the frames of a video.

    Unlike `extract_palette`, it aims at the least visible error, and has the clear and translucent
    entries that any of the images needs.

    Parameters
    ----------
    images : image or iterable of images
        Each image weighs the same. They are read one at a time, a Dask or Zarr array in tiles.
    colors : int or "auto", default 256
        The palette's size, up to 65,536.
    space, effort, keep, matte, depth, algorithm, init, seed, progress, **reading
        As in `quantize`.

    Returns
    -------
    Palette
        For the `palette` of `quantize`: translucent entries first, then dark to light. Its shares
        are equal.

    Raises
    ------
    OptionError
        If an option is out of range.
    InputError
        If no pixel is left, or `colors` cannot hold the colours to keep.

    Examples
    --------
    >>> paths = ["coffee.png", "chelsea.png"]
    >>> palette = ik.fit_palette(paths, 64)
    >>> results = [ik.quantize(path, palette=palette) for path in paths]
    """
    pipeline = Pipeline.of(QuantizeOptions(**vars(options)))
    opened = (open_image(image, **options.reading) for image in each_image(images))
    prepared = (PreparedImage.of(tiles, pipeline.preparation) for tiles in opened)
    palette = pipeline.fit_many(map(pipeline.summarize, prepared))
    if options.progress:
        options.progress(1.0)
    return palette


@takes(ExtractOptions)
def extract_palette(images: ImageLike | Iterable[ImageLike], options: ExtractOptions) -> Palette:
    """Find the dominant colours, most common first.

    They are colours that the images really have: the peaks of their distribution, by mean shift.
    Clear and masked-out pixels do not count, translucent ones count by their opacity, and the soft
    edges of a graphic count as the colours that they blend.

    Parameters
    ----------
    images : image or iterable of images
        Each image weighs the same. They are read one at a time.
    colors : int or "auto"
        The most colours to return.
    style : {"dominant", "vivid"}
        The colours that fill the picture, or the saturated, distinct ones that catch the eye.
    space, effort, keep, seed, progress
        As in `quantize`.
    algorithm, init
        With either, the colours are the centres of that variant of k-means instead of peaks.
    ignore : colours
        Colours to leave out, such as a white background, with those that look the same.

    Returns
    -------
    Palette
        Opaque colours with their shares.

    Raises
    ------
    OptionError
        If an option is out of range.
    InputError
        If every pixel is clear, masked or ignored.

    Examples
    --------
    >>> ik.extract_palette("coffee.png", 6).hex
    >>> ik.extract_palette("coffee.png", style="vivid").roles()["vibrant"].color
    >>> ik.extract_palette(["coffee.png", "chelsea.png"], 8, ignore="black").save("warm.gpl")
    """
    from imgkmeans.quantization.extraction.dominant import dominant_colors, visible_colors

    params, ignored = FitParameters.of(options, DOMINANT), listed_colors(options.ignore)
    histogram = pool(
        visible_colors(image, params, ignored, options.reading) for image in each_image(images)
    )
    if histogram is None:
        raise InputError("No pixel is left to take colours from; all are clear, masked or ignored.")
    palette = dominant_colors(histogram, params, options.style)
    if options.progress:
        options.progress(1.0)
    return palette
