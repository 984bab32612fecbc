from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from imgkmeans.io.encoding import encode_indexed
from imgkmeans.io.formats.lzw import compress
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.reading import read_image


def grays(count):
    return np.arange(count, dtype=np.uint8)[:, None].repeat(3, axis=1)


@pytest.mark.parametrize("count", [1, 2, 5, 16, 256])
@pytest.mark.parametrize("planned", [False, True])
def test_decoders_read_what_was_written_at_every_length(count, planned):
    rng = np.random.default_rng(count)
    # Codes widen, and blocks and dictionaries fill, at the very end of some of these.
    for shape in [(1, length) for length in range(1, 300)] + [(150, 400)]:
        indices = rng.integers(0, count, shape, np.uint8)
        plan = rng.choice(np.uint8([0, 4, 12]), (1, *shape), p=[0.9, 0.0999, 0.0001])
        data = encode_indexed(indices, grays(count), "gif", plan=plan if planned else None)
        assert np.array_equal(Image.open(BytesIO(data)).convert("L"), indices)
        assert np.array_equal(imagecodecs.gif_decode(data)[..., 0], indices)


@pytest.mark.parametrize("format", ["gif", "png"])
@pytest.mark.parametrize(("count", "has_clear"), [(4, False), (4, True), (256, False)])
def test_no_plan_changes_an_animation(format, count, has_clear):
    rng = np.random.default_rng(0)
    entries = np.column_stack([grays(count) * np.uint8([1, 1, 0]), np.full(count, 255, np.uint8)])
    entries[0, 3] *= not has_clear
    frames = rng.integers(0, count, (1, 20, 30), np.uint8).repeat(6, axis=0)
    for number in range(1, 6):
        frames[number:, number : 2 * number, 5:15] = rng.integers(0, count, 10)
    plan = rng.integers(0, 8, frames.shape, np.uint8)
    data = encode_indexed(frames, entries, format, Metadata(durations=(50,) * 6), plan=plan)
    shown = read_image(BytesIO(data))
    assert np.array_equal(shown, entries[frames][..., : shown.shape[-1]])


def test_a_full_dictionary_is_cleared_whatever_the_plan():
    indices = np.random.default_rng(0).integers(0, 256, (100, 200), np.uint8)
    assert compress(indices, np.zeros_like(indices)) == compress(indices)
