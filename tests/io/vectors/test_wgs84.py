import io
import json
import sys

import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine

import imgkmeans as ik

LABELS = np.random.default_rng(0).integers(1, 4, (6, 8)).repeat(5, 0).repeat(5, 1)
LABELS[2:-2, 2:-2][::7, ::9] = 4
LABELS[[0, -1]] = LABELS[:, [0, -1]] = 5  # a frame, whose sides are long


def geotiff(path, crs, transform=None, point=False, **options):
    height, width = LABELS.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, crs, transform, "uint8", **options
    ) as file:
        file.update_tags(AREA_OR_POINT="Point" if point else "Area")
        file.write(LABELS, 1)
    return ik.Segmentation.from_labels(LABELS, path)


def grid_around(crs, longitude, latitude, size):
    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)
    return Affine(size, 0, x - 20 * size, 0, -size, y + 15 * size)


def features(result, **options):
    result.save(file := io.BytesIO(), "geojson", **options)
    return json.loads(file.getvalue())["features"]


def check_places(path, result, near=1e-3):
    """Every pixel's centre, as GDAL places it, lies in one valid polygon, of its own label."""
    found = features(result)
    shapes = np.array([shapely.geometry.shape(feature["geometry"]) for feature in found])
    assert shapely.is_valid(shapes).all()
    for part in shapely.get_parts(shapes):
        assert part.exterior.is_ccw
        assert not any(hole.is_ccw for hole in part.interiors)
    assert (np.abs(shapely.bounds(shapes)) <= [180, 90, 180, 90]).all()
    rows, columns = np.indices(LABELS.shape).reshape(2, -1)
    with rasterio.open(path) as file:
        to_degrees = pyproj.Transformer.from_crs(file.crs.to_wkt(), 4326, always_xy=True)
        for offset in 0.5 - near, near - 0.5:
            x, y = to_degrees.transform(
                *file.transform @ (columns + 0.5 + offset, rows + 0.5 + offset)
            )
            points = shapely.points((x + 180) % 360 - 180, y)
            pixels, owners = shapely.STRtree(shapes).query(points, "intersects")
            assert pixels.tolist() == list(range(LABELS.size))
            assert [found[at]["properties"]["label"] for at in owners] == LABELS.ravel().tolist()
    return found


GRS80 = "+ellps=GRS80 +x_0=1000 +y_0=2000"


@pytest.mark.parametrize(
    ("crs", "longitude", "latitude"),
    [
        ("EPSG:32633", 15, 50),
        ("EPSG:2263", -74, 40.7),
        ("EPSG:27700", -1, 52),
        ("EPSG:3857", 20, 70),
        ("+proj=utm +zone=33 +south +ellps=intl +towgs84=-87,-98,-121", 15, -20),
        (f"+proj=tmerc +lat_0=3 +lon_0=10 +k=0.99 {GRS80}", 11, 50),
        (f"+proj=laea +lat_0=52 +lon_0=10 {GRS80}", 15, 50),
        ("+proj=aea +lat_1=29.5 +lat_2=45.5 +lat_0=23 +lon_0=-96 +datum=NAD83", -90, 40),
        (f"+proj=lcc +lat_1=33 +lat_2=45 +lat_0=39 +lon_0=-96 {GRS80} +units=us-ft", -90, 40),
        (f"+proj=lcc +lat_1=46 +lat_0=46 +lon_0=1 +k_0=0.999 +pm=paris {GRS80}", 4, 45),
        (f"+proj=merc +lat_ts=30 +lon_0=5 {GRS80}", 10, 40),
        (f"+proj=stere +lat_0=-90 +lat_ts=-70 +lon_0=20 {GRS80}", 30, -75),
        (f"+proj=stere +lat_0=90 +k=0.98 +lon_0=20 {GRS80}", 30, 75),
        (f"+proj=sterea +lat_0=52 +lon_0=5 +k=0.999 {GRS80}", 6, 51),
        (f"+proj=omerc +lat_0=4 +lonc=102 +alpha=323 +gamma=320 +k=0.999 +no_uoff {GRS80}", 103, 3),
        (f"+proj=eqc +lat_ts=20 +lon_0=5 {GRS80}", 10, 40),
        (f"+proj=cea +lat_ts=25 +lon_0=5 {GRS80}", 10, 40),
        ("+proj=sinu +R=6371007.181", 60, 40),
        ("+proj=moll +lon_0=10 +datum=WGS84", 20, 30),
    ],
)
def test_polygons_lie_where_gdal_puts_the_pixels(tmp_path, crs, longitude, latitude):
    path = tmp_path / "scene.tif"
    check_places(path, geotiff(path, crs, grid_around(crs, longitude, latitude, 30)), near=0.01)


@pytest.mark.parametrize(
    ("crs", "transform", "point"),
    [
        (32633, Affine(30, 0, 5e5, 0, -30, 5e6), True),
        (32633, Affine(0.02, 0, 5e5, 0, -0.02, 5e6), False),
        (32633, Affine(9000, 0, 3e5, 0, -9000, 8e6), False),
        (32633, Affine(24, 18, 5e5, 18, -24, 5e6), True),
        (32633, Affine(30, 0, 5e5, 0, 30, 5e6), False),
        (32660, grid_around(32660, 180, -17, 300), False),
        (3413, grid_around(3413, 0, 90, 25000), False),
        (3031, grid_around(3031, 30, -89.5, 25000), False),
        (4326, Affine(9, 0, -180, 0, -6, 90), False),
        (4326, Affine(9, 0, 0, 0, -6, 90), False),
        (4326, Affine(0.1, 0, 178.05, 0, -0.1, 10), False),
    ],
    ids=["point", "drone", "coarse", "rotated", "south-up", "antimeridian", "pole at a corner",
         "pole in a pixel", "world", "0 to 360", "past 180"],
)  # fmt: skip
def test_any_grid(tmp_path, crs, transform, point):
    path = tmp_path / "scene.tif"
    result = geotiff(path, f"EPSG:{crs}", transform, point)
    check_places(path, result, near=0.2 if crs in (3413, 3031) else 0.01)
    simple = [shapely.geometry.shape(each["geometry"]) for each in features(result, tolerance=2)]
    assert shapely.is_valid(simple).all()


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (32633, Affine(24, 18, 5e5, 18, -24, 5e6)),
        (2263, grid_around(2263, -74, 40.7, 10)),
        (3857, grid_around(3857, 20, 65, 500)),
        (4326, Affine(0.1, 0, 10, 0, -0.1, 62)),
        (4326, Affine(0.08, 0.06, 10, 0.06, -0.08, 62)),
    ],
)
@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_areas_are_those_on_the_ground(tmp_path, crs, transform, version):
    result = geotiff(tmp_path / "scene.tif", f"EPSG:{crs}", transform, geotiff_version=version)
    totals = np.zeros(result.count)
    for feature in features(result):
        shape = shapely.geometry.shape(feature["geometry"])
        area = pyproj.Geod(ellps="WGS84").geometry_area_perimeter(shape.segmentize(0.01))[0]
        assert feature["properties"]["physical_area"] == pytest.approx(area, rel=3e-3)
        totals[feature["properties"]["label"] - 1] += feature["properties"]["physical_area"]
    table = result.table()
    assert table["physical_area"] == pytest.approx(totals, rel=1e-6)
    assert set(table["area_unit"]) == {"m²"}
    assert table["area"].sum() == LABELS.size
    x, y = transform @ (table["centroid-1"] + 0.5, table["centroid-0"] + 0.5)
    assert np.allclose([table["map_x"], table["map_y"]], [x, y], rtol=1e-12)


def test_a_place_that_cannot_be_told_is_refused(tmp_path):
    grid, out = Affine(30, 0, 5e5, 0, -30, 5e6), tmp_path / "out.geojson"
    corners = [GroundControlPoint(y, x, x, y) for x in (0, 9) for y in (0, 9)]
    for message, result in [
        ("Cannot tell where", geotiff(tmp_path / "a.tif", None, grid)),
        ("Cannot tell where", geotiff(tmp_path / "b.tif", "+proj=eqc +R=3396190", grid)),
        ("control points", geotiff(tmp_path / "c.tif", "EPSG:4326", gcps=corners)),
        ("off the globe", geotiff(tmp_path / "d.tif", "+proj=ortho", Affine.scale(3e5, -3e5))),
    ]:
        with pytest.raises(ik.Error, match=message):
            result.save(out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tif", "b.tif", "c.tif", "d.tif"]


def test_the_missing_extra_is_named(tmp_path, monkeypatch):
    result = geotiff(tmp_path / "scene.tif", "EPSG:32633", Affine(30, 0, 5e5, 0, -30, 5e6))
    monkeypatch.setitem(sys.modules, "pyproj", None)
    with pytest.raises(ik.Error, match=r"imgkmeans\[geo\]"):
        features(result)
    assert result.table()["physical_area"].sum() == 900 * LABELS.size


@pytest.mark.parametrize("version", ["1.0", "1.1"])
@pytest.mark.parametrize(("code", "longitude", "latitude"), [(27572, 2, 48), (22391, 10, 36)])
def test_a_projection_of_its_own_in_grads(tmp_path, code, longitude, latitude, version):
    known = pyproj.CRS.from_epsg(code)
    conversion = known.coordinate_operation.to_json_dict()
    conversion |= {"name": "local", "id": {"authority": "local", "code": 1}}
    conversion["parameters"][-1]["value"] += 1
    crs = pyproj.crs.ProjectedCRS(conversion, "local", geodetic_crs=known.geodetic_crs).to_wkt()
    grid, path = grid_around(crs, longitude, latitude, 30), tmp_path / "a.tif"
    check_places(path, geotiff(path, crs, grid, GEOTIFF_VERSION=version))
