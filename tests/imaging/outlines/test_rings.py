import numpy as np
import pytest
import rasterio.features
import shapely
from scipy import ndimage

from imgkmeans.imaging.outlines import rings as outlines
from imgkmeans.imaging.outlines.rings import trace_outlines


def noise(seed):
    """A small map of 2 to 5 labels, from single pixels to blobs, with 0 for every other seed."""
    random = np.random.default_rng(seed)
    fields = random.random((random.integers(2, 6), *random.integers(1, 36, 2)))
    blur = random.choice([0, 0.6, 1, 2])
    return (ndimage.gaussian_filter(fields, (0, blur, blur)).argmax(0) + seed % 2).astype(np.int32)


def shapes(labels, tolerance=0):
    polygons = trace_outlines(labels, tolerance).polygons()
    return np.array([shapely.geometry.shape(polygon) for polygon in polygons], object)


def test_exact_outlines_are_valid_and_equal_gdals():
    for seed in range(60):
        labels = noise(seed)
        ours = shapes(labels)
        theirs = [
            shapely.geometry.shape(g) for g, _ in rasterio.features.shapes(labels, labels > 0)
        ]
        assert shapely.is_valid(ours).all()
        assert sorted(shapely.area(ours)) == sorted(shapely.area(theirs))
        assert shapely.coverage_is_valid(ours)
        if labels.any():
            polygons = [(polygon, polygon.label) for polygon in trace_outlines(labels).polygons()]
            assert (rasterio.features.rasterize(polygons, labels.shape) == labels).all()


@pytest.mark.parametrize("tolerance", [0.5, 1, 2.5, 1000])
def test_simplified_outlines_stay_a_valid_coverage_within_the_tolerance(tolerance):
    for seed in range(60):
        labels = noise(seed)
        exact, simple = shapes(labels), shapes(labels, tolerance)
        assert shapely.is_valid(simple).all()
        assert shapely.coverage_is_valid(simple)
        assert all(p.exterior.is_ccw and not any(h.is_ccw for h in p.interiors) for p in simple)
        assert (
            shapely.get_num_interior_rings(simple) == shapely.get_num_interior_rings(exact)
        ).all()
        moved = shapely.hausdorff_distance(shapely.boundary(exact), shapely.boundary(simple))
        assert (moved <= tolerance + 1e-9).all()
        if labels.all():
            assert shapely.area(simple).sum() == labels.size


def test_a_ring_that_closes_at_a_corner_has_a_hole_that_touches_its_shell():
    (polygon,) = trace_outlines(np.array([[1, 1, 1], [1, 0, 1], [1, 1, 0]])).polygons()
    assert polygon.shell.tolist() == [[0, 0], [3, 0], [3, 2], [2, 2], [2, 3], [0, 3], [0, 0]]
    assert sorted(polygon.holes[0][1:].tolist()) == [[1, 1], [1, 2], [2, 1], [2, 2]]


def test_a_staircase_becomes_one_line():
    labels = 1 + np.tri(200, dtype=np.int32)
    assert [len(polygon.shell) for polygon in trace_outlines(labels, 1).polygons()] == [6, 4]


def test_blocks_change_nothing_and_hold_every_polygon_once(monkeypatch):
    labels = np.random.default_rng(0).integers(0, 3, (30, 30))
    whole = trace_outlines(labels, 1)
    monkeypatch.setattr(outlines, "_BLOCK_RUNS", 7)
    monkeypatch.setattr("imgkmeans.imaging.outlines.simplifying._BLOCK_RINGS", 3)
    for ours, theirs in zip(trace_outlines(labels, 1), whole, strict=True):
        assert np.array_equal(ours, theirs)
    blocks = list(whole.blocks(50))
    assert np.concatenate(blocks).tolist() == list(range(len(whole.labels)))
    assert all(len(whole.rings(block[:-1]).points) < 50 for block in blocks)
