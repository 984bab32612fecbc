import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import BisectingKMeans, KMeans
from sklearn.datasets import load_iris

import imgkmeans as ik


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


def test_bisecting_is_as_good_as_scikit_learn(pixels):
    theirs = BisectingKMeans(16, random_state=0).fit(pixels).inertia_
    assert ik.kmeans(pixels, 16, algorithm="bisecting").inertia < theirs
