import pickle

import numpy as np
import pytest

import imgkmeans as ik


def test_a_palette_takes_text_numbers_files_and_itself(tmp_path):
    palette = ik.Palette("#f80, black", [3, 1])
    palette.save(tmp_path / "two.json")
    assert palette.hex == ["#ff8800", "#000000"]
    assert ik.Palette.load(tmp_path / "two.json").shares.tolist() == [0.75, 0.25]
    for same in [(255, 136, 0), "black"], palette.colors, str(tmp_path / "two.json"), palette:
        assert ik.Palette.of(same) == palette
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
