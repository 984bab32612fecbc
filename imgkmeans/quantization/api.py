"""Reducing an image to a palette."""

from dataclasses import replace
from typing import Any, Literal, Unpack

from imgkmeans.errors import OptionError, check_integer, check_number
from imgkmeans.io.reading import ImageLike, ReadOptions, load
from imgkmeans.io.source import no_pixels
from imgkmeans.io.tiles.dispatch import also_in_chunks
from imgkmeans.quantization.fitting import required_entries
from imgkmeans.quantization.mapping import Mapper
from imgkmeans.quantization.pipeline import Pipeline, opacities_of
from imgkmeans.quantization.prepared import PreparedImage, has_content
from imgkmeans.quantization.result import Quantized
from imgkmeans.runtime import Progress

_TRIED_STRENGTHS = 0.0, 0.5, 0.75, 1.0  # parts of the dithering asked for, under max_bytes


@also_in_chunks
def quantize(
    image: ImageLike,
    colors: int | Literal["auto"] | None = None,
    *,
    space: str = "oklab",
    effort: str = "default",
    dither: bool | str = False,
    dither_strength: float = 1.0,
    palette: Any = None,
    keep: Any = (),
    weights: ImageLike | None = None,
    max_error: float | None = None,
    max_bytes: int | None = None,
    format: str | None = None,
    keep_profile: bool = False,
    depth: int | None = None,
    algorithm: str = "auto",
    init: str = "auto",
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Quantized:
    """Reduce an image, or an animation, to a palette.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        A Dask or Zarr array is summarised tile by tile, and gives lazy ``indices``.
    colors : int or "auto", default 256
        The palette's size, up to 65,536; with `max_error` or `max_bytes`, its greatest size.
    space : {"oklab", "lab", "rgb"}
        Where distances are measured.
    effort : {"fast", "default", "max"}
        How hard to search for the palette.
    dither : bool or {"adaptive", "floyd-steinberg", "atkinson", "bayer", "blue-noise"}
        True is "adaptive": error diffusion that spares edges, noise and flat fills.
    dither_strength : float
        From 0 to 1.
    palette : Palette, file or colours, optional
        Map to these entries, in this order, instead of fitting any.
    keep : colours
        Colours that must be in the palette; the rest is fitted around them.
    weights : image, optional
        How much each pixel matters.
    max_error : float, optional
        Use the fewest colours that give at most this mean CIEDE2000, before dithering, both
        with and without any large flat backgrounds.
    max_bytes : int, optional
        Give the best picture whose file is no larger.
    format : str, optional
        The format for `max_bytes` and ``to_bytes()``; by default PNG, or an animation's own.
    keep_profile : bool
        Work in the file's own RGB space and embed its profile, instead of converting to sRGB.
    depth : {8, 16}, optional
        The bits per channel of the entries; by default the image's own.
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
    """
    pipeline = Pipeline.checked(
        colors,
        space=space,
        effort=effort,
        dither=dither,
        dither_strength=dither_strength,
        palette=palette,
        keep=keep,
        keep_profile=keep_profile,
        depth=depth,
        algorithm=algorithm,
        init=init,
        seed=seed,
    )
    source = load(image, **reading)
    if not has_content(source):
        raise no_pixels(source.metadata.name)
    prepared = pipeline.prepared(source, weights)
    if colors is None and palette is None:
        pipeline = pipeline.with_room_to_animate(prepared)
    if max_error is not None or max_bytes is not None:
        pipeline = _within_budgets(pipeline, prepared, max_error, max_bytes, format)
    result = Quantized(
        *pipeline.apply(prepared, progress), prepared, keep_profile, max_bytes, format
    )
    if progress:
        progress(1.0)
    return result


def _within_budgets(
    pipeline: Pipeline,
    prepared: PreparedImage,
    max_error: float | None,
    max_bytes: int | None,
    format: str | None,
) -> Pipeline:
    """The same options with the colour count and dither strength that meet the limits."""
    from imgkmeans.quantization.budgets import best_that_fits, fewest_colors

    # No attempt outlives this call, so none needs a snapshot.
    prepared = prepared._replace(source=replace(prepared.source, borrowed=False))

    def adjusted(count: int, part: float) -> Pipeline:
        params = pipeline.params._replace(colors=count)
        return pipeline._replace(params=params, dither_strength=part * pipeline.dither_strength)

    def attempt(count: int, part: float) -> Quantized:
        return Quantized(*adjusted(count, part).apply(prepared), prepared, pipeline.keep_profile)

    def fit(count: int) -> Mapper:
        trial = adjusted(count, 0.0)
        return trial.fit(lambda sample_scale: trial.summarize(prepared, sample_scale))[0]

    if pipeline.params.automatic:
        raise OptionError("max_error and max_bytes choose the colour count, so leave out 'auto'.")
    if pipeline.palette is None:
        most = pipeline.params.colors
        fewest = max(2, required_entries(opacities_of(prepared), pipeline.params)[1])
        counts = range(min(fewest, most), most + 1)
    else:
        counts = range(len(pipeline.palette), len(pipeline.palette) + 1)
    if max_error is not None:
        allowed = check_number("max_error", max_error, 0)
        histogram = pipeline.summarize(prepared).histogram()
        count = fewest_colors(attempt, fit, prepared, histogram, counts, allowed)
        counts = range(count, count + 1)
    if max_bytes is None:
        return adjusted(counts[-1], 1.0)
    limit = check_integer("max_bytes", max_bytes, 1)
    strengths = _TRIED_STRENGTHS if pipeline.dither else (0.0,)
    return adjusted(*best_that_fits(attempt, prepared.pixels, counts, strengths, limit, format))
