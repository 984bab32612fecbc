import numpy as np
import pytest

from imgkmeans.io.ranges import exact_range


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize("share", [0, 0.02, 1])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_the_exact_range_is_that_of_the_visible_lattice(step, share, dtype):
    random = np.random.default_rng(0)
    pixels = random.normal(128, 20, (2, 9, 70, 4)).astype(dtype)
    visible = random.random((2, 9, 70)) < share
    seen = pixels[:, ::step, ::step, :3][visible[:, ::step, ::step]].astype(float)
    expected = seen.min(0, initial=np.inf), seen.max(0, initial=-np.inf)
    found = exact_range(pixels, 3, visible if share < 1 else None, step)
    np.testing.assert_array_equal(found, expected)


def test_the_range_of_a_large_image_joins_its_blocks_of_which_some_are_hidden():
    pixels, visible = np.full((1, 3000, 2000, 2), 100, np.uint8), np.ones((1, 3000, 2000), bool)
    pixels[0, 0, 0], pixels[0, 1500, 7], pixels[0, -1, -1] = 0, (3, 200), (250, 9)
    visible[0, :1200] = False
    assert exact_range(pixels, 2, visible).tolist() == [[3, 9], [250, 200]]
