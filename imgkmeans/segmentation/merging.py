"""Merging neighbouring regions, first those that people would least likely keep apart."""

import math
from typing import NamedTuple, Self

import numpy as np

from imgkmeans.imaging.components import number_sets
from imgkmeans.runtime import kernel
from imgkmeans.segmentation.adjacency import Borders

# The log-odds that people put two regions apart: a logistic regression on `Graph.cues`, fitted by
# benchmarks/fit_regions.py.
CUE_WEIGHTS = {
    "color": 2.64,
    "texture": 2.73,
    "edge": 1.32,
    "local color": 0.85,
    "size": 0.64,
    "contact": -1.33,
}
BIAS = -3.81
FAINTEST_EDGE = 0.5  # percent of the range: below this, a fainter edge says nothing more
ROUND_SHARE = 0.2  # of the regions, merged before the odds are renewed: time against accuracy


class Graph(NamedTuple):
    """Regions, a row each, and the borders between them. Every number is a sum, so merging adds."""

    sizes: np.ndarray  # as shares of the image
    colors: np.ndarray  # histograms
    textures: np.ndarray  # histograms
    pairs: np.ndarray  # (2, borders)
    borders: np.ndarray  # (3, borders): length, and along it the edge and the cells' difference

    @classmethod
    def of_cells(cls, colors: np.ndarray, textures: np.ndarray, borders: Borders) -> Self:
        """The graph of superpixels, from their histograms and borders; label 0 is dropped."""
        colors, textures = colors[1:].astype(np.float32), textures[1:].astype(np.float32)
        sizes = colors.sum(1) + 0.5  # a thin cell may hold no sample
        pairs = borders.pairs.T.astype(np.intp) - 1
        differences = borders.lengths * _unshared(colors, pairs)
        sums = np.array([borders.lengths, borders.strengths, differences])
        return cls(sizes / sizes.sum(), colors, textures, pairs, sums)

    def cues(self) -> np.ndarray:
        """The evidence on each border, a row for each of `CUE_WEIGHTS`."""
        lengths, edges, differences = self.borders
        sizes = self.sizes[self.pairs]
        outlines = np.bincount(self.pairs.ravel(), np.concatenate([lengths, lengths]))[self.pairs]
        return np.array(
            [
                np.sqrt(_unshared(self.colors, self.pairs)),
                np.sqrt(_unshared(self.textures, self.pairs)),
                np.log(edges / lengths + FAINTEST_EDGE),
                differences / lengths,
                np.log(sizes[0] * sizes[1] / (sizes[0] + sizes[1])),
                lengths / np.minimum(*outlines),
            ]
        )

    def odds(self) -> np.ndarray:
        """For each border, the log-odds that people would draw it."""
        return np.einsum("c,cb->b", list(CUE_WEIGHTS.values()), self.cues()) + BIAS

    def merge(self, odds: np.ndarray, most: int, below: float) -> tuple["Graph", np.ndarray]:
        """Merge across up to `most` borders of lowest odds; also return regions' new numbers."""
        size = len(self.sizes)
        most = min(most, math.ceil(ROUND_SHARE * size), int(np.count_nonzero(odds < below)))
        chosen = self.pairs.T[np.argsort(odds, kind="stable")[:most]]
        parents, numbers = np.arange(size, dtype=np.int32), np.empty(size, np.int32)
        _join(np.ascontiguousarray(chosen), self.sizes, np.zeros(size, bool), parents)
        return self._contracted(numbers, number_sets(parents, numbers)), numbers

    def _contracted(self, numbers: np.ndarray, count: int) -> "Graph":
        sizes, colors, textures = (_add_by(numbers, count, table) for table in self[:3])
        ends = numbers[self.pairs]
        kept = ends[0] != ends[1]
        keys = np.minimum(*ends) * np.int64(count) + np.maximum(*ends)
        keys, joined = np.unique(keys[kept], return_inverse=True)
        borders = np.array([np.bincount(joined, sums[kept]) for sums in self.borders])
        return Graph(sizes, colors, textures, np.array(np.divmod(keys, count)), borders)


def merge_regions(graph: Graph, count: int, limit: float) -> np.ndarray:
    """Merge down to a count, or until no odds are under a limit; return each cell's region.

    If islands alone exceed the count, they count as one: specks must not flatten the mainland.
    """
    regions = _merge(graph, count, limit)
    islands = 1 + int(regions.max())
    if limit == np.inf and islands > count > 1:
        return _merge(graph, count + islands - 1, limit)
    return regions


def _merge(graph: Graph, count: int, limit: float) -> np.ndarray:
    regions = np.arange(len(graph.sizes))
    while graph.pairs.size and (surplus := len(graph.sizes) - count) > 0:
        odds = graph.odds()
        if odds.min() >= limit:
            break
        graph, numbers = graph.merge(odds, surplus, limit)
        regions = numbers[regions]
    return regions


def _unshared(histograms: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The squared Hellinger distance of each pair of histograms: 0 if alike, 1 if disjoint."""
    roots = np.sqrt(histograms / np.maximum(histograms.sum(1, keepdims=True), 1))
    return np.maximum(1 - np.einsum("ij,ij->i", *roots.take(pairs, axis=0)), 0)


def _add_by(numbers: np.ndarray, count: int, table: np.ndarray) -> np.ndarray:
    sums = np.zeros((count, *table.shape[1:]), table.dtype)
    _add_rows(numbers, table.reshape(len(table), -1), sums.reshape(count, -1))
    return sums


@kernel
def _add_rows(numbers: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(table)):
        total = sums[numbers[row]]
        for column in range(len(total)):
            total[column] += table[row, column]


@kernel
def _join(pairs: np.ndarray, sizes: np.ndarray, settled: np.ndarray, parents: np.ndarray) -> None:
    """Join smaller regions to larger. One that has changed must wait, or it would bridge two."""
    for pair in range(len(pairs)):
        small, large = pairs[pair, 0], pairs[pair, 1]
        if sizes[small] > sizes[large]:
            small, large = large, small
        if not settled[small]:
            parents[small] = large
            settled[small] = settled[large] = True
