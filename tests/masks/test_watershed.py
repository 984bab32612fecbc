import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import h_maxima

from imgkmeans.masks.marks.watershed import NECK, ROUGHNESS, split_clumps


def balls(shape, radius, *middles):
    places = np.moveaxis(np.indices(shape), 0, -1)
    return np.any([np.linalg.norm(places - middle, axis=-1) <= radius for middle in middles], 0)


@pytest.mark.parametrize("seed", range(3))
def test_there_is_a_cell_for_each_peak_that_scikit_image_finds(seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(150, 170)), 4) > 0.01
    depth = np.log(ndimage.distance_transform_edt(np.pad(mask, 1)) + 3 * ROUGHNESS)
    peaks = h_maxima(depth, NECK)[1:-1, 1:-1] > 0
    (labels,) = split_clumps(mask[None])
    assert np.array_equal(labels > 0, mask)
    assert set(labels[peaks]) == set(range(1, labels.max() + 1))
    for label in range(1, labels.max() + 1):
        assert np.ptp(depth[1:-1, 1:-1][peaks & (labels == label)]) == 0  # equal peaks are one


@pytest.mark.parametrize(("planes", "middle"), [(1, 0), (25, 12)])
def test_touching_balls_are_cut_at_their_neck(planes, middle):
    mask = balls((planes, 25, 45), 10, (middle, 12, 13), (middle, 12, 30))
    labels = split_clumps(mask)
    assert np.array_equal(labels, mask * np.where(np.arange(45) <= 21, 1, 2))


def test_a_piece_in_one_plane_of_a_stack_is_parted_like_a_flat_image():
    stack = np.zeros((3, 25, 45), bool)
    stack[1:2] = balls((1, 25, 45), 10, (0, 12, 13), (0, 12, 30))
    assert np.array_equal(split_clumps(stack)[1:2], split_clumps(stack[1:2]))


def test_an_empty_mask_has_no_cells():
    assert not split_clumps(np.zeros((2, 3, 4), bool)).any()


def test_cells_in_a_volume_of_few_planes_are_parted_given_the_spacing():
    mask = balls((25, 25, 45), 10, (12, 12, 13), (12, 12, 30))[::6]
    assert split_clumps(mask, plane_step=6).max() == 2


@pytest.mark.parametrize(("dip", "count"), [(-20, 2), (30, 1)])
def test_a_predicted_seam_parts_cells_that_have_no_neck(dip, count):
    depths = np.full((1, 10, 21), 40, np.int8)
    depths[..., 10] = dip
    labels = split_clumps(np.ones(depths.shape, bool), depths)
    assert (labels[..., :10] == 1).all()
    assert (labels[..., 11:] == count).all()
