from typing import get_args

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from scipy.optimize import nnls

import imgkmeans as ik
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.quantization.appearance import WORKING_SPACES
from imgkmeans.quantization.dithering.diffusion import (
    ATKINSON,
    FLOYD_STEINBERG,
    SECOND_ORDER,
    Diffusion,
    diffuse,
)
from imgkmeans.quantization.dithering.gamut import project
from imgkmeans.quantization.dithering.mixing import mixing_of
from imgkmeans.quantization.dithering.ordered import blue_noise
from imgkmeans.quantization.matching.mapping import Mapper
from imgkmeans.quantization.options import Dither

E_PAPER = "#000 #fff #0a0 #00c #d00 #ee0 #f80"
SIX_INKS = "#000 #fff #0f0 #00f #f00 #ff0"
MEASURED_INKS = "#191e21 #e8e8e8 #2157ba #125f20 #b21318 #efde44"
TRUE_TO_TONE = [name for name in get_args(Dither) if name != "atkinson"]
RAMP = np.linspace(0, 255, 320).round().astype(np.uint8)[None, :, None].repeat(140, 0).repeat(3, 2)


def blurred(image):
    return uniform_filter(image * 1.0, (12, 12, 0))[8:-8, 8:-8]


@pytest.mark.parametrize("taps", [FLOYD_STEINBERG, ATKINSON, SECOND_ORDER])
@pytest.mark.parametrize("shape", [(1, 1), (70, 1), (1, 70), (131, 300)])
@pytest.mark.parametrize(
    ("dtype", "rounding"), [(np.uint16, 0), (np.uint8, 0), (np.uint8, 1), (np.uint8, 4)]
)
def test_diffusion_equals_a_serial_loop(taps, shape, dtype, rounding):
    white = np.iinfo(dtype).max
    gray = np.random.default_rng(0).integers(0, white + 1, shape, dtype)
    entries = to_rgba(np.array([[0], [255]], np.uint8))
    pixels, full = gray[None, ..., None].repeat(3, 3), np.full((1, *shape), 255, np.uint8)
    mixing, mapper = mixing_of(Mapper(entries, WORKING_SPACES["rgb"]), True, False)
    diffusion = Diffusion(taps, np.float32(1), mixing, np.float32(rounding))
    indices = diffuse(pixels, full, mapper, diffusion)[0]

    # Following the kernel's choices, so that a tie within rounding does not part the two.
    values = np.pad(gray / white, ((0, 2), (2, 2)))
    for (y, x), index in np.ndenumerate(indices):
        value = values[y, x + 2]
        assert index == (value > 0.5) or abs(value - 0.5) < 1e-4 + rounding / 255 * 0.75
        for down, right, share in taps.tolist():
            values[y + int(down), x + 2 + int(right)] += np.clip(value - index, -1, 1) * share


@pytest.mark.parametrize("channels", [3, 4])
def test_rounding_spares_pixels_that_are_an_entry(channels):
    entries = to_rgba(np.array([[0], [101], [102], [103], [254], [255]], np.uint8))
    chosen = np.random.default_rng(0).integers(0, len(entries), (1, 90, 90))
    pixels, full = entries[:, :channels].take(chosen, 0), np.full(chosen.shape, 255, np.uint8)
    mixing, mapper = mixing_of(Mapper(entries, WORKING_SPACES["oklab"]), True, False)
    diffusion = Diffusion(FLOYD_STEINBERG, np.float32(1), mixing, np.float32(4))
    assert np.array_equal(diffuse(pixels, full, mapper, diffusion), chosen)


@pytest.mark.parametrize("count", [8, 40, 200])
def test_the_cache_that_diffusion_fills_holds_nearest_entries(photo, count):
    pixels = to_rgba(photo)
    pixels[:20, :20, 3], pixels[20:60, :, 3] = 0, np.arange(1, 41)[:, None] * 6
    entries = ik.quantize(pixels, count).palette.entries
    mixing, mapper = mixing_of(Mapper(entries, WORKING_SPACES["oklab"]), True, False)
    full = np.full((1, *pixels.shape[:2]), 255, np.uint8)
    diffusion = Diffusion(FLOYD_STEINBERG, np.float32(1), mixing, np.float32(2))
    diffuse(pixels[None], full, mapper, diffusion)

    cache = mapper.cache(0)
    slots = np.flatnonzero(cache.words).astype(np.uint32)
    codes = slots << cache.shift | cache.words[slots] >> 16 & 0x7FFF
    colors = (codes * np.uint32(cache.decoder)).astype("<u4").view(np.uint8).reshape(-1, 4)
    assert len(colors) > 1000
    assert np.array_equal(
        cache.words[slots] & 0xFFFF, Mapper(entries, mapper.space).indices(colors)
    )


def test_a_band_that_fails_does_not_leave_the_next_waiting(photo, monkeypatch):
    def fail_at_the_top(band, *others):
        if np.array_equal(band.pixels[0], photo[0]):
            raise MemoryError

    monkeypatch.setenv("IMGKMEANS_THREADS", "3")
    monkeypatch.setattr("imgkmeans.quantization.dithering.diffusion._advance", fail_at_the_top)
    with pytest.raises(MemoryError):
        ik.quantize(photo, 8, dither=True)


@pytest.mark.parametrize("method", TRUE_TO_TONE)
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


@pytest.mark.parametrize("count", [1, 2, 3, 7, 40])
def test_projection_equals_constrained_least_squares(count):
    rng = np.random.default_rng(count)
    entries, points = rng.random((count, 3), "f4"), rng.random((50, 3), "f4")
    system = np.vstack([entries.T, np.full(count, 1e4)])  # the last row makes the weights sum to 1
    nearest = [nnls(system, [*point, 1e4])[0] @ entries for point in points]
    assert abs(project(points, entries) - nearest).max() < 0.02


@pytest.mark.parametrize("method", TRUE_TO_TONE)
@pytest.mark.parametrize("color", [(0, 128, 128), (200, 150, 120), (90, 120, 200), (255, 128, 0)])
def test_inks_average_to_a_colour_that_they_can_mix(method, color):
    image = np.full((64, 64, 3), color, np.uint8)
    mixed = ik.quantize(image, palette=SIX_INKS, dither=method).to_array()
    assert abs(mixed[16:].mean((0, 1)) - color).max() < 10


@pytest.mark.parametrize("method", get_args(Dither))
def test_a_colour_out_of_reach_keeps_its_hue_and_leaves_no_trail(method):
    cyan = np.full((64, 64, 3), (0, 255, 255), np.uint8)
    red, green, blue = ik.quantize(cyan, palette=SIX_INKS, dither=method).to_array().mean((0, 1))
    assert min(green, blue) > red + 50
    sky = np.full((120, 120, 3), (60, 100, 170), np.uint8)
    sky[10:40, 20:50] = 250, 120, 0
    is_red = ik.quantize(sky, palette="black white red", dither=method).indices == 2
    assert is_red[10:40, 20:50].mean() > 0.3
    assert not is_red[46:].any()


@pytest.mark.parametrize("method", [False, *get_args(Dither)])
@pytest.mark.parametrize("palette", ["black white red", "black white gold", E_PAPER, MEASURED_INKS])
def test_greys_get_neutral_entries_even_beside_colours(photo, method, palette):
    image = RAMP.copy()
    image[:40, :200] = photo[:40, :200]
    assert ik.quantize(image, palette=palette, dither=method).indices[40:].max() == 1


@pytest.mark.parametrize("method", get_args(Dither))
def test_pixels_that_are_an_ink_keep_it(photo, method):
    image = photo.copy()
    image[20:60, ::3], image[70:120, 30:90] = (0x21, 0x57, 0xBA), (0xB2, 0x13, 0x18)
    indices = ik.quantize(image, palette=MEASURED_INKS, dither=method).indices
    assert (indices[20:60, ::3] == 2).all()
    assert (indices[70:120, 30:90] == 4).all()


@pytest.mark.parametrize("method", TRUE_TO_TONE)
def test_linear_light_gives_as_much_light_as_the_original(method):
    gray = np.full((64, 64), 128, np.uint8)
    result = ik.quantize(gray, palette="black white", dither=method, linear_light=True)
    assert result.indices.mean() == pytest.approx(0.216, abs=0.02)
