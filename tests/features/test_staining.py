import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import imgkmeans as ik
from imgkmeans.features.staining import section_stains
from imgkmeans.io.reading import load

HEMATOXYLIN, EOSIN, RED_EOSIN = (0.6, 0.75, 0.28), (0.12, 0.97, 0.21), (0.18, 0.76, 0.62)
DAB = 0.27, 0.57, 0.78


def stained(*vectors):
    """A section whose stains overlap at random, and their amounts."""
    rng = np.random.default_rng(0)
    noise = ndimage.gaussian_filter(rng.normal(size=(120, 120, len(vectors))), (3, 3, 0))
    amounts = (6 * noise).clip(0)
    light = (245, 235, 240) * np.exp(-amounts @ vectors) + rng.normal(0, 1, (120, 120, 3))
    return light.round().clip(0, 255).astype(np.uint8), amounts


@pytest.mark.parametrize(
    "vectors", [[HEMATOXYLIN], [HEMATOXYLIN, EOSIN], [HEMATOXYLIN, DAB], [HEMATOXYLIN, DAB, EOSIN]]
)
def test_amounts_are_recovered_with_the_nuclear_stain_first(vectors):
    image, amounts = stained(*vectors)
    found = ik.features.stains(image, len(vectors))
    assert found.dtype == np.float32
    assert abs(found - amounts).mean() < 0.05


@pytest.mark.parametrize("change", [lambda x: x * np.uint16(16), lambda x: x / 255, np.float32])
def test_the_range_of_the_numbers_does_not_matter(change):
    image, _ = stained(HEMATOXYLIN, EOSIN)
    assert abs(ik.features.stains(change(image)) - ik.features.stains(image)).max() < 0.02


def test_a_stain_that_is_absent_has_no_amount():
    image, amounts = stained(HEMATOXYLIN)
    assert abs(ik.features.stains(image) - amounts * [1, 0]).mean() < 0.03


def test_hidden_pixels_are_nan_and_have_no_say():
    image, amounts = stained(HEMATOXYLIN, EOSIN)
    image[:30] = 0, 200, 0
    found = ik.features.stains(image, mask=np.indices((120, 120))[0] >= 30)
    assert np.isnan(found[:30]).all()
    assert abs(found - amounts)[30:].mean() < 0.05


def test_black_margins_are_no_stain():
    image, amounts = stained(HEMATOXYLIN, EOSIN)
    found = ik.features.stains(np.pad(image, [(20, 0), (0, 0), (0, 0)]))
    assert abs(found[20:] - amounts).mean() < 0.05


def test_a_blank_image_has_no_stain_and_a_black_one_is_finite():
    assert not ik.features.stains(np.full((2, 9, 9, 3), 200, np.uint8), channel_axis=-1).any()
    assert np.isfinite(ik.features.stains(np.zeros((9, 9, 3)))).all()


def test_bad_input_is_explained():
    with pytest.raises(ik.Error, match="not in colour"):
        ik.features.stains(np.ones((9, 9)))
    with pytest.raises(ik.Error, match="count"):
        ik.features.stains(np.ones((9, 9, 3)), 4)


@pytest.mark.parametrize(("other", "name"), [(EOSIN, "eosin"), (RED_EOSIN, "eosin"), (DAB, "dab")])
def test_the_counterstain_is_named(other, name):
    assert section_stains(load(stained(HEMATOXYLIN, other)[0])).names == ("hematoxylin", name)


def test_other_pictures_are_no_sections():
    tissue = stained(HEMATOXYLIN, EOSIN)[0]
    for image in data.coffee(), data.retina(), tissue[..., [0, 0, 0]], 255 - tissue:
        assert section_stains(load(image)) is None


@pytest.mark.parametrize("pen", [(20, 120, 60), (25, 25, 25), (200, 30, 40)])
def test_a_pen_mark_is_no_stain(pen):
    image = data.immunohistochemistry()
    clean = section_stains(load(image))
    image[:12] = pen
    marked = section_stains(load(image))
    assert marked.names == clean.names
    assert abs(marked.vectors - clean.vectors).max() < 0.15


def test_a_green_counterstain_is_no_dab():
    assert section_stains(load(stained(HEMATOXYLIN, (0.69, 0.19, 0.69))[0])) is None


def test_dense_magenta_beside_a_faint_blue_is_no_eosin():
    amounts = stained(HEMATOXYLIN, EOSIN)[1]
    light = 245 * np.exp(-amounts * (0.5, 3) @ [HEMATOXYLIN, (0.35, 0.9, 0.26)])
    assert section_stains(load(light.astype(np.uint8))) is None
