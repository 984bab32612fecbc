from collections import Counter

import numpy as np
import pytest
from skimage.measure import label

from imgkmeans.features.planes import to_planes
from imgkmeans.imaging.resizing import Halving
from imgkmeans.io.reading import load
from imgkmeans.segmentation.partitions import adjacency
from imgkmeans.segmentation.partitions.adjacency import find_borders
from imgkmeans.segmentation.partitions.merging import build_graph


@pytest.fixture
def labels(monkeypatch):
    monkeypatch.setattr(adjacency, "_BLOCK_PIXELS", 50)
    values = np.random.default_rng(0).integers(0, 3, (14, 19))
    return label(values, connectivity=1).astype(np.int32)


def test_borders_are_the_naive_ones(labels, photo):
    planes = to_planes(load(photo[:14, :19]))
    colors = (planes.values[:, : planes.size].T * planes.scales).reshape(14, 19, 3)
    lengths, strengths = Counter(), Counter()
    for here in np.ndindex(labels.shape):
        for there in (here[0] - 1, here[1]), (here[0], here[1] - 1):
            pair = tuple(sorted([labels[here], labels[there]]))
            if min(there) >= 0 and 0 < pair[0] < pair[1]:
                lengths[pair] += 1
                strengths[pair] += np.linalg.norm(colors[here] - colors[there])
    borders = find_borders(labels, labels.max(), planes)
    pairs = list(map(tuple, borders.pairs))
    assert dict(zip(pairs, borders.lengths, strict=True)) == lengths
    np.testing.assert_allclose(borders.strengths, [strengths[pair] for pair in pairs], atol=1e-3)


def test_a_step_is_as_strong_on_a_halved_copy():
    labels = np.repeat(np.int32([[1] * 8 + [2] * 8]), 6, axis=0)
    planes = to_planes(load(np.dstack([labels.astype(np.uint8)] * 3)))
    halved = planes.halved(Halving.down(planes.shape, (0, 1, 1)))
    assert find_borders(labels, 2, halved, 1).strengths == pytest.approx([6 * 100])


def test_every_colour_of_a_periodic_image_is_counted():
    stripes = np.tile(np.eye(3, dtype="u1") * 255, (78, 27, 1))
    labels = np.arange(1, 1 + 78 * 81, dtype="i4").reshape(78, 81)
    graph = build_graph(labels, labels.size, to_planes(load(stripes)))
    assert graph.colors.sum(0).tolist() == [labels.size / 3] * 3
