"""Classes for small, distinct objects, which weigh too little to earn one from k-means.

Such an object lies far from every large class, by the Mahalanobis distance within those, with
little in between. To make room for it, two classes that only halve noise or shading are merged.
"""

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.blends import blended
from imgkmeans.core.lloyd import Lloyd
from imgkmeans.core.points import Points
from imgkmeans.core.search.nearest import nearest
from imgkmeans.core.seeding.splitting import split
from imgkmeans.imaging.sampling import spread_positions
from imgkmeans.runtime import kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

Neighbors = Callable[[NDArray], NDArray]
"""Gives the colours, (bands, n), of the pixels beside some points."""

_LEAST_PIXELS = 16  # fewer are specks
_SMALL = 0.02  # of the pixels
_FAR = 10.0  # standard deviations, beyond twice the usual distance from a centre
_CORE, _SURROUNDINGS = 0.25, 0.6  # radii, as shares of an object's distance from the large classes
_FRINGE = 0.3  # of an object's pixels may lie around it, as those on a soft edge do
_ROUNDNESS = 0.01  # of the largest variance, added to all: a faint tint in a grey image is not far
_FLAT = 1e-6  # the least variance within classes, in features whose own is 1
_UNIMODAL = 4.2  # deviations between two classes; an even ramp's halves have 3.5, and noise's 2.7
_MOST_OBJECTS, _MOST_CLASSES = 8, 48  # more classes than this leave nothing far from all
_BACKGROUND_SAMPLE, _BACKGROUND_CLASSES = 512, 8
_SETTLING_STEPS = 10
_EMPHASIS = 0.15  # of the image's weight: enough for any criterion to count a cluster


class _Object(NamedTuple):
    members: NDArray
    center: NDArray
    pixels: float


def with_small_objects(
    points: Points, neighbors: Neighbors, centers: NDArray
) -> tuple[NDArray, float]:
    """The centres, with one for each small object that a class can be spared for.

    Also gives the least squared distance from such a centre to another. Weights count pixels.
    """
    if not 1 < len(centers) <= _MOST_CLASSES:
        return centers, np.inf
    placed: list[_Object] = []
    for found in _find(points, neighbors, centers):
        labels = nearest(points, centers)[0]
        taken = [_own_class(points, labels, each) for each in (*placed, found)]
        if taken[-1] is not None:
            placed.append(found)
        elif pair := _mergeable_pair(points, labels, centers, taken):
            trial = centers.copy()
            trial[list(pair)] = centers[list(pair)].mean(0), found.center
            trial = Lloyd(points, trial).run(_SETTLING_STEPS)
            labels = nearest(points, trial)[0]
            if all(_own_class(points, labels, each) is not None for each in (*placed, found)):
                centers, placed = trial, [*placed, found]
    gaps = (np.sort(np.square(centers - each.center).sum(1))[1] for each in placed)
    return centers, float(min(gaps, default=np.inf))


def with_objects_emphasized(points: Points, neighbors: Neighbors) -> Points:
    """The points with each small object as heavy as a large class, so that it is counted."""
    centers = split(points, _BACKGROUND_CLASSES, by_gaps=True)[0]
    weights = points.weights.copy()
    background = _background(points, centers)[0]
    for found in _find(points, neighbors, centers):
        is_soft_edge = blended(found.center[None], background, 0)[0]
        if not is_soft_edge:
            weights[found.members] *= max(1, _EMPHASIS * points.weights.sum() / found.pixels)
    return points._replace(weights=weights)


def _background(points: Points, centers: NDArray) -> tuple[NDArray, NDArray]:
    """The large classes' centres, and the matrix that whitens the points around them."""
    some = points.take(spread_positions(points.size, _BACKGROUND_SAMPLE))
    weights = some.weights[: some.size]
    labels, errors = nearest(some, centers)
    large = some.masses(labels, len(centers)) >= _SMALL * weights.sum()
    last = int((1 - _SMALL) * some.size)
    weights = weights * large[labels] * (errors <= np.partition(errors, last)[last])
    offsets = some.rows() - centers[labels]
    covariance = (offsets.T * weights) @ offsets / (weights.sum() or 1)
    variances, axes = np.linalg.eigh(covariance)
    deviations = np.sqrt(variances + _ROUNDNESS * variances[-1] + _FLAT)
    return centers[large], np.ascontiguousarray((axes / deviations).T)


def _find(points: Points, neighbors: Neighbors, centers: NDArray) -> list[_Object]:
    """The small objects, the most conspicuous first."""
    background, whitening = _background(points, centers)
    whitened = points._replace(columns=np.empty_like(points.columns))
    _multiply(whitening, points.columns, points.dimensions, whitened.columns)
    squares = nearest(whitened, background @ whitening.T)[1]
    usual = len(points.columns) ** 0.5
    far = _FAR + 2 * usual
    if squares.max() < far**2:
        return []
    outer = np.flatnonzero(squares > ((1 - _SURROUNDINGS) * far) ** 2)
    rows, weights, distances = whitened.rows(outer), points.weights[outer], np.sqrt(squares[outer])
    saliency = weights * distances**2 * (distances >= far)
    objects: list[_Object] = []
    while saliency.any() and len(objects) < _MOST_OBJECTS:
        seed = saliency.argmax()
        gaps, distance = np.linalg.norm(rows - rows[seed], axis=1), distances[seed]
        radius, around = _CORE * distance + usual, gaps < _SURROUNDINGS * distance
        core = (gaps < radius) & (saliency > 0)
        saliency[around] = 0
        pixels = weights[core].sum()
        if pixels < max(_LEAST_PIXELS, weights[around & ~core].sum() / _FRINGE):
            continue
        members = outer[core]
        beside, colors = points.columns[:, members], neighbors(members)
        beside[: len(colors)] = colors
        joined = np.linalg.norm(beside.T @ whitening.T - rows[seed], axis=1) < radius
        if weights[core][joined].sum() > pixels / 2:  # scattered hot pixels are no object
            center = np.average(points.rows(members), 0, weights[core])
            objects.append(_Object(members, center, pixels))
    return objects


@kernel
def _multiply(matrix: NDArray, columns: NDArray, dimensions: int, product: NDArray) -> None:
    """BLAS would wake its threads for this, which costs more than the sums."""
    length = columns.shape[1]
    for at in range(0, length, WIDTH):
        for row in range(dimensions):
            total = lanes.load(columns, at) * matrix[row, 0]
            for axis in range(1, dimensions):
                total += lanes.load(columns, axis * length + at) * matrix[row, axis]
            lanes.store(product, row * length + at, total)


def _own_class(points: Points, labels: NDArray, found: _Object) -> int | None:
    """The class that is mostly this object, if there is one."""
    shares = np.bincount(labels[found.members], points.weights[found.members])
    label = int(shares.argmax())
    return label if shares[label] > points.total(labels == label) / 2 else None


def _mergeable_pair(
    points: Points, labels: NDArray, centers: NDArray, taken: list[int | None]
) -> tuple[int, int] | None:
    """Of the pairs of classes with no gap between them, the cheapest to merge (Ward, 1963)."""
    weights = points.weights[: points.size]
    masses = points.masses(labels, len(centers))
    free = [label for label in np.flatnonzero(masses).tolist() if label not in taken]

    def cost(pair: tuple[int, int]) -> float:
        return np.square(centers[pair[0]] - centers[pair[1]]).sum() / (1 / masses[list(pair)]).sum()

    for first, second in sorted(combinations(free, 2), key=cost)[: len(free)]:
        both = np.flatnonzero((labels == first) | (labels == second))
        axis = centers[first] - centers[second]
        along = (points.rows(both) - centers[labels[both]]) @ axis
        if axis @ axis <= _UNIMODAL * np.sqrt(np.average(along**2, weights=weights[both])):
            return first, second
    return None
