import functools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imgkmeans.imaging.sampling import sample_positions
from imgkmeans.imaging.window import Window
from imgkmeans.quantization.fitting.histogram import count_colors, read_colors
from imgkmeans.quantization.fitting.summary import ColorSummary, summarize_colors


def blocky(seed, height, width):
    """RGBA with flat patches, noise and hidden colour."""
    random = np.random.default_rng(seed)
    image = random.integers(0, 2, (height, width, 4), np.uint8) * 255
    flat = np.kron(random.random((height // 6 + 1, width // 6 + 1)) < 0.6, np.ones((6, 6), bool))
    image[flat[:height, :width]] = 9, 8, 7, 200
    return image


@given(st.integers(0, 99), st.integers(1, 30), st.integers(1, 30))
def test_counts_and_flat_patches_equal_a_naive_count(seed, height, width):
    image = blocky(seed, height, width)
    shown = image * (image[..., 3:] > 0)
    flat = np.zeros((height, width), bool)
    for y, x in np.ndindex(height // 4, width // 4):
        patch = shown[4 * y : 4 * y + 4, 4 * x : 4 * x + 4]
        flat[4 * y : 4 * y + 4, 4 * x : 4 * x + 4] = (patch == patch[0, 0]).all()

    histogram = count_colors(image[None], None, 100)
    colors = list(map(tuple, histogram.colors))
    assert Counter(dict(zip(colors, histogram.weights, strict=True))) == Counter(
        map(tuple, shown.reshape(-1, 4))
    )
    assert Counter(dict(zip(colors, histogram.flat, strict=True))) == Counter(
        map(tuple, shown[flat])
    )
    assert count_colors(image[None], None, len(histogram) - 1) is None
    assert (read_colors(image[None], np.arange(flat.size)).flat == flat.ravel()).all()


def test_a_sample_takes_one_pixel_from_each_block():
    window = Window.of((2, 60, 90))
    plane, y, x = np.unravel_index(sample_positions(window, 3, seed=1), window.shape)
    assert sorted(zip(plane, y // 3, x // 3, strict=True)) == list(np.ndindex(2, 20, 30))
    assert min(np.bincount(y % 3 * 3 + x % 3)) > 100
    assert not np.array_equal(sample_positions(window, 3, 1), sample_positions(window, 3, 2))


@pytest.mark.parametrize("levels", [3, 256])
def test_summaries_of_tiles_merge_into_that_of_the_whole(levels):
    pixels = np.random.default_rng(0).integers(0, levels, (1, 300, 500, 4), np.uint8)
    whole = summarize_colors(pixels, None, Window.of(pixels.shape), 8, 0)
    parts = []
    for top, left in (256, 256), (0, 0), (256, 0), (0, 256):
        tile = pixels[:, top : top + 256, left : left + 256].copy()
        window = Window.of(tile.shape, (0, top, left), pixels.shape[:3])
        parts.append(summarize_colors(tile, None, window, 8, 0))
    merged = functools.reduce(ColorSummary.merge, parts)
    assert merged.is_exact == whole.is_exact == (levels == 3)
    assert np.array_equal(merged.histogram().colors, whole.histogram().colors)
    assert np.array_equal(merged.histogram().weights, whole.histogram().weights)
    assert np.array_equal(merged.opacities.histogram.colors, whole.opacities.histogram.colors)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_gray_is_counted_like_the_same_pixels_in_color(dtype):
    blocks = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=(2, 5, 7, 1), dtype=dtype)
    gray = blocks.repeat(7, 1).repeat(5, 2)
    histogram, expected = (count_colors(pixels, None, 100) for pixels in (gray, gray.repeat(3, -1)))
    assert expected.flat.any()
    for column in "colors", "weights", "flat":
        assert np.array_equal(getattr(histogram, column), getattr(expected, column))
    assert count_colors(gray, None, len(histogram) - 1) is None


def test_a_large_image_is_counted_up_to_exactly_the_limit():
    colors = np.random.default_rng(0).permutation(1 << 16)[:300].astype(np.uint32).view(np.uint8)
    image = np.resize(colors.reshape(-1, 4)[:, :3], (1, 1100, 1000, 3))
    assert len(count_colors(image, None, 300)) == 300
    assert count_colors(image, None, 299) is None
    assert count_colors(image, None, 100) is None
