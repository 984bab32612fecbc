import numpy as np
import pytest

import imgkmeans as ik

flatten = ik.features.flatten


@pytest.fixture
def halves():
    clean = np.full((45, 70, 3), (60, 90, 160), np.uint8)
    clean[:, 33:] = 200, 120, 40
    return clean, (clean + np.random.default_rng(0).normal(0, 6, clean.shape)).round().astype("u1")


def test_one_step_is_the_bilateral_filter(photo):
    image = photo[40:60, 80:105] / 255
    places, colors = np.indices(image.shape[:2]).reshape(2, -1).T, image.reshape(-1, 3)
    near = np.square(places[:, None] - places).sum(2) <= 25
    weights = near * np.maximum(1 - np.square(colors[:, None] - colors).mean(2) / 0.2**2, 0)
    expected = weights @ colors / weights.sum(1, keepdims=True)
    found = flatten(image, 5, tolerance=0.2, steps=1)
    np.testing.assert_allclose(found.reshape(-1, 3), expected, atol=1e-5)


@pytest.mark.parametrize("radius", [4, 8, 30])
def test_noise_goes_and_the_edge_stays(halves, radius):
    clean, noisy = halves
    assert np.quantile(abs(flatten(noisy, radius) * 1.0 - clean), 0.999) <= 3
    np.testing.assert_array_equal(flatten(clean, radius), clean)


def test_depth_and_layout_change_nothing(halves):
    image = halves[1]
    expected = flatten(image)
    assert expected.dtype == np.uint8
    np.testing.assert_allclose(flatten(image / 255) * 255, expected, atol=0.51)
    np.testing.assert_allclose(flatten(image * np.uint16(257)) / 257, expected, atol=0.51)
    np.testing.assert_array_equal(flatten(np.stack([image, ~image]))[0], expected)
    turned = flatten(image.transpose(2, 0, 1), channel_axis=0)
    np.testing.assert_array_equal(turned.transpose(1, 2, 0), expected)


def test_measurements_go_by_their_range(halves):
    clean, noisy = (image[..., 0] * 1e-3 + 5000 for image in halves)
    assert abs(flatten(noisy, tolerance=0.2) - clean).max() < 3e-3


def test_pixels_that_are_left_out_neither_change_nor_count(halves):
    image = np.dstack([halves[1], np.full((45, 70), 200, np.uint8)])
    image[:10, :, 3] = 0
    other = image.copy()
    other[:10, :, :3] += 12
    found = flatten(image)
    np.testing.assert_array_equal(found[10:], flatten(other)[10:])
    np.testing.assert_array_equal(found[:10], image[:10])
    np.testing.assert_array_equal(found[..., 3], image[..., 3])
    holes = np.where(image[..., 3], image[..., 0] / 255, np.nan)
    np.testing.assert_array_equal(np.isnan(flatten(holes)), np.isnan(holes))


@pytest.mark.parametrize("options", [{"radius": 0}, {"tolerance": 0}, {"steps": 1.5}])
def test_options_are_checked(halves, options):
    with pytest.raises(ik.OptionError, match=next(iter(options))):
        flatten(halves[0], **options)


@pytest.mark.parametrize("fill", [np.finfo("f4").min, np.finfo("f4").max, -9999])
@pytest.mark.parametrize("width", [1, 600])
@pytest.mark.parametrize("scale", [1, 1e-3])
def test_an_undeclared_fill_value_changes_nothing_else(fill, width, scale):
    rng = np.random.default_rng(0)
    heights = (scale * (500 + rng.normal(0, 1, (80, 80)) + 60 * (np.arange(80) > 40))).astype("f4")
    heights.flat[:width] = fill
    expected = ik.features.flatten(heights, nodata=float(fill))
    flat = ik.features.flatten(heights)
    assert (flat.flat[:width] == np.float32(fill)).all()
    np.testing.assert_allclose(flat, expected, atol=0.5 * scale)
