"""The pixels that a classifier is fitted to: a sample of bounded size for each brush.

The examples of an image's tiles merge into exactly those of the whole.
"""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.maps import FeatureMap
from imgkmeans.features.pyramid import feature_count
from imgkmeans.imaging.sampling import PixelSample, sample_by_priority
from imgkmeans.io.labels.hints import Brush, Hints
from imgkmeans.io.tiles.image import Tile
from imgkmeans.segmentation.bands import prepare
from imgkmeans.segmentation.learning.prediction import chunks, pyramid_of
from imgkmeans.segmentation.segmenter import Segmenter

PER_BRUSH = 1024  # pixels, at most; more would add little, since those of a stroke are much alike
UNHINTED = 16384  # pixels, at most, where there are features but no hints
NO_BRUSH = Brush(None, None)

ByBrush = dict[Brush, PixelSample]
"""Each sample's tables are the pixels' bands, their features from the pyramid (with hints), and
their vectors from the feature map (if there is one)."""


def collect(
    tile: Tile, reader: Segmenter, hints: Hints | None, features: FeatureMap | None, seed: int
) -> ByBrush:
    """Sample a tile's own pixels: those under each brush, or without hints all of them."""
    shape, inner = tile.source.pixels.shape[:3], tile.place.inner
    strokes = np.zeros(shape, np.uint8)
    strokes[inner] = hints.strokes[tile.place.own] if hints else 1
    if tile.source.visible is not None:
        strokes *= tile.source.visible
    samples = {
        brush: sample_by_priority(tile.window, under, seed, _capacity(brush))
        for number, brush in enumerate(hints.brushes if hints else [NO_BRUSH], 1)
        if (under := strokes == number).any()
    }
    if not samples:
        return {}
    positions = [sample.positions for sample in samples.values()]
    places = np.array(np.unravel_index(np.concatenate(positions), shape), np.int32)
    tables = _describe(tile, reader, features, bool(hints), places)
    ends = np.cumsum([len(each) for each in positions])[:-1]
    parts = zip(*(np.split(table, ends) for table in tables), strict=True)
    return {
        brush: sample._replace(positions=tile.window.in_whole(sample.positions), tables=part)
        for (brush, sample), part in zip(samples.items(), parts, strict=True)
    }


def merge_examples(first: ByBrush, second: ByBrush) -> ByBrush:
    """The examples of two tiles, or of some images and the next."""
    shared = first.keys() & second.keys()
    both = {brush: first[brush].merged(second[brush], _capacity(brush)) for brush in shared}
    return first | second | both


def _capacity(brush: Brush) -> int:
    return UNHINTED if brush == NO_BRUSH else PER_BRUSH


def _describe(
    tile: Tile, reader: Segmenter, features: FeatureMap | None, is_hinted: bool, places: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """The tables for some pixels, whose `places` are a row each of planes, rows and columns."""
    image, bands, (planes, rows, columns) = prepare(reader, tile), reader.encoding.bands, places
    values = image.pixels[planes, rows, columns, :bands].astype(float)
    vectors = np.empty((len(rows), features.dimensions if features else 0), np.float32)
    if features:
        for plane in np.unique(planes).tolist():
            at = planes == plane
            vectors[at] = features.plane(plane).at(rows[at], columns[at])
    described = np.empty((len(rows), feature_count(bands) if is_hinted else 0), np.float32)
    for chunk in chunks(image) if is_hinted else ():
        offsets = places.T - [axis.start for axis in chunk.own]
        if (at := ((offsets >= 0) & (offsets < chunk.shape)).all(1)).any():
            described[at] = pyramid_of(image, chunk).at(rows[at], columns[at])
    return values, described, vectors
