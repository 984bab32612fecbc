import io
import pickle

import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.quantization.palette import as_palette


def test_a_palette_takes_text_numbers_files_and_itself(tmp_path):
    palette = ik.Palette("#f80, black", [3, 1])
    palette.save(tmp_path / "two.json")
    assert palette.hex == ["#ff8800", "#000000"]
    assert ik.Palette.load(tmp_path / "two.json").shares.tolist() == [0.75, 0.25]
    for same in [(255, 136, 0), "black"], palette.colors, str(tmp_path / "two.json"), palette:
        assert as_palette(same) == palette
    assert pickle.loads(pickle.dumps(palette)).shares.tolist() == [0.75, 0.25]
    assert palette._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(FileExistsError):
        palette.save(tmp_path / "two.json", overwrite=False)


def test_entries_keep_their_depth_and_the_callers_array_stays_writable():
    deep = np.array([[1000, 2000, 3000, 65535]], np.uint16)
    palette = ik.Palette(deep)
    deep[0, 0] = 0
    assert palette.entries.tolist() == [[1000, 2000, 3000]]
    assert palette.colors.tolist() == [[4, 8, 12]]


@pytest.mark.parametrize("arguments", [([],), ("red", [1, 2]), ("red blue", [1, -1]), ("reddish",)])
def test_bad_palettes_are_refused(arguments):
    with pytest.raises(ik.Error):
        ik.Palette(*arguments)


def test_palettes_are_equal_if_their_colours_are_whatever_the_depth():
    whites = [np.full((1, 3), 255, np.uint8), np.full((1, 3), 65535, np.uint16), np.ones((1, 3))]
    assert len({ik.Palette(white) for white in whites}) == 1
    assert ik.Palette(whites[0]) != ik.Palette(whites[0].astype(np.uint16))
    assert ik.Palette(whites[2]) != ik.Palette(whites[2].astype(np.uint8))


def test_endlessly_nested_json_is_refused():
    with pytest.raises(ik.Error, match="nests too deeply"):
        ik.Palette.load(io.BytesIO(b"[" * 100_000))


def test_colours_that_are_given_again_keep_their_tables_but_not_another_depth():
    colors = np.uint8([[0, 0, 0], [255, 0, 255]])
    assert as_palette(colors) is as_palette("black magenta")
    assert as_palette(np.uint16(257) * colors).entries.dtype == np.uint16
