import numpy as np
import pytest

from imgkmeans.features.brightness import to_brightness
from imgkmeans.features.planes import to_planes
from imgkmeans.io.ranges import RANGE_SAMPLE, exact_range, value_range
from imgkmeans.io.reading import load


@pytest.fixture(params=[63, 64, 65])
def columns(request):
    """Dim grey on the left and bright red on the right, so tall that a stride sees one column."""
    image = np.full((RANGE_SAMPLE, request.param, 3), 100, np.uint16)
    image[1::2] += 1
    image[:, 32:, 0] = 60_000
    return load(image)


def test_the_range_covers_every_column(columns):
    assert value_range(columns, 0.01)[1].tolist() == [60_000, 101, 101]


def test_colour_is_seen_in_any_column(columns):
    assert not to_planes(columns).monochrome


def test_bright_columns_are_not_clipped_as_hot_pixels(columns):
    assert to_brightness(columns).planes[0, 0, 0] == pytest.approx(100 / 12_835, rel=0.01)


@pytest.mark.parametrize("step", [1, 4])
@pytest.mark.parametrize("share", [0, 0.02, 1])
def test_the_exact_range_is_that_of_the_visible_lattice(step, share):
    random = np.random.default_rng(0)
    pixels, visible = random.normal(size=(2, 9, 70, 4)), random.random((2, 9, 70)) < share
    seen = pixels[:, ::step, ::step, :3][visible[:, ::step, ::step]]
    expected = seen.min(0, initial=np.inf), seen.max(0, initial=-np.inf)
    found = exact_range(pixels, 3, visible if share < 1 else None, step)
    np.testing.assert_array_equal(found, expected)
