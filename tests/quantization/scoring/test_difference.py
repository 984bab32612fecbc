import numpy as np
import pytest
from skimage.color import deltaE_ciede2000, rgb2lab
from skimage.metrics import peak_signal_noise_ratio

import imgkmeans as ik
from imgkmeans.quantization.scoring.difference import ciede2000


@pytest.mark.parametrize("spread", [2, 30, 255])
def test_ciede2000_equals_scikit_image(spread):
    random = np.random.default_rng(spread)
    first = random.integers(0, 256, (5000, 3), np.uint8)
    first[:200] = first[:200, :1]
    second = (
        (first + random.integers(-spread, spread + 1, first.shape)).clip(0, 255).astype(np.uint8)
    )
    expected = deltaE_ciede2000(rgb2lab(first), rgb2lab(second))
    # The formula jumps where hues are opposite, and a grey's hue is rounding noise.
    assert np.isclose(ciede2000(first, second), expected, rtol=0.005, atol=0.03).mean() > 0.995


def test_a_results_error_equals_scikit_images(photo):
    result = ik.quantize(photo, 8)
    after, error = result.to_array(), result.error()
    assert error.psnr == pytest.approx(peak_signal_noise_ratio(photo, after), abs=1e-3)
    assert error.ciede2000 == pytest.approx(
        deltaE_ciede2000(rgb2lab(photo), rgb2lab(after)).mean(), 1e-3
    )
    assert ik.quantize(after, 8).error() == (np.inf, 0, 100)
