import numpy as np
import pytest
from skimage.color import rgb2hsv, rgb2lab
from skimage.transform import resize

import imgkmeans as ik
from imgkmeans import features
from imgkmeans.features.blocks import block_texture


def test_colours_agree_with_scikit_image(photo):
    np.testing.assert_allclose(features.colors(photo, "lab"), rgb2lab(photo), atol=0.02)
    hue, saturation, value = np.moveaxis(rgb2hsv(photo), -1, 0)
    expected = np.dstack(
        [value, saturation * np.cos(2 * np.pi * hue), saturation * np.sin(2 * np.pi * hue)]
    )
    np.testing.assert_allclose(features.colors(photo, "hsv"), expected, atol=0.021)


def test_intensity_is_in_the_images_units():
    assert features.intensity(np.full((1, 1, 3), 90, "u1")).tolist() == [[[90]]]
    assert features.intensity(np.arange(5.0).reshape(1, 1, 5), channel_axis=-1).tolist() == [[[2]]]


def test_bands_are_standardised_over_the_pixels_kept():
    image = np.array([[[1, 0], [3, 0], [np.nan, 7]]])
    np.testing.assert_array_equal(features.bands(image), [[[-1, 0], [1, 0], [np.nan, np.nan]]])


def test_positions_have_unit_variance_in_the_spacings_proportions():
    places = features.positions(np.zeros((9, 9, 9)), (2, 1, 1), channel_axis=None).reshape(-1, 3)
    np.testing.assert_allclose(places.var(0), [4 / 6, 1 / 6, 1 / 6], rtol=1e-5)


def test_texture_is_interpolated_between_blocks(photo):
    gray = np.tile(photo[:40, :, 1], 2)
    blocks = np.moveaxis(block_texture(gray[None, ..., None], 1, None, 4)[:, 0], 0, -1)
    expected = resize(blocks, gray.shape, order=1, mode="edge")
    np.testing.assert_allclose(features.texture(gray), expected, rtol=1e-4)


def test_a_map_of_ones_own_stacks_and_clusters(photo):
    depth = (np.indices(photo.shape[:2])[1] > 99) * 1000.0
    depth[0, 0] = np.nan
    stacked = features.stack(features.colors(photo), depth, weights=[1, 3])
    known = np.isfinite(stacked[..., 0])
    assert known.sum() == depth.size - 1
    variances = stacked[known].var(0, dtype=float)
    np.testing.assert_allclose([variances[:3].sum(), variances[3]], [1, 9], rtol=1e-4)
    with pytest.raises(ik.Error, match="differ"):
        features.stack(features.colors(photo), depth[1:])


@pytest.mark.parametrize(
    ("shape", "weights", "cause"),
    [((0, 3), None, "empty"), ((4, 0), None, "empty"), ((4, 3), 2, "weight")],
)
def test_stack_names_what_is_wrong(shape, weights, cause):
    with pytest.raises(ik.Error, match=cause):
        features.stack(np.zeros(shape), weights=weights)
