"""Cut-outs at a size, and with their shadows."""

from io import BytesIO

import numpy as np
import pytest
from scipy.ndimage import binary_dilation, gaussian_filter

import imgkmeans as ik
from imgkmeans.masks.result import Foreground


@pytest.fixture(scope="module")
def scene():
    """A box near the left of a backdrop, its true mask, and the share of light in its shadow."""
    mask = np.zeros((240, 320), bool)
    mask[70:150, 30:150] = True
    light = 1 - 0.4 * gaussian_filter(np.roll(mask * 1.0, (20, 25), (0, 1)), 9)
    image = np.where(mask[..., None], (30, 90, 190), light[..., None] * (225, 220, 210))
    return image.round().astype(np.uint8), mask, light


@pytest.fixture(scope="module")
def found(scene):
    return ik.foreground(scene[0])


@pytest.mark.parametrize(("size", "margins"), [((500, 500), (117, 50)), ((200, 60), (10, 70))])
def test_a_canvas_centres_the_subject_within_a_true_margin(found, size, margins):
    picture = found.cutout(size=size, crop=min(margins))
    assert picture.shape == (size[1], size[0], 4)
    rows, columns = np.nonzero(picture[..., 3] > 127)
    assert (rows.min(), columns.min()) == pytest.approx(margins, abs=4)
    assert (size[1] - 1 - rows.max(), size[0] - 1 - columns.max()) == pytest.approx(margins, abs=4)
    found.save(file := BytesIO(), "png", size=size, crop=min(margins))
    assert ((ik.read_image(file) > 0) != (picture[..., 3] > 127)).mean() < 0.01


def test_one_number_shrinks_after_the_crop_and_never_enlarges(found, scene):
    assert found.cutout("white", size=160).shape == (120, 160, 3)
    assert found.cutout(size=60, crop=0).shape == (40, 60, 4)
    assert (found.cutout(size=900) == found.cutout()).all()
    assert ik.transforms.Foreground(size=160)(scene[0]).shape == (120, 160)


def test_an_empty_mask_gives_an_empty_canvas(found):
    empty = Foreground(np.zeros((1, 240, 320), bool), found._source, "object", "empty")
    assert (empty.cutout("white", size=(50, 40), shadow=True) == 255).all()


def test_a_margin_that_leaves_no_room_and_sized_outlines_are_refused(found):
    with pytest.raises(ik.OptionError, match="no room"):
        found.cutout(size=(100, 50), crop=25)
    with pytest.raises(ik.OptionError, match="leave out size"):
        found.save(BytesIO(), "svg", size=100)


def test_a_shadow_is_kept_as_translucent_black(found, scene):
    _, mask, light = scene
    outside = ~binary_dilation(mask, iterations=3)
    picture = found.cutout(shadow=True)
    assert not picture[outside, :3].any()
    assert abs(picture[outside, 3] / 255 - (1 - light[outside])).max() < 0.05
    assert not picture[outside & ~binary_dilation(light < 0.999, iterations=6), 3].any()


def test_a_shadow_shows_nothing_that_was_erased(scene):
    image = np.dstack([scene[0], np.full(scene[1].shape, 255, np.uint8)])
    image[150:200, 60:200, 3] = 0
    secret = image.copy()
    secret[155:195:4, 65:195, :3] //= 2
    plain, hiding = (ik.foreground(each).cutout(shadow=True) for each in (image, secret))
    assert not hiding[150:200, 60:200].any()
    assert (plain == hiding).all()


def test_a_shadow_fades_before_the_canvas_ends(found):
    alpha = found.cutout(size=(200, 150), crop=8, shadow=True)[..., 3]
    assert max(alpha[-1].max(), alpha[:, -1].max()) <= 3


def test_a_busy_background_has_no_shadow_to_keep(photo):
    found = ik.foreground(photo)
    assert (found.cutout(shadow=True) == found.cutout()).all()
