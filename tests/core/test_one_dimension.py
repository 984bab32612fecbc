from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imgkmeans as ik
from imgkmeans.core.one_dimension import kmeans_1d, optimal_breaks


@given(st.sets(st.integers(0, 30), min_size=1, max_size=10), st.integers(1, 6), st.booleans())
def test_exact_equals_brute_force(values, k, even):
    values, k = np.array(sorted(values), np.float32), min(k, len(values))
    weights = (
        np.ones(len(values)) if even else np.random.default_rng(k).integers(1, 50, len(values))
    )

    def error(breaks):
        runs = [(values[start:stop], weights[start:stop]) for start, stop in pairwise(breaks)]
        return sum(w @ (run - np.average(run, weights=w)) ** 2 for run, w in runs)

    cuts = combinations(range(1, len(values)), k - 1)
    least = pytest.approx(
        min(error([0, *inner, len(values)]) for inner in cuts), rel=1e-6, abs=1e-6
    )
    breaks = optimal_breaks(values, weights, k)
    assert len(np.unique(breaks)) == k + 1
    assert error(breaks) == least
    assert (
        ik.kmeans(values[::-1, None], k, algorithm="exact", weights=weights[::-1]).inertia == least
    )


@pytest.mark.parametrize("k", [2, 16, 100])
def test_estimating_the_penalty_leaves_the_optimum_unchanged(monkeypatch, k):
    random = np.random.default_rng(k)
    values, weights = np.sort(random.lognormal(size=20_000)), random.random(20_000)
    estimated = optimal_breaks(values, weights, k)
    monkeypatch.setattr("imgkmeans.core.one_dimension._LEAST_THINNING", np.inf)
    assert np.array_equal(estimated, optimal_breaks(values, weights, k))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_values_may_repeat_in_any_order_and_at_any_scale(scale):
    means, labels = kmeans_1d(np.array([9, 1, 2, 1, 12]) * scale, np.array([2, 1, 2, 1, 1]), 2)
    np.testing.assert_allclose(means, np.array([[1.5], [10]]) * scale)
    assert labels.tolist() == [1, 0, 0, 0, 1]


def test_rows_along_a_line_keep_their_other_columns():
    means, labels = kmeans_1d(np.array([[4, 8], [0, 0], [4, 8]]), np.ones(3), 5)
    assert (means.tolist(), labels.tolist()) == ([[0, 0], [4, 8]], [1, 0, 1])
