import itertools
import signal

import numpy as np
import pytest
from sklearn.datasets import load_iris

import imgkmeans as ik
from imgkmeans.core.variants import optimum


def least_error(rows, weights, k):
    labelings = np.array(list(itertools.product(range(k), repeat=len(rows))))
    members = (labelings[:, None] == np.arange(k)[:, None]) * weights
    explained = np.square(members @ rows).sum(2) / np.maximum(members.sum(2), 1e-300)
    return weights @ np.square(rows).sum(1) - explained.sum(1).max()


@pytest.mark.parametrize("seed", range(24))
def test_no_labelling_is_better(seed):
    random, k = np.random.default_rng(seed), 1 + seed % 4
    rows = random.integers(2, size=(8, 3)) if seed % 3 == 0 else random.normal(size=(8, 3))
    rows, weights = rows.astype(np.float32), random.integers(1, 9, 8)
    found = ik.kmeans(rows, k, algorithm="exact", weights=weights)
    assert found.inertia == pytest.approx(least_error(rows.astype(float), weights, k), abs=1e-4)


def test_iris_has_its_published_optimum():
    found = ik.kmeans(load_iris().data, 3, algorithm="exact", max_iter=1)
    assert found.inertia == pytest.approx(78.8514, abs=1e-4)


def test_only_distinct_points_count_toward_the_limit(pixels):
    once = ik.kmeans(pixels[:20], 3, algorithm="exact").inertia
    repeated = ik.kmeans(pixels[:20].repeat(50, 0), 3, algorithm="exact").inertia
    assert repeated == pytest.approx(50 * once, rel=1e-5)
    with pytest.raises(ik.OptionError, match="200 distinct"):
        ik.kmeans(pixels[:201], 3, algorithm="exact")


def test_an_unproven_result_is_never_returned(pixels, monkeypatch):
    monkeypatch.setattr(optimum, "_MOST_WORK", 1e7)
    with pytest.raises(ik.OptionError, match="limit of work"):
        ik.kmeans(pixels[:200], 12, algorithm="exact")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signal")
def test_ctrl_c_stops_the_search(pixels, monkeypatch):
    ik.kmeans(pixels[:5], 2, algorithm="exact")
    monkeypatch.setattr(optimum, "_MOST_WORK", np.inf)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            ik.kmeans(pixels[:200], 12, algorithm="exact")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
