"""The dominant colours of images: a palette to show to people, not one to redraw the image with."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np

from imgkmeans.core.points import from_columns
from imgkmeans.core.search.nearest import nearest
from imgkmeans.imaging.depth import stretch
from imgkmeans.io.files import is_file, opened
from imgkmeans.io.reading import ImageLike, load, load_reduced
from imgkmeans.io.source import Source
from imgkmeans.io.tiles.image import TiledImage
from imgkmeans.quantization.appearance import OPAQUE, locate, opacity
from imgkmeans.quantization.extraction.picking import MOST_PICKS, pick_colors
from imgkmeans.quantization.extraction.strokes import are_clean, fills_and_inks, with_pale_lines
from imgkmeans.quantization.fitting.entries import fit_entries, required_entries
from imgkmeans.quantization.fitting.flat_colors import is_graphic, solid_colors
from imgkmeans.quantization.fitting.histogram import Histogram
from imgkmeans.quantization.fitting.summary import growing_summaries
from imgkmeans.quantization.keys import distinct
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.options import Style
from imgkmeans.quantization.palette import Palette
from imgkmeans.quantization.parameters import FitParameters
from imgkmeans.quantization.pipeline import summarize_tile
from imgkmeans.quantization.prepared import Preparation, PreparedTile
from imgkmeans.quantization.scoring.difference import ciede2000

_DECODED_PIXELS = 100_000  # a JPEG is decoded at the smallest scale that leaves this many
_IGNORED_WITHIN = 2.0  # in CIEDE2000, enough to cover JPEG's noise on a plain background


def visible_colors(
    image: ImageLike, params: FitParameters, ignored: np.ndarray, reading: dict
) -> Histogram:
    """An image's colours without alpha, weighted by their opacity, and without the ignored."""
    with opened(image) if hasattr(image, "read") else nullcontext(image) as rereadable:
        source = load_reduced(rereadable, _DECODED_PIXELS, **reading)
        histogram, has_strokes = _solid_colors(source, params)
        may_be_reduced = source.metadata.format == "jpeg" and is_file(image)
        if has_strokes and may_be_reduced:  # a reduced scale leaves thin strokes pale
            histogram, _ = _solid_colors(load(rereadable, **reading), params)
    for color in ignored[:, :3]:
        differences = ciede2000(histogram.colors[:, :3], np.repeat([color], len(histogram), axis=0))
        histogram = histogram.take(np.flatnonzero(differences > _IGNORED_WITHIN))
    return histogram


def _solid_colors(source: Source, params: FitParameters) -> tuple[Histogram, bool]:
    if source.sensor_white:
        pixels = stretch(source.pixels, source.sensor_white)
        source = replace(source, pixels=pixels, mask=source.valid, nodata=None, color_dtype=None)
    return drawn_colors(Preparation().prepare(TiledImage(source).template), params)


def drawn_colors(tile: PreparedTile, params: FitParameters) -> tuple[Histogram, bool]:
    """The colours without a graphic's blends, and whether they are those of strokes on a ground."""
    summary = next(growing_summaries(partial(summarize_tile, params, tile=tile), params.colors))
    everything = summary.histogram()
    solids = solid_colors(everything)
    if len(tile.pixels) > 1 or tile.importance is not None:
        return solids, False
    inks = None
    if not are_clean(solids, everything) and (opacity(everything.colors) == OPAQUE).all():
        inks = fills_and_inks(tile.pixels[0], everything)
    drawn = inks or solids
    if len(drawn) and is_graphic(drawn):
        drawn = with_pale_lines(drawn, tile.pixels[0])
    return drawn, inks is not None


def dominant_colors(histogram: Histogram, params: FitParameters, style: Style) -> Palette:
    """A palette of opaque colours with their shares, the most common first."""
    if params.method.is_default:
        entries = _real_colors(histogram, params, style)
    else:
        entries = _centers(histogram, params)
    labels = Mapper(entries, params.space).indices(np.ascontiguousarray(histogram.colors[:, :3]))
    shares = np.bincount(labels, histogram.weights, len(entries))
    order = np.argsort(-shares, kind="stable")
    return Palette(entries[order], shares[order])


def _real_colors(histogram: Histogram, params: FitParameters, style: Style) -> np.ndarray:
    """The colours to keep, then the picks, then the colours nearest to k-means's centres."""
    kept = required_entries(histogram.take(np.zeros(1, np.intp)), params)[0]
    room = min(params.colors - len(kept), MOST_PICKS)
    if room < 0:
        return _centers(histogram, params)  # this raises the error about too many to keep
    if is_graphic(histogram) and len(all_of := distinct(kept, histogram.colors)) <= params.colors:
        return all_of
    picks = distinct(kept, pick_colors(histogram, kept, room, style, params.automatic))
    if params.automatic or len(picks) == params.colors:
        return picks
    centers = _centers(histogram, params._replace(keep=picks))
    centers = distinct(picks, centers)[len(picks) :]
    if not len(centers):
        return picks
    places, colors = (locate(each, params.space, False) for each in (centers, histogram.colors))
    members = histogram.colors[nearest(from_columns(places), colors.T)[0]]
    return distinct(picks, members, centers)[: params.colors]


def _centers(histogram: Histogram, params: FitParameters) -> np.ndarray:
    return fit_entries(histogram, histogram.take(np.zeros(1, np.intp)), params).entries
