import dask.array as da
import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import find_contours

import imgkmeans as ik
from imgkmeans.segmentation import borders


def painted(shares, colors, noise):
    """Two colours mixed by the share of the second, under noise."""
    clean = np.array(colors[0]) + shares[..., None] * np.subtract(colors[1], colors[0])
    return np.random.default_rng(0).normal(clean, noise).clip(0, 255).astype("u1")


@pytest.mark.parametrize("side", [300, 1500])
def test_a_border_without_an_edge_is_a_smooth_curve(side):
    radii = np.hypot(*np.indices((side, side)) - side / 2) / side
    labels = ik.segment(painted(radii, [[90, 110, 60], [200, 190, 250]], 3), 2).labels
    (outline,) = find_contours(labels, 1.5)
    # Steps and combs would make the outline longer than that of a disc on the same grid.
    (circle,) = find_contours(radii < np.quantile(radii, (labels == 1).mean()), 0.5)
    assert len(outline) < 1.02 * len(circle)
    assert np.hypot(*(outline - side / 2).T).std() < side / 100


@pytest.mark.parametrize("side", [400, 1500])
def test_small_stained_nuclei_keep_their_area(side):
    seeds = np.random.default_rng(1).random((side, side)) < 0.006
    nuclei = ndimage.binary_dilation(seeds, np.hypot(*np.mgrid[-2:3, -2:3]) < 2.5)
    found = ik.segment(painted(nuclei, [[222, 188, 206], [165, 128, 178]], 6), 2).labels == 1
    assert found.mean() == pytest.approx(nuclei.mean(), rel=0.03)
    assert (found == nuclei).mean() > 0.99


def test_flat_art_stays_exact_but_for_lone_pixels():
    truth = np.kron(np.random.default_rng(0).integers(0, 4, (20, 30)), np.ones((3, 2), int))
    truth[30:40, 30:40] = 0
    dotted = truth.copy()
    dotted[35, 35] = 3
    colors = np.array([[0, 0, 60], [200, 0, 0], [60, 220, 60], [255, 255, 255]], "u1")
    np.testing.assert_array_equal(ik.segment(colors[dotted], 4).labels, truth + 1)


def test_more_smoothing_leaves_fewer_borders(photo):
    strengths = 0, 1e-300, 0.2, 1, 5, 1000
    results = [ik.segment(photo, smooth=strength).labels for strength in strengths]
    lengths = [np.count_nonzero(np.diff(labels)) for labels in results]
    assert lengths[1:] == sorted(lengths[1:], reverse=True)
    assert (results[0] == results[1]).mean() > 0.94  # lone pixels join in at any strength
    assert all(labels.all() for labels in results)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 1), (3, 17), (70, 1), (65, 513)])
def test_any_shape_keeps_clear_halves(shape):
    halves = np.indices(shape)[np.argmax(shape)] >= max(shape) / 2
    labels = ik.segment(painted(halves, [[0, 0, 0], [250, 200, 90]], 0), 2).labels
    np.testing.assert_array_equal(labels, halves + 1)


@pytest.mark.parametrize("block", [4, 8, 16])
def test_strips_and_tiles_leave_no_seams(photo, block, monkeypatch):
    for module in "features.encoding", "segmentation.assignment":
        monkeypatch.setattr(f"imgkmeans.{module}.block_size", lambda _: block)
    image = np.tile(photo, (1, 8, 1))[:90, :1300]
    model = ik.fit_segmenter([image], 7)
    expected = ik.segment(image, model=model).labels
    monkeypatch.setattr(borders, "_STRIP_ROWS", 7)
    monkeypatch.setattr("imgkmeans.io.tiles.image.SIDE", 320)
    np.testing.assert_array_equal(ik.segment(da.from_array(image), model=model).labels, expected)


def test_a_volumes_tiles_equal_the_whole(monkeypatch):
    blobs = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(30, 40, 50)), 3) > 0
    volume = painted(blobs, [[100] * 3, [150] * 3], 30)
    expected = ik.segment(volume, 2).labels
    assert (expected == blobs + 1).mean() > 0.93
    monkeypatch.setattr("imgkmeans.io.tiles.image.SIDE", 64)
    np.testing.assert_array_equal(ik.segment(da.from_array(volume), 2).labels, expected)
