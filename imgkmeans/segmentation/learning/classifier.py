"""Scoring each pixel for each class: from colour and texture, from a feature map, or from both.

Colour and texture pass through a radial basis function network whose prototypes come from k-means
(Moody and Darken, "Fast learning in networks of locally-tuned processing units", 1989). A feature
map's vectors are scored linearly. The two scores add up.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.pyramid import feature_count
from imgkmeans.forks import cached_property
from imgkmeans.imaging.interpolation import Grid
from imgkmeans.io.documents import finite_numbers
from imgkmeans.linear import GROUP, as_weights, multiply, multiply_group
from imgkmeans.runtime import kernel, lanes
from imgkmeans.runtime.lanes import WIDTH


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Typical pixels of the classes. A pixel's similarity to each is ``1 / (1 + distance²)``."""

    offsets: NDArray  # a pyramid's features become ``(value - offset) * scale``
    scales: NDArray
    centers: NDArray  # (prototypes, features), on that scale

    def similarity(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """The similarity of each row of features to each prototype."""
        return self.scores(features, as_weights(np.eye(len(self.centers))))[:, : len(self.centers)]

    def scores(self, features: NDArray[np.float32], weights: NDArray) -> NDArray[np.float32]:
        """The product of the `similarity` with a matrix from `as_weights`."""
        out = np.empty((lanes.padded(len(features), GROUP), weights.shape[1]), np.float32)
        scaled, similarity = (np.zeros((GROUP, n), np.float32) for n in self._packed.centers.shape)
        _score(features, self._packed, weights, scaled, similarity, out)
        return out[: len(features)]

    @cached_property
    def _packed(self) -> "_Packed":
        squares = as_weights(np.square(self.centers).sum(1))
        offsets, scales = self.offsets.astype(np.float32), self.scales.astype(np.float32)
        return _Packed(offsets, scales, as_weights(-2 * self.centers.T), squares)


class _Packed(NamedTuple):
    """Prototypes as the kernel takes them, to find ``|x - c|²`` as ``|x|² - 2 x·c + |c|²``."""

    offsets: NDArray
    scales: NDArray
    centers: NDArray  # times -2, a column each
    squares: NDArray


@dataclass(frozen=True, eq=False)
class Classifier:
    """Weights with a column for each class. A pixel's class is the one that scores highest."""

    numbers: NDArray[np.int32]  # each column's label
    biases: NDArray
    prototypes: Prototypes | None = None
    prototype_weights: NDArray | None = None  # (prototypes, classes)
    vector_weights: NDArray | None = None  # (a feature map's dimensions, classes)

    def score_pixels(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """The scores of rows of a pyramid's features. Each row is padded to whole vectors."""
        assert self.prototypes
        return self.prototypes.scores(features, self._weights[0])

    def score_cells(self, grid: Grid) -> Grid:
        """The scores of a feature map's cells, padded in the same way."""
        rows, columns, dimensions = grid.values.shape
        scores = multiply(grid.values.reshape(-1, dimensions), self._weights[1])
        return grid._replace(values=scores.reshape(rows, columns, -1))

    @classmethod
    def from_json(cls, stored: dict[str, Any], bands: int, count: int) -> Self:
        """Undo `dataclasses.asdict`, checking the shapes that kernels take for granted."""
        classes = len(stored["numbers"])
        numbers = finite_numbers(stored["numbers"], (classes,))
        if not np.isin(numbers, range(1, count + 1)).all():
            raise ValueError("a class has no centre")
        prototypes = of_prototypes = of_vectors = None
        if (parts := stored["prototypes"]) is not None:
            size, length = len(parts["centers"]), feature_count(bands)
            prototypes = Prototypes(
                finite_numbers(parts["offsets"], (length,)),
                finite_numbers(parts["scales"], (length,)),
                finite_numbers(parts["centers"], (size, length)),
            )
            of_prototypes = finite_numbers(stored["prototype_weights"], (size, classes))
        if (weights := stored["vector_weights"]) is not None or not prototypes:
            of_vectors = finite_numbers(weights, (len(weights), classes))
        biases = finite_numbers(stored["biases"], (classes,))
        return cls(numbers.astype(np.int32), biases, prototypes, of_prototypes, of_vectors)

    @cached_property
    def _weights(self) -> list[NDArray[np.float32]]:
        both = self.prototype_weights, self.vector_weights
        return [as_weights(np.empty((0, 0)) if weights is None else weights) for weights in both]


@kernel
def _score(
    features: NDArray,
    packed: _Packed,
    weights: NDArray,
    scaled: NDArray,
    similarity: NDArray,
    out: NDArray,
) -> None:
    for first in range(0, len(features), GROUP):
        for row in range(min(GROUP, len(features) - first)):
            values, line = features[first + row], scaled[row]
            for at in range(len(line)):
                line[at] = (values[at] - packed.offsets[at]) * packed.scales[at]
        multiply_group(scaled, packed.centers, similarity)
        for row in range(GROUP):
            square = np.float32(0)
            for value in scaled[row]:
                square += value * value
            for at in range(0, similarity.shape[1], WIDTH):
                distance = lanes.load(similarity[row], at) + lanes.load(packed.squares, at) + square
                lanes.store(similarity[row], at, 1 / (lanes.maximum(distance, 0) + 1))
        multiply_group(similarity, weights, out[first:])
