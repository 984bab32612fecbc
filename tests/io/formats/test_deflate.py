import zlib

import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imgkmeans.io.formats.deflate import WHOLE, deflate, open_ended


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
