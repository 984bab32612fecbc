import numpy as np
import pytest
from scipy.spatial.distance import cdist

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
