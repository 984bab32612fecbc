import numpy as np
import pytest
from scipy.ndimage import convolve, map_coordinates

from imgkmeans.core.rule import Rule
from imgkmeans.features.encoding import Coloring, Encoding
from imgkmeans.imaging.window import Window
from imgkmeans.segmentation import smoothing

CENTERS = np.array([[0.2, 0.2, 0.2], [0.5, 0.6, 0.4], [0.8, 0.7, 0.9]])
CLASSES = smoothing.ClassCosts(*Rule(CENTERS).compiled(np.dtype("f4")), 3)
ENCODING = Encoding(Coloring(np.zeros(3), np.full(3, 1 / 255)))


def costs_of(points):
    return np.square(points[..., None, :] - CENTERS).sum(-1)


def shifted(values, down, across):
    padded = np.pad(values, [(8, 8), (8, 8)] + [(0, 0)] * (values.ndim - 2))
    return padded[8 + down :, 8 + across :][: len(values), : values.shape[1]]


def test_blocks_are_smoothed_like_a_naive_version():
    random = np.random.default_rng(0)
    points, known = random.random((19, 23, 3)), random.random((19, 23)) > 0.1
    labels = (1 + costs_of(points).argmin(-1)) * known
    for reach in smoothing.DILATIONS:
        costs = costs_of(points)
        for shift in reach * (np.array(list(np.ndindex(3, 3))) - 1):
            contrast = np.square(shifted(points, *shift) - points).sum(-1, keepdims=True)
            agrees = shifted(labels, *shift)[..., None] == [1, 2, 3]
            costs -= agrees * smoothing.COUPLING * 0.02 / (1 + contrast / (smoothing.EDGE * 0.02))
        labels = (1 + costs.argmin(-1)) * known
    columns = np.moveaxis(points, -1, 0)[:, None]
    assert np.array_equal(
        smoothing.smooth_blocks(columns, known[None], CLASSES, 0.02, 1, 0)[0], labels
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 17), (37, 1), (450, 531)])
def test_pixels_weigh_their_cost_against_the_blocks_like_a_naive_version(shape):
    random = np.random.default_rng(0)
    pixels, visible = random.integers(0, 256, (*shape, 3), "u1"), random.random(shape) > 0.1
    blocks = random.integers(0, 4, -(-np.array(shape) // 4))
    blocks[:, 40:] = 2
    places = (np.indices(shape) + 0.5) / 4 - 0.5
    shares = [
        map_coordinates(1.0 * (blocks == n), places, order=1, mode="nearest") for n in (1, 2, 3)
    ]
    rewards = (
        np.minimum(np.dstack(shares) / smoothing.SATURATION, 1) * smoothing.PIXEL_COUPLING * 0.01
    )
    expected = (1 + (costs_of(pixels / 255) - rewards).argmin(-1)) * visible
    square = np.ones((3, 3))
    alike = sum(
        (expected == n) * convolve(1 * (expected == n), square, mode="constant") for n in (1, 2, 3)
    )
    sides = np.dstack([shifted(expected, *step) for step in [(0, 1), (1, 0), (0, -1), (-1, 0)]])

    scene = ENCODING.prepare(pixels[None], visible[None], Window.of((1, *shape)), (1, 1, 1))
    found = smoothing.label_pixels(scene, CLASSES, blocks[None].astype("i4"), 0.01)[0]
    joins = (alike == 1) & np.any([(sides == n).sum(-1) > 1 for n in (1, 2, 3)], 0)
    assert (found == expected)[~joins].mean() > 0.9999  # float32 may settle a near tie otherwise
    assert ((sides == found[..., None]).sum(-1)[joins] < 2).sum() <= found.size // 10_000
