import io

import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik

EDGE = np.array([[[200, 0, 0, 255], [200, 0, 0, 51], [9, 9, 9, 0]]], np.uint8)


def test_a_matte_takes_soft_edges_and_leaves_clear_pixels():
    result = ik.quantize(EDGE, matte="white")
    assert result.to_array().tolist() == [[[200, 0, 0, 255], [244, 204, 204, 255], [0, 0, 0, 0]]]
    assert np.array_equal(ik.read_image(io.BytesIO(result.to_bytes("gif"))), result.to_array())
    assert np.array_equal(ik.transforms.Quantize(matte="white")(EDGE), result.to_array())
    assert ik.fit_palette(EDGE, matte="white") == result.palette


def test_a_matte_takes_clear_pixels_too_if_no_given_entry_is_clear():
    result = ik.quantize(EDGE, palette="black white red", matte="white")
    assert (len(result.palette), result.indices.tolist()) == (3, [[2, 1, 1]])


def test_a_matte_brings_colour_to_a_grey_image():
    gray = np.array([[[0, 255], [0, 51]]], np.uint8)
    assert ik.quantize(gray, matte="white").to_array()[0, 1].tolist() == [204, 255]
    assert ik.quantize(gray, matte="red").to_array()[0, 1].tolist() == [204, 0, 0, 255]


@pytest.mark.parametrize("matte", ["white black", "#ffffff80", ()])
def test_a_matte_is_one_opaque_colour(matte):
    with pytest.raises(ik.OptionError, match="one opaque colour"):
        ik.transforms.Quantize(matte=matte)


@pytest.mark.parametrize("durations", [70, [40, 50, 600], np.array([40.0, 50, 600])])
def test_durations_make_frames_an_animation_that_does_not_flicker(photo, durations):
    frames = np.stack([photo[:60, :80]] * 3)
    frames[1, :10, :10] = 255
    result = ik.quantize(frames, 8, dither="floyd-steinberg", durations=durations)
    assert result.durations == tuple(np.broadcast_to(durations, 3))
    assert (result.indices[:, 10:] == result.indices[0, 10:]).all()
    assert Image.open(io.BytesIO(result.to_bytes("gif"))).n_frames == 3


@pytest.mark.parametrize("durations", [[10, 20], [], 0, -5, "fast", [10, None, 10], np.nan])
def test_wrong_durations_are_refused(durations):
    with pytest.raises(ik.OptionError, match="duration"):
        ik.quantize(np.zeros((3, 4, 4, 3), np.uint8), durations=durations)


def test_a_single_picture_takes_no_durations(photo):
    with pytest.raises(ik.InputError, match="single picture"):
        ik.quantize(photo, durations=100)
