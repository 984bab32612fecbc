import numpy as np
import pytest

from imgkmeans.quantization.options import QuantizeOptions


@pytest.mark.parametrize(
    ("dither", "strength", "method"),
    [(np.True_, 1, "adaptive"), (False, 1, None), ("bayer", 0.5, "bayer"), ("bayer", 0, None)],
)
def test_the_dither_method(dither, strength, method):
    assert QuantizeOptions(dither=dither, dither_strength=strength).dither_method == method
