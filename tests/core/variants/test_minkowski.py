import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.metrics import adjusted_rand_score

import imgkmeans as ik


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
