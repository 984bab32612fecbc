"""Data maps are told from pictures, and --in-place keeps their values."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import imgkmeans as ik
from imgkmeans.quantization.fitting.histogram import count_colors
from imgkmeans_cli.originals import data_signs
from imgkmeans_cli.originals.data_signs import hides_picture

SIDE = 160
Y, X = np.indices((SIDE, SIDE))


def sign_of_data(pixels):
    few = count_colors(pixels, None, 256)
    return data_signs.sign_of_data(pixels, None if few is None else few.colors)


def relief(seed=0):
    rng = np.random.default_rng(seed)
    field = sum(ndimage.gaussian_filter(rng.normal(size=X.shape), s) * s**1.6 for s in (1, 4, 16))
    return (field - field.min()) / np.ptp(field)


def cells(count):
    is_empty = np.ones(X.shape, bool)
    is_empty.flat[np.random.default_rng(0).choice(X.size, count, replace=False)] = False
    rows, columns = ndimage.distance_transform_edt(is_empty, return_indices=True)[1]
    return np.unique(rows * SIDE + columns, return_inverse=True)[1].reshape(X.shape)


def noisy_classes():
    return np.random.default_rng(0).integers(0, 6, X.shape)


def colored(labels):
    return np.random.default_rng(0).integers(0, 256, (labels.max() + 1, 3))[labels]


def digits(numbers):
    return np.dstack([numbers.astype(int) >> shift & 255 for shift in (16, 8, 0)])


def normals(*axes):
    vectors = np.dstack(axes)
    return np.rint(vectors / np.linalg.norm(vectors, axis=2, keepdims=True) * 127.5 + 127.5)


DATA = {
    "grey labels": lambda: np.dstack([noisy_classes()] * 3),
    "labels and void": lambda: np.dstack([np.where(X < 9, 255, noisy_classes())] * 3),
    "labels with alpha": lambda: np.dstack([cells(9), (cells(9) > 2) * 255]),
    "coloured labels": lambda: colored(cells(12)),
    "ids": lambda: digits(cells(400)),
    "hashed ids of tiny objects": lambda: colored(cells(6000)),
    "terrain-rgb": lambda: digits((10300 + 900 * relief()) * 10),
    "terrarium": lambda: digits((32768 + 90 * relief()) * 256),
    "tangent normals": lambda: normals(*np.gradient(20 * relief()), np.ones(X.shape)),
    "normals without z": lambda: normals(*np.gradient(20 * relief()), X * 0 + 1) * [1, 1, 0],
    "object normals": lambda: normals(X - 80, Y - 80, X * 0 + 30) * (X > 40)[..., None],
    "packed": lambda: np.dstack([relief(1) * 255, (relief(2) > 0.5) * 200, cells(30) * 8]),
}


def in_place(cli, pixels, *options):
    Image.fromarray(pixels.astype("u1")).save("a.png", compress_level=0)
    before = Path("a.png").read_bytes()
    record = json.loads(cli("quantize", "a.png", "--in-place", "--json", *options).stdout)
    assert (record["status"] == "kept") == (Path("a.png").read_bytes() == before)
    return record


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("options", [[], ["--colors", 4]])
def test_data_is_left_alone(cli, kind, options):
    assert "-o writes a reduced copy" in in_place(cli, DATA[kind](), *options)["reason"]


def test_a_large_map_is_judged_from_a_sample():
    assert "labels" in sign_of_data(np.tile(DATA["ids"]().astype("u1"), (1, 8, 8, 1)))


def test_pictures_show_no_sign(photo):
    disc = np.clip(60 - np.hypot(X - 80, Y - 80), 0, 1)[..., None]
    pictures = [
        photo,
        photo[..., [1, 1, 1]],
        photo // 3,
        photo[:1],
        photo[:, :2],
        np.dstack([photo[:SIDE, :SIDE], 255 * disc]),
        disc * [255, 0, 0] + (1 - disc) * [0, 160, 0],
        np.dstack([X // 4 + 90, X // 5 + 120, Y // 3 + 180]),
        np.zeros((9, 9, 4)),
    ]
    assert [sign_of_data(each.astype("u1")[None]) for each in pictures] == [None] * len(pictures)


def test_few_hard_colours_shrink_without_loss(cli):
    grays = np.dstack([90 + 3 * noisy_classes() + X // 2] * 3)
    assert in_place(cli, grays, "--quality", 50)["status"] == "done"
    assert np.array_equal(Image.open("a.png").convert("RGB"), grays)


def test_only_strip_erases_a_picture_under_clear_pixels(cli, photo):
    image = np.dstack([photo[:SIDE, :SIDE], (X > 50) * 255])
    assert "--strip" in in_place(cli, image)["reason"]
    assert in_place(cli, image, "--strip")["status"] == "done"
    assert not ik.read_image("a.png")[:, :51].any()


def test_fills_and_streaks_under_clear_pixels_are_no_picture(photo):
    image = np.dstack([photo[:SIDE, :SIDE], ((X > 50) & (Y > 50)) * np.uint8(255)])
    image[:, :51, :3], image[:51, 51:, :3] = image[:, 51:52, :3], 255
    assert not hides_picture(image[None])
