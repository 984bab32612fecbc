import numpy as np
import pytest
from scipy import ndimage

from imgkmeans.imaging import filters


@pytest.fixture(params=[(1, 1), (1, 9), (7, 2), (37, 50), (300, 1000)], ids=str)
def plane(request):
    return np.random.default_rng(0).random(request.param, np.float32)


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


def test_steepness_is_the_length_of_central_differences(plane):
    slopes = [ndimage.convolve1d(plane, [0.5, 0, -0.5], axis, mode="nearest") for axis in (0, 1)]
    np.testing.assert_allclose(filters.steepness(plane), np.hypot(*slopes), atol=1e-6)


@pytest.mark.parametrize("factor", [1, 2, 5])
def test_shrink_averages_squares_and_enlarge_interpolates(plane, factor):
    padded = np.pad(plane, [(0, -side % factor) for side in plane.shape], "edge")
    small = filters.shrink(plane, factor)
    expected = padded.reshape(len(small), factor, -1, factor).mean((1, 3))
    np.testing.assert_allclose(small, expected, atol=1e-6)
    zoomed = ndimage.zoom(small, factor, order=1, mode="nearest", grid_mode=True)
    large = filters.enlarge(small, factor, plane.shape)
    np.testing.assert_allclose(large, zoomed[: len(plane), : plane.shape[1]], atol=1e-6)


def test_shrink_rounds_each_channel(photo):
    expected = photo.reshape(100, 2, 150, 2, 3).mean((1, 3))
    assert abs(filters.shrink(photo, 2) - expected).max() <= 0.5


def test_gaps_are_filled_from_known_pixels_alone(plane):
    known = plane >= np.quantile(plane, 0.9)
    filled = filters.fill_gaps(np.where(known, plane, np.float32("nan")), known)
    assert (filled[known] == plane[known]).all()
    assert filled.min() >= plane[known].min() - 1e-6
