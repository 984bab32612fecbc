"""The exact algorithms, beside a naive Lloyd and scikit-learn."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

import imgkmeans as ik
from imgkmeans.core.driver import iterate
from imgkmeans.core.fitting import fastest_algorithm
from imgkmeans.core.lloyd import Lloyd, refill_empty
from imgkmeans.core.points import from_rows
from imgkmeans.core.registry import ALGORITHMS

each_exact = pytest.mark.parametrize(
    "algorithm", [name for name, entry in ALGORITHMS.items() if entry.kind == "lloyd"]
)


def naive_lloyd(rows, centers, weights, steps):
    for _ in range(steps):
        labels = cdist(rows, centers, "sqeuclidean").argmin(1)
        members = (labels == label for label in range(len(centers)))
        means = [np.average(rows[own].astype(float), 0, weights[own]) for own in members]
        centers = np.array(means, rows.dtype)
    return centers, cdist(rows, centers, "sqeuclidean").argmin(1)


@each_exact
@pytest.mark.parametrize("k", [1, 5, 50])
@pytest.mark.parametrize("dimensions", [3, 9, 21])
def test_same_as_a_naive_lloyd(algorithm, dimensions, k, pixels, random):
    rows = pixels if dimensions == 3 else np.tile(pixels, dimensions // 3).astype(float)
    rows = (rows + random.normal(0, 5, rows.shape)).astype(rows.dtype)
    weights = random.integers(1, 5, len(rows))
    centers, labels = naive_lloyd(rows, rows[:k], weights, 25)
    found = ik.kmeans(
        rows, k, algorithm=algorithm, init=rows[:k], weights=weights, max_iter=25, tol=0
    )
    np.testing.assert_array_equal(found.labels, labels)
    np.testing.assert_allclose(found.centers, centers, atol=1e-4)
    assert found.inertia == pytest.approx(weights @ np.square(rows - centers[labels]).sum(1))


@each_exact
def test_ties_are_broken_alike(algorithm):
    grid = np.indices((12, 12, 12), np.float32).reshape(3, -1).T
    start = grid[np.isin(grid, [0, 4, 8]).all(1)]
    found = ik.kmeans(grid, len(start), algorithm=algorithm, init=start, tol=0)
    expected = naive_lloyd(grid, start, np.ones(len(grid)), found.iterations)[1]
    np.testing.assert_array_equal(found.labels, expected)


@each_exact
def test_many_blocks_on_any_number_of_threads(algorithm, photo, monkeypatch):
    rows = np.tile(photo.reshape(-1, 3), (5, 1))
    options = {"init": rows[:60_000:3000] + 0.3, "max_iter": 4, "tol": 0}
    results = []
    for name, threads in ("lloyd", "1"), (algorithm, "1"), (algorithm, "3"):
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        results.append(ik.kmeans(rows, 20, algorithm=name, **options))
    np.testing.assert_allclose(results[1].centers, results[0].centers, atol=1e-4)
    np.testing.assert_array_equal(results[2].centers, results[1].centers)
    assert results[2].inertia == results[1].inertia


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_tol_means_what_it_does_in_scikit_learn(pixels, tol):
    theirs = KMeans(6, init=pixels[:6], n_init=1, tol=tol).fit(pixels.astype(float))
    ours = ik.kmeans(pixels, 6, init=pixels[:6], tol=tol)
    assert ours.converged
    assert ours.iterations == theirs.n_iter_
    assert ours.inertia == pytest.approx(theirs.inertia_)


def test_a_run_cut_short_says_so(pixels):
    found = ik.kmeans(pixels, 6, init=pixels[:6], max_iter=2)
    assert (found.iterations, found.converged) == (2, False)


@each_exact
def test_weights_equal_repetition(algorithm, pixels, random):
    counts = random.integers(0, 4, len(pixels))
    options = {"algorithm": algorithm, "init": pixels[:7]}
    weighted = ik.kmeans(pixels, 7, weights=counts, **options)
    repeated = ik.kmeans(np.repeat(pixels, counts, axis=0), 7, **options)
    np.testing.assert_array_equal(np.repeat(weighted.labels, counts), repeated.labels)
    assert weighted.inertia == pytest.approx(repeated.inertia)


def test_long_sums_far_from_the_origin_lose_nothing(random):
    rows = random.random((2_000_000, 3), np.float32) + np.float32(1e5)
    found = ik.kmeans(rows, 1, init=[[0, 0, 0]])
    mean = rows.mean(0, float).astype(np.float32)
    np.testing.assert_array_equal(found.centers[0], mean)
    assert found.inertia == pytest.approx(np.square(rows - mean).sum(dtype=float), rel=1e-7)


def test_a_light_point_keeps_its_place_after_heavy_ones_leave():
    rows = np.zeros((3, 9))
    rows[:, 0] = 0.1, 10.3, 11
    start = np.zeros((2, 9))
    start[:, 0] = 9, 12
    steps = Lloyd(from_rows(rows, np.array([1e-18, 1, 1])), start)
    steps.reassign()
    steps.centers[:, 0] = 1, 10
    steps.max_weights[:] = steps.sums[:, -1]
    iterate(steps, 10)
    np.testing.assert_allclose(steps.centers[:, 0], [0.1, 10.65])


def test_pinned_centres_stay(pixels):
    centers = Lloyd(from_rows(pixels), pixels[:6], pinned=2).run(300)
    np.testing.assert_array_equal(centers[:2], pixels[:2])
    labels = cdist(pixels, centers).argmin(1)
    np.testing.assert_allclose(centers[2], pixels[labels == 2].mean(0, float), atol=1e-4)


def test_relaxation_takes_fewer_steps(pixels):
    plain, relaxed = (
        iterate(Lloyd(from_rows(pixels), pixels[:6], relaxation=factor), 300, 0.01)[0]
        for factor in (1, 1.6)
    )
    assert relaxed < plain


class StepByStep(Lloyd):
    """A subclass returns to Python after every step."""


@pytest.mark.parametrize("steps", [1, 4, 25])
@pytest.mark.parametrize(("tolerance", "relaxation"), [(0, 1), (0, 1.5), (1, 1), (1, 1.5)])
@pytest.mark.parametrize("dimensions", [3, 21])
def test_a_run_in_one_call_takes_the_same_steps(pixels, steps, tolerance, relaxation, dimensions):
    rows = pixels if dimensions == 3 else np.tile(pixels, 7).astype(float)
    with_empty_cluster = np.vstack([rows[:5], rows[5] + 1000])
    for start in rows[:6], with_empty_cluster:
        runs = [kind(from_rows(rows), start, 1, relaxation) for kind in (Lloyd, StepByStep)]
        np.testing.assert_allclose(*(each.run(steps, tolerance) for each in runs), atol=1e-4)
        assert runs[0].iterations == runs[1].iterations


def test_auto_picks_exact_algorithms_and_keeps_bounds_in_memory():
    cases = [(1000, 3, 8), (10**6, 3, 64), (10**5, 16, 64), (10**3, 256, 64), (10**8, 256, 1000)]
    cases += [(10**6, 256, 8), (10**5, 256, 16), (10**6, 256, 1000), (10**5, 32, 128)]
    expected = ["lloyd", "filtering", "tiled-elkan", "elkan", "hamerly", "elkan"] + 3 * ["yinyang"]
    assert [fastest_algorithm(*case) for case in cases] == expected


def test_empty_clusters_take_distinct_costly_points_that_weigh_something():
    rows = np.array([[9.0], [7], [7], [3], [0]])
    points, centers = from_rows(rows, np.array([0, 1, 1, 1, 1])), np.full((4, 1), -1.0)
    assert refill_empty(centers, np.array([1, 2, 3]), points, rows[:, 0])
    assert centers[:, 0].tolist() == [-1, 7, 3, -1]
