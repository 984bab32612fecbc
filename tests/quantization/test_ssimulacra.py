from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from ssimulacra2.ssimulacra2 import compute_ssimulacra2

import imgkmeans as ik
from imgkmeans.quantization.ssimulacra import TILE, Reference


def published_score(*pictures):
    files = [BytesIO(), BytesIO()]
    for picture, file in zip(pictures, files, strict=True):
        Image.fromarray(picture).save(file, "png", compress_level=0)
    return compute_ssimulacra2(*files)


@pytest.mark.parametrize("shape", [(8, 8), (9, 31), (61, 83), (130, 97), (227, 233)])
def test_the_score_is_the_published_one_at_any_number_of_scales(photo, shape):
    image = np.vstack([photo, photo[::-1]])[: shape[0], : shape[1]]
    result = ik.quantize(image, 12, dither=True)
    expected = published_score(image, result.to_array())
    assert result.error().ssimulacra2 == pytest.approx(expected, abs=0.1)


def test_with_transparency_it_is_the_lower_over_black_and_white(photo):
    image = np.dstack([photo[:60, :80], photo[60:120, :80, 0]])
    after = ik.quantize(image, 20).to_array()

    def over(rgba, ground):
        alpha = rgba[..., 3:] / 255
        return (rgba[..., :3] * alpha + ground * (1 - alpha)).round().astype(np.uint8)

    expected = min(published_score(over(image, each), over(after, each)) for each in (0, 255))
    assert Reference(image).score(after).whole == pytest.approx(expected, abs=0.1)


def test_depth_and_grey_change_nothing(photo):
    before, after = photo[:40, :50, 1:2], photo[:40, :50, 1:2] & 0xF0
    expected = Reference(before.repeat(3, 2)).score(after.repeat(3, 2)).whole
    for form in before, before * np.uint16(257), before / np.float32(255):
        assert Reference(form).score(after).whole == pytest.approx(expected, abs=0.01)


def test_a_tile_shows_a_loss_that_the_whole_hides():
    page = np.full((600, 800, 3), 255, np.uint8)
    page[394:406, 490:502] = 90, 160, 90
    faded = np.where(page == 255, page, np.uint8(135))
    score = Reference(page).score(faded)
    assert score.whole > 70
    assert score.tiles.min() < 40
    assert np.unravel_index(score.tiles.argmin(), score.tiles.shape) == (400 // TILE, 496 // TILE)


def test_pixels_outside_a_mask_do_not_count(photo):
    mask = np.zeros(photo.shape[:2], bool)
    mask[:, :100] = True
    spoiled = photo * mask[..., None]
    assert Reference(photo).score(spoiled, mask).whole == 100


def test_a_picture_too_small_for_any_scale_is_still_judged(photo):
    assert Reference(photo[:3, :5]).score(photo[100:103, 100:105]).whole < 100
