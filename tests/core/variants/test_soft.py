import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import imgkmeans as ik


@pytest.mark.parametrize("fuzziness", [1.3, 2, 3.5])
def test_fuzzy_equals_the_textbook(fuzziness, pixels, random):
    weights, start = random.uniform(0.5, 2, len(pixels)), pixels[:4] + 0.5

    def memberships(centers):
        closeness = cdist(pixels, centers) ** (-2 / (fuzziness - 1))
        return closeness / closeness.sum(1, keepdims=True)

    centers = start
    for _ in range(5):
        pulls = memberships(centers).T ** fuzziness * weights
        centers = pulls @ pixels / pulls.sum(1, keepdims=True)
    options = {"fuzziness": fuzziness, "weights": weights, "init": start, "max_iter": 5, "tol": 0}
    found = ik.kmeans(pixels, 4, algorithm="fuzzy", **options)
    np.testing.assert_allclose(found.centers, centers, rtol=1e-5)
    np.testing.assert_allclose(found.memberships, memberships(centers), atol=1e-4)
    errors = memberships(centers) ** fuzziness * cdist(pixels, centers, "sqeuclidean")
    assert found.cost == pytest.approx(weights @ errors.sum(1), rel=1e-5)


def test_a_mixture_takes_the_steps_of_scikit_learn(pixels):
    start, found = (
        ik.kmeans(pixels, 3, algorithm="gmm", init=pixels[:3], max_iter=steps, tol=0)
        for steps in (1, 7)
    )
    theirs = GaussianMixture(
        3,
        max_iter=6,
        tol=0,
        weights_init=start.proportions,
        means_init=start.centers,
        precisions_init=np.linalg.inv(start.covariances),
    )
    with pytest.warns(match="did not converge"):
        theirs.fit(pixels.astype(float))
    np.testing.assert_allclose(found.centers, theirs.means_, rtol=1e-3)
    np.testing.assert_allclose(found.covariances, theirs.covariances_, rtol=1e-2, atol=0.1)
    np.testing.assert_allclose(found.memberships, theirs.predict_proba(pixels), atol=2e-3)
    assert found.cost == pytest.approx(-theirs.score(pixels) * len(pixels), rel=1e-4)


def test_a_mixture_recovers_clusters_of_unequal_size(random):
    truth = np.repeat([0, 1, 2], [4000, 400, 400])
    centers, spreads = np.array([[0, 0, 0], [3, 3, 3], [-3, 3, 3]]), np.array([[1.5], [0.4], [0.4]])
    rows = random.normal(centers[truth], spreads[truth]).astype(np.float32)
    plain, mixed = (ik.kmeans(rows, 3, algorithm=name, restarts=5) for name in ("auto", "gmm"))
    assert adjusted_rand_score(truth, plain.labels) < 0.7
    assert adjusted_rand_score(truth, mixed.labels) > 0.95


def test_a_mixture_survives_clusters_collapsed_to_a_point_and_a_line(random):
    line = np.outer(random.normal(size=300), [1, 2, 3]) + 50
    rows = np.vstack([random.normal(size=(300, 3)), np.full((300, 3), -40), line]).astype("f4")
    found = ik.kmeans(rows, 3, algorithm="gmm", tol=0, max_iter=50)
    assert adjusted_rand_score(np.arange(900) // 300, found.labels) == 1
    assert np.isfinite(found.memberships).all()
    assert (np.linalg.eigvalsh(found.covariances) > 0).all()
