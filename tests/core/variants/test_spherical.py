import numpy as np
import pytest
from scipy.spatial.distance import cdist

import imgkmeans as ik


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
