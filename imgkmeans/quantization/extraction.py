"""The dominant colours of images: a palette to show, as against one to draw the image with."""

from functools import partial

import numpy as np

from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.source import Source
from imgkmeans.io.tiles.image import InMemoryImage
from imgkmeans.quantization.difference import ciede2000
from imgkmeans.quantization.fitting import fit_entries
from imgkmeans.quantization.flat_colors import is_graphic, solid_colors
from imgkmeans.quantization.histogram import Histogram
from imgkmeans.quantization.keys import keys_of
from imgkmeans.quantization.palette import Palette
from imgkmeans.quantization.parameters import FitParameters
from imgkmeans.quantization.pipeline import summarize_tile
from imgkmeans.quantization.prepared import Preparation
from imgkmeans.quantization.summary import growing_summaries

_IGNORED_WITHIN = 2.0  # CIEDE2000: takes in the noise that JPEG leaves on a plain background


def visible_colors(source: Source, params: FitParameters, ignored: np.ndarray) -> Histogram:
    """An image's colours without alpha, weighed by how much of each shows, less the ignored."""
    tile = Preparation().prepare(InMemoryImage(source).template)
    summary = next(growing_summaries(partial(summarize_tile, params, tile=tile), params.colors))
    histogram = solid_colors(summary.histogram())
    for color in ignored[:, :3]:
        differences = ciede2000(histogram.colors[:, :3], np.repeat([color], len(histogram), axis=0))
        histogram = histogram.take(np.flatnonzero(differences > _IGNORED_WITHIN))
    return histogram


def dominant_colors(histogram: Histogram, params: FitParameters) -> Palette:
    """Cluster opaque colours into a palette with shares, the most common first."""
    mapper = fit_entries(histogram, histogram.take(np.zeros(1, np.intp)), params)
    entries, labels = mapper.entries, mapper.indices(np.ascontiguousarray(histogram.colors[:, :3]))
    if is_graphic(histogram) and histogram.flat.any() and params.method.is_default:
        entries = _commonest_members(entries, histogram, labels, params.keep)
    shares = np.bincount(labels, histogram.weights, len(entries))
    order = np.argsort(-shares, kind="stable")
    return Palette(entries[order], shares[order])


def _commonest_members(
    entries: np.ndarray, histogram: Histogram, labels: np.ndarray, keep: np.ndarray
) -> np.ndarray:
    """Put each entry on its commonest colour: a logo's blue and green must not become a teal."""
    members, order = entries.copy(), np.argsort(-histogram.weights, kind="stable")
    used, heaviest = np.unique(labels[order], return_index=True)
    members[used] = histogram.colors[order[heaviest]]
    kept = np.isin(keys_of(entries), keys_of(to_depth(keep, entries.dtype)))
    return np.where(kept[:, None], entries, members)
