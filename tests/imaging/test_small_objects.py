import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import label

from imgkmeans.imaging import small_objects as crumbs
from imgkmeans.imaging.components import find_pieces
from imgkmeans.imaging.small_objects import absorb_crumbs

COLORS = np.array([[0], [10], [20], [22]], np.float32)
shapes = st.tuples(st.integers(1, 3), st.integers(2, 9), st.integers(3, 40))


def absorbed(labels, **options):
    pieces = find_pieces(np.array(labels, np.int32))
    return pieces.paint(pieces.values[absorb_crumbs(pieces, COLORS, **options).hosts])


def test_a_crumb_joins_the_neighbour_closest_in_colour():
    assert absorbed([[1, 1, 1, 2, 3, 3]], min_size=2).tolist() == [[1, 1, 1, 3, 3, 3]]


def test_a_crumb_without_neighbours_stays():
    labels = [[1, 1, 0, 2], [3, 3, 0, 0]]
    assert absorbed(labels, min_size=2).tolist() == labels


@given(shapes, st.integers(1, 6))
def test_no_small_piece_is_left(shape, min_size):
    labels = np.random.default_rng(0).integers(1, 4, shape)
    sizes = np.bincount(label(absorbed(labels, min_size=min_size), connectivity=1).ravel())
    assert sizes[1:].min() >= min_size


@pytest.mark.parametrize("keep", [1, 7, 60])
def test_exactly_as_many_connected_pieces_are_kept_as_asked(keep, monkeypatch):
    pieces = find_pieces(np.random.default_rng(0).integers(1, 4, (3, 12, 20), np.int32))
    result = absorb_crumbs(pieces, COLORS, keep=keep)
    labels = pieces.paint(result.numbers)
    assert result.left == labels.max() == label(labels, connectivity=1).max() == keep
    monkeypatch.setattr(crumbs, "_BLOCK_TURNS", 17)
    np.testing.assert_array_equal(absorb_crumbs(pieces, COLORS, keep=keep).hosts, result.hosts)
