import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

import imgkmeans as ik

BRAND = ["#ffffff", "#d62828", "#fcbf49", "#003049", "#2a9d8f"]


def logo(resample=Image.Resampling.BOX, ground=BRAND[0]):
    """Five flat colours with soft edges, drawn large and scaled down."""
    image = Image.new("RGBA", (1200, 900), ground)
    draw = ImageDraw.Draw(image)
    draw.ellipse((80, 90, 700, 710), BRAND[1])
    draw.rectangle((502, 302, 1061, 561), BRAND[3])
    draw.polygon([(300, 850), (620, 400), (900, 850)], BRAND[2])
    draw.line((50, 20, 1150, 200), BRAND[4], 24)
    return image.resize((300, 225), resample)


def wordmark(ground):
    image = Image.new("RGBA", (400, 200), ground)
    draw = ImageDraw.Draw(image)
    draw.ellipse((10, 10, 90, 90), "#0052cc")
    draw.text((15, 95), "Acme Widgets", "#172b4d", font_size=56)
    return image


@pytest.mark.parametrize("resample", [Image.Resampling.BOX, Image.Resampling.LANCZOS])
@pytest.mark.parametrize("colors", [5, 6, 12, "auto"])
def test_a_logo_gives_its_flat_colours_and_no_filler(resample, colors):
    assert ik.extract_palette(logo(resample), colors).hex == BRAND


def test_clear_and_ignored_grounds_leave_no_trace():
    assert set(ik.extract_palette(logo(ground="#ff00ff00")).hex) == set(BRAND[1:])
    assert ik.extract_palette(logo(), ignore="white").hex == BRAND[1:]


def test_a_jpeg_of_a_logo_gives_nearly_the_same():
    logo().convert("RGB").resize((900, 675)).save(file := io.BytesIO(), "jpeg", quality=90)
    found = ik.extract_palette(io.BytesIO(file.getvalue()), 5).colors
    assert abs(found * 1.0 - ik.Palette(BRAND).colors).max() < 12


@pytest.mark.parametrize("size", [(100, 50), (200, 100)])
def test_a_small_logo_on_a_clear_ground_has_no_filler(size):
    small = wordmark("#0000").resize(size, Image.Resampling.LANCZOS)
    found = sorted(ik.extract_palette(small, 8).colors.tolist())
    assert len(found) == 2
    assert np.allclose(found, ik.Palette("#0052cc #172b4d").colors, atol=8)


def test_auto_quantizes_a_clear_logo_to_its_colours():
    image = logo(Image.Resampling.LANCZOS, "#0000")
    clear, *shown = sorted(ik.quantize(image, "auto").palette.colors.tolist())
    assert clear == [0, 0, 0, 0]
    assert np.allclose(
        shown, [[*c, 255] for c in sorted(ik.Palette(BRAND[1:]).colors.tolist())], atol=24
    )


def test_a_jpeg_keeps_the_colour_of_its_lettering():
    wordmark("white").convert("RGB").save(file := io.BytesIO(), "jpeg", quality=75)
    found = ik.extract_palette(file, 8, ignore="white").colors
    assert abs(found * 1.0 - (0x17, 0x2B, 0x4D)).max(1).min() < 14


@pytest.mark.parametrize("colors", [2, 3, 4])
def test_too_few_colours_are_still_the_logos_own(colors):
    found = ik.extract_palette(logo(), colors, keep="#d00000").hex
    assert len(found) == colors
    assert set(found) - set(BRAND) == {"#d00000"}


def test_shares_count_the_pixels_within_the_mask():
    image = np.zeros((10, 10, 3), np.uint8)
    image[:2], image[2:8] = (255, 0, 0), (0, 0, 255)
    palette = ik.extract_palette(image, mask=image.any(-1))
    assert (palette.hex, palette.shares.tolist()) == (["#0000ff", "#ff0000"], [0.75, 0.25])


@pytest.mark.parametrize("side", [2, 100])
def test_a_small_mask_in_a_large_photo_counts_as_if_cropped(photo, side):
    large, mask = np.tile(photo, (7, 5, 1)), np.zeros((1400, 1500), bool)
    mask[60 : 60 + side, 100 : 100 + side] = True
    crop = photo[60 : 60 + side, 100 : 100 + side]
    palettes = ik.extract_palette(large, 64, mask=mask), ik.extract_palette(crop, 64)
    masked, cropped = (ik.quantize(crop, palette=palette).error().psnr for palette in palettes)
    assert masked >= cropped - 0.3
    assert ik.quantize(large, 64, mask=mask).error().psnr >= cropped - 1


def test_each_image_weighs_the_same_whatever_its_size_and_depth():
    red, blue = (
        np.full((4, 4, 3), (255, 0, 0), np.uint8),
        np.full((90, 90, 3), (0, 0, 65535), np.uint16),
    )
    palette = ik.extract_palette(iter([red, blue, red]))
    assert palette.hex == ["#ff0000", "#0000ff"]
    assert palette.shares == pytest.approx([2 / 3, 1 / 3])


def test_many_images_are_pooled_without_losing_their_fills():
    def images():
        for seed in range(70):
            image = np.random.default_rng(seed).integers(0, 200, (200, 200, 3), np.uint8)
            image[:60] = 250, 251, 252
            yield image

    palette = ik.extract_palette(images(), 4)
    assert palette.hex[0] == "#fafbfc"
    assert palette.shares[0] == pytest.approx(0.3, abs=0.01)


def test_a_photo_gives_as_many_as_asked_most_common_first(photo):
    palette = ik.extract_palette(photo, 7, keep="#00ff00")
    assert (len(palette), palette.hex[-1]) == (7, "#00ff00")
    assert (np.diff(palette.shares) <= 0).all()
    mapped = ik.quantize(photo, palette=palette).palette
    assert palette.shares == pytest.approx(mapped.shares, abs=0.01)


@pytest.mark.parametrize("images", [[], np.zeros((3, 3, 4), np.uint8)])
def test_nothing_to_see_is_an_error(images):
    with pytest.raises(ik.Error, match="No pixel"):
        ik.extract_palette(images)


def noisy(image):
    noise = np.random.default_rng(0).normal(0, 3, image.shape)
    return (image + noise).clip(0, 255).astype(np.uint8)


def distance(palette, color):
    return abs(palette.colors * 1.0 - ik.Palette(color).colors).max(1).min()


def as_jpeg(image, quality=75):
    image.convert("RGB").save(file := io.BytesIO(), "jpeg", quality=quality)
    return file


def test_one_colour_is_the_largest_and_no_mean():
    image = np.full((100, 100, 3), (120, 120, 120))
    image[:, 60:] = 20, 60, 220
    assert distance(ik.extract_palette(noisy(image), 1), "#787878") < 5
    assert distance(ik.extract_palette(noisy(image), 1, style="vivid"), "#143cdc") < 5


@pytest.mark.parametrize("style", ["dominant", "vivid"])
def test_a_small_strong_colour_is_found_among_shades(style):
    image = np.linspace(0.1, 1, 200)[:, None, None] * np.full((200, 200, 3), (200, 190, 170))
    image[50:70, 50:70] = 250, 200, 20
    assert distance(ik.extract_palette(noisy(image), 4, style=style), "#fac814") < 6


@pytest.mark.parametrize("style", ["dominant", "vivid"])
@pytest.mark.parametrize("colors", [1, 6, 40])
def test_a_photo_gives_colours_that_it_has(photo, style, colors):
    palette = ik.extract_palette(photo, colors, style=style)
    assert len(set(palette.hex)) == colors
    assert set(map(tuple, palette.colors)) <= set(map(tuple, photo.reshape(-1, 3)))
    assert palette.shares.sum() == pytest.approx(1)


def test_auto_counts_the_peaks_of_a_noisy_image():
    image = ik.Palette(BRAND[1:]).colors[np.arange(120) // 30][None].repeat(100, 0)
    assert len(ik.extract_palette(noisy(image), "auto")) == 4


def test_kept_colours_must_fit(photo):
    assert set(ik.extract_palette(photo, 2, keep="red blue").hex) == {"#ff0000", "#0000ff"}
    with pytest.raises(ik.InputError, match="colours to keep"):
        ik.extract_palette(photo, 1, keep="red blue")


@pytest.mark.parametrize("options", [{"style": "loud"}, {"style": "vivid", "algorithm": "lloyd"}])
def test_a_style_is_checked(photo, options):
    with pytest.raises(ik.OptionError, match="style"):
        ik.extract_palette(photo, **options)


@pytest.mark.parametrize(("ink", "ground"), [("#1e9bd7", "#ffffff"), ("#ffcc00", "#102040")])
@pytest.mark.parametrize("size", [(400, 150), (220, 90)])
def test_thin_jpeg_lettering_gives_its_ink_and_no_filler(ink, ground, size):
    image = Image.new("RGB", size, ground)
    ImageDraw.Draw(image).text((20, 30), "Thin words", ink, font_size=28)
    palette = ik.extract_palette(as_jpeg(image), ignore=ground)
    assert len(palette) == 1
    assert distance(palette, ink) < 40


@pytest.mark.parametrize("side", [500, 1500])  # the larger is first read at a quarter of its size
def test_thin_chart_lines_give_their_inks(side):
    inks = "#1f77b4", "#ff7f0e", "#2ca02c"
    image = Image.new("RGB", (2 * side, 2 * side), "white")
    for number, ink in enumerate(inks):
        line = 0, side // 2 * number + 50, 2 * side, side // 2 * number + 400
        ImageDraw.Draw(image).line(line, ink, 4)
    palette = ik.extract_palette(as_jpeg(image.reduce(2), 90), ignore="white")
    assert len(palette) == 3
    assert max(distance(palette, ink) for ink in inks) < 45


def test_a_photo_on_a_plain_ground_is_no_drawing(photo):
    image = np.pad(photo, ((150, 150), (150, 150), (0, 0)), constant_values=255)
    palette = ik.extract_palette(image)
    assert len(palette) == 6
    assert set(map(tuple, palette.colors)) <= set(map(tuple, image.reshape(-1, 3)))
