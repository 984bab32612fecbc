"""The variants with other objectives, and the soft ones, beside naive versions and peers."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import imgkmeans as ik


def test_medians_are_medians_of_the_nearest_by_manhattan(pixels, random):
    counts = random.integers(1, 4, len(pixels))
    found = ik.kmeans(pixels, 5, algorithm="medians", weights=counts, tol=0)
    distances = cdist(pixels, found.centers, "cityblock")
    np.testing.assert_array_equal(found.labels, distances.argmin(1))
    assert found.cost == pytest.approx(counts @ distances.min(1))
    for label, center in enumerate(found.centers):
        members = np.repeat(pixels, counts * (found.labels == label), axis=0)
        np.testing.assert_allclose(center, np.median(members, axis=0), rtol=1e-6)


def test_medians_keep_black_and_white_that_are_part_of_the_picture(pixels):
    rows = np.vstack(
        [pixels[:300] / 4 + 90, np.zeros((100, 3), "f4"), np.full((900, 3), 255, "f4")]
    )
    centers = ik.kmeans(rows, 3, algorithm="medians").centers
    assert (centers.min(), centers.max()) == (0, 255)


def largest_gap(first, second):
    return np.abs(first - second).max()


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine", largest_gap])
def test_no_swap_improves_medoids(metric, pixels, random):
    rows, weights = pixels[:90], random.integers(0, 4, 90)
    found = ik.kmeans(rows, 4, algorithm="medoids", metric=metric, weights=weights)
    distances = cdist(rows, rows, metric)
    np.testing.assert_array_equal(found.centers, rows[found.medoids])
    np.testing.assert_allclose(found.transform(rows), distances[:, found.medoids], 1e-5, 1e-9)
    assert found.cost == pytest.approx(weights @ distances[:, found.medoids].min(1), rel=1e-5)
    for leaving in range(4):
        others = distances[:, np.delete(found.medoids, leaving)].min(1, keepdims=True)
        swapped = weights @ np.minimum(others, distances[:, weights > 0])
        assert swapped.min() > found.cost * (1 - 1e-5)


def test_sampled_medoids_come_close(pixels):
    full, sampled = (ik.kmeans(pixels, 4, algorithm="medoids", sample_size=n) for n in (3000, 1500))
    np.testing.assert_array_equal(sampled.centers, pixels[sampled.medoids])
    assert sampled.cost < 1.03 * full.cost


def test_spherical_goes_by_direction_alone(pixels, random):
    shaded = pixels * random.uniform(0.1, 10, (len(pixels), 1)).astype(np.float32)
    plain, found = (
        ik.kmeans(rows, 4, algorithm="spherical", init=pixels[:4], tol=0)
        for rows in (pixels, shaded)
    )
    np.testing.assert_array_equal(found.labels, plain.labels)
    angles = np.arccos(1 - cdist(shaded, found.centers, "cosine"))
    np.testing.assert_allclose(found.transform(shaded), angles, atol=1e-5)
    units = pixels / np.linalg.norm(pixels, axis=1, keepdims=True)
    sums = [units[found.labels == label].sum(0) for label in range(4)]
    assert cdist(sums, found.centers, "cosine").diagonal().max() < 1e-9
    assert found.predict(np.zeros((1, 3), np.float32)) == 0


def test_spherical_centres_are_as_long_as_their_points(photo):
    rows = photo.reshape(-1, 3)[::10] + np.float32(1)
    found = ik.kmeans(rows, 64, algorithm="spherical", max_iter=3)
    lengths = np.bincount(found.labels, np.linalg.norm(rows, axis=1)) / np.bincount(found.labels)
    np.testing.assert_allclose(np.linalg.norm(found.centers, axis=1), lengths, rtol=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_spherical_spare_centres_do_not_spoil_the_others(seed):
    rows = np.repeat(np.random.default_rng(seed).standard_normal((3, 3), np.float32), 30, 0)
    found = ik.kmeans(rows, 6, algorithm="spherical")
    np.testing.assert_allclose(found.centers[found.labels], rows, atol=1e-5)


@pytest.mark.parametrize("noise", [1e-3, 1, 1e3])
def test_minkowski_gives_noise_a_low_weight_whatever_its_size(noise, blobs, random):
    rows, truth = blobs[0].copy(), blobs[1]
    rows[:, 1:] = random.uniform(0, noise, (len(rows), 2))
    found = ik.kmeans(rows, 4, algorithm="minkowski")
    assert adjusted_rand_score(truth, found.labels) == 1
    np.testing.assert_allclose(found.feature_weights.sum(1), 1)
    assert found.feature_weights[:, 1:].max() < 0.05


@pytest.mark.parametrize("power", [1.4, 3])
def test_minkowski_centres_and_distances_follow_the_power(power, pixels):
    found = ik.kmeans(pixels, 3, algorithm="minkowski", power=power, tol=0)
    offsets = (pixels[:, None] - found.centers) / pixels.std(0, float) * found.feature_weights
    distances = np.linalg.norm(offsets, power, axis=2)
    np.testing.assert_allclose(found.transform(pixels), distances, rtol=1e-4)
    values = pixels[found.labels == 0, 0].astype(float)
    best = minimize_scalar(lambda center: (np.abs(values - center) ** power).sum()).x
    assert found.centers[0, 0] == pytest.approx(best, abs=1e-3)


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
