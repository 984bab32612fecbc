import io
import re
from collections import Counter
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
import resvg_py
import shapely
from PIL import Image
from scipy import ndimage

import imgkmeans as ik

LABEL = "{http://www.inkscape.org/namespaces/inkscape}label"


def svg_of(result, **options):
    result.save(file := io.BytesIO(), "svg", **options)
    return file.getvalue().decode()


def drawn(svg, **options):
    png = bytes(resvg_py.svg_to_bytes(svg_string=svg, **options))
    return np.array(Image.open(io.BytesIO(png)).convert("RGBA"))


def layer_names(svg):
    return [group.get(LABEL) for group in ElementTree.fromstring(svg)]


def blobs(seed, blur=2):
    fields = ndimage.gaussian_filter(
        np.random.default_rng(seed).random((4, 40, 50)), (0, blur, blur)
    )
    return ik.Segmentation.from_labels(labels := fields.argmax(0) + 1, labels.astype(np.uint8) * 50)


def flattened_rings(svg):
    """Each closed subpath in hundredths of a pixel, with its curves as eight straight steps."""
    t = np.arange(1, 9)[:, None] / 8
    weights = np.hstack([3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    for subpath in re.findall(r"M[^Mz]*(?=z)", "".join(re.findall(r' d="([^"]*)"', svg))):
        points = [np.zeros(2)]
        for command, text in re.findall(r"([Mlhvc])([^Mlhvc]*)", subpath):
            moves = np.rint(np.array(text.split(), float) * 100)
            if command == "c":
                points += list(points[-1] + weights @ moves.reshape(3, 2))
            else:
                points.append(points[-1] + moves * {"h": (1, 0), "v": (0, 1)}.get(command, 1))
        yield shapely.remove_repeated_points(
            shapely.LinearRing([*points[1:], points[1], points[1]])
        )


def test_a_quantized_image_is_drawn_exactly_with_a_layer_per_colour(photo):
    result = ik.quantize(photo[:60, :80], 5, dither=True)
    svg = svg_of(result)
    assert (drawn(svg)[..., :3] == result.to_array()).all()
    assert layer_names(svg) == list(result.palette.hex)
    assert result.to_bytes("svg").decode() == svg


def test_alpha_is_kept_and_clear_pixels_are_not_drawn():
    image = np.uint8([[[255, 0, 0, 255], [0, 0, 255, 128], [0, 0, 0, 0]]]).repeat(4, 0).repeat(4, 1)
    svg = svg_of(ik.quantize(image), tolerance=0)
    assert np.abs(drawn(svg).astype(int) - image).max() <= 1
    assert sorted(layer_names(svg)) == ["#0000ff80", "#ff0000"]


def test_labels_are_drawn_in_their_mean_colours(photo):
    result = ik.segment(photo[:60, :80], 4)
    assert (drawn(svg_of(result))[..., :3] == result.to_array()).all()


@pytest.mark.parametrize("tolerance", [0, 1, 3])
def test_no_hairline_shows_at_an_odd_zoom(tolerance):
    assert drawn(svg_of(blobs(0), tolerance=tolerance), width=185)[..., 3].min() >= 250


@pytest.mark.parametrize("tolerance", [1, 3])
def test_neighbours_share_their_curves_and_do_not_overlap(tolerance):
    for seed in range(12):
        result = blobs(seed, blur=1 + seed % 3)
        svg = svg_of(result, tolerance=tolerance)
        assert "c" in svg.partition(' d="')[2]
        rings = list(flattened_rings(svg))
        uses = Counter(frozenset(side) for ring in rings for side in pairwise(ring.coords))
        frame = shapely.box(0, 0, 5000, 4000)
        for side, count in uses.items():
            assert count % 2 == frame.boundary.covers(shapely.LineString(list(side)))
        shapes = [shapely.make_valid(shapely.Polygon(ring)) for ring in rings]
        signs = [1 if ring.is_ccw else -1 for ring in rings]
        assert np.dot(signs, shapely.area(shapes)) == pytest.approx(frame.area, rel=1e-4)
        assert shapely.area(shapes).min() > 0.1 * 100**2
        assert len(rings) == sum(1 + len(polygon.holes) for polygon in result.polygons())


@pytest.mark.parametrize("tolerance", [0.5, 1, 3])
def test_curves_stay_within_the_tolerance_of_the_pixels_edges(tolerance):
    for seed in range(6):
        result = blobs(seed, blur=1 + seed)
        curves, exact = (
            shapely.MultiLineString(list(flattened_rings(svg_of(result, tolerance=each))))
            for each in (tolerance, 0)
        )
        assert shapely.hausdorff_distance(curves, exact) <= 100 * (tolerance + 1)


def test_a_lone_pixel_and_a_thin_line_do_not_vanish():
    labels = np.zeros((12, 30), np.uint8)
    labels[2, 2], labels[6, 2:28], labels[9:11, 5:7] = 1, 1, 1
    svg = svg_of(ik.Segmentation.from_labels(labels, labels), tolerance=3)
    areas = [shapely.Polygon(ring).area / 100**2 for ring in flattened_rings(svg)]
    assert areas == pytest.approx([1, 26, 4], abs=0.75)


def test_a_disc_becomes_curves_and_a_square_keeps_its_corners():
    y, x = np.mgrid[:80, :160]
    labels = (np.hypot(x - 40, y - 40) < 30) + 2 * ((abs(x - 120) < 20) & (abs(y - 40) < 20))
    svg = svg_of(ik.Segmentation.from_labels(labels, labels.astype(np.uint8)), tolerance=1)
    disc, square = re.findall(r' d="([^"]*)"', svg)
    assert 2 <= disc.count("c") <= 5
    assert square == "M101 21h39v39h-39z"


def test_a_category_is_one_layer_and_stays_text():
    name = '<b a="1">&µ\''
    result = ik.Segmentation.from_labels([[1, 0, 2]], [[9, 0, 90]], category=name)
    assert layer_names(svg_of(result)) == [name]


def test_a_foreground_is_its_mask_and_can_be_cropped():
    image = np.full((60, 80), 240, np.uint8)
    image[20:40, 30:60] = 30
    found = ik.foreground(image)
    assert ((drawn(svg_of(found))[..., 3] > 0) == found.mask).all()
    left, top, right, bottom = found.bounds(2)
    cropped = drawn(svg_of(found, crop=2))[..., 3] > 0
    assert (cropped == found.mask[top:bottom, left:right]).all()
