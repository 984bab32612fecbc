import numpy as np
import pytest

from imgkmeans.blends import blended, project


@pytest.mark.parametrize("channels", [1, 3, 5])
def test_the_nearest_blend_is_that_of_a_search(channels):
    start, end, *colors = np.random.default_rng(channels).random((40, channels))
    shares = np.linspace(0.25, 1, 2001)
    for color in colors:
        squared = np.square(start + shares[:, None] * (end - start) - color).sum(1)
        naive = shares[squared.argmin()], squared.min()
        assert project.function(color, start, end, 0.25, 1) == pytest.approx(naive, abs=1e-3)


def test_blends_may_bend_and_overshoot_a_little():
    flat = np.array([[0, 0], [10, 0]])
    colors = np.array([[5, -1], [11.5, 1], [0, 2.4], [5, -2], [-3, 0], [50, -9]])
    assert blended(colors, flat, 2.5).tolist() == [True] * 3 + [False] * 3
    assert not blended(colors, flat[:0], 100).any()
