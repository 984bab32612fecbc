import numpy as np
import pytest
from PIL import Image

import imgkmeans as ik
from imgkmeans.quantization.scoring.ssimulacra import Reference, Y

# By shape: what `ssimulacra2` of libjxl 0.11.2 prints for the crops that the test makes.
FIGURES = {
    (8, 8, 3): 98.448,
    (14, 31, 3): 93.925,
    (16, 16, 3): 92.108,
    (32, 32, 3): 47.940,
    (56, 48, 3): 38.388,
    (57, 83, 3): 65.346,
    (112, 200, 3): 55.269,
    (113, 113, 3): 57.159,
    (227, 300, 3): 47.332,
    (48, 48, 4): 76.496,
    (130, 160, 4): 58.697,
}


@pytest.mark.parametrize("shape", FIGURES)
def test_the_score_is_that_of_the_reference_program(examples, shape):
    height, width, channels = shape
    with Image.open(examples / "coffee.png") as image:
        photo = np.asarray(image)
    crop = np.dstack([photo[100:, 200:][:height, :width], photo[:height, :width, 0]])
    crop = crop[..., :channels].copy()
    assert Reference(crop).score(crop // 24 * 24 + 8) == pytest.approx(FIGURES[shape], abs=0.05)


def test_a_result_reports_that_score(photo):
    result = ik.quantize(photo[:48, :48], 12)
    assert result.error().ssimulacra2 == Reference(photo[:48, :48]).score(result.to_array())


def test_the_border_is_an_edge_only_if_asked():
    reference = Reference(np.full((120, 130, 3), 200, np.uint8))
    assert reference.variance(Y, 0, slice(0, 120))[:, :130].max() < 1e-6
    assert reference.variance(Y, 0, slice(0, 120), has_border=True)[0, :130].min() > 0.05


def test_depth_and_grey_change_nothing(photo):
    before, after = photo[:40, :50, 1:2], photo[:40, :50, 1:2] & 0xF0
    expected = Reference(before.repeat(3, 2)).score(after.repeat(3, 2))
    for form in before, before * np.uint16(257), before / np.float32(255):
        assert Reference(form).score(after) == pytest.approx(expected, abs=0.01)


def test_pixels_outside_a_mask_do_not_count(photo):
    mask = np.zeros(photo.shape[:2], bool)
    mask[:, :100] = True
    spoiled = photo * mask[..., None]
    assert Reference(photo).score(spoiled, mask) == 100


def test_a_picture_too_small_for_any_scale_is_still_judged(photo):
    assert Reference(photo[:3, :5]).score(photo[100:103, 100:105]) < 100
