from functools import reduce

import numpy as np
import pytest

from imgkmeans.imaging import histogram as levels
from imgkmeans.imaging.histogram import BandHistogram, band_histogram


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "i4", "f4", "f8"])
def test_levels_are_the_distinct_visible_values(dtype):
    random = np.random.default_rng(0)
    values = random.integers(-100 * (dtype[0] != "u"), 100, (2, 30, 41)).astype(dtype)
    visible = random.random(values.shape) > 0.3
    found = band_histogram(values, visible)
    np.testing.assert_array_equal(found[:2], np.unique(values[visible], return_counts=True))


def test_both_zeros_are_one_level():
    assert band_histogram(np.array([0.0, -0.0]), None).counts.tolist() == [2]


@pytest.mark.parametrize("pieces", [2, 7, 60])
def test_too_many_values_are_rounded_alike_however_they_are_cut(monkeypatch, pieces):
    monkeypatch.setattr(levels, "MOST_EXACT", 1000)
    monkeypatch.setattr(levels, "MOST_ROUNDED", 500)
    values = np.random.default_rng(0).normal(0, 1, 6000)
    whole = band_histogram(values, None)
    merged = reduce(
        BandHistogram.merge, [band_histogram(part, None) for part in np.array_split(values, pieces)]
    )
    np.testing.assert_array_equal(merged[:2], whole[:2])
    assert 250 <= len(whole.values) <= 500
    np.testing.assert_allclose(whole.values.repeat(whole.counts), np.sort(values), rtol=1 / 32)
