"""The algorithms that search further than Lloyd's, or with less."""

import tracemalloc
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import BisectingKMeans, KMeans
from sklearn.datasets import load_iris

import imgkmeans as ik
from imgkmeans.core.breathing import Breathing, drop_least_useful
from imgkmeans.core.driver import iterate
from imgkmeans.core.exact import optimal_breaks
from imgkmeans.core.points import from_rows


@pytest.mark.parametrize("algorithm", ["lloyd", "hartigan-wong", "swap", "breathing"])
def test_the_proven_iris_optimum(algorithm):
    iris = np.pad(load_iris().data, ((0, 0), (0, 5)))
    found = ik.kmeans(iris, 3, algorithm=algorithm, restarts=10)
    assert found.inertia == pytest.approx(78.8514, abs=1e-3)


def test_hartigan_wong_ends_where_no_single_move_helps(pixels, random):
    rows, weights = pixels[:400], random.uniform(0.5, 2, 400)

    def best_gain(found):
        masses, own = np.bincount(found.labels, weights), (np.arange(400), found.labels)
        squares, light = cdist(rows, found.centers, "sqeuclidean"), weights[:, None]
        staying = squares[own] * masses[found.labels] / (masses[found.labels] - weights)
        moving = squares * masses / (masses + light)
        moving[own] = np.inf
        return (staying - moving.min(1)).max()

    lloyd, hartigan = (
        ik.kmeans(rows, 20, algorithm=name, weights=weights, init=rows[:20])
        for name in ("lloyd", "hartigan-wong")
    )
    assert best_gain(lloyd) > 0 >= best_gain(hartigan)
    assert hartigan.inertia < lloyd.inertia


def test_macqueen_moves_both_means_after_each_point(pixels):
    rows = pixels[:300].astype(float)
    labels = cdist(rows, rows[:5]).argmin(1)

    def means():
        return [rows[labels == label].mean(0) for label in range(5)]

    for point, row in enumerate(rows):
        labels[point] = cdist([row], means()).argmin()
    found = ik.kmeans(pixels[:300], 5, algorithm="macqueen", init=rows[:5], max_iter=1)
    np.testing.assert_allclose(found.centers, means(), rtol=1e-6)


@pytest.mark.parametrize("algorithm", ["swap", "breathing"])
def test_searching_beats_ten_restarts(algorithm, pixels):
    restarted = KMeans(32, n_init=10, random_state=0).fit(pixels).inertia_
    assert ik.kmeans(pixels, 32, algorithm=algorithm).inertia < restarted


def test_breathing_keeps_pinned_centres(pixels, random):
    steps = Breathing(from_rows(pixels), pixels[:12], random, pinned=3)
    np.testing.assert_array_equal(iterate(steps, 50).centers[:3], pixels[:3])


def test_the_idlest_centre_is_dropped(blobs):
    rows, truth = blobs
    centers = np.array([[500, 0, 0], *(rows[truth == label].mean(0) for label in range(4))], "f4")
    np.testing.assert_array_equal(drop_least_useful(from_rows(rows), centers, 1), centers[1:])
    np.testing.assert_array_equal(
        drop_least_useful(from_rows(rows), centers, 1, pinned=1)[0], centers[0]
    )


def test_bisecting_is_as_good_as_scikit_learn(pixels):
    theirs = BisectingKMeans(16, random_state=0).fit(pixels).inertia_
    assert ik.kmeans(pixels, 16, algorithm="bisecting").inertia < theirs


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


@pytest.mark.parametrize("algorithm", ["minibatch", "coreset"])
def test_a_memory_mapped_array_is_fitted_in_bounded_memory(
    algorithm, tmp_path, random, monkeypatch
):
    monkeypatch.setenv("IMGKMEANS_THREADS", "2")
    centers = random.normal(0, 9, (5, 40))
    block = np.repeat(centers, 2000, axis=0) + random.normal(size=(10_000, 40))
    np.save(tmp_path / "rows.npy", np.repeat(block, 30, axis=0))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    ik.kmeans(rows[::10], 5, algorithm=algorithm)  # compiles
    tracemalloc.start()
    found = ik.kmeans(rows, 5, algorithm=algorithm)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 3
    assert found.inertia < 1.02 * rows.size


@pytest.mark.parametrize("k", [2, 16, 100])
def test_rehearsing_the_price_leaves_the_optimum_unchanged(monkeypatch, k):
    random = np.random.default_rng(k)
    values, weights = np.sort(random.lognormal(size=20_000)), random.random(20_000)
    rehearsed = optimal_breaks(values, weights, k)
    monkeypatch.setattr("imgkmeans.core.exact._LEAST_THINNING", np.inf)
    assert np.array_equal(rehearsed, optimal_breaks(values, weights, k))
