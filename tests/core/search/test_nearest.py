import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from imgkmeans.core.points import from_rows
from imgkmeans.core.rule import Rule
from imgkmeans.core.search.nearest import nearest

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
