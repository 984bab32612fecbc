from functools import partial
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.io.encoding import encode_indexed, encode_picture
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.reading import load

FORMATS = ["gif", "png", "webp"]
FRAMES = np.uint8([[255, 0, 0], [0, 255, 0], [0, 0, 255]])[:, None, None].repeat(4, 1).repeat(6, 2)


def animate(saved, frames, format, **options):
    first, *rest = map(Image.fromarray, frames)
    return saved(first, format, save_all=True, append_images=rest, lossless=True, **options)


@pytest.mark.parametrize("format", FORMATS)
def test_all_frames_are_read_with_their_timing(saved, format):
    file = animate(saved, FRAMES, format, duration=[20, 50, 130], loop=0)
    for source in file, Image.open(file):
        assert np.array_equal(ik.read_image(source), FRAMES)
        assert load(source).metadata.durations == (20, 50, 130)
    assert np.array_equal(ik.read_image(file, frame=2), FRAMES[2])
    assert load(file, frame=2).metadata.durations is None
    with pytest.raises(OptionError, match="from 0 to 2"):
        load(file, frame=3)
    with pytest.raises(InputError, match="72 pixels"):
        load(file, max_pixels=71)


def test_a_grey_gif_has_one_channel(saved, rng):
    frames = rng.integers(0, 256, (3, 8, 12), np.uint8)
    file = animate(saved, frames, "gif", duration=50, optimize=False)
    assert np.array_equal(load(file).pixels, frames[..., None])


def test_a_pillow_image_is_left_on_its_frame(saved):
    image = Image.open(animate(saved, FRAMES, "gif"))
    load(image)
    assert image.tell() == 0
    image.seek(1)
    assert np.array_equal(ik.read_image(image), FRAMES[1])


def test_an_open_gif_keeps_transparency_after_an_opaque_frame(saved):
    first, second = np.full((2, 8, 8, 4), (200, 30, 30, 255), np.uint8)
    second[:4] = 0
    rest = [Image.fromarray(second)]
    file = saved(first, "gif", save_all=True, append_images=rest, disposal=2, duration=50)
    image = Image.open(file)
    image.load()
    assert np.array_equal(ik.read_image(image), [first, second])
    assert np.array_equal(ik.read_image(image, frame=1), second)
    assert image.tell() == 0


def test_an_apng_poster_is_no_frame(saved):
    file = animate(saved, FRAMES, "png", default_image=True)
    assert np.array_equal(ik.read_image(file), FRAMES[1:])


def test_apng_blends_soft_edges_over_the_frame_before(saved):
    frames = np.uint8([[[[255, 0, 0, 255]]], [[[0, 0, 255, 51]]]])
    assert ik.read_image(animate(saved, frames, "png", blend=1))[1].tolist() == [[[204, 0, 51]]]


def test_a_deep_animation_round_trips(rng):
    frames = rng.integers(0, 65536, (3, 4, 5, 3), np.uint16)
    data = encode_picture(frames, "png", Metadata(durations=(1000 / 30, 40, 70_000)))
    assert np.array_equal(ik.read_image(BytesIO(data)), frames)
    assert np.array_equal(imagecodecs.png_decode(data), frames[0])
    assert load(BytesIO(data)).metadata.durations == pytest.approx((1000 / 30, 40, 70_000))


@pytest.mark.parametrize("format", FORMATS)
@given(st.integers(0, 999), st.sampled_from([2, 5, 16, 256]), st.booleans(), st.integers(0, 3))
def test_written_animations_play_as_given(format, seed, count, transparent, loop):
    rng = np.random.default_rng(seed)
    entries = to_rgba(rng.integers(0, 256, (count, 3), np.uint8))
    if transparent:
        entries[1] = 0
    indices = rng.integers(0, count, (1, 9, 11)).repeat(5, axis=0)
    for number in range(1, 5):
        top, left = rng.integers(0, 7, 2)
        indices[number:, top : top + 3, left : left + 3] = rng.integers(0, 2, (3, 3))
        indices[number:, 8, 10] = (indices[number - 1, 8, 10] + 1) % count
    metadata = Metadata(durations=(20, 30, 40, 50, 600), loop=loop)
    file = BytesIO(encode_indexed(indices, entries, format, metadata))
    shown = np.array([frame.convert("RGBA") for frame in ImageSequence.Iterator(Image.open(file))])
    assert np.array_equal(shown * (shown[..., 3:] > 0), entries[indices])
    read = load(file).metadata
    assert (read.durations, read.loop) == (metadata.durations, loop)


@pytest.mark.parametrize("format", FORMATS)
def test_what_stands_still_is_stored_once(rng, format):
    entries = rng.integers(0, 256, (16, 3), np.uint8)
    indices = rng.integers(0, 16, (1, 100, 100)).repeat(20, axis=0)
    indices[:, 50, 50] = np.arange(20) % 16
    whole = encode_indexed(indices, entries, format, Metadata(durations=(50,) * 20))
    assert len(whole) < 1.4 * len(encode_indexed(indices[0], entries, format))


@pytest.mark.parametrize(("rate", "frames"), [(30, 60), (60, 40)])
def test_gif_time_does_not_drift_and_no_delay_is_too_short_for_browsers(rate, frames):
    indices = np.arange(60).reshape(60, 1, 1)
    metadata = Metadata(durations=(1000 / rate,) * 60)
    file = BytesIO(encode_indexed(indices, np.uint8(indices[:, 0]), "gif", metadata))
    durations = load(file).metadata.durations
    assert (len(durations), sum(durations)) == (frames, 60_000 / rate)
    assert min(durations) >= 20


@pytest.mark.parametrize("duration", [1, 1000 / 120, 10])
def test_given_durations_keep_their_length_in_a_browser(duration):
    frames = np.arange(60, dtype=np.uint8).reshape(60, 1, 1, 1)
    shown = load(
        BytesIO(ik.quantize(frames, durations=duration).to_bytes("gif"))
    ).metadata.durations
    assert min(shown) >= 20
    assert sum(shown) == pytest.approx(60 * duration, abs=20)


def test_a_webp_of_opaque_rectangles_keeps_its_clear_ground():
    frames = np.zeros((2, 20, 20, 4), np.uint8)
    frames[0, 4:10, 4:10] = frames[1, 6:12, 6:12] = 200, 30, 30, 255
    data = ik.quantize(frames, durations=100).to_bytes("webp")
    assert np.array_equal(ik.read_image(BytesIO(data)), frames)


@pytest.mark.parametrize("options", [{}, {"max_bytes": 9999}, {"max_error": 3}, {"quality": 70}])
def test_soft_edges_in_a_gif_are_doubted(options):
    frames = np.zeros((2, 20, 20, 4), np.uint8)
    frames[0, 4:10], frames[1, 6:12] = (200, 30, 30, 255), (200, 30, 30, 180)
    quantize = partial(ik.quantize, frames, durations=100, **options)
    assert "soft edges" in quantize(format="gif").doubt
    assert quantize(format="gif", matte="white").doubt is None
    result = quantize()
    assert result.doubt is None
    result.to_bytes("gif")
    assert "soft edges" in result.doubt
