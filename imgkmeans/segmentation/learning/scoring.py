"""Labelling an image with a classifier, a chunk at a time, so that its features stay small."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.linear import as_weights
from imgkmeans.features import pyramid
from imgkmeans.features.encoding import EncodableImage, encode_rows
from imgkmeans.features.maps import FeatureMap
from imgkmeans.features.pyramid import Pyramid
from imgkmeans.imaging.labels import label_sums
from imgkmeans.imaging.voting import to_ballots
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import Lanes
from imgkmeans.segmentation.borders import Ballots, Smoothing
from imgkmeans.segmentation.learning.classifier import Classifier
from imgkmeans.segmentation.segmenter import Segmenter

ROUNDS = 3  # of voting, each reaching twice as far: more clear larger blotches, and thin things too
WIDEST_BLUR = 0.05  # of the image's side; a coarser map would be smoothed into one class
EDGE = 0.04  # of the variance of colour within classes: less protects weaker edges
OWN_WEIGHT = 0.02  # more keeps finer detail, and more speckle
HINTED_WEIGHT = 0.5  # the same for scores from hints, which know each pixel's own colour
# The difference of cosines that counts as a full lead; hints' scores are shares, which need none.
# If it were larger, a distinct class would spread over a background that two similar ones share.
COSINE_LEAD = 0.03

_CHUNK_VALUES = 3 << 20  # pixels times bands: a larger chunk wastes less on its overlap
_LEAST_SIDE = 256
_RUN_VALUES = 1 << 17  # scores that are worked out at once


class Chunk(NamedTuple):
    """A rectangle of one plane."""

    plane: int
    rows: slice
    columns: slice

    def pyramid(self, image: EncodableImage) -> Pyramid:
        """The pyramid of this chunk and of its surroundings, in the image's rows and columns."""
        _, height, width, _ = image.pixels.shape
        rows, columns = (
            slice(max(axis.start - pyramid.REACH, 0), min(axis.stop + pyramid.REACH, length))
            for axis, length in ((self.rows, height), (self.columns, width))
        )
        pixels = np.ascontiguousarray(image.pixels[None, self.plane, rows, columns])
        points = encode_rows(image._replace(pixels=pixels), slice(0, pixels.shape[1]))
        colors = np.ascontiguousarray(points.T).reshape(*pixels.shape[1:3], -1)
        visible = Chunk(self.plane, rows, columns).visible(image)
        if visible is not None:
            colors[~visible] = 0
        return Pyramid.of(colors, visible, rows.start, columns.start)

    def visible(self, image: EncodableImage) -> NDArray[np.bool_] | None:
        """Which of its pixels count, unless all of the image's do."""
        return image.visible.reshape(image.pixels.shape[:3])[self] if len(image.visible) else None

    def pixels(self, image: EncodableImage) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
        """The row and the column of each visible pixel."""
        rows, columns = (np.arange(axis.start, axis.stop, dtype=np.int32) for axis in self[1:])
        rows, columns = rows.repeat(len(columns)), np.tile(columns, len(rows))
        if (visible := self.visible(image)) is None:
            return rows, columns
        return rows[visible.ravel()], columns[visible.ravel()]


def chunks(image: EncodableImage) -> Iterator[Chunk]:
    """Cut an image into chunks whose pyramids agree with that of the whole."""
    depth, height, width, _ = image.pixels.shape
    side = max(int((_CHUNK_VALUES / image.dimensions) ** 0.5), _LEAST_SIDE)
    side = lanes.padded(side, pyramid.ALIGNMENT)
    for plane, top, left in product(range(depth), range(0, height, side), range(0, width, side)):
        yield Chunk(
            plane, slice(top, min(top + side, height)), slice(left, min(left + side, width))
        )


def score_image(
    classifier: Classifier,
    image: EncodableImage,
    features: FeatureMap | None,
    progress: Progress | None = None,
) -> tuple[Ballots, Ballots]:
    """The ballots of the visible pixels, and those of the blocks."""
    depth, height, width, _ = image.pixels.shape
    of_pixels, of_blocks = (
        np.zeros((depth, -(-height // side), lanes.padded(-(-width // side))), np.int32)
        for side in (1, image.block)
    )
    every = list(chunks(image))
    for done, chunk in enumerate(every, 1):
        _score_chunk(classifier, image, features, chunk, of_pixels, of_blocks)
        if progress:
            progress(done / (len(every) + 1))
    return Ballots(_stored, of_pixels, 1), Ballots(_stored, of_blocks, 1)


def smoothing_for(model: Segmenter, block: int) -> Smoothing:
    """Votes spread about as far as scores are blurred: by texture, or by a feature map's cells.

    A network's cell also takes on the class of an object beside it. Hints correct that. Without
    them, more rounds take such a halo off the sky around a roof.
    """
    is_hinted = bool(model.classifier and model.classifier.prototypes)
    rounds = ROUNDS if is_hinted else 1
    if features := model.feature_map:
        blur = min(features.cell_side, WIDEST_BLUR * max(features.shape[1:]))
        rounds = max(rounds, int(blur / block).bit_length() + (blur > block and not is_hinted))
    widening = [1 << number for number in range(rounds)]
    if is_hinted:
        return Smoothing([*widening, 1], EDGE * model.scatter, HINTED_WEIGHT)
    return Smoothing(widening + widening[::-1], EDGE * model.scatter, OWN_WEIGHT)


def _score_chunk(
    classifier: Classifier,
    image: EncodableImage,
    features: FeatureMap | None,
    chunk: Chunk,
    of_pixels: NDArray,
    of_blocks: NDArray,
) -> None:
    levels = chunk.pyramid(image) if classifier.prototypes else None
    biases, block = as_weights(classifier.biases[None]), image.block
    height, width = (axis.stop - axis.start for axis in chunk[1:])
    labels, scale = classifier.numbers, 1.0 if levels else 1 / COSINE_LEAD

    def score(run: slice) -> None:
        top, left = chunk.rows.start + run.start, chunk.columns.start
        part = chunk._replace(rows=slice(top, chunk.rows.start + run.stop))
        rows, columns = part.pixels(image)
        scores = biases
        if levels:
            scores = scores + classifier.score_pixels(levels.at(rows, columns))
        if features:
            cells = classifier.score_cells(features.plane(chunk.plane).around(*part[1:]))
            scores = scores + cells.at(rows, columns)
        _write_ballots(scores, labels, scale, rows, columns, of_pixels[chunk.plane])
        grid = -(-(run.stop - run.start) // block), -(-width // block)
        homes = (rows - top) // block * grid[1] + (columns - left) // block
        means = (label_sums(homes, grid[0] * grid[1], scores) / block**2).astype(np.float32)
        down, across = np.indices(grid, np.int32).reshape(2, -1)
        places = down + top // block, across + left // block
        _write_ballots(means, labels, scale, *places, of_blocks[chunk.plane])

    map_blocks(score, height, lanes.padded(1 + _RUN_VALUES // (width * biases.size), block))


@kernel
def _write_ballots(
    scores: NDArray, labels: NDArray, scale: float, rows: NDArray, columns: NDArray, out: NDArray
) -> None:
    """Give each place a ballot for the first of its highest scores."""
    for at in range(len(rows)):
        best, most, second = 0, scores[at, 0], np.float32(-np.inf)
        for number in range(1, len(labels)):
            second = max(second, min(most, scores[at, number]))
            if scores[at, number] > most:
                best, most = number, scores[at, number]
        ballots = to_ballots(lanes.splat(labels[best]), lanes.splat((most - second) * scale))
        out[rows[at], columns[at]] = lanes.largest(ballots)


@inline
def _stored(
    ballots: NDArray, colors: NDArray, x: int, dimensions: int, row: int, column: int
) -> Lanes:
    return lanes.load(ballots, row * ballots.shape[2] + column)
