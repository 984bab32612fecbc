import numpy as np
import pytest
from scipy.ndimage import convolve1d

from imgkmeans.features.blocks import TEXTURE_BLURS, TEXTURE_SHIFTS, block_texture
from imgkmeans.imaging.resizing import block_means

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (2, 21, 35, 3), "u1")
MASKS = [None, RANDOM.random(PIXELS.shape[:-1]) > 0.8]


def cell_sums(values):
    for axis in 1, 2:
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], 4), axis, float)
    return values


@pytest.mark.parametrize("mask", MASKS)
def test_means_count_visible_pixels_only(mask):
    shown = np.ones((2, 21, 35, 1)) if mask is None else mask[..., None]
    known = block_means(PIXELS, mask, (1, 4, 4), means := np.empty((2, 6, 9, 3)))
    assert np.array_equal(known, cell_sums(shown)[..., 0] > 0)
    np.testing.assert_allclose(means * cell_sums(shown), cell_sums(PIXELS * shown))


@pytest.mark.parametrize("mask", MASKS)
def test_texture_is_the_blurred_mean_difference(mask):
    gray = PIXELS[..., :1].copy()
    values = np.where(True if mask is None else mask, gray[..., 0] * 1.0, np.nan)
    beyond = np.pad(values, [(0, 0), (0, 3), (0, 3)], constant_values=np.nan)
    for (down, across), found in zip(TEXTURE_SHIFTS, block_texture(gray, 1, mask, 4), strict=True):
        steps = abs(values - beyond[:, down : down + 21, across : across + 35])
        totals = np.array([cell_sums(np.nan_to_num(steps)), cell_sums(np.isfinite(steps))])
        for axis in (2, 3) * TEXTURE_BLURS:
            totals = convolve1d(totals, [1, 2, 1], axis, mode="constant")
        np.testing.assert_allclose(found, totals[0] / np.maximum(totals[1], 1))
