import numpy as np
import pytest
from scipy import ndimage

from imgkmeans.imaging.distance import squared_distance_transform


@pytest.mark.parametrize("share", [0, 0.5, 0.98, 1])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 40, 31), (9, 14, 20)])
def test_depths_are_scipys(shape, share):
    mask = np.pad(np.random.default_rng(0).random(shape) < share, 1)
    in_space = ndimage.distance_transform_edt(mask)
    in_planes = np.array([ndimage.distance_transform_edt(plane) for plane in mask])
    assert np.array_equal(squared_distance_transform(mask, (0, 1, 2)), np.rint(in_space**2))
    assert np.array_equal(squared_distance_transform(mask, (1, 2)), np.rint(in_planes**2))


@pytest.mark.parametrize("step", [0.5, 2.3, 4])
def test_planes_may_lie_further_apart_than_pixels(step):
    mask = np.pad(np.random.default_rng(0).random((9, 14, 20)) < 0.98, 1)
    exact = ndimage.distance_transform_edt(mask, (step, 1, 1)) ** 2
    assert np.array_equal(
        squared_distance_transform(mask, (0, 1, 2), (step, 1, 1)), np.ceil(exact.round(6))
    )
