"""The pixels that a classifier is fitted to: a sample of bounded size for each brush.

The examples of an image's tiles merge into exactly those of the whole.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.maps import FeatureMap
from imgkmeans.features.pyramid import feature_count
from imgkmeans.imaging.sampling import PRIORITIES, lower_limit, priority_sample
from imgkmeans.io.labels.hints import Brush, Hints
from imgkmeans.io.tiles.image import Tile
from imgkmeans.segmentation.bands import prepare
from imgkmeans.segmentation.learning.scoring import chunks
from imgkmeans.segmentation.segmenter import Segmenter

PER_BRUSH = 1024  # at most: neighbours in a stroke say much the same
UNHINTED = 16384  # at most, of all pixels, where there are no hints
NO_BRUSH = Brush(None, None)


class Examples(NamedTuple):
    """Sampled pixels, a row each."""

    priorities: NDArray
    values: NDArray  # the bands, in the units of the first image
    features: NDArray  # from the pyramid; without hints, just its encoded colour
    vectors: NDArray  # from the feature map, if there is one
    limit: int  # all pixels with a lower priority are here

    @property
    def weights(self) -> NDArray:
        """How many pixels each stands for."""
        return np.full(len(self.priorities), PRIORITIES / self.limit)

    def merged(self, other: "Examples", capacity: int) -> "Examples":
        """These and the others, `thinned`."""
        priorities, values, features, vectors = map(
            np.concatenate, zip(self[:4], other[:4], strict=True)
        )
        return Examples(
            priorities, values, features, vectors, min(self.limit, other.limit)
        ).thinned(capacity)

    def thinned(self, capacity: int) -> "Examples":
        """No more than a capacity, in an order that no tiling changes."""
        limit = lower_limit(self.priorities, self.limit, capacity)
        kept = self.priorities.argsort(kind="stable")[: np.count_nonzero(self.priorities < limit)]
        priorities, values, features, vectors = (table[kept] for table in self[:4])
        return Examples(priorities, values, features, vectors, limit)


ByBrush = dict[Brush, Examples]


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
        brush: priority_sample(tile.window, under, seed, _capacity(brush))
        for number, brush in enumerate(hints.brushes if hints else [NO_BRUSH], 1)
        if (under := strokes == number).any()
    }
    if not samples:
        return {}
    lines, columns = np.concatenate([sample[:2] for sample in samples.values()], 1, dtype=np.int32)
    planes, rows = np.divmod(lines, shape[1])
    tables = _describe(tile, reader, features, bool(hints), planes, rows, columns)
    by_brush, start = {}, 0
    for brush, sample in samples.items():
        end = start + len(sample.rows)
        values, of_pixels, vectors = (table[start:end] for table in tables)
        examples = Examples(sample.priorities, values, of_pixels, vectors, sample.limit)
        by_brush[brush], start = examples.thinned(_capacity(brush)), end
    return by_brush


def merge_examples(first: ByBrush, second: ByBrush) -> ByBrush:
    """The examples of two tiles, or of some images and the next."""
    shared = first.keys() & second.keys()
    both = {brush: first[brush].merged(second[brush], _capacity(brush)) for brush in shared}
    return first | second | both


def _capacity(brush: Brush) -> int:
    return UNHINTED if brush == NO_BRUSH else PER_BRUSH


def _describe(
    tile: Tile,
    reader: Segmenter,
    features: FeatureMap | None,
    with_pyramid: bool,
    planes: NDArray,
    rows: NDArray,
    columns: NDArray,
) -> tuple[NDArray, NDArray, NDArray]:
    """Some pixels' values, features and vectors."""
    image, bands = prepare(reader, tile), reader.encoding.bands
    values = image.pixels[planes, rows, columns, :bands].astype(float)
    vectors = np.empty((len(rows), features.dimensions if features else 0), np.float32)
    if features:
        for plane in np.unique(planes).tolist():
            at = planes == plane
            vectors[at] = features.plane(plane).at(rows[at], columns[at])
    if not with_pyramid:
        return values, reader.encoding.coloring.encode(values).T, vectors
    described = np.empty((len(rows), feature_count(bands)), np.float32)
    for chunk in chunks(image):
        at = (planes == chunk.plane) & (chunk.rows.start <= rows) & (rows < chunk.rows.stop)
        at &= (chunk.columns.start <= columns) & (columns < chunk.columns.stop)
        if at.any():
            described[at] = chunk.pyramid(image).at(rows[at], columns[at])
    return values, described, vectors
