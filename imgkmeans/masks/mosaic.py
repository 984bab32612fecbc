"""A small photo as a graph of superpixels, each a bag of colour words."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.nearest import nearest
from imgkmeans.core.points import from_columns
from imgkmeans.core.splitting import split
from imgkmeans.features.planes import to_planes
from imgkmeans.imaging.graphs import shortest_paths
from imgkmeans.imaging.labels import label_sums
from imgkmeans.io.source import Source
from imgkmeans.segmentation.adjacency import find_borders
from imgkmeans.segmentation.superpixels import grow_superpixels

CELLS = 500  # more follow the outline better and gather less evidence each
WORD_SAMPLE = 5000  # pixels that the words are clustered from
MEANS_WEIGHT = 0.7  # in a border's contrast: the cells' mean colours against the step between them
UNSEEN = 0.05  # the share of belief kept for words not met yet: caution against sharp evidence
FLAT = 6.0  # in CIELAB units, a step that a hint crosses freely
HINT_REACH = 15.0  # in CIELAB units, the further steps over which a hint fades


class Mosaic(NamedTuple):
    """Superpixels, numbered from 0, and the borders between them."""

    cells: NDArray[np.int32]  # by pixel
    areas: NDArray  # 1 on average
    colors: NDArray  # (cells, 3)
    sides: NDArray  # (4, cells): the share of the top, left, right and bottom that each takes
    pairs: NDArray[np.int32]
    lengths: NDArray  # in sides of an average cell
    differences: NDArray  # between the pair's mean colours
    contrasts: NDArray  # 1 on average

    @classmethod
    def of(cls, colors: NDArray[np.uint8], lab: NDArray[np.float32]) -> "Mosaic":
        """Cut up an RGB image, given also as CIELAB planes."""
        planes = to_planes(Source.from_array(colors))
        labels, count = grow_superpixels(planes, CELLS)
        borders = find_borders(labels, count, planes)
        sizes, sums = label_sums(labels, count, lab)
        cells, pairs, means = labels[0] - 1, borders.pairs - 1, sums[1:] / sizes[1:, None]
        lines = cells[0], cells[:, 0], cells[:, -1], cells[-1]
        sides = np.array([np.bincount(line, minlength=count) / len(line) for line in lines])
        differences = np.linalg.norm(means[pairs[:, 0]] - means[pairs[:, 1]], axis=1)
        contrasts = MEANS_WEIGHT * _relative(differences)
        contrasts += (1 - MEANS_WEIGHT) * _relative(borders.strengths / borders.lengths)
        area = cells.size / count
        lengths = borders.lengths / area**0.5
        return cls(cells, sizes[1:] / area, means, sides, pairs, lengths, differences, contrasts)

    def mean(self, *planes: NDArray) -> NDArray:
        """Each plane's mean over each cell, as (planes, cells)."""
        values = np.array(np.broadcast_arrays(self.cells, *planes)[1:], np.float32)
        sizes, sums = label_sums(self.cells, len(self.areas) - 1, values)
        return sums.T / sizes

    def holding(self, pixels: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The cells that hold any of some pixels."""
        return np.bincount(self.cells[pixels], minlength=len(self.areas)) > 0

    def spread(self, hints: NDArray[np.int8]) -> NDArray:
        """How strongly, from -1 to 1, hints speak for each cell that no edge parts from them.

        A hint on the background at large, which reaches two sides of the image, does not spread.
        """
        steps = np.maximum(self.differences - FLAT, 0) / HINT_REACH
        starts = self.holding(hints > 0), self.holding(hints < 0), *(self.sides > 0)
        wanted, unwanted, *sides = (np.exp(-shortest_paths(self.pairs, steps, s)) for s in starts)
        outside = np.sort(sides, axis=0)[-2]
        return np.sign(wanted - unwanted) * np.maximum(
            np.maximum(wanted, unwanted) - np.maximum(np.minimum(wanted, unwanted), outside), 0
        )


def find_words(features: NDArray[np.float32], count: int) -> NDArray[np.int32]:
    """Cluster pixels ``(features, height, width)``, and give each its cluster's number."""
    columns = features.reshape(len(features), -1)
    skip = max(1, round((columns.shape[1] / WORD_SAMPLE) ** 0.5))
    centers, _ = split(from_columns(features[:, ::skip, ::skip].reshape(len(features), -1)), count)
    return nearest(from_columns(columns), centers)[0].reshape(features.shape[1:])


def log_odds(subject: NDArray, background: NDArray) -> NDArray:
    """How much each word speaks for the subject, given the two sides' word counts."""
    shares = [counts / max(counts.sum(), 1e-9) for counts in (subject, background)]
    return np.log((shares[0] + UNSEEN / len(subject)) / (shares[1] + UNSEEN / len(subject)))


def _relative(values: NDArray) -> NDArray:
    return values * (len(values) / max(values.sum(), 1e-9))
