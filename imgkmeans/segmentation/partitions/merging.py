"""Regions: superpixels that are merged on their region adjacency graph.

A logistic regression gives the odds that people would draw each border, and the least likely
borders go first. Each region has a histogram of colours, and one of gradients for its texture.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import from_columns
from imgkmeans.core.search.nearest import nearest
from imgkmeans.features.planes import Planes
from imgkmeans.imaging.components import number_sets
from imgkmeans.imaging.interpolation import Grid
from imgkmeans.imaging.labels import label_histograms, label_sums, paint
from imgkmeans.imaging.resizing import Halving
from imgkmeans.imaging.sampling import spread_positions, spread_sample
from imgkmeans.runtime import kernel
from imgkmeans.segmentation.options import RegionOptions
from imgkmeans.segmentation.partitions.adjacency import find_borders, is_valid
from imgkmeans.segmentation.partitions.superpixels import grow_superpixels

SUPERPIXELS = 600  # more find smaller objects, but have fewer pixels for their histograms
SUPERPIXELS_PER_REGION = 4  # at least
SMALLEST_SUPERPIXEL = 16  # pixels, unless the count asks for less
# The log-odds from which "auto" keeps a border. They are below 0, because a user can remove a
# border more easily than add one, and lower in grey, where borders are harder to see. With a
# feature map, both are raised by the first.
KEEP_IN_COLOR, KEEP_IN_GRAY = -0.25, -0.7

# The log-odds that people put two regions apart: a logistic regression on `RegionGraph.cues`,
# fitted by benchmarks/fit_regions.py.
CUE_WEIGHTS = {
    "color": 2.64,
    "texture": 2.73,
    "edge": 1.32,
    "local color": 0.85,
    "size": 0.64,
    "contact": -1.33,
}
BIAS = -3.81
# The same where there is a feature map, fitted with semantic features.
FEATURE_CUE_WEIGHTS = {
    "color": 1.47,
    "texture": 1.72,
    "edge": 1.1,
    "local color": 1.28,
    "size": -0.2,
    "contact": -0.39,
    "features": 8.11,
    "local features": 1.43,
    "features times size": 0.96,
}
FEATURE_BIAS = -9.42
FAINTEST_EDGE = 0.5  # percent of the range; it is added to an edge before the logarithm is taken
ROUND_SHARE = 0.2  # of the regions are merged before the odds are renewed: more is faster

# Colours and edges are read from a copy of the image that is halved, which averages grain out, and
# texture from the copy before. The copy has about as many pixels whatever the image's resolution.
MOST_SAMPLES = 77_000  # unless that would leave a superpixel too few
SAMPLES_PER_SUPERPIXEL = 8, 128  # the least worth halving for, and the most needed

PALETTE_SIZE = 48  # the image's own colours that are counted: more tell finer shades apart
PALETTE_SAMPLE = 2048  # pixels that the palette is picked from
GRADIENT_STEPS = (0.4, 1.0, 2.5, 6.0)  # percent of the range per pixel; below the first is smooth
DIRECTIONS = 4
VECTORS_PER_SUPERPIXEL = 32  # on average: more find its mean better, and take longer
_VECTORS_AT_ONCE = 4096


def find_regions(
    planes: Planes, options: RegionOptions, grid: Grid | None = None
) -> tuple[NDArray, int]:
    """Merge a flat image's superpixels; return int32 labels from 1, and how many.

    `grid` is its feature map.
    """
    if options.count == "auto":
        fewest, limit = 1, KEEP_IN_GRAY if planes.monochrome else KEEP_IN_COLOR
        limit -= KEEP_IN_COLOR if grid else 0
    else:
        fewest, limit = options.count, np.inf
    usual = min(SUPERPIXELS, planes.valid_size // SMALLEST_SUPERPIXEL)
    wanted = max(usual, SUPERPIXELS_PER_REGION * fewest)
    labels, count = grow_superpixels(planes, wanted, progress=options.progress)
    if count <= fewest:
        return labels, count
    regions = merge_regions(build_graph(labels[0], count, planes, grid), fewest, limit)
    table = np.concatenate([[0], regions + 1], dtype=np.int32)
    return paint(table, labels, out=labels), int(table.max())


class RegionGraph(NamedTuple):
    """Regions, a row each, and the borders between them. Every number is a sum, so merging adds."""

    sizes: NDArray  # as shares of the image
    colors: NDArray  # histograms
    textures: NDArray  # histograms
    vectors: NDArray  # of the feature map; no columns without one
    pairs: NDArray  # (2, borders)
    # (4, borders): the length, and three sums along it: of the step in colour between pixels, and
    # of the differences between the superpixels on its two sides in colours and in features.
    borders: NDArray

    def cues(self) -> NDArray:
        """The evidence on each border, with a row for each of `CUE_WEIGHTS`."""
        lengths, edges, differences, angles = self.borders
        sizes = self.sizes[self.pairs]
        outlines = np.bincount(self.pairs.ravel(), np.concatenate([lengths, lengths]))[self.pairs]
        size = np.log(sizes[0] * sizes[1] / (sizes[0] + sizes[1]))
        cues = [
            np.sqrt(_squared_hellinger(self.colors, self.pairs)),
            np.sqrt(_squared_hellinger(self.textures, self.pairs)),
            np.log(edges / lengths + FAINTEST_EDGE),
            differences / lengths,
            size,
            lengths / np.minimum(*outlines),
        ]
        if self.vectors.size:
            chords = _chords(self.vectors, self.pairs)
            cues += [chords, angles / lengths, chords * size]
        return np.array(cues)

    def odds(self) -> NDArray:
        """For each border, the log-odds that people would draw it."""
        weights, bias = (
            (FEATURE_CUE_WEIGHTS, FEATURE_BIAS) if self.vectors.size else (CUE_WEIGHTS, BIAS)
        )
        return np.einsum("c,cb->b", list(weights.values()), self.cues()) + bias

    def merge(self, odds: NDArray, most: int, below: float) -> tuple["RegionGraph", NDArray]:
        """Merge across up to `most` borders of lowest odds; also return regions' new numbers."""
        size = len(self.sizes)
        most = min(most, math.ceil(ROUND_SHARE * size), int(np.count_nonzero(odds < below)))
        chosen = self.pairs.T[np.argsort(odds, kind="stable")[:most]]
        parents, numbers = np.arange(size, dtype=np.int32), np.empty(size, np.int32)
        _join(np.ascontiguousarray(chosen), self.sizes, np.zeros(size, bool), parents)
        return self._contracted(numbers, number_sets(parents, numbers)), numbers

    def _contracted(self, numbers: NDArray, count: int) -> "RegionGraph":
        sizes = np.bincount(numbers, self.sizes).astype(np.float32)
        colors, textures, vectors = (
            label_sums(numbers, count, table).astype(np.float32) if table.size else table[:count]
            for table in (self.colors, self.textures, self.vectors)
        )
        ends = numbers[self.pairs]
        kept = ends[0] != ends[1]
        keys = np.minimum(*ends) * np.int64(count) + np.maximum(*ends)
        keys, joined = np.unique(keys[kept], return_inverse=True)
        borders = np.array([np.bincount(joined, sums[kept]) for sums in self.borders])
        return RegionGraph(
            sizes, colors, textures, vectors, np.array(np.divmod(keys, count)), borders
        )


def merge_regions(graph: RegionGraph, count: int, limit: float) -> NDArray:
    """Merge down to a count, or until no odds are under a limit; return each superpixel's region.

    If a mask leaves more islands than the count, each would end as a single region. Extra regions
    are then allowed for all islands but one, so that specks do not use up the count.
    """
    regions = _merge(graph, count, limit)
    islands = 1 + int(regions.max())
    if limit == np.inf and islands > count > 1:
        return _merge(graph, count + islands - 1, limit)
    return regions


def _merge(graph: RegionGraph, count: int, limit: float) -> NDArray:
    regions = np.arange(len(graph.sizes))
    while graph.pairs.size and (surplus := len(graph.sizes) - count) > 0:
        odds = graph.odds()
        if odds.min() >= limit:
            break
        graph, numbers = graph.merge(odds, surplus, limit)
        regions = numbers[regions]
    return regions


def _squared_hellinger(histograms: NDArray, pairs: NDArray) -> NDArray:
    """The squared Hellinger distance of each pair of histograms: 0 if alike, 1 if disjoint."""
    roots = np.sqrt(histograms / np.maximum(histograms.sum(1, keepdims=True), 1))
    return np.maximum(1 - np.einsum("ij,ij->i", *roots.take(pairs, axis=0)), 0)


def _chords(vectors: NDArray, pairs: NDArray) -> NDArray:
    """The distance between the directions of each pair of vectors; 0 if either has none."""
    if not vectors.size:
        return np.zeros(pairs.shape[1])
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[pairs].prod(0)
    products = np.einsum("ij,ij->i", *vectors.take(pairs, axis=0))
    cosines = np.divide(products, lengths, np.ones_like(lengths), where=lengths > 0)
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))


@kernel
def _join(pairs: NDArray, sizes: NDArray, settled: NDArray, parents: NDArray) -> None:
    """Join each pair's smaller region to the larger, unless it has already merged in this round."""
    for pair in range(len(pairs)):
        small, large = pairs[pair, 0], pairs[pair, 1]
        if sizes[small] > sizes[large]:
            small, large = large, small
        if not settled[small]:
            parents[small] = large
            settled[small] = settled[large] = True


def build_graph(
    labels: NDArray, count: int, planes: Planes, grid: Grid | None = None
) -> RegionGraph:
    """The graph of a flat image's superpixels, with their histograms and their borders."""
    sharp, soft, halvings = planes, planes, 0
    least, most = (samples * count for samples in SAMPLES_PER_SUPERPIXEL)
    while soft.valid_size > (max(most, MOST_SAMPLES) if halvings else 4 * least):
        sharp, soft, halvings = soft, soft.halved(Halving.down(soft.shape, (0, 1, 1))), halvings + 1
    owners = labels[:: 1 << halvings, :: 1 << halvings].ravel()
    places = np.flatnonzero(owners)
    colors, textures = (
        label_histograms(owners[places] - 1, count, bins, 1 + bins.max(initial=0)).astype("f4")
        for bins in (_color_bins(soft, places), _gradient_bins(sharp, soft, places))
    )
    vectors = _summed_vectors(labels, count, grid)[1:] if grid else np.empty((count, 0), "f4")
    sizes = colors.sum(1) + 0.5  # a thin superpixel may hold no sample
    pairs, lengths, edges = find_borders(labels, count, soft, halvings)
    pairs = pairs.T.astype(np.intp) - 1
    differences, angles = _squared_hellinger(colors, pairs), _chords(vectors, pairs)
    borders = np.array([lengths, edges, lengths * differences, lengths * angles])
    return RegionGraph(sizes / sizes.sum(), colors, textures, vectors, pairs, borders)


def _summed_vectors(labels: NDArray, count: int, grid: Grid) -> NDArray:
    """For each label, the sum of a feature map at a sample of its pixels."""
    places = spread_positions(labels.size, VECTORS_PER_SUPERPIXEL * count)
    sums = np.zeros((count + 1, grid.values.shape[2]), np.float32)
    for part in np.array_split(places, 1 + len(places) // _VECTORS_AT_ONCE):
        rows, columns = np.array(np.divmod(part, labels.shape[1]), np.int32)
        sums += label_sums(labels[rows, columns], count + 1, grid.at(rows, columns))
    return sums


def _color_bins(planes: Planes, places: NDArray) -> NDArray:
    """Each place's nearest colour in a palette, which is picked evenly from dark to light."""
    if not len(places):
        return places
    colors = planes.values.take(places, axis=1) * planes.scales[:, None]
    sample = spread_sample(colors, PALETTE_SAMPLE, axis=1)
    ranked = sample.T[np.lexsort(sample[::-1])]
    distinct = ranked[np.diff(ranked, axis=0, prepend=-1).any(1)]
    size = min(PALETTE_SIZE, len(distinct))
    palette = distinct[(2 * np.arange(size) + 1) * len(distinct) // (2 * size)]
    return nearest(from_columns(colors), palette)[0]


def _gradient_bins(sharp: Planes, soft: Planes, places: NDArray) -> NDArray:
    """Each place's bin of gradients: 0 if smooth, else by magnitude and direction."""
    kinds = np.empty(len(places), np.int32)
    stride = 1 if soft is sharp else 2
    _bin_gradients(sharp, sharp.channels, places, soft.shape[2], stride, kinds)
    return kinds


@kernel
def _bin_gradients(
    planes: Planes, channels: int, places: NDArray, places_width: int, stride: int, kinds: NDArray
) -> None:
    """At each place, take the gradient of the plane that is steepest there."""
    values, scales, (_, height, width), _ = planes
    for sample in range(len(places)):
        y, x = places[sample] // places_width * stride, places[sample] % places_width * stride
        at = y * width + x
        right, below = at + (x < width - 1), at + width * (y < height - 1)
        right = right if is_valid(planes.valid, right) else at
        below = below if is_valid(planes.valid, below) else at
        across = down = magnitude = np.float32(0)
        for plane in range(channels):
            here = np.float32(values[plane, at])
            dx = (np.float32(values[plane, right]) - here) * scales[plane]
            dy = (np.float32(values[plane, below]) - here) * scales[plane]
            if dx * dx + dy * dy > magnitude:
                across, down, magnitude = dx, dy, dx * dx + dy * dy
        grade = 0
        for step in GRADIENT_STEPS:
            grade += int(magnitude > step * step)
        # The quadrant of twice the angle, so that opposite gradients are one direction.
        cosine, sine = across * across - down * down, 2 * across * down
        direction = 2 * (cosine > sine) + (cosine > -sine)
        kinds[sample] = DIRECTIONS * grade - direction if grade else 0
