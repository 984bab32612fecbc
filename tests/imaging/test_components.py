import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label

from imgkmeans.imaging import components as connectivity
from imgkmeans.imaging.components import find_pieces

shapes = st.tuples(st.integers(1, 4), st.integers(1, 9), st.integers(2, 90))


@given(shapes, st.integers(0, 99))
def test_pieces_are_those_of_scikit_image(shape, seed):
    labels = np.random.default_rng(seed).integers(0, 3, shape, np.int32)
    pieces = find_pieces(labels)
    expected = label(labels, connectivity=1)
    np.testing.assert_array_equal(pieces.paint(), expected)
    np.testing.assert_array_equal(pieces.sizes, np.bincount(expected.ravel()))
    np.testing.assert_array_equal(pieces.paint(pieces.values), labels)


@pytest.mark.parametrize("diagonal", [False, True])
def test_masks_connect_across_blocks(diagonal, monkeypatch):
    monkeypatch.setattr(connectivity, "_BLOCK_WORDS", 3)
    monkeypatch.setattr(connectivity, "_BLOCK_RUNS", 37)
    mask = np.random.default_rng(0).random((60, 83)) < 0.5
    pieces = find_pieces(mask, diagonal=diagonal)
    expected = label(mask, connectivity=1 + diagonal)
    np.testing.assert_array_equal(pieces.paint(), expected)
    large = pieces.values & (pieces.sizes > 5)
    np.testing.assert_array_equal(pieces.paint(large), large[expected])
