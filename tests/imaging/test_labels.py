import numpy as np
import pytest

from imgkmeans.imaging.labels import count_labels, label_histograms, label_means, label_sums, paint


@pytest.fixture
def labels(monkeypatch):
    monkeypatch.setattr("imgkmeans.imaging.labels._BLOCK_PIXELS", 50)
    return np.random.default_rng(0).integers(0, 3, (14, 19), np.int32)


def test_sums_are_those_of_bincount(labels, monkeypatch):
    monkeypatch.setattr("imgkmeans.imaging.labels._PIXELS_PER_LABEL", 1)
    values = np.random.default_rng(1).random((*labels.shape, 2))
    expected = [np.bincount(labels.ravel(), v, 4) for v in values.reshape(-1, 2).T]
    np.testing.assert_allclose(label_sums(labels, 4, values).T, expected)
    np.testing.assert_allclose(label_sums(labels, 4, values[..., 1]), expected[1])


@pytest.mark.parametrize(("dtype", "channels"), [("u1", 3), ("f4", 9)])
def test_runs_of_any_length_are_summed(dtype, channels):
    random = np.random.default_rng(0)
    labels = random.integers(0, 5, 60).repeat(np.arange(60))
    rows = random.integers(0, 256, (len(labels), channels)).astype(dtype)
    expected = [rows[labels == label].sum(0, float) for label in range(5)]
    np.testing.assert_array_equal(label_sums(labels, 5, rows), expected)


def test_means_are_weighted_and_nan_for_an_absent_label():
    means = label_means(np.array([0, 2, 0]), 3, np.array([[1], [5], [4]]), np.array([2, 1, 1]))
    np.testing.assert_array_equal(means, [[2], [np.nan], [5]])


def test_only_visible_labels_are_counted(labels):
    visible = np.random.default_rng(1).random(labels.shape) < 0.5
    expected = np.bincount(labels[visible], minlength=5)
    np.testing.assert_array_equal(count_labels(labels, 5, visible), expected)


def test_painting_clips_labels_and_works_in_place(labels):
    table, labels[0, :2] = np.int32([7, 300, -2]), (-1, 99)
    expected = table.take(labels, mode="clip")
    np.testing.assert_array_equal(paint(table, labels, out=labels), expected)


@pytest.mark.parametrize("width", [1, 3, 6])
def test_rows_of_any_width_are_painted(labels, width):
    table = np.random.default_rng(0).integers(0, 256, (3, width), np.uint8)
    np.testing.assert_array_equal(paint(table, labels), table[labels])


def test_each_label_has_its_own_histogram(labels):
    values = np.random.default_rng(1).integers(0, 4, labels.shape)
    expected = [np.bincount(values[labels == label], minlength=4) for label in range(3)]
    np.testing.assert_array_equal(label_histograms(labels, 3, values, 4), expected)
