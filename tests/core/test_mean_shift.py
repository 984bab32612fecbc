import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import imgkmeans as ik
from imgkmeans.core.mean_shift import Density, pooled
from imgkmeans.core.points import from_rows


def naive_climb(rows, weights, top, bandwidth, steps):
    for _ in range(steps):
        closeness = np.maximum(1 - np.square(rows - top).sum(1) / bandwidth**2, 0)
        top = np.average(rows, axis=0, weights=weights * closeness)
    return top, weights @ closeness**2


def test_a_climb_is_the_plain_one(pixels):
    density = Density(from_rows(pixels), 15.0)
    rows, weights = density.bins.rows().astype(float), density.bins.weights[: density.bins.size]
    tops, heights, _ = density.climb(pixels[:20], 2)
    expected = [naive_climb(rows, weights, start, 15, 2) for start in pixels[:20]]
    np.testing.assert_allclose(tops, [top for top, _ in expected], atol=0.02)
    np.testing.assert_allclose(heights, [height for _, height in expected], rtol=1e-3)


def test_bins_hold_the_weight_and_mean_of_their_points(pixels):
    bins = pooled(from_rows(np.tile(pixels - 128, (70, 1))), 16.0)  # several parts
    assert bins.size == len(np.unique((pixels - 128) // 16, axis=0))
    assert bins.weights.sum() == 70 * len(pixels)
    mean = np.average(bins.rows(), axis=0, weights=bins.weights[: bins.size])
    np.testing.assert_allclose(mean, pixels.mean(0, float) - 128, atol=1e-3)


@pytest.mark.parametrize("bandwidth", [8, "auto"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-8, 0), (1e8, 0), (1, 1e5)])
def test_finds_clear_clusters_anywhere(blobs, bandwidth, scale, shift):
    rows = blobs[0] * np.float32(scale) + np.float32(shift)
    found = ik.mean_shift(rows, bandwidth if bandwidth == "auto" else bandwidth * scale)
    assert adjusted_rand_score(blobs[1], found.labels) == 1
    assert found.converged
    np.testing.assert_array_equal(found.predict(rows), found.labels)
    assert found.cost_of(rows) == pytest.approx(found.inertia)


def test_auto_counts_one_cloud_many_dimensions_and_no_outliers(blobs, random):
    assert len(ik.mean_shift(random.normal(size=(2000, 3)).astype(np.float32)).centers) == 1
    wide = random.normal(size=(600, 12)) + 12 * np.eye(12)[np.arange(600) % 5]
    assert len(ik.mean_shift(wide).centers) == 5
    assert len(ik.mean_shift(np.vstack([blobs[0], np.float32([[1e7, 0, 0]])])).centers) == 4


@pytest.mark.parametrize("bandwidth", [2, "auto"])
def test_weights_count_and_order_the_peaks(bandwidth):
    rows = np.float32([[0, 0, 0], [10, 0, 0], [0, 10, 0], [0, 0, 10]])
    found = ik.mean_shift(rows, bandwidth, weights=[20, 0, 50, 30])
    np.testing.assert_array_equal(found.centers, rows[[2, 3, 0]])


def test_the_thread_count_changes_nothing(photo, monkeypatch):
    results = []
    for threads in "1", "3":
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        results.append(ik.mean_shift(photo.reshape(-1, 3), 12).centers)
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("bandwidth", [0, -1, np.nan, "wide", None, 1e-6])
def test_a_useless_bandwidth_is_refused(bandwidth, random):
    with pytest.raises(ik.OptionError, match="bandwidth"):
        ik.mean_shift(random.random((12_000, 3), np.float32), bandwidth)
