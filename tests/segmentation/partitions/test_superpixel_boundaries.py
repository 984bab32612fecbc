import numpy as np
import pytest

from imgkmeans.features.planes import to_planes
from imgkmeans.io.reading import load
from imgkmeans.runtime.lanes import WIDTH
from imgkmeans.segmentation.partitions.superpixels import Centers, Labeling, ShapeCosts

COSTS = ShapeCosts(np.float32([0.3, 0.25, 0.2]), np.float32(0.5), np.float32([0.1, 0.2, 0.3]))


def naive_round(labels, colors):
    """Update the centres, then move each row's blocks, a vector's worth at once."""
    places = np.moveaxis(np.indices(labels.shape) + 0.5, 0, -1) * COSTS.steps
    means, centers = (
        {cell: table[labels == cell].mean(0) for cell in np.unique(labels)}
        for table in (colors, places)
    )
    variance = np.mean([((colors[labels == c] - means[c]) ** 2).sum(1).sum() for c in means])
    variance *= len(means) / labels.size
    offsets = [(axis, sign * np.eye(3, dtype=int)[axis]) for axis in range(3) for sign in (-1, 1)]
    offsets = offsets[2 * (len(labels) == 1) :]
    for z, y in np.ndindex(labels.shape[:2]):
        before = labels.copy()
        for x in range(labels.shape[2]):
            at, last = (z, y, x), np.subtract(labels.shape, 1)
            around = [(axis, before[tuple(np.clip(at + by, 0, last))]) for axis, by in offsets]
            costs = {
                cell: ((colors[at] - means[cell]) ** 2).sum() / variance
                + COSTS.position * ((places[at] - centers[cell]) ** 2).sum()
                + sum(COSTS.border[axis] for axis, other in around if other != cell)
                for _, cell in around
            }
            labels[at] = min(costs, key=costs.get)


@pytest.mark.parametrize("shape", [(1, 12, WIDTH), (4, 5, 11)])
def test_a_round_is_the_naive_one(shape):
    random = np.random.default_rng(0)
    planes = to_planes(load(random.integers(0, 256, (*shape, 3), np.uint8)))
    level = Labeling.blank(planes)
    level.labels[:] = expected = random.integers(1, 6, shape)
    level.refine(Centers.blank(5, 3), COSTS, rounds=1)
    naive_round(expected, (planes.values[:, : planes.size].T * planes.scales).reshape(*shape, 3))
    np.testing.assert_array_equal(level.labels, expected)
