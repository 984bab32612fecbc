import inspect
import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from imgkmeans.io.formats import optimal_deflate
from imgkmeans.io.formats.deflate import WHOLE, deflate, deflate_tightly, open_ended


@pytest.mark.parametrize("level", [0, 1, 7, 9])
@given(st.integers(0, 5), st.floats(0.002, 0.9), st.integers(2, 300))
def test_any_stream_can_be_continued(level, digits, skew, run):
    rng, size = np.random.default_rng(run), 10**digits + run
    data = rng.geometric(skew, size).astype(np.uint8).repeat(rng.geometric(2 / run, size))[:size]
    first, second = (imagecodecs.deflate_encode(part, level, raw=True) for part in (data, b"end"))
    assert zlib.decompress(open_ended(first) + second, -15) == data.tobytes() + b"end"


def test_long_data_is_deflated_alike_on_any_number_of_threads(photo, monkeypatch):
    data = np.resize(photo & 0xC0, WHOLE + 999)
    streams = set()
    for threads in "13":
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        streams.add(deflate(data))
    assert [zlib.decompress(stream) == data.tobytes() for stream in streams] == [True]


@given(st.integers(1, 90), st.integers(1, 900), st.floats(0.002, 0.9), st.integers(2, 900))
def test_the_optimal_encoder_round_trips_and_is_about_as_small_as_zlib(height, width, skew, run):
    rng, runs = np.random.default_rng(run), height * width // run + 1
    data = rng.geometric(skew, runs).astype(np.uint8).repeat(rng.geometric(2 / run, runs))
    rows = np.resize(data, (height, width))
    stream = optimal_deflate.compress(rows, 0)
    assert zlib.decompress(stream, -15) == rows.tobytes()
    assert len(stream) <= 1.05 * len(zlib.compress(rows, 9))


def test_flat_artwork_in_several_blocks_is_smaller_than_from_libdeflate(monkeypatch):
    monkeypatch.setattr(optimal_deflate, "_BLOCK_BYTES", 100_000)
    page = Image.new("L", (600, 400), 255)
    ImageDraw.Draw(page).multiline_text((5, 5), inspect.getsource(inspect.getdoc) * 2, font_size=14)
    rows = np.array(page) >> 5
    stream = deflate_tightly(rows)
    assert zlib.decompress(stream) == rows.tobytes()
    assert len(stream) < len(imagecodecs.deflate_encode(rows, 10))


@pytest.mark.parametrize("pattern", [[7], [0, 9], [*range(200)], [*range(0, 64, 2)] * 3])
@pytest.mark.parametrize("size", [96, 200, 30_000])
def test_a_block_with_one_distance_or_none_is_valid(pattern, size):
    rows = np.resize(np.uint8(pattern), (1, size))
    assert zlib.decompress(optimal_deflate.compress(rows, 0), -15) == rows.tobytes()


def test_no_huffman_code_is_too_long_and_none_is_left_over():
    lengths = optimal_deflate._code_lengths(np.append(2 ** np.arange(25), [0, 0]), 15)
    assert lengths.max() == 15
    assert (0.5 ** lengths[:25]).sum() == 1
    assert not lengths[25:].any()
