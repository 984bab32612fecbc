import json

import numpy as np
import pytest

from imgkmeans.io.vectors.numerals import to_text


def read_back(values):
    return [json.loads(row.tobytes().rstrip(b"\0")) for row in to_text(np.array(values))]


def test_integers_are_exact():
    values = [0, 7, -7, 10, 100, 999, -1000, 2**62]
    assert repr(read_back(values)) == repr(values)


def test_floats_keep_seven_digits_and_stay_floats():
    random = np.random.default_rng(0)
    values = random.normal(size=500) * 10.0 ** random.integers(-40, 40, 500)
    values = [0.0, 1.0, -0.5, 9999999.6, 1e7, 1e-8, 120.0, 1.7e308, *values]
    found = read_back(values)
    assert found == pytest.approx(values, rel=6e-7, abs=0)
    assert {type(value) for value in found} == {float}


def test_what_is_not_finite_is_null():
    assert read_back([np.nan, np.inf, 2.5]) == [None, None, 2.5]
