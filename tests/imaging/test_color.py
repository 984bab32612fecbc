import numpy as np
import pytest
from skimage.color import rgb2lab

from imgkmeans.imaging.color import SPACES, from_space, intensity, to_space
from imgkmeans.quantization.appearance import WORKING_SPACES, colors_at, locate

COLORS = np.random.default_rng(0).integers(0, 256, (3000, 3), np.uint8)
COLORS[:256] = np.arange(256)[:, None]


def test_lab_equals_scikit_image():
    np.testing.assert_allclose(to_space(COLORS, SPACES["lab"]).T, rgb2lab(COLORS), atol=0.01)


def test_oklab_gives_the_published_primaries():
    primaries = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255]], np.uint8)
    published = [
        [0.628, 0.2249, 0.1258],
        [0.8664, -0.2339, 0.1795],
        [0.452, -0.0325, -0.3115],
        [1, 0, 0],
    ]
    np.testing.assert_allclose(to_space(primaries, SPACES["oklab"]).T, published, atol=1e-4)


@pytest.mark.parametrize("space", [*SPACES.values(), *WORKING_SPACES.values()])
def test_colours_come_back(space):
    np.testing.assert_allclose(
        from_space(to_space(COLORS, space).T, space) * 255, COLORS, atol=0.02
    )


def test_translucent_colours_come_back():
    colors = np.column_stack([COLORS, np.resize(np.arange(20, 256, dtype=np.uint8), len(COLORS))])
    space = WORKING_SPACES["oklab"]
    np.testing.assert_allclose(
        colors_at(locate(colors, space, True).T, space) * 255, colors, atol=0.2
    )


def test_intensity_is_luma_and_leaves_greys_exact():
    np.testing.assert_allclose(intensity(COLORS), COLORS @ [0.2126, 0.7152, 0.0722], atol=1e-4)
    assert (intensity(COLORS[:256]) == np.arange(256)).all()
