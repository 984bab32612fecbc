import numpy as np
import pytest
from scipy import ndimage

from imgkmeans.imaging import filters


@pytest.mark.parametrize("radius", [0, 1, 6, 60])
@pytest.mark.parametrize(
    ("ours", "reference"),
    [
        (filters.box_mean, ndimage.uniform_filter),
        (filters.dilate, ndimage.maximum_filter),
        (filters.erode, ndimage.minimum_filter),
    ],
)
def test_windows_match_scipy(plane, radius, ours, reference):
    expected = reference(plane, 2 * radius + 1, mode="nearest")
    np.testing.assert_allclose(ours(plane, radius), expected, atol=1e-6)


def test_smooth_is_a_binomial_blur(plane):
    expected = ndimage.convolve(plane, np.outer([1, 2, 1], [1, 2, 1]) / 16, mode="nearest")
    np.testing.assert_allclose(filters.smooth(plane), expected, atol=1e-6)


def test_gradient_magnitude_is_the_length_of_central_differences(plane):
    slopes = [ndimage.convolve1d(plane, [0.5, 0, -0.5], axis, mode="nearest") for axis in (0, 1)]
    np.testing.assert_allclose(filters.gradient_magnitude(plane), np.hypot(*slopes), atol=1e-6)
