"""`foreground` with semantic features, on the real network."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

import imgkmeans as ik

pytestmark = pytest.mark.usefixtures("semantic_extra")


def find(image, **options):
    return ik.foreground(image, features="semantic", **options)


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


@pytest.fixture(scope="module")
def pair():
    """Two horses with a mottled coat on grass of the same colours, and the mask of each."""
    horse = ~data.horse()[::2, ::2]
    left, right = (np.pad(horse, ((40, 36), (at, 260 - at))) for at in (20, 240))
    grass, coat = data.grass()[:240, :460], ndimage.gaussian_filter(data.gravel()[:240, :460], 3)
    image = np.where(left | right, coat // 2, grass)[..., None] * [0.9, 0.8, 0.5]
    return image.astype(np.uint8), left, right


def test_a_person_is_told_from_the_flag_and_the_model_beside_her():
    found = find(data.astronaut())
    face, hair, suit, flag, shuttle = (120, 225), (40, 230), (350, 100), (100, 50), (150, 400)
    assert [found.mask[at] for at in (face, hair, suit)] == [True] * 3
    assert [found.mask[at] for at in (flag, shuttle)] == [False] * 2
    assert ((found.alpha >= 0.5) == found.mask).all()


@pytest.mark.parametrize(
    ("shape", "paint", "backdrop", "least"),
    [
        ("mug", "white", "paper", 0.97),
        ("several", "red", "spotlit", 0.99),
        ("glasses", "black", "paper", 0.85),
    ],
)
def test_products_come_away_at_full_size_without_shadows(scenes, shape, paint, backdrop, least):
    photo, alpha = scenes.product_photo(shape, paint, backdrop, height=720)
    found = find(photo)
    assert iou(found.mask, alpha > 0.5) > least
    assert found.doubt is None


def test_a_pair_stays_a_pair_and_a_box_picks_one(pair):
    image, left, right = pair
    assert iou(find(image).mask, left | right) > 0.9
    assert iou(find(image, box=(245, 40, 440, 200)).mask, right) > 0.9


def test_a_stroke_takes_one_of_a_pair_away(pair):
    image, left, right = pair
    hints = np.zeros(left.shape, np.uint8)
    hints[104:108, 50:150], hints[104:108, 270:370] = 2, 1
    found = find(image, hints=hints)
    assert found.mask[right].mean() > 0.9
    assert found.mask[left].mean() < 0.3


def drawn(size, paint):
    """A picture on white with soft edges, and its coverage. `paint` draws four times as large."""
    canvas = Image.new("RGBA", (4 * size[0], 4 * size[1]))
    paint(ImageDraw.Draw(canvas))
    art = canvas.resize(size, Image.Resampling.BOX)
    picture = Image.alpha_composite(Image.new("RGBA", size, "white"), art).convert("RGB")
    return np.array(picture), np.array(art)[..., 3] / 255


@pytest.mark.parametrize("shadow", [0, 70])
def test_a_box_is_not_torn_from_the_picture_on_it(shadow):
    box = np.zeros((420, 480), bool)
    box[50:350, 110:370] = True
    light = 232 - shadow * ndimage.gaussian_filter(np.roll(box * 1.0, 14, (0, 1)), 6)
    image = np.dstack([light + np.random.default_rng(0).normal(0, 1, box.shape)] * 3)
    image[box], image[110:340, 120:360] = (30, 130, 70), data.chelsea()[40:270, 110:350]
    assert iou(find(image.astype(np.uint8)).mask, box) > 0.97


def test_a_white_snowman_with_an_outline_is_solid():
    def snowman(pen):
        for corners in (350, 750, 1250, 1550), (520, 280, 1080, 820):
            pen.ellipse(corners, "white", "#181818", 12)
        pen.rectangle((600, 90, 1000, 340), "#203070")
        pen.polygon([(800, 520), (980, 570), (800, 610)], "#f07010")
        for x, y in (700, 450), (860, 450), (780, 950), (780, 1150):
            pen.ellipse((x, y, x + 50, y + 50), "#181818")

    image, coverage = drawn((400, 420), snowman)
    assert iou(find(image).mask, coverage > 0.5) > 0.97


@pytest.mark.parametrize("features", [None, "semantic"])
def test_a_logo_keeps_every_letter_and_none_of_its_ground(features):
    def logo(pen):
        pen.regular_polygon((450, 600, 330), 6, fill="#00897b")
        pen.text((900, 330), "Goodwind", "#303030", ImageFont.load_default(340))
        pen.text((920, 760), "sails and rigging", "#606070", ImageFont.load_default(160))

    image, coverage = drawn((680, 300), logo)
    mask = ik.foreground(image, features=features).mask
    parts, count = ndimage.label(coverage > 0.8)
    assert ndimage.mean(mask, parts, range(1, count + 1)).min() > 0.8
    assert (mask & ~ndimage.binary_dilation(coverage > 0)).sum() < 30


def test_the_hole_in_a_handle_stays(scenes):
    photo, alpha = scenes.product_photo("mug", "white", "spotlit", height=400)
    assert iou(find(photo).mask, alpha > 0.5) > 0.98


@pytest.mark.parametrize("features", [None, "semantic"])
def test_a_clear_jar_under_its_lid_is_doubtful(features):
    y, x = np.indices((400, 400))
    lid, foot = (np.hypot((y - top) * 2, x - 200) for top in (110, 300))
    walls = (abs(abs(x - 200) - 85) < 2) & (abs(y - 205) < 95)
    glass = ndimage.gaussian_filter(8.0 * walls + 12 * (foot < 85) + 14 * (abs(foot - 85) < 4), 2)
    image = np.dstack([228 - glass + np.random.default_rng(0).normal(0, 1, x.shape)] * 3)
    image[lid < 100] = data.coffee()[:400, :400][lid < 100] // 4 + (140, 100, 60)
    assert ik.foreground(image.astype(np.uint8), features=features).doubt is not None


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (200, 300)])
def test_a_blank_image_gives_an_empty_mask(shape):
    assert find(np.random.default_rng(0).normal(200, 0.5, shape).astype(np.uint8)).doubt == "empty"


def test_a_texture_has_no_clear_subject():
    assert find(data.gravel()[:200, :300]).doubt is not None


def test_hidden_pixels_are_background_and_threads_change_nothing(pair, monkeypatch):
    image, _, right = pair
    rgba, alphas = np.dstack([image, np.full(right.shape, 255, np.uint8)]), []
    for threads, hidden in ("1", (0, 0, 0, 0)), ("3", (255, 0, 0, 0)):
        monkeypatch.setenv("IMGKMEANS_THREADS", threads)
        rgba[:, :225] = hidden
        alphas.append(find(rgba).alpha)
    assert_array_equal(*alphas)
    assert iou(alphas[0] >= 0.5, right) > 0.9


def test_the_shadows_on_a_saucer_are_no_holes(examples):
    assert find(examples / "coffee.png").alpha[150:340, 170:420].min() == 1
