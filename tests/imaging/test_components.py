import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label

from imgkmeans.imaging import components as connectivity
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.small_components import merge_small_components

shapes = st.tuples(st.integers(1, 4), st.integers(1, 9), st.integers(2, 90))


@given(shapes, st.integers(0, 99))
def test_components_are_those_of_scikit_image(shape, seed):
    labels = np.random.default_rng(seed).integers(0, 3, shape, np.int32)
    found = find_components(labels)
    expected = label(labels, connectivity=1)
    np.testing.assert_array_equal(found.paint(), expected)
    np.testing.assert_array_equal(found.sizes, np.bincount(expected.ravel()))
    np.testing.assert_array_equal(found.paint(found.values), labels)


@pytest.mark.parametrize("diagonal", [False, True])
def test_masks_connect_across_blocks(diagonal, monkeypatch):
    monkeypatch.setattr(connectivity, "_BLOCK_WORDS", 3)
    monkeypatch.setattr(connectivity, "_BLOCK_RUNS", 37)
    mask = np.random.default_rng(0).random((60, 83)) < 0.5
    found = find_components(mask, diagonal=diagonal)
    expected = label(mask, connectivity=1 + diagonal)
    np.testing.assert_array_equal(found.paint(), expected)
    large = found.values & (found.sizes > 5)
    np.testing.assert_array_equal(found.paint(large), large[expected])


def test_components_that_hold_a_seed_are_told():
    found = find_components(np.array([[1, 1, 0, 2], [0, 0, 0, 2], [3, 0, 0, 0]], np.int32))
    seeds = np.array([[0, 1, 1, 0], [0, 0, 0, 0], [1, 0, 0, 0]], bool)
    assert found.holding(seeds).tolist() == [False, True, False, True]


COLORS = np.array([[0], [10], [20], [22]], np.float32)
small_shapes = st.tuples(st.integers(1, 3), st.integers(2, 9), st.integers(3, 40))


def absorbed(labels, **options):
    found = find_components(np.array(labels, np.int32))
    return found.paint(found.values[merge_small_components(found, COLORS, **options).hosts])


def test_a_small_component_joins_the_neighbour_closest_in_colour():
    assert absorbed([[1, 1, 1, 2, 3, 3]], min_size=2).tolist() == [[1, 1, 1, 3, 3, 3]]


def test_a_small_component_without_neighbours_stays():
    labels = [[1, 1, 0, 2], [3, 3, 0, 0]]
    assert absorbed(labels, min_size=2).tolist() == labels


@given(small_shapes, st.integers(1, 6))
def test_no_small_piece_is_left(shape, min_size):
    labels = np.random.default_rng(0).integers(1, 4, shape)
    sizes = np.bincount(label(absorbed(labels, min_size=min_size), connectivity=1).ravel())
    assert sizes[1:].min() >= min_size


@pytest.mark.parametrize("keep", [1, 7, 60])
def test_exactly_as_many_connected_components_are_kept_as_asked(keep, monkeypatch):
    found = find_components(np.random.default_rng(0).integers(1, 4, (3, 12, 20), np.int32))
    result = merge_small_components(found, COLORS, keep=keep)
    labels = found.paint(result.numbers)
    assert result.left == labels.max() == label(labels, connectivity=1).max() == keep
    monkeypatch.setattr("imgkmeans.imaging.small_components._BLOCK_TURNS", 17)
    np.testing.assert_array_equal(
        merge_small_components(found, COLORS, keep=keep).hosts, result.hosts
    )
