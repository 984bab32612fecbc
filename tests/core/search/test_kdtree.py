import numpy as np
import pytest
from scipy.spatial.distance import cdist

import imgkmeans as ik
from imgkmeans.core.points import TILE, from_rows
from imgkmeans.core.search.kdtree import kd_sorted
from imgkmeans.core.search.nearest import nearest, nearest_other
from imgkmeans.core.seeding.breathing import drop_least_useful
from imgkmeans.core.seeding.splitting import split


@pytest.mark.parametrize("k", [40, 1025, 4096, 9000])
def test_any_number_of_centres_is_searched_exactly_and_ties_go_low(k):
    random = np.random.default_rng(k)
    centers = random.integers(0, 25, (k, 3)).astype("f4")
    rows = random.integers(-10, 60, (500, 3)).astype("f4") / 2
    rows[:256] = 12 + rows[:256] % 2  # close enough to be searched in packets
    squares, points = cdist(rows, centers, "sqeuclidean"), from_rows(rows)
    labels, distances = nearest(points, centers)
    assert np.array_equal(labels, squares.argmin(1))
    assert np.array_equal(distances, squares.min(1))
    squares[np.arange(len(rows)), labels] = np.inf
    others = nearest_other(points, centers, labels)
    np.testing.assert_equal(others, (squares.argmin(1), squares.min(1)))


def test_useless_centres_among_thousands_are_dropped():
    rows = np.random.default_rng(0).random((3000, 3), "f4")
    centers = np.vstack([rows, rows[:50] + 5])
    assert np.array_equal(
        drop_least_useful(from_rows(rows), centers, 1), np.delete(centers, 3000, 0)
    )


def test_splitting_finds_each_of_many_clumps():
    clumps = np.argwhere(np.ones((16, 8, 8))).astype("f4")
    rows = np.vstack([clumps - 0.01, clumps + 0.01])
    centers = split(from_rows(rows), len(clumps))[0]
    assert cdist(clumps, centers).min(1).max() < 1e-3


@pytest.mark.parametrize("dither", [False, True])
def test_a_large_palette_gives_its_own_colours_back(dither):
    random = np.random.default_rng(0)
    colors = np.unique(random.integers(0, 256, (3000, 3), "u1"), axis=0)
    indices = random.integers(len(colors), size=(40, 50))
    result = ik.quantize(colors[indices], palette=colors, dither=dither)
    assert np.array_equal(result.indices, indices)


@pytest.mark.parametrize("size", [1, 65, 3000])
def test_sorting_only_reorders(pixels, size):
    ordered = kd_sorted(from_rows(pixels[:size], np.arange(size)))
    np.testing.assert_array_equal(ordered.rows(), pixels[ordered.weights[:size].astype(int)])
    np.testing.assert_array_equal(np.sort(ordered.weights[:size]), np.arange(size))
    assert not ordered.weights[size:].any()


def test_sorting_shrinks_the_boxes_of_tiles(random):
    points = kd_sorted(from_rows(random.random((64 * TILE, 3), np.float32)))
    assert np.ptp(points.columns.reshape(3, -1, TILE), axis=2).prod(0).mean() < 2 / 64
