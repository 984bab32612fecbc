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
from imgkmeans.quantization.canvas import Canvas
from imgkmeans.quantization.difference import ciede2000
from imgkmeans.quantization.entries import fit_entries
from imgkmeans.quantization.histogram import Tally
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.palette import Palette, listed_colors
from imgkmeans.quantization.pooling import pool
from imgkmeans.quantization.recipe import DOMINANT, Recipe
from imgkmeans.quantization.soft_edges import is_graphic, solid_colors
from imgkmeans.quantization.summary import closer_looks, summarize_colors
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
    recipe = Recipe.checked(colors, space, effort, keep, algorithm, init, seed)
    recipe, ignored = recipe._replace(aims=DOMINANT), listed_colors(ignore)
    sources = (load_reduced(image, _DECODED_PIXELS, **reading) for image in each_image(images))
    tally = pool(_without(_shown_colors(Canvas.of(source), recipe), ignored) for source in sources)
    if tally is None:
        raise InputError("No pixel is left to take colours from; all are clear, masked or ignored.")
    mapper = fit_entries(tally, tally.take(np.zeros(1, np.intp)), recipe)
    entries, labels = mapper.entries, mapper.indices(np.ascontiguousarray(tally.colors[:, :3]))
    if is_graphic(tally) and tally.flat.any() and recipe.method.is_default:
        entries = _commonest_members(entries, tally, labels, recipe.keep)
    shares = np.bincount(labels, tally.weights, len(entries))
    order = np.argsort(-shares, kind="stable")
    if progress:
        progress(1.0)
    return Palette(entries[order], shares[order])


def _shown_colors(canvas: Canvas, recipe: Recipe) -> Tally:
    """An image's colours without alpha, weighed by how much of each shows."""
    window, thoroughness = Window.of(canvas.pixels.shape), recipe.effort.thoroughness
    summarize = partial(
        summarize_colors, canvas.pixels, canvas.importance, window, recipe.colors, recipe.seed
    )
    looks = closer_looks(lambda closeness: summarize(closeness * thoroughness), recipe.colors)
    return solid_colors(next(looks).tally())


def _commonest_members(
    entries: np.ndarray, tally: Tally, labels: np.ndarray, keep: np.ndarray
) -> np.ndarray:
    """Put each entry on its commonest colour: a logo's blue and green must not become a teal."""
    members, order = entries.copy(), np.argsort(-tally.weights, kind="stable")
    used, firsts = np.unique(labels[order], return_index=True)
    members[used] = tally.colors[order[firsts]]
    kept = np.isin(keys_of(entries), keys_of(to_depth(keep, entries.dtype)))
    return np.where(kept[:, None], entries, members)


def _without(tally: Tally, ignored: np.ndarray) -> Tally:
    for color in ignored[:, :3]:
        others = np.repeat(color[None], len(tally), axis=0)
        tally = tally.take(np.flatnonzero(ciede2000(tally.colors[:, :3], others) > _IGNORED_WITHIN))
    return tally
