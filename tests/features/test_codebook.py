import io
import runpy

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import imgkmeans as ik
from imgkmeans.errors import InputError, OptionError
from imgkmeans.features.codebook import Patches
from imgkmeans.io.reading import load


@pytest.fixture(scope="module")
def codebook(photo):
    return ik.features.fit_codebook(photo, 10, patch=5)


@pytest.mark.parametrize("color", [False, True])
def test_textons_are_the_words_nearest_the_whitened_patches(color, photo):
    crop = photo[50:90, 100:170]
    codebook = ik.features.fit_codebook(crop, 30, patch=3, color=color)
    words, filters = (
        np.moveaxis(each, -1, 1).reshape(30, -1) for each in (codebook.words, codebook.filters)
    )
    whitener = np.linalg.lstsq(words, filters, rcond=1e-5)[0]
    whitened = Patches.of(load(crop), 3, color).at(np.arange(40 * 70)) @ whitener.T
    expected = cdist(whitened, words).argmin(1).reshape(40, 70) + 1
    assert (codebook.textons(crop) == expected).mean() > 0.999
    assert len(np.unique(expected)) == 30


def test_brightness_and_contrast_do_not_matter(codebook, photo):
    gray = photo[..., 1]
    assert (codebook.textons(gray) == codebook.textons(gray * 40.0 - 1000)).mean() > 0.999


def test_patches_that_touch_left_out_pixels_count_for_nothing(codebook, photo):
    mask = np.ones(photo.shape[:2], bool)
    mask[50:60, 50:60] = False
    textons = codebook.textons(photo, mask=mask)
    assert (textons == 0).sum() == (textons[48:62, 48:62] == 0).sum() == 14 * 14
    shares = codebook.bag_of_words(photo, mask=mask)
    np.testing.assert_allclose(shares, np.bincount(textons[textons > 0])[1:] / (textons > 0).sum())
    with pytest.raises(ik.Error, match="Every pixel"):
        codebook.bag_of_words(np.full((8, 8), np.nan))


def test_one_pixel(codebook):
    assert codebook.bag_of_words([[5]]).sum() == 1


def test_saving_and_loading(codebook, photo, tmp_path):
    codebook.save(path := tmp_path / "words.json")
    np.testing.assert_array_equal(
        ik.features.Codebook.load(path).textons(photo), codebook.textons(photo)
    )
    stored = path.read_bytes()
    for text, message in [
        (b"{", "not a codebook"),
        (b"[]", "not a codebook"),
        (b"[" * 100_000, "not a codebook"),
        (stored.replace(b'"version": 1', b'"version": 2'), "codebook of version 2"),
        (stored.replace(b'"filters"', b'"fillers"'), "damaged"),
    ]:
        with pytest.raises(InputError, match=message):
            ik.features.Codebook.load(io.BytesIO(text))
    for call in ik.features.Codebook.load, codebook.save:
        with pytest.raises(OptionError, match="int; give"):
            call(3)
    with pytest.raises(OptionError, match="'wb'"):
        codebook.save(io.StringIO())


def test_bad_input(photo):
    with pytest.raises(OptionError, match="odd"):
        ik.features.fit_codebook(photo, patch=4)
    with pytest.raises(InputError, match="0 whole patches"):
        ik.features.fit_codebook([])
    with pytest.raises(InputError, match="planes"):
        ik.features.fit_codebook(photo, channel_axis=None)


def test_the_example_tells_textures_apart(examples, tmp_path, capsys):
    runpy.run_path(str(examples.parent / "textures.py"))["main"](tmp_path)
    right = [int(line.split()[1]) for line in capsys.readouterr().out.splitlines()]
    assert len(right) == 3
    assert sum(right) > 0.9 * 3 * 128


@pytest.mark.parametrize(
    ("words", "filters"),
    [((4, 7, 7, 1), (4, 3, 3, 1)), ((4, 3, 3, 1), (9, 3, 3, 1)), ((4, 3, 3, 3), (4, 3, 3, 1))]
    + [
        (shape, shape) for shape in [(0, 3, 3, 1), (4, 3, 5, 1), (4, 4, 4, 1), (4, 3, 3, 2), (4, 9)]
    ],
)
def test_a_codebook_of_wrong_shapes_is_refused(words, filters):
    with pytest.raises(ik.Error, match="one shape"):
        ik.features.Codebook(np.zeros(words), np.zeros(filters))
