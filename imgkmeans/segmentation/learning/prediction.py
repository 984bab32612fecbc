"""Labelling an image with a classifier, a chunk at a time, so that its features stay small."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features import pyramid
from imgkmeans.features.encoding import EncodableImage, encode_rows
from imgkmeans.features.maps import FeatureMap
from imgkmeans.features.pyramid import Pyramid
from imgkmeans.imaging.voting import to_ballots
from imgkmeans.io.tiles.image import Place, Tiling
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH, Lanes
from imgkmeans.segmentation.borders import Ballots, Smoothing
from imgkmeans.segmentation.learning.classifier import Classifier
from imgkmeans.segmentation.segmenter import Segmenter

ROUNDS = 3  # of voting, each reaching twice as far: more clear larger blotches, and thin things too
# Votes spread over at most this share of the image's side. A feature map with larger cells would
# otherwise be smoothed into one class.
WIDEST_BLUR = 0.05
EDGE = 0.04  # times the variance of colour within classes: less protects weaker edges
OWN_WEIGHT = 0.02  # of a pixel's own score from features: more keeps finer detail, and more speckle
HINTED_WEIGHT = 0.5  # the same with hints, whose scores also see the pixel's own colour
QUORUM = 1  # scores are blurred across edges, so every pixel along a border is voted on
# Without hints, a class has a full lead if its cosine beats the next by this much. If it were
# larger, a distinct class would spread over a background that two similar ones share.
COSINE_LEAD = 0.03

_CHUNK_VALUES = 3 << 20  # pixels times bands: a larger chunk wastes less on its overlap
_LEAST_SIDE = 256
_RUN_VALUES = 1 << 17  # scores that are worked out at once


def chunks(image: EncodableImage) -> Iterator[Place]:
    """Cut each plane into squares that overlap enough for their pyramids to agree."""
    side = max(int((_CHUNK_VALUES / image.dimensions) ** 0.5), _LEAST_SIDE)
    side = lanes.padded(side, pyramid.ALIGNMENT)
    return Tiling.squares(image.pixels.shape[:3], side, pyramid.REACH).places()


def pyramid_of(image: EncodableImage, chunk: Place) -> Pyramid:
    """The pyramid of a chunk and its overlap. It is read at the image's own rows and columns."""
    pixels = np.ascontiguousarray(image.pixels[chunk.read])
    points = encode_rows(image._replace(pixels=pixels), slice(0, pixels.shape[1]))
    colors = np.ascontiguousarray(points.T).reshape(*pixels.shape[1:3], -1)
    visible = _visible(image)[chunk.read][0] if len(image.visible) else None
    if visible is not None:
        colors[~visible] = 0
    return Pyramid.of(colors, visible, *chunk.origin[1:])


def _visible(image: EncodableImage) -> NDArray[np.bool_]:
    shape = image.pixels.shape[:3]
    return image.visible.reshape(shape) if len(image.visible) else np.broadcast_to(True, shape)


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

    A network tends to give a cell the class of an object beside it, which leaves a halo in the sky
    around a roof. Hints correct that; without them, one more round of voting removes it.
    """
    is_hinted = bool(model.classifier and model.classifier.prototypes)
    rounds = ROUNDS if is_hinted else 1
    if features := model.feature_map:
        blur = min(features.cell_side, WIDEST_BLUR * max(features.shape[1:]))
        rounds = max(rounds, int(blur / block).bit_length() + (blur > block and not is_hinted))
    widening = [1 << number for number in range(rounds)]
    if is_hinted:
        return Smoothing([*widening, 1], EDGE * model.scatter, HINTED_WEIGHT, QUORUM)
    return Smoothing(widening + widening[::-1], EDGE * model.scatter, OWN_WEIGHT, QUORUM)


def _score_chunk(
    classifier: Classifier,
    image: EncodableImage,
    features: FeatureMap | None,
    chunk: Place,
    of_pixels: NDArray,
    of_blocks: NDArray,
) -> None:
    levels = pyramid_of(image, chunk) if classifier.prototypes else None
    (planes, rows, columns), (_, height, width) = chunk.own, chunk.shape
    plane, block, visible = planes.start, image.block, _visible(image)[chunk.own][0]
    labels, scale = classifier.numbers, 1.0 if levels else 1 / COSINE_LEAD
    biases = np.full(lanes.padded(len(labels)), -np.inf, np.float32)
    biases[: len(labels)] = classifier.biases

    def score(run: slice) -> None:
        top, left = rows.start + run.start, columns.start
        places = np.array(visible[run].nonzero(), np.int32) + np.array([[top], [left]], np.int32)
        scores: Any = classifier.score_pixels(levels.at(*places)) if levels else None
        if features:
            cells = features.plane(plane).around(slice(top, rows.start + run.stop), columns)
            of_cells = classifier.score_cells(cells).at(*places)
            scores = scores + of_cells if levels else of_cells
        sums = np.zeros((-(-len(visible[run]) // block), -(-width // block), len(biases)), "f4")
        out = of_pixels[plane], of_blocks[plane, top // block :]
        _write_ballots(scores, biases, labels, scale, places, top, left, block, sums, *out)

    map_blocks(score, height, lanes.padded(1 + _RUN_VALUES // (width * len(biases)), block))


@kernel
def _write_ballots(
    scores: NDArray,
    biases: NDArray,
    labels: NDArray,
    scale: float,
    places: NDArray,
    top: int,
    left: int,
    block: int,
    sums: NDArray,
    of_pixels: NDArray,
    of_blocks: NDArray,
) -> None:
    """Give some pixels their ballots, and each of their blocks that of its mean score."""
    for at in range(len(scores)):
        row, column, line = places[0, at], places[1, at], scores[at]
        total = sums[(row - top) // block, (column - left) // block]
        for start in range(0, len(biases), WIDTH):
            score = lanes.load(line, start) + lanes.load(biases, start)
            lanes.store(line, start, score)
            lanes.store(total, start, lanes.load(total, start) + score)
        of_pixels[row, column] = _ballot(line, labels, scale)
    for row in range(len(sums)):
        for column in range(sums.shape[1]):
            ballot = _ballot(sums[row, column], labels, scale / block**2)
            of_blocks[row, left // block + column] = ballot


@inline
def _ballot(scores: NDArray, labels: NDArray, scale: float) -> int:
    """The ballot for the first of the highest scores, which are padded to whole vectors."""
    most = second = lanes.splat(np.float32(-np.inf))
    best = lanes.numbers()
    for start in range(0, len(scores), WIDTH):
        score = lanes.load(scores, start)
        best = lanes.where(score > most, lanes.numbers() + start, best)
        most, second = lanes.maximum(score, most), lanes.maximum(lanes.minimum(most, score), second)
    highest = lanes.largest(most)
    winner = lanes.smallest(lanes.where(most < highest, len(labels) - 1, best))
    lead = highest - lanes.largest(lanes.where(best == winner, second, most))
    return lanes.largest(to_ballots(lanes.splat(labels[winner]), lanes.splat(lead * scale)))


@inline
def _stored(
    ballots: NDArray, colors: NDArray, x: int, dimensions: int, row: int, column: int
) -> Lanes:
    return lanes.load(ballots, row * ballots.shape[2] + column)
