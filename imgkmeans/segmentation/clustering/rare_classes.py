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
from imgkmeans.core.rule import Clusters, Rule
from imgkmeans.core.search.distances import squared_distances
from imgkmeans.core.seeding.splitting import split
from imgkmeans.imaging.sampling import spread_positions
from imgkmeans.runtime import kernel, lanes
from imgkmeans.runtime.lanes import WIDTH

Neighbors = Callable[[NDArray], NDArray]
"""Gives the colours, (bands, n), of the pixels beside some points."""

_LEAST_PIXELS = 16  # fewer are specks
_SMALL = 0.02  # the share of the pixels from which a class is large
_FAR = 10.0  # standard deviations, beyond twice the usual distance from a centre
# The radius of an object's colours, and that of the space around them which must be nearly empty.
# Both are shares of the object's distance from the large classes.
_CORE, _SURROUNDINGS = 0.25, 0.6
_FRINGE = 0.3  # that space may hold this share of the object's pixels, as a soft edge puts there
# This share of the largest variance is added to all, so that a faint tint in a grey image is not
# counted as far.
_ROUNDNESS = 0.01
_FLAT = 1e-6  # the least variance within classes, in features whose total variance is 1
# Classes that are fewer standard deviations apart than this have no gap between them. The halves of
# an even ramp are 3.5 apart, and those of Gaussian noise 2.7.
_UNIMODAL = 4.2
_MOST_OBJECTS, _MOST_CLASSES = 8, 48  # more classes than this leave nothing far from all
_BACKGROUND_SAMPLE, _BACKGROUND_CLASSES = 512, 8
_SETTLING_STEPS = 10
_EMPHASIS = 0.15  # of the image's weight: enough for any criterion to count a cluster


class _Object(NamedTuple):
    members: NDArray
    center: NDArray
    pixels: float


def with_small_objects(
    points: Points, neighbors: Neighbors, clusters: Clusters
) -> tuple[Clusters, float]:
    """The clusters, with one for each small object that a class can be spared for.

    Also gives the least squared distance from such an object's centre to another. The points'
    weights must count pixels.
    """
    if not 1 < len(clusters.centers) <= _MOST_CLASSES:
        return clusters, np.inf
    placed: list[_Object] = []
    for found in _find(points, neighbors, clusters):
        taken = [_own_class(points, clusters, each) for each in (*placed, found)]
        if taken[-1] is not None:
            placed.append(found)
        elif pair := _mergeable_pair(points, clusters, taken):
            start = clusters.centers.copy()
            start[list(pair)] = start[list(pair)].mean(0), found.center
            trial = Clusters.of(points, Rule(Lloyd(points, start).run(_SETTLING_STEPS)))
            if all(_own_class(points, trial, each) is not None for each in (*placed, found)):
                clusters, placed = trial, [*placed, found]
    gaps = (np.sort(np.square(clusters.centers - each.center).sum(1))[1] for each in placed)
    return clusters, float(min(gaps, default=np.inf))


def with_objects_emphasized(points: Points, neighbors: Neighbors) -> Points:
    """The points with each small object as heavy as a large class, so that it is counted."""
    clusters = Clusters.of(points, Rule(split(points, _BACKGROUND_CLASSES, by_gaps=True)[0]))
    weights = points.weights.copy()
    for found in _find(points, neighbors, clusters):
        is_soft_edge = blended(found.center[None], clusters.centers[_are_large(clusters)], 0)[0]
        if not is_soft_edge:
            weights[found.members] *= max(1, _EMPHASIS * points.weights.sum() / found.pixels)
    return points._replace(weights=weights)


def _are_large(clusters: Clusters) -> NDArray[np.bool_]:
    """Which clusters are the background that small objects stand out from."""
    return clusters.masses >= _SMALL * sum(clusters.masses.tolist())


def _find(points: Points, neighbors: Neighbors, clusters: Clusters) -> list[_Object]:
    """The small objects, the most conspicuous first."""
    some, dimensions = spread_positions(points.size, _BACKGROUND_SAMPLE), points.dimensions
    # The costliest points are left out of the covariance, since they may be the objects.
    costs, last = clusters.costs[some], int((1 - _SMALL) * len(some))
    costs.partition(last)
    system, is_large = np.zeros((dimensions, 2 * dimensions)), _are_large(clusters)
    _invert_covariance(points, dimensions, clusters, is_large, some, float(costs[last]), system)
    whitening = system[:, dimensions:].astype(np.float32)
    background = whitening.dot(clusters.centers[is_large].T)
    whitened, squares = np.empty_like(points.columns), np.empty_like(points.weights)
    usual = dimensions**0.5  # the distance of a typical point from its centre, once whitened
    far = _FAR + 2 * usual
    if _mahalanobis(points.columns, dimensions, whitening, background, whitened, squares) < far**2:
        return []
    outer = np.flatnonzero(squares[: points.size] > ((1 - _SURROUNDINGS) * far) ** 2)
    rows, weights, distances = whitened.T[outer], points.weights[outer], np.sqrt(squares[outer])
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
def _invert_covariance(
    points: Points,
    dimensions: int,
    clusters: Clusters,
    is_large: NDArray,
    chosen: NDArray,
    most_cost: float,
    system: NDArray,
) -> None:
    """Put the matrix that whitens the large clusters in the right half of a zeroed `system`.

    It is the inverse of the Cholesky factor of their covariance, found by Gaussian elimination.
    """
    mass = largest = 0.0
    for point in chosen:
        label = clusters.labels[point]
        if is_large[label] and clusters.costs[point] <= most_cost:
            values, center = points.columns[:, point], clusters.centers[label]
            mass += points.weights[point]
            for row in range(dimensions):
                weighted = points.weights[point] * (values[row] - center[row])
                for axis in range(dimensions):
                    system[row, axis] += weighted * (values[axis] - center[axis])
    for row in range(dimensions):
        for axis in range(dimensions):
            system[row, axis] /= max(mass, 1.0)
        largest = max(largest, system[row, row])
    for row in range(dimensions):
        system[row, row] += _ROUNDNESS * largest + _FLAT
        system[row, dimensions + row] = 1
        for pivot in range(row):
            factor = system[row, pivot] / system[pivot, pivot]
            for axis in range(2 * dimensions):
                system[row, axis] -= factor * system[pivot, axis]
        root = np.sqrt(max(system[row, row], _FLAT))
        for axis in range(2 * dimensions):
            system[row, axis] /= root


@kernel
def _mahalanobis(
    columns: NDArray,
    dimensions: int,
    whitening: NDArray,
    centers: NDArray,
    whitened: NDArray,
    squares: NDArray,
) -> float:
    """Write the whitened points and their least squared distances; return the largest of those."""
    length, most = columns.shape[1], lanes.splat(np.float32(0))
    for at in range(0, length, WIDTH):
        for row in range(dimensions):
            total = lanes.splat(np.float32(0))
            for axis in range(dimensions):
                total += lanes.load(columns, axis * length + at) * whitening[row, axis]
            lanes.store(whitened, row * length + at, total)
        least = lanes.splat(np.float32(np.inf))
        for label in range(centers.shape[1]):
            square = squared_distances(whitened, at, dimensions, centers, label)
            least = lanes.minimum(square, least)
        lanes.store(squares, at, least)
        most = lanes.maximum(most, least)
    return lanes.largest(most)


def _own_class(points: Points, clusters: Clusters, found: _Object) -> int | None:
    """The class that is mostly this object, if there is one."""
    shares = np.bincount(clusters.labels[found.members], points.weights[found.members])
    label = int(shares.argmax())
    return label if shares[label] > clusters.masses[label] / 2 else None


def _mergeable_pair(
    points: Points, clusters: Clusters, taken: list[int | None]
) -> tuple[int, int] | None:
    """Of the pairs of classes with no gap between them, the cheapest to merge (Ward, 1963)."""
    centers, labels, _, masses, _ = clusters
    free = [label for label in np.flatnonzero(masses).tolist() if label not in taken]

    def cost(pair: tuple[int, int]) -> float:
        return np.square(centers[pair[0]] - centers[pair[1]]).sum() / (1 / masses[list(pair)]).sum()

    for first, second in sorted(combinations(free, 2), key=cost)[: len(free)]:
        both = np.flatnonzero((labels == first) | (labels == second))
        axis = centers[first] - centers[second]
        along = (points.rows(both) - centers[labels[both]]) @ axis
        if axis @ axis <= _UNIMODAL * np.sqrt(np.average(along**2, weights=points.weights[both])):
            return first, second
    return None
