import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

import imgkmeans as ik
from imgkmeans.masks.objects import mixtures, refiner
from imgkmeans.masks.objects.views import View

BROWN = np.array([110, 60, 30])


def coverage(paint, side=320, blur=0.6):
    """Alpha from 0 to 1. `paint` draws on a canvas four times as large."""
    canvas = Image.new("L", (4 * side, 4 * side))
    paint(ImageDraw.Draw(canvas))
    return ndimage.gaussian_filter(np.array(canvas.reduce(4)) / 255, blur)


def laid_on(ground, alpha, color=BROWN):
    noise = np.random.default_rng(0).normal(0, 1.2, (*alpha.shape, 1))
    return (ground + alpha[..., None] * (color - ground) + noise).round().clip(0, 255).astype("u1")


@pytest.fixture(scope="module")
def hairy():
    """A ball with strands on a blurred lawn, and its alpha."""

    def paint(pen):
        rng = np.random.default_rng(0)
        pen.ellipse((300, 300, 980, 980), 255)
        for angle in rng.uniform(0, 2 * np.pi, 150):
            turns = angle + rng.normal(0, 0.02) * np.arange(6)
            points = 640 + np.c_[np.cos(turns), np.sin(turns)] * np.linspace(330, 410, 6)[:, None]
            pen.line(points.ravel().tolist(), 255, 3)

    lawn = ndimage.gaussian_filter(data.grass()[:320, :320] * 1.0, 3)[..., None] * [0.9, 1.5, 0.8]
    alpha = coverage(paint)
    return laid_on(lawn, alpha), alpha


def trimap_of(alpha):
    sides = (
        ndimage.binary_erosion(s, iterations=4, border_value=1)
        for s in (alpha > 0.99, alpha < 0.01)
    )
    return np.select(list(sides), [1, 2])


@pytest.mark.parametrize("features", [None, "semantic"])
def test_a_trimap_gives_strands_without_the_old_background(hairy, features):
    image, alpha = hairy
    hints = trimap_of(alpha)
    found = ik.foreground(image, hints=hints, features=features)
    assert abs(found.alpha - alpha)[hints == 0].mean() < 0.04
    assert (found.alpha[hints > 0] == (hints[hints > 0] == 1)).all()
    red, green, _ = np.asarray(found.cutout())[found.alpha > 0.2, :3].T.astype(int)
    assert (green - red).max() < 0


def test_strands_are_found_beyond_a_rough_guess(hairy):
    image, alpha = hairy
    ball = np.hypot(*np.indices(alpha.shape) - 160) < 86
    guess = ndimage.gaussian_filter(refiner.opacity_of(ball), 3)
    core = ndimage.binary_erosion(ball, iterations=8)
    found = (
        refiner.refine_pyramid([View(image, None, None, None)], guess, refiner.ROUGH, core) / 255
    )
    assert found[~ball & (alpha > 0.35)].mean() > 0.3
    assert found[alpha < 0.01].mean() < 0.003


def test_misplaced_odds_end_on_the_edge_at_twice_the_size():
    y, x = np.indices((400, 601))
    truth = np.hypot(y - 200, x - 300) < 120
    view = View(laid_on(np.array([90, 140, 90]), truth), None, None, None)
    odds = 60 - np.hypot(y - 101, x - 152)[:200, :301]
    guess = (255 / (1 + np.exp(-odds))).astype(np.uint8)
    found = refiner.refine_pyramid([view.halved(), view], guess, refiner.ROUGH, odds > 6)
    assert ((found > 127) != truth).sum() < 10


def test_a_wire_is_as_thin_as_it_was_drawn():
    def paint(pen):
        pen.ellipse((500, 700, 1100, 1100), 255)
        pen.line((600, 800, 150, 120), 255, 10)

    alpha = coverage(paint, blur=0.8)
    found = ik.foreground(laid_on(np.full(3, 215), alpha, np.full(3, 30))).alpha
    near = ndimage.binary_dilation(alpha > 0.05, iterations=3)[:150]
    assert abs(found - alpha)[:150][near].mean() < 0.06


@pytest.mark.parametrize("width", [2, 4])
def test_a_dark_outline_on_a_green_screen_stays_opaque(width):
    inset = 4 * width
    outer = coverage(lambda pen: pen.ellipse((60, 60, 420, 420), 255), 120, 0)
    inner = coverage(lambda pen: pen.ellipse((60 + inset,) * 2 + (420 - inset,) * 2, 255), 120, 0)
    colors = [50, 20, 10] + inner[..., None] * [200, 170, 40]
    image = ([0, 180, 70] + outer[..., None] * (colors - [0, 180, 70])).round().astype(np.uint8)
    assert ik.foreground(image).alpha[(outer == 1) & (inner == 0)].mean() > 0.9


def test_a_glint_in_the_backdrops_colour_is_no_hole():
    alpha = coverage(lambda pen: pen.rounded_rectangle((200, 400, 1100, 900), 120, 255))
    glint = coverage(lambda pen: pen.line((300, 480, 1000, 480), 255, 8))
    assert ik.foreground(laid_on(np.full(3, 225), alpha - glint)).alpha[glint > 0.2].min() == 1


@given(arrays(bool, st.tuples(st.integers(1, 40), st.integers(1, 40)), fill=st.just(False)))
def test_each_block_on_the_edge_has_one_window(blocks):
    side = refiner.BLOCK
    owners = np.zeros(blocks.shape, int)
    for box, own in refiner.outline_windows(np.kron(blocks, np.full((side, side), 99, np.uint8))):
        owners[*(slice(at.start // side, at.stop // side) for at in box)] += own
    assert (owners == blocks).all()


def test_windows_follow_the_outline_and_not_the_area():
    disc = np.hypot(*np.ogrid[-1500:1500, -1500:1500]) < 1400
    windows = refiner.outline_windows(refiner.opacity_of(disc), refiner.REACH)
    assert sum(disc[window.box].size for window in windows) < 0.2 * disc.size


@pytest.mark.parametrize("shape", [(1, 2), (37, 90)])
def test_means_carry_each_sides_colour_everywhere(shape):
    subject = np.indices(shape)[1] < shape[1] // 2
    colors = np.where(subject[..., None], BROWN, [9, 200, 250]).astype(np.uint8)
    means = mixtures.local_means(colors, refiner.opacity_of(subject))
    assert abs(means[..., :3] - BROWN).max() < 0.01
    assert abs(means[..., 8:11] - [9, 200, 250]).max() < 0.01
