"""`quality`, and `max_bytes`, which shares its search."""

from io import BytesIO

import dask.array as da
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter, uniform_filter1d

import imgkmeans as ik
from imgkmeans.errors import BudgetError, InputError, OptionError
from imgkmeans.io.profiles import SRGB_PRIMARIES, make_profile
from imgkmeans.quantization.lossy import deflate_coder, samples
from imgkmeans.quantization.scoring.ssimulacra import Reference


@pytest.fixture(scope="module")
def small(photo):
    return photo[40:160, 60:220]


@pytest.fixture(scope="module")
def poster(photo):
    """Text and a photo on a flat ground, with a soft edge onto a clear margin."""
    drawn = Image.new("RGB", (260, 140), "#f4f0e6")
    drawn.paste(Image.fromarray(photo[:60, :90]), (150, 70))
    ImageDraw.Draw(drawn).text((10, 5), "Marbles\nfor all", "#0052cc", ImageFont.load_default(36))
    alpha = np.clip((250 - np.arange(260)) * 32, 0, 255).astype(np.uint8)
    return np.dstack([drawn, np.tile(alpha, (140, 1))])


def decoded(data):
    return np.asarray(Image.open(BytesIO(data)).convert("RGBA"))


def score(image, result):
    return Reference(image.reshape(*image.shape[:2], -1)).score(decoded(result.to_bytes()))


@pytest.mark.parametrize("quality", [50, 70, 80])
def test_the_file_just_reaches_the_score(photo, quality):
    result = ik.quantize(photo, quality=quality)
    assert quality <= score(photo, result) < quality + 5
    assert result.doubt is None
    assert len(result.palette) <= 256
    assert (decoded(result.to_bytes())[..., :3] == result.to_array()).all()
    assert len(set(result.palette.hex)) == len(result.palette)
    assert result.palette.shares.all()


def test_it_is_much_smaller_than_nearest_entries_at_that_score(photo):
    plain = ik.quantize(photo, 64)
    result = ik.quantize(photo, quality=plain.error().ssimulacra2)
    assert len(result.to_bytes()) < 0.8 * len(plain.to_bytes())


@pytest.mark.parametrize("format", ["gif", "webp", "tiff", "bmp"])
def test_every_format_reaches_it(small, format):
    result = ik.quantize(small, quality=70, format=format)
    assert Image.open(BytesIO(result.to_bytes())).format == format.upper()
    assert score(small, result) >= 70


def test_grey_stays_grey_and_a_deep_image_gets_a_palette(small):
    grey = ik.quantize(small[..., 1], quality=75)
    assert grey.to_array().shape == small.shape[:2]
    assert score(small[..., 1], grey) >= 75
    deep = ik.quantize(image := small * np.uint16(256) + 99, quality=75)
    assert deep.to_array().dtype == np.uint16
    assert score(image, deep) >= 75
    assert Image.open(BytesIO(deep.to_bytes())).mode == "P"


@pytest.mark.parametrize("quality", [30, 80])
def test_text_flat_colours_and_whole_alphas_stay_exact(poster, quality):
    poster = poster.copy()
    poster[100, 200] = 255, 0, 255, 255
    after = decoded(ik.quantize(poster, quality=quality, keep="#f0f").to_bytes())
    for color in (0xF4, 0xF0, 0xE6, 255), (0, 0x52, 0xCC, 255), (255, 0, 255, 255):
        assert (after[(poster == color).all(-1)] == color).all()
    whole = np.isin(poster[..., 3], (0, 255))
    assert (after[whole, 3] == poster[whole, 3]).all()


def test_a_subject_on_a_blank_page_gets_the_quality(photo):
    page = np.full((700, 900, 3), 250, np.uint8)
    page[200:328, 300:428] = subject = photo[40:168, 90:218]
    after = ik.quantize(page, quality=80).to_array()[200:328, 300:428]
    assert Reference(subject).score(after) > 77


@pytest.mark.parametrize("side", [16, 32, 48, 64, 160])
def test_a_shaded_icon_reaches_the_score_without_bands(side):
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    shade, alpha = np.hypot(x + 0.3, y + 0.3), (0.8 - np.hypot(x, y)) * side * 128
    ball = np.dstack([90 - 50 * shade, 240 - 120 * shade, 200 - 90 * shade, alpha])
    ball = ball.clip(0, 255).astype(np.uint8)
    result = ik.quantize(ball, quality=80)
    assert score(ball, result) >= 80
    errors = (result.to_array()[..., :3] - ball[..., :3] * 1.0) * (ball[..., 3:] == 255)
    assert np.percentile(abs(gaussian_filter(errors, (1, 1, 0))).max(2), 99) < 6


@pytest.mark.parametrize("ink", [(190, 190, 30), (20, 200, 215), (250, 140, 200)])
def test_small_text_as_bright_as_its_ground_stays_whole(ink):
    relief = 1 + gaussian_filter(np.random.default_rng(0).normal(0, 0.7, (200, 240, 1)), (4, 4, 0))
    ground = relief * np.linspace((150, 195, 150), (200, 185, 160), 240)
    letters = Image.new("L", (240, 200))
    ImageDraw.Draw(letters).text((10, 90), "Marbles for all who ask", 255, font_size=13)
    cover, contrast = np.asarray(letters) / 255, ink - ground
    image = (ground + cover[..., None] * contrast).round().astype(np.uint8)
    seen = ((ik.quantize(image, quality=80).to_array() - ground) * contrast).sum(2)
    misses = abs(seen / (contrast**2).sum(2) - cover) > 1 / 3
    assert misses[cover > 0.1].mean() < 0.04


WIDE_GAMUT = 0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046


@pytest.mark.parametrize(
    ("primaries", "gamma", "gray"),
    [(SRGB_PRIMARIES, 1.0, False), (WIDE_GAMUT, 2.2, False), (SRGB_PRIMARIES, 1.0, True)],
)
def test_a_file_in_its_own_colour_space_is_scored_as_it_is_shown(small, primaries, gamma, gray):
    stored = (255 * (small / 255) ** (2.2 / gamma)).round().astype(np.uint8)
    image, file = Image.fromarray(stored[..., 1] if gray else stored), BytesIO()
    image.save(file, "png", icc_profile=make_profile(gray, primaries, gamma))
    result = ik.quantize(file, quality=75, keep_profile=True)
    before, after = (ik.read_image(each) for each in (file, BytesIO(result.to_bytes())))
    assert result.doubt is None
    assert result.error().ssimulacra2 >= 75
    assert Reference(np.atleast_3d(before)).score(np.atleast_3d(after)) > 73


@pytest.mark.parametrize("format", ["png", "gif"])
@pytest.mark.parametrize("goal", [{"quality": 50}, {"max_bytes": 7000}])
def test_a_clear_entry_is_not_taken_for_black(small, format, goal):
    dark = np.maximum(small, 60) - np.uint8(60)
    entries = np.vstack([[0, 0, 0, 0], decoded(ik.quantize(dark, 60).to_bytes()).reshape(-1, 4)])
    entries = np.unique(entries.astype(np.uint8), axis=0)
    result = ik.quantize(dark, palette=entries, format=format, **goal)
    assert decoded(result.to_bytes())[..., 3].min() == 255


def test_clear_corners_that_a_sample_lacks_spoil_nothing(photo, monkeypatch):
    for name, value in ("_SAMPLED_FROM", 50_000), ("_SAMPLE_SIDE", 32), ("_SAMPLE_SQUARES", 8):
        monkeypatch.setattr(samples, name, value)
    cornered = np.dstack([photo, np.full_like(photo[..., 0], 255)])
    cornered[-3:, -3:] = 0
    plain, result = (ik.quantize(image, quality=70) for image in (photo, cornered))
    assert result.doubt is None
    assert len(result.to_bytes()) < 1.15 * len(plain.to_bytes())


def test_too_few_colours_for_those_to_keep_are_refused(small):
    with pytest.raises(InputError, match="at least that many colours, not 2"):
        ik.quantize(small, 2, quality=80, keep="red white blue")


def test_a_gradient_is_not_shaded_with_stripes():
    y, x = np.mgrid[:240, :320]
    sky = np.dstack([90 + y / 3 + x / 20, 140 + y / 4, 230 - y / 12]).round().astype(np.uint8)
    errors = uniform_filter1d(ik.quantize(sky, quality=80).to_array() - sky * 1.0, 31, axis=1)
    ups, downs = errors[1:-1] - errors[:-2], errors[1:-1] - errors[2:]
    assert ((np.minimum(ups, downs) > 2.5) | (np.maximum(ups, downs) < -2.5)).mean() < 0.01


def test_a_given_palette_is_left_as_it_is(small):
    palette = ik.quantize(small, 200).palette
    result = ik.quantize(small, palette=palette, quality=60)
    assert result.palette == palette
    assert score(small, result) >= 60


def test_a_mask_spends_the_bytes_inside_it(photo):
    mask = np.zeros(photo.shape[:2], bool)
    mask[:, :100] = True
    masked = ik.quantize(photo, quality=75, mask=mask)
    assert masked.error().ssimulacra2 >= 75
    assert len(masked.to_bytes()) < len(ik.quantize(photo, quality=75).to_bytes())


def test_out_of_reach_it_gives_its_best_with_a_doubt(small):
    result = ik.quantize(small, 8, quality=90)
    assert "quality 90 is out of reach" in result.doubt
    assert len(result.palette) <= 8
    assert result.error().ssimulacra2 >= ik.quantize(small, 8).error().ssimulacra2 - 1


def test_it_is_never_larger_than_a_lossless_copy():
    y, x = np.mgrid[:256, :300]
    ramps = np.dstack([x % 256, y, x // 2]).astype(np.uint8)
    result = ik.quantize(ramps, quality=80)
    assert len(result.palette) == 256 * 300
    assert result.doubt is None
    assert (decoded(result.to_bytes())[..., :3] == ramps).all()
    assert len(ik.quantize(ramps, 256, quality=80).palette) <= 256
    with pytest.raises(InputError, match="at most 65,536 colours"):
        result.palette.save(BytesIO(), "json")


@pytest.mark.parametrize("channels", [3, 4])
@pytest.mark.parametrize("shape", [(200, 500), (420, 300)])
def test_its_lossless_copy_is_about_as_small_as_that_of_pillow(shape, channels):
    y, x = np.indices(shape)
    ramps = np.dstack([x * 255 // shape[1], y * 255 // shape[0], 0 * y + 90, (x + y) // 3 + 9])
    ramps = ramps[..., :channels].astype(np.uint8)
    Image.fromarray(ramps).save(file := BytesIO(), "png", optimize=True)
    # Both come close to the least that deflate allows, and Pillow's size varies by release.
    assert len(ik.quantize(ramps, quality=80).to_bytes()) <= 1.02 * file.tell()


@pytest.mark.parametrize("kind", ["colour", "grey", "deep grey", "grey and alpha"])
def test_quality_100_loses_nothing_if_the_colours_fit(small, kind):
    image = {
        "colour": ik.quantize(small, 100).to_array(),
        "grey": small[..., 1],
        "deep grey": small[..., 1] * np.uint16(257),
        "grey and alpha": small[..., :2] | np.uint8(15),
    }[kind]
    result = ik.quantize(image, quality=100)
    assert (result.to_array() == image).all()
    assert result.doubt is None


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (5, 7)])
def test_tiny_images(small, shape):
    image = small[: shape[0], : shape[1]]
    assert ik.quantize(image, quality=80).error().ssimulacra2 >= 80


def test_threads_and_chunks_change_no_byte(small, monkeypatch):
    monkeypatch.setattr(deflate_coder, "_STRIP_ROWS", 30)
    monkeypatch.setattr(deflate_coder, "_STRIP_PIXELS", 1)
    files = {ik.quantize(da.from_array(small, (64, 64, 3)), quality=70).to_bytes()}
    for threads in "13":
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        files.add(ik.quantize(small, quality=70).to_bytes())
    assert len(files) == 1


@pytest.mark.parametrize("dither", [False, "bayer"])
def test_a_guess_from_a_sample_is_confirmed_on_the_whole(photo, monkeypatch, dither):
    for name, value in ("_SAMPLED_FROM", 50_000), ("_SAMPLE_SIDE", 32), ("_SAMPLE_SQUARES", 4):
        monkeypatch.setattr(samples, name, value)
    assert score(photo, ik.quantize(photo, quality=60, dither=dither)) >= 60
    assert len(ik.quantize(photo, max_bytes=15_000, dither=dither).to_bytes()) <= 15_000


def test_changed_indices_are_saved(small):
    result = ik.quantize(small, quality=70)
    result.indices[:10] = 0
    assert (decoded(result.to_bytes())[..., :3] == result.to_array()).all()


def test_max_bytes_looks_better_than_fewer_colours(photo):
    plain = ik.quantize(photo, 24)
    result = ik.quantize(photo, max_bytes=(size := len(plain.to_bytes())))
    assert 0.85 * size < len(result.to_bytes()) <= size
    assert result.error().ssimulacra2 > plain.error().ssimulacra2 + 15


@pytest.mark.parametrize(
    "options",
    [
        {"quality": -1},
        {"quality": 101},
        {"quality": "80"},
        {"quality": np.nan},
        {"quality": 80, "max_error": 2},
        {"quality": 80, "colors": "auto"},
    ],
)
def test_bad_values_are_refused(small, options):
    with pytest.raises(OptionError, match="quality"):
        ik.quantize(small, **options)


def test_a_size_that_contradicts_it_is_refused(small):
    assert ik.quantize(small, quality=60, max_bytes=10**6).doubt is None
    with pytest.raises(BudgetError, match=r"Quality 60 takes [\d,]+ bytes"):
        ik.quantize(small, quality=60, max_bytes=500)


def test_a_deep_image_spends_max_bytes_on_a_palette(small):
    shallow, deep = (
        ik.quantize(image, max_bytes=6000) for image in (small, small * np.uint16(256))
    )
    assert Image.open(BytesIO(deep.to_bytes())).mode == "P"
    assert deep.error().ssimulacra2 > shallow.error().ssimulacra2 - 3
