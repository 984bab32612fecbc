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
from imgkmeans.imaging.window import Shape
from imgkmeans.runtime import Progress, lanes, map_blocks
from imgkmeans.segmentation.classifier import Classifier
from imgkmeans.segmentation.segmenter import Segmenter
from imgkmeans.segmentation.upsampling import Round, ScoreMaps, Smoothing

ROUNDS = 3  # of smoothing, each reaching twice as far: more clean larger blotches and blur texture
EDGE = 0.25  # of the variance of colour within classes: less protects weaker edges
FAR_ROUNDS, FAR_EDGE = 2, 0.03  # the same for the rounds that keep to plain areas
WIDEST_BLUR = 0.05  # of the image's side; a coarser map would be smoothed into one class
OWN_WEIGHT = 0.05  # of a pixel's own scores at smooth=1: more keeps finer detail, and more speckle

_CHUNK_VALUES = 3 << 20  # pixels times bands: a larger chunk wastes less on its overlap
_LEAST_SIDE = 256
_RUN_VALUES = 1 << 17  # scores that are worked out at once


class Chunk(NamedTuple):
    """A rectangle of one plane."""

    plane: int
    rows: slice
    columns: slice

    def pyramid(self, image: EncodableImage) -> "ChunkPyramid":
        """The pyramid of this chunk and of its surroundings."""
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
        return ChunkPyramid(Pyramid.of(colors, visible), rows.start, columns.start)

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


class ChunkPyramid(NamedTuple):
    """A pyramid, and the row and column of the image at which it starts."""

    pyramid: Pyramid
    top: int
    left: int

    def at(self, rows: NDArray[np.int32], columns: NDArray[np.int32]) -> NDArray[np.float32]:
        """The features of some of the image's pixels."""
        return self.pyramid.at(rows - self.top, columns - self.left)


def chunks(image: EncodableImage) -> Iterator[Chunk]:
    """Cut an image into chunks whose pyramids agree with that of the whole."""
    depth, height, width, _ = image.pixels.shape
    side = max(int((_CHUNK_VALUES / image.dimensions) ** 0.5), _LEAST_SIDE)
    side = lanes.padded(side, pyramid.ALIGNMENT)
    for plane, top, left in product(range(depth), range(0, height, side), range(0, width, side)):
        yield Chunk(
            plane, slice(top, min(top + side, height)), slice(left, min(left + side, width))
        )


def scoring_halo(block: int, smooth: float) -> Shape:
    """The overlap with which a tile gets the same labels from colour and texture as the whole."""
    reach = bool(smooth) << ROUNDS  # in blocks, which are one plane deep
    sideways = lanes.padded(pyramid.REACH + block * reach, pyramid.ALIGNMENT)
    return reach, sideways, sideways


def score_image(
    classifier: Classifier,
    image: EncodableImage,
    features: FeatureMap | None,
    progress: Progress | None = None,
) -> ScoreMaps:
    """Score every visible pixel."""
    maps = ScoreMaps.blank(image.pixels.shape[:3], image.block, len(classifier.numbers))
    every = list(chunks(image))
    for done, chunk in enumerate(every, 1):
        _score_chunk(classifier, image, features, chunk, maps)
        if progress:
            progress(done / (len(every) + 1))
    return maps


def smoothing_for(model: Segmenter, block: int, depth: float) -> Smoothing:
    """Scores spread about as far as they are blurred: by texture, or by a feature map's cells.

    A network's cell also takes on the class of an object beside it. So they then spread farther,
    through plain areas only, which takes such a halo off the sky around a roof.
    """
    near, far = ROUNDS if model.classifier and model.classifier.prototypes else 1, 0
    if features := model.feature_map:
        blur = min(features.cell_side, WIDEST_BLUR * max(features.shape[1:]))
        near, far = max(near, int(blur / block).bit_length()), FAR_ROUNDS * (blur > block)
    rounds = [Round(1 << n, EDGE * model.scatter) for n in range(near)]
    rounds += [Round(1 << n, FAR_EDGE * model.scatter, True) for n in range(near, near + far)]
    return Smoothing(rounds, depth, OWN_WEIGHT / model.smooth)


def _score_chunk(
    classifier: Classifier,
    image: EncodableImage,
    features: FeatureMap | None,
    chunk: Chunk,
    maps: ScoreMaps,
) -> None:
    levels = chunk.pyramid(image) if classifier.prototypes else None
    biases = as_weights(classifier.biases[None])

    def score(run: slice) -> None:
        top = chunk.rows.start
        part = chunk._replace(rows=slice(top + run.start, top + run.stop))
        rows, columns = part.pixels(image)
        scores = biases
        if levels:
            scores = scores + classifier.score_pixels(levels.at(rows, columns))
        if features:
            cells = classifier.score_cells(features.plane(chunk.plane).around(*part[1:]))
            scores = scores + cells.at(rows, columns)
        maps.add(chunk.plane, rows, columns, scores)

    height, width = (axis.stop - axis.start for axis in chunk[1:])
    map_blocks(score, height, lanes.padded(1 + _RUN_VALUES // (width * biases.size), image.block))
