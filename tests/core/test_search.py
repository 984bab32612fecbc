"""The kernels that everything else rests on, beside NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from imgkmeans.core.nearest import nearest
from imgkmeans.core.ordering import compacted
from imgkmeans.core.points import TILE, from_columns, from_rows
from imgkmeans.core.rule import Rule
from imgkmeans.core.variants.powers import exp, log, raised
from imgkmeans.runtime import kernel, lanes

SHAPES = st.sampled_from([(3, np.float32), (10, np.float64), (37, np.float64)])


@given(SHAPES, st.integers(1, 300), st.integers(1, 70), st.integers(2, 40), st.booleans())
def test_nearest_is_exact_and_ties_go_to_the_lowest_label(shape, size, k, levels, is_sorted):
    (dimensions, dtype), random = shape, np.random.default_rng(size)
    rows, centers = (random.integers(levels, size=(n, dimensions)).astype(dtype) for n in (size, k))
    rows = np.sort(rows, axis=0) if is_sorted else rows  # small boxes, so that pruning bites
    squares = cdist(rows, centers, "sqeuclidean")
    labels, distances = nearest(from_rows(rows), centers)
    np.testing.assert_array_equal(labels, squares.argmin(1))
    np.testing.assert_array_equal(distances, squares.min(1))
    np.testing.assert_array_equal(Rule(centers).costs(from_rows(rows)), squares.T)


def test_nearest_is_exact_far_from_the_origin(pixels):
    rows = np.sort(pixels, axis=0) + np.float32(1e6)
    labels, _ = nearest(from_rows(rows), rows[::50])
    np.testing.assert_array_equal(labels, cdist(rows, rows[::50], "sqeuclidean").argmin(1))


def test_points_are_padded_with_weightless_copies(pixels):
    weights = np.arange(70)
    for points in from_rows(pixels[:70], weights), from_columns(pixels[:70].T, weights):
        assert points.columns.shape == (3, 2 * TILE)
        np.testing.assert_array_equal(points.rows(), pixels[:70])
        assert not (points.columns[:, 70:].T - pixels[69]).any()
        np.testing.assert_array_equal(points.weights, np.pad(weights, (0, 2 * TILE - 70)))
        assert points.total(np.full(70, 2.0)) == 2 * weights.sum()


@pytest.mark.parametrize("size", [1, 65, 3000])
def test_compacting_only_reorders(pixels, size):
    ordered = compacted(from_rows(pixels[:size], np.arange(size)))
    np.testing.assert_array_equal(ordered.rows(), pixels[ordered.weights[:size].astype(int)])
    np.testing.assert_array_equal(np.sort(ordered.weights[:size]), np.arange(size))
    assert not ordered.weights[size:].any()


def test_compacting_shrinks_the_boxes_of_tiles(random):
    points = compacted(from_rows(random.random((64 * TILE, 3), np.float32)))
    assert np.ptp(points.columns.reshape(3, -1, TILE), axis=2).prod(0).mean() < 2 / 64


@kernel
def _powers(values, results):
    given = lanes.load(values, 0)
    lanes.store(results[0], 0, log(given))
    lanes.store(results[1], 0, exp(log(given)))
    lanes.store(results[2], 0, raised(given, 0.7))


@given(st.lists(st.floats(1e-200, 1e200), min_size=16, max_size=16))
def test_powers_match_numpy(values):
    values, results = np.array(values), np.empty((3, 16))
    _powers(values, results)
    np.testing.assert_allclose(results, [np.log(values), values, values**0.7], rtol=1e-11)
