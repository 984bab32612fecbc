"""The dominant colours of one image or many."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, Unpack

import numpy as np

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.imaging.window import Window
from imgkmeans.io.reading import ImageLike, ReadOptions, load_reduced
from imgkmeans.io.sequences import each_image
from imgkmeans.quantization.difference import ciede2000
from imgkmeans.quantization.fitting import fit_entries
from imgkmeans.quantization.flat_colors import is_graphic, solid_colors
from imgkmeans.quantization.histogram import Histogram
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.palette import Palette, listed_colors
from imgkmeans.quantization.parameters import DOMINANT, FitParameters
from imgkmeans.quantization.prepared import PreparedImage
from imgkmeans.quantization.summary import growing_summaries, pool, summarize_colors
from imgkmeans.runtime import Progress

_DECODED_PIXELS = 100_000  # a large JPEG is decoded at the smallest scale that leaves as many
_IGNORED_WITHIN = 2.0  # CIEDE2000: takes in the noise that JPEG leaves on a plain background


def extract_palette(
    images: ImageLike | Iterable[ImageLike],
    colors: int | Literal["auto"] = 6,
    *,
    space: str = "oklab",
    effort: str = "default",
    keep: Any = (),
    ignore: Any = (),
    algorithm: str = "auto",
    init: str = "auto",
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Unpack[ReadOptions],
) -> Palette:
    """Find the dominant colours, most common first.

    Clear and masked-out pixels do not count, translucent ones count by their opacity, and the soft
    edges of a graphic count as the colours that they blend.

    Parameters
    ----------
    images : image or iterable of images
        Each image weighs the same. They are read one at a time.
    colors : int or "auto"
        The most colours to return.
    space, effort, keep, algorithm, init, seed, progress
        As in `quantize`.
    ignore : colours
        Colours to leave out, such as a white background, with those that look the same.
    **reading
        As in `read_image`.

    Returns
    -------
    Palette
        Opaque colours with their shares.
    """
    params = FitParameters.checked(colors, space, effort, keep, algorithm, init, seed)
    params, ignored = params._replace(objective=DOMINANT), listed_colors(ignore)
    sources = (load_reduced(image, _DECODED_PIXELS, **reading) for image in each_image(images))
    histogram = pool(
        _without(_shown_colors(PreparedImage.of(source), params), ignored) for source in sources
    )
    if histogram is None:
        raise InputError("No pixel is left to take colours from; all are clear, masked or ignored.")
    mapper = fit_entries(histogram, histogram.take(np.zeros(1, np.intp)), params)
    entries, labels = mapper.entries, mapper.indices(np.ascontiguousarray(histogram.colors[:, :3]))
    if is_graphic(histogram) and histogram.flat.any() and params.method.is_default:
        entries = _commonest_members(entries, histogram, labels, params.keep)
    shares = np.bincount(labels, histogram.weights, len(entries))
    order = np.argsort(-shares, kind="stable")
    if progress:
        progress(1.0)
    return Palette(entries[order], shares[order])


def _shown_colors(prepared: PreparedImage, params: FitParameters) -> Histogram:
    """An image's colours without alpha, weighed by how much of each shows."""
    window, thoroughness = Window.of(prepared.pixels.shape), params.effort.sample_scale
    summarize = partial(
        summarize_colors, prepared.pixels, prepared.importance, window, params.colors, params.seed
    )
    looks = growing_summaries(
        lambda sample_scale: summarize(sample_scale * thoroughness), params.colors
    )
    return solid_colors(next(looks).histogram())


def _commonest_members(
    entries: np.ndarray, histogram: Histogram, labels: np.ndarray, keep: np.ndarray
) -> np.ndarray:
    """Put each entry on its commonest colour: a logo's blue and green must not become a teal."""
    members, order = entries.copy(), np.argsort(-histogram.weights, kind="stable")
    used, firsts = np.unique(labels[order], return_index=True)
    members[used] = histogram.colors[order[firsts]]
    kept = np.isin(keys_of(entries), keys_of(to_depth(keep, entries.dtype)))
    return np.where(kept[:, None], entries, members)


def _without(histogram: Histogram, ignored: np.ndarray) -> Histogram:
    for color in ignored[:, :3]:
        others = np.repeat(color[None], len(histogram), axis=0)
        histogram = histogram.take(
            np.flatnonzero(ciede2000(histogram.colors[:, :3], others) > _IGNORED_WITHIN)
        )
    return histogram
