"""Classes of similar pixels, for one image or for many."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from operator import length_hint
from os import PathLike
from typing import Literal, Unpack

from numpy.typing import ArrayLike

from imgkmeans.errors import InputError
from imgkmeans.io.reading import ImageLike, ReadOptions, load
from imgkmeans.io.sequences import each_image
from imgkmeans.io.tiles import is_chunked
from imgkmeans.io.tiles.dispatch import also_in_chunks
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.assigning import apply
from imgkmeans.segmentation.fitting import fit
from imgkmeans.segmentation.options import Settings
from imgkmeans.segmentation.result import Segmentation
from imgkmeans.segmentation.segmenter import Segmenter
from imgkmeans.segmentation.summary import Summary, merge, summarize
from imgkmeans.segmentation.view import as_measured


@also_in_chunks
def segment(
    image: ImageLike,
    classes: int | Literal["auto"] | None = None,
    *,
    space: str | None = None,
    spatial: float | None = None,
    texture: float | None = None,
    smooth: float | Literal["auto"] | None = None,
    min_size: int | None = None,
    bands: Sequence[int] | None = None,
    spacing: Sequence[float] | None = None,
    model: Segmenter | str | PathLike[str] | None = None,
    algorithm: str | None = None,
    init: str | ArrayLike | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Segmentation:
    """Sort pixels into classes of similar ones, which may lie apart.

    Classes are numbered from 1, dark to light by the mean of their bands. One band without
    position or texture is solved exactly, and the result then has ``thresholds``.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        An image or a volume, of any numeric range. A Dask or Zarr array is read tile by tile,
        and its ``labels`` are a Dask array.
    classes : int or "auto", default 5
        How many classes. An image with fewer distinct pixels gives fewer.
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
        pixel its nearest centre. ``"auto"`` is 1 for colour and 0 for intensity and raw.
    min_size : int, default 0
        Connected pieces of fewer pixels join the most similar class that they touch.
    bands : sequence of int, optional
        The channels to use, counted from 0. With a colour space: red, green and blue.
    spacing : sequence of float, optional
        A pixel's size along each axis. It shapes position and smoothing, by default as the file
        says, and when given here is also the table's unit.
    model : Segmenter or path, optional
        Classes from `fit_segmenter`, to apply instead of fitting. It fixes every option but
        `seed`: one that is given must be the model's own.
    algorithm : str, default "auto"
        The variant of k-means; see `kmeans`. Pixels are assigned by that variant's own rule.
    init : str or array of shape (classes, bands), default "auto"
        How to start; see `kmeans`. Centres are in the image's units.
    seed : int
        Decides which pixels the fit samples.
    progress : callable, optional
        Called with the fraction done.
    **reading
        The options of `read_image`. Pixels that are masked out, nodata, NaN or fully transparent
        get label 0 and affect nothing.

    Returns
    -------
    Segmentation

    Examples
    --------
    >>> segment([[0, 1, 8, 9]], 2).labels
    array([[1, 1, 2, 2]], dtype=int32)
    """
    given = (
        classes,
        space,
        spatial,
        texture,
        smooth,
        min_size,
        bands,
        spacing,
        algorithm,
        init,
        seed,
    )
    if model is not None:
        fitted = model if isinstance(model, Segmenter) else Segmenter.load(model)
        fitted.settings.refuse_changes(*given)
        result = apply(fitted, load(image, **reading), progress)
    else:
        settings = Settings.of(*given)
        source = as_measured(load(image, **reading), settings).require_pixels()
        summary = summarize(source, settings)
        fitted = fit(summary, settings, progress and (lambda done: progress(done / 2)))
        result = apply(fitted, source, progress and (lambda done: progress((1 + done) / 2)))
    if progress:
        progress(1.0)
    return result


def fit_segmenter(
    images: ImageLike | Iterable[ImageLike],
    classes: int | Literal["auto"] = 5,
    *,
    space: str = "auto",
    spatial: float = 0.0,
    texture: float = 0.0,
    smooth: float | Literal["auto"] = "auto",
    min_size: int = 0,
    bands: Sequence[int] | None = None,
    spacing: Sequence[float] | None = None,
    algorithm: str = "auto",
    init: str | ArrayLike = "auto",
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Segmenter:
    """Fit classes once, so that each has the same number in every image.

    Parameters
    ----------
    images : image, or iterable of images
        They are read once, one at a time, and every pixel weighs the same.
    classes, space, spatial, texture, smooth, min_size, bands, spacing, algorithm, init, seed
        As for `segment`. The model keeps them, along with ``nodata`` and the features' scaling.
    progress : callable, optional
        Called with the fraction done.
    **reading
        The options of `read_image`, for every image.

    Returns
    -------
    Segmenter
        Pass it to `segment` as ``model``, or ``save`` it.
    """
    settings = Settings(
        classes, space, spatial, texture, smooth, min_size, bands, spacing, algorithm, init, seed
    )
    stream, summary = each_image(images), None
    total = length_hint(stream)
    for number, image in enumerate(stream):
        part = _summary_of(image, number, settings, reading)
        summary = part if summary is None else merge(summary, part)
        if progress and number < total:
            progress((number + 1) / (total + 1))
    if summary is None:
        raise InputError("There are no images to fit on; give at least one.")
    model = fit(summary, replace(settings, nodata=reading.get("nodata")))
    if progress:
        progress(1.0)
    return model


def _summary_of(image: ImageLike, number: int, settings: Settings, reading: ReadOptions) -> Summary:
    if not is_chunked(image):
        return summarize(load(image, **reading), settings, image=number)
    from imgkmeans.segmentation.chunked import open_image, summarize_chunks

    return summarize_chunks(open_image(image, **reading), settings, number)
