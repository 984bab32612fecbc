import numpy as np
import pytest

from imgkmeans.imaging.labels import count_labels, label_histograms, label_sums, paint


@pytest.fixture
def labels(monkeypatch):
    monkeypatch.setattr("imgkmeans.imaging.labels._BLOCK_PIXELS", 50)
    return np.random.default_rng(0).integers(0, 3, (14, 19), np.int32)


def test_sums_are_those_of_bincount(labels):
    values = np.random.default_rng(1).random((2, *labels.shape), np.float32)
    sizes, sums = label_sums(labels, labels.max(), values)
    np.testing.assert_array_equal(sizes, np.bincount(labels.ravel()))
    np.testing.assert_allclose(sums.T, [np.bincount(labels.ravel(), v.ravel()) for v in values])


def test_only_visible_labels_are_counted(labels):
    visible = np.random.default_rng(1).random(labels.shape) < 0.5
    expected = np.bincount(labels[visible], minlength=5)
    np.testing.assert_array_equal(count_labels(labels, 5, visible), expected)


def test_painting_clips_labels_and_works_in_place(labels):
    table, labels[0, :2] = np.int32([7, 300, -2]), (-1, 99)
    expected = table.take(labels, mode="clip")
    np.testing.assert_array_equal(paint(table, labels, out=labels), expected)


def test_each_label_has_its_own_histogram(labels):
    values = np.random.default_rng(1).integers(0, 4, labels.shape)
    expected = [np.bincount(values[labels == label], minlength=4) for label in range(3)]
    np.testing.assert_array_equal(label_histograms(labels, 3, values, 4), expected)
