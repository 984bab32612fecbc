import io
import re

import numpy as np
import pytest
import resvg_py
from PIL import Image, ImageDraw, ImageFilter

import imgkmeans as ik

SIDE = 96
NAVY, RED, GRAY = "#14213d", "#e63946", "#8a909e"  # the grey is a blend of navy and white
LOGO = (
    f'<circle cx="28.3" cy="30.6" r="20" fill="{NAVY}"/>'
    f'<path d="M52.2 55.4L70.5 9.7L90.1 50.2z" fill="{RED}"/>'
    f'<path d="M8.4 68.7h78.3v14.5h-78.3z" fill="{GRAY}"/>'
)


def render(svg, zoom=1, ground="white"):
    if not svg.startswith("<svg"):
        svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {SIDE} {SIDE}">{svg}</svg>'
    finer = 8 if zoom == 1 else 1  # resvg's own soft edges are coarse, and its hairlines pale
    png = resvg_py.svg_to_bytes(svg_string=svg, width=finer * zoom * SIDE, background=ground)
    return Image.open(io.BytesIO(bytes(png))).convert("RGB" if ground else "RGBA").reduce(finer)


def traced(image, *colors, tolerance=None, **options):
    ik.quantize(image, *colors, **options).save(file := io.BytesIO(), "svg", tolerance=tolerance)
    return file.getvalue().decode()


def error(svg, drawing, ground="white"):
    ours, truth = (np.array(render(each, 4, ground), float) for each in (svg, drawing))
    return np.abs(ours - truth).mean()


def layers(svg):
    """The path data of each colour."""
    return dict(re.findall(r'label="(#\w+)"[^>]*>\n<path[^>]* d="([^"]*)"', svg))


def as_jpeg(image):
    image.save(file := io.BytesIO(), "jpeg", quality=85)
    return Image.open(file)


@pytest.mark.parametrize("colors", [None, "auto", 4, 12])
def test_a_logo_comes_back_as_its_own_shapes(colors):
    svg = traced(render(LOGO), colors, tolerance=1)
    paths = layers(svg)
    assert set(paths) == {NAVY, RED, GRAY, "#ffffff"}
    assert re.fullmatch(r"M[^a-z]*(c[^a-z]*){2,6}z", paths[NAVY])
    assert re.sub("[^a-z]", "", paths[RED]) == "llz"
    assert re.sub("[^a-z]", "", paths[GRAY]) in ("hvhz", "vhvz")
    assert error(svg, LOGO) < 0.5


def test_with_no_count_it_traces_and_a_tolerance_of_0_follows_the_pixels():
    image = render(LOGO)
    assert (
        traced(image) == traced(image, tolerance=1) == ik.quantize(image).to_bytes("svg").decode()
    )
    assert np.array_equal(render(traced(image, tolerance=0)), image)
    assert "crispEdges" in traced(image, 4)


def test_a_clear_ground_stays_clear_and_seams_do_not_widen_the_shapes():
    drawing = LOGO + f'<circle cx="40" cy="45" r="12" fill="{RED}"/>'
    svg = traced(render(drawing, ground=None))
    assert set(layers(svg)) == {NAVY, RED, GRAY}
    assert error(svg, drawing, "yellow") < 0.5
    ours, truth = (np.array(render(each, 3, None))[..., 3] for each in (svg, drawing))
    inside = np.array(Image.fromarray(truth).filter(ImageFilter.MinFilter(5))) == 255
    assert ours[inside].min() >= 250


def test_a_translucent_fill_keeps_its_opacity():
    drawing = LOGO.replace(f'"{GRAY}"', '"blue" fill-opacity=".4"')
    assert set(layers(traced(render(drawing, ground=None)))) == {NAVY, RED, "#0000ff66"}


def test_jpeg_noise_makes_no_shapes_but_a_dot_stays():
    drawing = LOGO + f'<circle cx="10" cy="60" r="1.5" fill="{NAVY}"/>'
    svg = traced(as_jpeg(render(drawing)))
    assert sorted(path.count("M") for path in layers(svg).values()) == [1, 1, 2, 5]
    assert error(svg, drawing) < 1.5


def test_a_blurred_and_grainy_scan_has_no_halos():
    blurred = np.array(render(LOGO, 3).filter(ImageFilter.GaussianBlur(1.2)))
    scan = 0.9 * blurred + np.random.default_rng(0).normal(0, 3, blurred.shape)
    paths = layers(traced(scan.clip(0, 255).astype(np.uint8)))
    assert sorted(path.count("M") for path in paths.values()) == [1, 1, 1, 4]


@pytest.mark.parametrize("width", [0.6, 1, 1.5, 2.5])
def test_a_thin_line_is_one_shape_of_its_own_width(width):
    drawing = (
        '<path d="M0 0h20v20H0z"/>'
        f'<path d="M10 85Q30 20 88 34" fill="none" stroke="black" stroke-width="{width}"/>'
    )
    svg = traced(render(drawing))
    assert layers(svg)["#000000"].count("M") == 2
    ours, truth = (255 - np.array(render(each, 4))[100:] for each in (svg, drawing))
    assert ours.sum() == pytest.approx(truth.sum(), rel=0.15)


@pytest.mark.parametrize("saved", [lambda image: image, as_jpeg])
@pytest.mark.parametrize(("ink", "size"), [(128, 16), (128, 28), (170, 22), (0, 11)])
def test_lettering_beside_black_keeps_its_own_shade(ink, size, saved):
    image = Image.new("RGB", (320, 120), "white")
    draw = ImageDraw.Draw(image)
    draw.ellipse((10, 10, 60, 60), "black")
    draw.text((10, 70), "Quality tools since 1952", (ink,) * 3, font_size=size)
    image = saved(image)
    for palette in ik.quantize(image).traced_palette(), ik.extract_palette(image):
        assert sorted(palette.colors[:, 1]) == pytest.approx(sorted({0, ink, 255}), abs=12)


def test_a_tiny_detail_keeps_its_own_colour():
    drawing = LOGO + '<circle cx="28" cy="30" r="1.8" fill="#2ec4b6"/>'
    assert "#2ec4b6" in layers(traced(render(drawing)))


def test_a_count_or_a_palette_is_obeyed():
    image = render(LOGO)
    assert len(layers(traced(image, 2, tolerance=1))) == 2
    given = traced(image, palette="#000040 #ff0000 #909090 white", tolerance=1)
    assert set(layers(given)) == {"#000040", "#ff0000", "#909090", "#ffffff"}


def test_edited_indices_are_drawn_as_they_are():
    result = ik.quantize(render(LOGO), 4)
    result.save(io.BytesIO(), "svg", tolerance=1)
    result.indices[:, : SIDE // 2] = result.indices[0, 0]
    result.save(file := io.BytesIO(), "svg", tolerance=1)
    assert np.array(render(file.getvalue().decode()))[:, : SIDE // 2 - 2].min() > 250


def test_a_photo_becomes_a_poster(photo):
    svg = traced(photo)
    assert 6 <= len(layers(svg)) <= 12
    assert svg.count("M") < photo[..., 0].size / 50


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 9, 4), (9, 1, 1), (2, 2, 2), (12, 12, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_any_small_picture_is_traced(shape, dtype):
    full = 1 if dtype == np.float32 else np.iinfo(dtype).max
    for values in np.zeros(shape), np.ones(shape), np.random.default_rng(0).random(shape):
        svg = traced((values * full).astype(dtype), channel_axis=-1)
        assert bool(layers(svg)) == bool(shape[2] % 2 or values.any())
