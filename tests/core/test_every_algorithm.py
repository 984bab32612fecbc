"""What holds for every entry in the registry."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

import imgkmeans as ik
from imgkmeans.core.fitting import fit
from imgkmeans.core.method import Method
from imgkmeans.core.points import from_rows
from imgkmeans.core.registry import ALGORITHMS, INITS
from imgkmeans.core.rule import Rule
from imgkmeans.errors import InputError

each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS)


MEASURING = [name for name in ALGORITHMS if name != "modes"]
each_that_measures = pytest.mark.parametrize("algorithm", MEASURING)
each_that_starts = pytest.mark.parametrize(
    "algorithm", [name for name in MEASURING if ALGORITHMS[name].start]
)


def usable(rows, algorithm):
    if algorithm == "modes":
        return rows // 32 if rows.max() > 32 else rows
    return rows[:, :1] if algorithm == "exact" else rows


def cluster(rows, k, algorithm, **options):
    return ik.kmeans(usable(rows, algorithm), k, algorithm=algorithm, **options)


@each_that_measures
def test_finds_clear_clusters(algorithm, blobs):
    rows, truth = blobs
    found = cluster(rows, 4, algorithm)
    assert found.converged
    assert adjusted_rand_score(truth, found.labels) == 1
    means = [usable(rows, algorithm)[found.labels == label].mean(0) for label in range(4)]
    np.testing.assert_allclose(found.centers, means, atol=0.6)


@each_algorithm
def test_the_result_agrees_with_itself(algorithm, pixels):
    found = pickle.loads(pickle.dumps(cluster(pixels, 5, algorithm)))
    rows = usable(pixels, algorithm)
    assert (found.labels.dtype, found.centers.dtype) == (np.int32, np.float32)
    np.testing.assert_array_equal(found.predict(rows), found.labels)
    assert found.inertia == pytest.approx(
        np.square(rows - found.centers[found.labels]).sum(dtype=float)
    )
    assert found.cost == pytest.approx(found.cost_of(rows))
    if algorithm != "gmm":  # whose labels go by likelihood
        np.testing.assert_array_equal(found.transform(rows).argmin(1), found.labels)
    assert (found.memberships is not None) == ALGORITHMS[algorithm].soft
    assert (found.medoids is not None) == ALGORITHMS[algorithm].picks_points
    if found.memberships is not None:
        np.testing.assert_allclose(found.memberships.sum(1), 1, rtol=1e-6)
        np.testing.assert_array_equal(found.memberships.argmax(1), found.labels)
        np.testing.assert_array_equal(found.predict_memberships(rows), found.memberships)


@each_that_measures
def test_weights_count(algorithm, blobs):
    rows, truth = blobs
    weights = np.where(truth == 0, 0, np.where(truth == 1, 1e-6, 1e3))
    found = cluster(rows, 2, algorithm, weights=weights)
    means = [usable(rows, algorithm)[truth == label].mean(0) for label in (2, 3)]
    np.testing.assert_allclose(found.centers[found.centers[:, 0].argsort()], means, atol=0.6)


@each_algorithm
def test_the_thread_count_changes_nothing(algorithm, photo, monkeypatch):
    results = []
    for threads in "1", "3":
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        results.append(cluster(photo.reshape(-1, 3), 16, algorithm, max_iter=1, seed=3))
    np.testing.assert_array_equal(results[0].centers, results[1].centers)
    assert results[0].cost == results[1].cost


@each_algorithm
@settings(max_examples=25)
@given(st.integers(1, 70), st.integers(1, 3), st.integers(1, 9), st.sampled_from(list(INITS)))
def test_duplicates_and_ties_come_to_rest(algorithm, size, levels, k, init):
    random = np.random.default_rng(size)
    rows, k = random.integers(levels, size=(size, 3)).astype(np.float32), min(k, size)
    init = init if ALGORITHMS[algorithm].start else "auto"
    found = cluster(
        rows, k, algorithm, init=init, weights=random.integers(1, 4, size), max_iter=1000
    )
    assert found.converged
    assert len(found.centers) == k
    assert np.isfinite([found.inertia, found.cost, *found.centers.flat]).all()
    distinct = len(np.unique(usable(rows, algorithm), axis=0))
    if k >= distinct and algorithm != "spherical":
        assert found.inertia < 1e-3


@each_that_starts
def test_a_useless_start_is_mended(algorithm, blobs):
    found = cluster(blobs[0], 4, algorithm, init=np.full((4, 3), 1000))
    assert len(np.unique(found.labels)) == 4


@each_algorithm
def test_restarts_never_hurt_and_progress_rises(algorithm, pixels):
    seen = []
    options = {"max_iter": 5} | ({"init": "forgy"} if ALGORITHMS[algorithm].start else {})
    best = cluster(pixels, 6, algorithm, restarts=3, progress=seen.append, **options)
    assert best.cost <= cluster(pixels, 6, algorithm, **options).cost * (1 + 1e-9)
    assert seen == sorted(seen)
    assert 0 < seen[0] <= seen[-1] == 1


@each_algorithm
def test_a_rule_can_be_stored_and_reordered(algorithm, pixels):
    points = from_rows(usable(pixels, algorithm))
    rule = fit(points, 4, Method.of(algorithm, max_iter=5)).rule
    labels, least = rule.assign(points)
    costs = rule.costs(points)
    np.testing.assert_allclose(costs[labels, np.arange(points.size)], least, rtol=1e-5)
    assert costs.min() >= 0
    data = json.loads(json.dumps(rule.to_json()))
    np.testing.assert_array_equal(Rule.from_json(data).assign(points)[0], labels)
    untied = (costs == costs.min(0)).sum(0) == 1
    reversed_labels = rule.reordered(np.arange(4)[::-1]).assign(points)[0]
    np.testing.assert_array_equal(reversed_labels[untied], 3 - labels[untied])
    for field in data:
        for damaged in None, [], [[1.0]] * 9 if field != "centers" else [1.0], "text":
            with pytest.raises(InputError, match="damaged"):
                Rule.from_json(data | {field: damaged})


@pytest.mark.parametrize("init", INITS)
def test_every_init_leads_to_the_clusters(init, blobs):
    rows, truth = blobs
    assert adjusted_rand_score(truth, ik.kmeans(rows, 4, init=init, restarts=20).labels) == 1


@each_that_measures
@pytest.mark.parametrize(("scale", "shift"), [(1e-10, 0), (1e9, 0), (1, 1e6)])
def test_any_scale_and_place_that_float32_can_square(algorithm, scale, shift, blobs):
    rows, truth = blobs
    shift *= not ALGORITHMS[algorithm].needs_origin
    found = cluster(rows * np.float32(scale) + np.float32(shift), 4, algorithm)
    assert found.converged
    assert found.centers.dtype == np.float32
    assert adjusted_rand_score(truth, found.labels) == 1


@pytest.mark.parametrize("algorithm", ["gmm", "medians"])
def test_a_stored_rule_opens_before_its_variant_is_imported(algorithm, pixels):
    rule = fit(from_rows(pixels), 2, Method.of(algorithm, max_iter=1)).rule
    code = f"from imgkmeans.core.rule import Rule; print(Rule.from_json({rule.to_json()}).name)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == rule.name
