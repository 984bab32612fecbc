from typing import get_args

import numpy as np
import pytest
from scipy.ndimage import uniform_filter

import imgkmeans as ik
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.quantization.appearance import WORKING_SPACES
from imgkmeans.quantization.dithering.diffusion import ATKINSON, FLOYD_STEINBERG, Diffusion, diffuse
from imgkmeans.quantization.dithering.gamut import Gamut
from imgkmeans.quantization.dithering.ordered import blue_noise
from imgkmeans.quantization.mapping import Mapper
from imgkmeans.quantization.options import Dither

E_PAPER = "#000 #fff #0a0 #00c #d00 #ee0 #f80"
RAMP = np.linspace(0, 255, 320).round().astype(np.uint8)[None, :, None].repeat(140, 0).repeat(3, 2)


def blurred(image):
    return uniform_filter(image * 1.0, (12, 12, 0))[8:-8, 8:-8]


@pytest.mark.parametrize("taps", [FLOYD_STEINBERG, ATKINSON])
@pytest.mark.parametrize("shape", [(1, 1), (70, 1), (1, 70), (131, 300)])
def test_diffusion_equals_a_serial_loop(taps, shape):
    gray = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    entries = to_rgba(np.array([[0], [255]], np.uint8))
    pixels, full = gray[None, ..., None].repeat(3, 3), np.full((1, *shape), 255, np.uint8)
    diffusion = Diffusion(taps, np.float32(1), Gamut.of(entries, fitted=True))
    indices = diffuse(pixels, full, Mapper(entries, WORKING_SPACES["rgb"]), diffusion)[0]

    # Following the kernel's choices, so that a tie within rounding does not part the two.
    values = np.pad(gray / 255, ((0, 2), (2, 2)))
    for (y, x), index in np.ndenumerate(indices):
        value = values[y, x + 2]
        assert index == (value > 0.5) or abs(value - 0.5) < 1e-4
        for down, right, share in taps.tolist():
            values[y + int(down), x + 2 + int(right)] += (value - index) * share


@pytest.mark.parametrize("method", [name for name in get_args(Dither) if name != "atkinson"])
def test_black_and_white_keep_the_tone_of_greys_and_of_colours(method):
    gray = ik.quantize(RAMP, palette="black white", dither=method).to_array()
    assert abs(blurred(gray) - blurred(RAMP)).mean() < 4
    red = np.full((64, 64, 3), (255, 0, 0), np.uint8)
    assert ik.quantize(red, palette="black white", dither=method).indices.mean() == pytest.approx(
        0.3, abs=0.03
    )


@pytest.mark.parametrize("method", get_args(Dither))
@pytest.mark.parametrize("options", [{"palette": E_PAPER}, {"colors": 8}])
def test_dithering_looks_closer_from_afar_on_any_number_of_threads(
    photo, monkeypatch, method, options
):
    result = ik.quantize(photo, dither=method, **options)
    plain, dithered = ik.quantize(photo, **options).to_array(), result.to_array()
    undithered = ik.quantize(photo, palette=result.palette).to_array()
    errors = [abs(blurred(x) - blurred(photo)).mean() for x in (undithered, dithered)]
    assert errors[1] < 0.9 * errors[0]
    monkeypatch.setenv("IMGKMEANS_THREADS", "5")
    assert np.array_equal(ik.quantize(photo, dither=method, **options).to_array(), dithered)
    assert np.array_equal(
        ik.quantize(photo, dither=method, dither_strength=0, **options).to_array(), plain
    )


def test_flat_fills_stay_flat(photo):
    image = photo.copy()
    for number in range(6):
        image[20:60, 40 * number : 40 * number + 40] = 40 * number, 200 - 30 * number, 90
    indices = ik.quantize(image, 4, dither=True).indices
    assert all(np.ptp(indices[20:60, left : left + 40]) == 0 for left in range(0, 240, 40))


@pytest.mark.parametrize("method", ["adaptive", "bayer"])
def test_clear_and_opaque_pixels_stay_so(photo, method):
    alpha = np.linspace(-200, 455, photo.shape[1]).clip(0, 255).astype(np.uint8)
    image = np.dstack([photo, np.broadcast_to(alpha, photo.shape[:2])])
    after = ik.quantize(image, 16, dither=method).to_array()[..., 3]
    extreme = alpha % 255 == 0
    assert (after[:, extreme] == alpha[extreme]).all()
    assert abs(after.mean(0) - alpha).mean() < 8


def test_an_image_that_fits_is_not_dithered(photo):
    few = ik.quantize(photo, 12).to_array()
    assert np.array_equal(ik.quantize(few, 12, dither="floyd-steinberg").to_array(), few)


def test_blue_noise_has_every_threshold_and_no_low_frequencies():
    noise = blue_noise()
    assert len(np.unique(noise)) == noise.size
    power = abs(np.fft.fft2(noise - noise.mean())) ** 2
    assert power[:5, :5].mean() < 0.02 * power.mean()
