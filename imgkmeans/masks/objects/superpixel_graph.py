"""A small photo as a region adjacency graph of superpixels, over which hints spread."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.features.planes import to_planes
from imgkmeans.imaging.color import SPACES, to_space
from imgkmeans.imaging.graphs import shortest_paths
from imgkmeans.imaging.labels import count_labels, label_sums
from imgkmeans.io.source import Source
from imgkmeans.segmentation.partitions.adjacency import find_borders
from imgkmeans.segmentation.partitions.superpixels import grow_superpixels

SUPERPIXELS = 500  # more follow the outline better, but each has fewer pixels to be judged by
CHROMA_WEIGHT = 2.0  # chroma counts for more, since shading changes an object's lightness only
MEANS_WEIGHT = 0.7  # share of a border's contrast that comes from mean colours, and not its edge
FREE_STEP = 6.0  # CIELAB units of difference between superpixels that a hint crosses freely
HINT_REACH = 15.0  # CIELAB units beyond that, summed along a path, that weaken a hint e-fold


class SuperpixelGraph(NamedTuple):
    """A region adjacency graph: superpixels, numbered from 0, and the borders between them."""

    lab: NDArray[np.float32]  # the image as CIELAB planes, with chroma weighted
    labels: NDArray[np.int32]  # by pixel
    areas: NDArray  # 1 on average
    colors: NDArray  # (superpixels, 3)
    sides: NDArray  # (4, superpixels): each one's share of the top, left, right and bottom
    pairs: NDArray[np.int32]  # (borders, 2): the superpixels on either side
    lengths: NDArray  # in sides of an average superpixel
    differences: NDArray  # between the pair's mean colours
    contrasts: NDArray  # 1 on average

    @classmethod
    def of(cls, colors: NDArray[np.uint8]) -> "SuperpixelGraph":
        """The graph of an RGB image."""
        lab = to_space(colors, SPACES["lab"])
        lab[1:] *= CHROMA_WEIGHT
        planes = to_planes(Source.from_array(colors))
        labels, count = grow_superpixels(planes, SUPERPIXELS)
        borders = find_borders(labels, count, planes)
        sizes = count_labels(labels, count + 1)
        sums = np.column_stack([label_sums(labels, count + 1, plane) for plane in lab])
        labels, pairs, means = labels[0] - 1, borders.pairs - 1, sums[1:] / sizes[1:, None]
        lines = labels[0], labels[:, 0], labels[:, -1], labels[-1]
        sides = np.array([np.bincount(line, minlength=count) / len(line) for line in lines])
        differences = np.linalg.norm(means[pairs[:, 0]] - means[pairs[:, 1]], axis=1)
        contrasts = MEANS_WEIGHT * _relative(differences)
        contrasts += (1 - MEANS_WEIGHT) * _relative(borders.strengths / borders.lengths)
        area = labels.size / count
        areas, lengths = sizes[1:] / area, borders.lengths / area**0.5
        return cls(lab, labels, areas, means, sides, pairs, lengths, differences, contrasts)

    def mean(self, *planes: NDArray) -> NDArray:
        """Each plane's mean over each superpixel, as (planes, superpixels)."""
        values = np.array(np.broadcast_arrays(self.labels, *planes)[1:], np.float32)
        sums = [label_sums(self.labels, len(self.areas), plane) for plane in values]
        return np.array(sums) / count_labels(self.labels, len(self.areas))

    def holding(self, pixels: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The superpixels that hold any of some pixels."""
        return np.bincount(self.labels[pixels], minlength=len(self.areas)) > 0

    def spread_hints(self, hints: NDArray[np.int8]) -> NDArray:
        """Hints by superpixel, from -1 to 1, fading with geodesic distance and so at edges.

        A hint does not spread over an area that reaches two sides of the image, such as a backdrop.
        """
        steps = np.maximum(self.differences - FREE_STEP, 0) / HINT_REACH
        starts = self.holding(hints > 0), self.holding(hints < 0), *(self.sides > 0)
        wanted, unwanted, *sides = (np.exp(-shortest_paths(self.pairs, steps, s)) for s in starts)
        outside = np.sort(sides, axis=0)[-2]
        return np.sign(wanted - unwanted) * np.maximum(
            np.maximum(wanted, unwanted) - np.maximum(np.minimum(wanted, unwanted), outside), 0
        )


def _relative(values: NDArray) -> NDArray:
    return values * (len(values) / max(values.sum(), 1e-9))
