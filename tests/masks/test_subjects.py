"""`foreground` with semantic features, on the real network."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import data, draw

import imgkmeans as ik
from imgkmeans.io.reading import load
from imgkmeans.masks.compositing import opacity
from imgkmeans.masks.matting import soft_edge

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


def test_hairs_beyond_the_mask_are_partly_opaque_and_shadow_is_not():
    ball, hairs = np.zeros((2, 1, 500, 500), bool)
    ball[0][draw.disk((250, 250), 120)] = True
    for x in range(200, 300, 12):
        hairs[0][draw.line(160, x, 122, x + 4)] = True
    shadow = ndimage.gaussian_filter(np.roll(ball[0], 25, 0) * 1.0, 12)
    source = load(np.where(ball | hairs, 50, 230 - 100 * shadow)[0].astype(np.uint8))
    alpha = opacity(source, ball, soft_edge(source, ball, strands=True))
    assert alpha[hairs & ~ball].mean() > 0.4
    assert alpha[0, 373:].max() < 0.05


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
