import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import h_maxima

from imgkmeans.masks.marks import watershed
from imgkmeans.masks.marks.watershed import CORE, DEEPEST, SEAM, cell_depths, split_clumps


@pytest.mark.parametrize("seed", range(3))
def test_there_is_a_cell_for_each_deep_peak_that_scikit_image_finds(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(150, 170)), 4)
    depths = np.interp(noise, (noise.min(), noise.max()), (0, DEEPEST)).astype(np.uint8)
    peaks = (h_maxima(depths, round(SEAM * DEEPEST) + 1) > 0) & (depths > round(CORE * DEEPEST))
    (labels,) = split_clumps(np.ones((1, *depths.shape), bool), depths[None])
    assert labels.max() > 5
    assert set(labels[peaks]) == set(range(1, labels.max() + 1))
    for label in range(1, labels.max() + 1):
        assert np.ptp(depths[peaks & (labels == label)]) == 0  # equal peaks are one


def test_clumps_are_split_alike_in_any_groups(monkeypatch):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(1, 200, 170)), 3)
    depths = np.interp(noise, (0, noise.max() / 2), (0, DEEPEST)).astype(np.uint8)
    monkeypatch.setattr(watershed, "_GROUP_PIXELS", noise.size)
    together = split_clumps(depths > 30, depths)
    monkeypatch.setattr(watershed, "_GROUP_PIXELS", 1)
    assert together.max() > ndimage.label(depths > 30)[1] > 10
    assert np.array_equal(split_clumps(depths > 30, depths), together)


def test_an_empty_mask_has_no_cells():
    assert not split_clumps(np.zeros((2, 3, 4), bool), np.zeros((2, 3, 4), np.uint8)).any()


@pytest.mark.parametrize(("dip", "count"), [(60, 2), (220, 1)])
def test_a_predicted_seam_splits_cells_that_have_no_neck(dip, count):
    depths = np.full((1, 10, 21), 235, np.uint8)
    depths[..., 10] = dip
    labels = split_clumps(np.ones(depths.shape, bool), depths)
    assert (labels[..., :10] == 1).all()
    assert (labels[..., 11:] == count).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("dimmed", "count"), [(0.8, 2), (1, 1)])
def test_a_column_is_split_where_its_planes_are_dimmer(sign, dimmed, count):
    mask = np.tile(np.hypot(*np.ogrid[-15:15, -15:15]) < 9, (15, 1, 1))
    light = np.interp(range(15), (4, 7, 10), (1, dimmed, 1))[:, None, None] * mask
    brightness = (0.5 + 0.4 * sign * light).astype(np.float32)
    depths = cell_depths(np.where(mask, 40, -100).astype(np.int8), mask, brightness, 1)
    labels = split_clumps(mask, depths)
    assert (labels[:6] == mask[:6]).all()
    assert (labels[9:] == count * mask[9:]).all()
