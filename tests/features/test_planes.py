import numpy as np
import pytest

from imgkmeans.features.brightness import to_brightness
from imgkmeans.features.planes import to_planes
from imgkmeans.io.ranges import RANGE_SAMPLE, value_range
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
