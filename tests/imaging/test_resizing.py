import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.measure import block_reduce

from imgkmeans.features.planes import Planes
from imgkmeans.imaging import resizing
from imgkmeans.imaging.resizing import Halving, double_labels
from imgkmeans.runtime.lanes import WIDTH

shapes = st.tuples(st.integers(1, 5), st.integers(1, 7), st.integers(1, 70))
halvings = st.tuples(*[st.integers(0, 1)] * 3)


@given(shapes, halvings, st.booleans())
def test_a_block_is_the_mean_of_its_valid_pixels(shape, halved, masked):
    random = np.random.default_rng(0)
    image, valid = random.integers(0, 256, shape, np.uint8), random.random(shape) >= 0.6 * masked
    values = np.pad(image.reshape(1, -1), [(0, 0), (0, WIDTH)])
    planes = Planes(values, np.ones(1, np.float32), shape, valid if masked else None)
    small = planes.halved(Halving.down(shape, halved))
    sums, counts = (block_reduce(x, tuple(np.add(halved, 1))) for x in (image * valid, valid))
    means = small.values[0, : small.size].reshape(small.shape)
    np.testing.assert_array_equal(means, np.floor(sums / np.maximum(counts, 1) + 0.5))
    assert not masked or (small.valid == (counts > 0)).all()


@given(shapes, halvings)
def test_valid_pixels_take_their_blocks_label(shape, halved):
    random, step = np.random.default_rng(0), Halving.down(shape, halved)
    labels, valid = random.integers(1, 99, step.coarse, np.int32), random.random(shape) < 0.7
    double_labels(labels, step, valid, out := np.empty(shape, np.int32))
    blocks = np.indices(shape) >> np.reshape(halved, (3, 1, 1, 1))
    np.testing.assert_array_equal(out, labels[tuple(blocks)] * valid)


@pytest.mark.parametrize("factor", [1, 2, 5, 40])
def test_shrink_averages_squares_and_enlarge_interpolates(plane, factor):
    small = resizing.shrink(plane, factor)
    expected = block_reduce(plane, factor, np.nanmean, np.nan)
    np.testing.assert_allclose(small, expected, atol=1e-6)
    zoomed = ndimage.zoom(small, factor, order=1, mode="nearest", grid_mode=True)
    large = resizing.enlarge(small, factor, plane.shape)
    np.testing.assert_allclose(large, zoomed[: len(plane), : plane.shape[1]], atol=1e-6)


def test_shrink_rounds_each_channel(photo):
    expected = photo.reshape(100, 2, 150, 2, 3).mean((1, 3))
    assert abs(resizing.shrink(photo, 2) - expected).max() <= 0.5


def test_gaps_are_filled_from_known_pixels_alone(plane):
    known = plane >= np.quantile(plane, 0.9)
    filled = resizing.fill_gaps(np.where(known, plane, np.float32("nan")), known)
    assert (filled[known] == plane[known]).all()
    assert filled.min() >= plane[known].min() - 1e-6


@pytest.mark.parametrize("factor", [2, 4])
def test_masks_shrink_by_any_and_enlarge_by_repeating(plane, factor):
    small = resizing.block_maxima(plane > 0.9, factor)
    np.testing.assert_array_equal(small, block_reduce(plane > 0.9, factor, np.any))
    repeated = small.repeat(factor, 0).repeat(factor, 1)[: len(plane), : plane.shape[1]]
    np.testing.assert_array_equal(resizing.enlarge_labels(small, plane.shape), repeated)
