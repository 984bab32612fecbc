from itertools import product

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from imgkmeans.errors import InputError
from imgkmeans.io.labels.hints import Brush, number_brushes, read_hints
from imgkmeans.io.reading import load

LAYOUT = load(np.zeros((60, 90))).layout
RED, DARK_RED, GREEN, BLUE = (255, 0, 0), (128, 0, 0), (30, 200, 60), (0, 40, 255)
LINES = [(8, 10, 80, 14), (10, 30, 82, 25), (12, 44, 70, 52)]


def painted(colors, width=7, lines=LINES, blur=0):
    """Antialiased strokes on a clear layer."""
    layer = Image.new("RGBA", (90, 60))
    for color, line in zip(colors, lines, strict=False):
        cover = Image.new("L", (720, 480))
        ImageDraw.Draw(cover).line([8 * at for at in line], 255, int(8 * width))
        stroke = Image.new("RGBA", layer.size, color)
        stroke.putalpha(cover.reduce(8).filter(ImageFilter.GaussianBlur(blur)))
        layer.alpha_composite(stroke)
    return layer


def on(ground, layer):
    return Image.alpha_composite(Image.new("RGBA", layer.size, ground), layer).convert("RGB")


def classes(*pictures):
    every = [read_hints(picture, LAYOUT) for picture in pictures]
    numbers, colors = number_brushes(brush for hints in every for brush in hints.brushes)
    return [np.array([0, *map(numbers.get, h.brushes)])[h.strokes[0]] for h in every], colors


def translucent(layer):
    return Image.fromarray((np.array(layer) * [1, 1, 1, 0.5]).astype("u1"))


SAVINGS = {
    "clear": lambda layer: layer,
    "black": lambda layer: on("black", layer),
    "opaque": lambda layer: on("black", layer).convert("RGBA"),
    "translucent": translucent,
    "array": np.array,
    "16 bits": lambda layer: np.array(layer).astype("u2") * 257,
    "indexed": lambda layer: on("black", layer).quantize(256, dither=0),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize(("width", "blur"), [(7, 0), (2.5, 0), (10, 1)])
def test_soft_edges_make_no_classes_of_their_own(saving, width, blur):
    colors = [DARK_RED, RED, GREEN]
    [labels], found = classes(SAVINGS[saving](painted(colors, width, blur=blur)))
    np.testing.assert_allclose(found, colors, atol=3)
    for number, line in enumerate(LINES, 1):
        cover = np.array(painted([RED], width, [line], blur))[..., 3]
        assert cover[labels == number].min() > 60
        assert (labels[cover == 255] == number).all()


@pytest.mark.parametrize("saving", ["clear", "black"])
def test_crossing_strokes_and_hairlines(saving):
    crossing = painted([RED, BLUE], lines=[(5, 5, 85, 55), (5, 50, 85, 8)])
    assert classes(SAVINGS[saving](crossing))[1] == [RED, BLUE]
    assert len(classes(SAVINGS[saving](painted([RED, BLUE], 1)))[1]) == 2


def test_a_colour_is_one_class_in_every_image():
    pictures = painted([RED, GREEN]), on("black", painted([(250, 3, 2), BLUE]))
    (first, second), colors = classes(*pictures)
    assert len(colors) == 3
    assert first[12, 44] == second[12, 44] != first[27, 46] != second[27, 46]


def test_black_and_white_are_paint_too():
    assert classes(painted([(0, 0, 0), (255, 255, 255)]))[1] == [(0, 0, 0), (255, 255, 255)]
    gray = on("black", painted([(255, 255, 255), (120, 120, 120)])).convert("L")
    assert classes(gray, painted([RED]))[1] == [RED, (120, 120, 120), (255, 255, 255)]


@pytest.mark.parametrize(
    ("form", "numbers"),
    [
        *product(["array", "npy", "png", "tif"], [(1, 2, 3), (3, 9, 200), (1, 2, 300)]),
        *product(["rgb.png", "indexed.png"], [(1, 2, 3), (3, 9, 200)]),
    ],
)
def test_labels_keep_their_numbers(tmp_path, form, numbers):
    labels, path = np.zeros((60, 90), np.min_scalar_type(max(numbers))), tmp_path / f"a.{form}"
    labels[5:15], labels[15:20], labels[40, 10:60] = numbers
    if form == "npy":
        np.save(path, labels)
    elif form != "array":
        picture = Image.fromarray(labels).convert("RGB" if form == "rgb.png" else None)
        if form == "indexed.png":
            picture.putpalette([0, 0, 0, *np.random.default_rng(0).integers(40, 256, 765).tolist()])
        picture.save(path)
    [found], colors = classes(labels if form == "array" else path)
    assert colors is None
    np.testing.assert_array_equal(found, labels)


def test_palettes_in_different_orders_go_by_colour():
    indices = np.zeros((60, 90), "u1")
    indices[:9], indices[20:29] = 1, 2
    first, second = Image.fromarray(indices), Image.fromarray(indices)
    first.putpalette([0, 0, 0, *RED, *BLUE])
    second.putpalette([0, 0, 0, *BLUE, *RED])
    (one, other), colors = classes(first, second)
    assert colors == [RED, BLUE]
    assert (one[0, 0], other[0, 0]) == (1, 2)


def test_what_cannot_be_hints_is_refused(tmp_path, photo):
    on("black", painted([RED])).save(tmp_path / "a.jpg")
    flattened = Image.fromarray(photo[:60, :90]).convert("RGBA")
    flattened.alpha_composite(painted([RED, BLUE]))
    no_ground = Image.fromarray(np.eye(60, 90, dtype="u1"))
    no_ground.putpalette([*GREEN, *RED])
    for hints, message in [
        (tmp_path / "a.jpg", "lossy"),
        (flattened, "painted layer alone"),
        (flattened.convert("L"), "painted layer alone"),
        (on("white", painted([RED, BLUE])), "mostly white"),
        (np.full((60, 90, 1), 255, "u1"), "mostly white"),
        (no_ground, "index 0"),
        (np.ones((90, 60), int), r"shape \(90, 60\)"),
        (np.full((60, 90), -1), "whole numbers"),
        (np.full((60, 90), 0.5), "whole numbers"),
        (np.arange(5400).reshape(60, 90), "more than 255"),
    ]:
        with pytest.raises(InputError, match=message):
            read_hints(hints, LAYOUT)
    with pytest.raises(InputError, match="all in one way"):
        number_brushes([Brush(1, None), Brush(None, RED)])
