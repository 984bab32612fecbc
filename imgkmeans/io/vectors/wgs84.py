"""From a GeoTIFF's pixels to longitude and latitude, through pyproj and Shapely."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyproj
import shapely
from numpy.typing import NDArray
from pyproj.crs import BoundCRS, CoordinateOperation, Datum, GeographicCRS, ProjectedCRS
from pyproj.crs.coordinate_operation import ToWGS84Transformation
from pyproj.crs.datum import Ellipsoid, PrimeMeridian

from imgkmeans.errors import InputError
from imgkmeans.imaging.outlines.rings import Rings
from imgkmeans.io.georeference import Georeference, Key
from imgkmeans.io.metadata import Metadata

# How many pixels an outline may be off, by rounding or where a side that should curve is straight.
# A smaller value costs more digits and more points.
_PRECISION = 0.001
_FEWEST_DECIMALS, _MOST_DECIMALS = 6, 14
_LONGEST_SIDE = 256  # pixels; a longer side of a polygon always gets further points
_SAMPLES = 9  # along each axis, at which the projection's scale and curvature are measured

# PROJ's names of GeoTIFF's projection methods, and the keys that may hold each parameter.
_METHODS = {
    1: "tmerc",
    3: "omerc +no_uoff",
    7: "merc",
    8: "lcc",
    9: "lcc",
    10: "laea",
    11: "aea",
    12: "aeqd",
    13: "eqdc",
    14: "stere",
    15: "stere",
    16: "sterea",
    17: "eqc",
    18: "cass",
    19: "gnom",
    20: "mill",
    21: "ortho",
    22: "poly",
    23: "robin",
    24: "sinu",
    25: "vandg",
    26: "nzmg",
    28: "cea",
    9815: "omerc",
}
_ONE_PARALLEL_CONIC, _POLAR_STEREOGRAPHIC = 9, 15
_PARAMETERS = {
    "lat_1": (3078,),
    "lat_2": (3079,),
    "lon_0": (3095, 3080, 3084, 3088),
    "lat_0": (3081, 3085, 3089),
    "x_0": (3082, 3086, 3090),
    "y_0": (3083, 3087, 3091),
    "k_0": (3092, 3093),
    "alpha": (3094,),
    "gamma": (3096,),
}
_ANGLES = {"lat_0", "lat_1", "lat_2", "lon_0", "alpha", "gamma"}  # PROJ takes them in degrees
_ESRI_WKT = re.compile(r"ESRI PE String = ([^|]*)")


class Projection:
    """Places an image's outlines on the globe.

    Attributes
    ----------
    decimals : int
        How many decimal places a coordinate needs.
    mirrors : bool
        Whether rings come out wound the other way.
    """

    def __init__(self, metadata: Metadata, shape: tuple[int, ...]) -> None:
        self._name = metadata.name
        if (place := Georeference.of(metadata)) is None:
            raise InputError(
                f"{self._name} has no grid on the map, at most control points; warp it, as with "
                "gdalwarp, or pass its pixels as an array for GeoJSON in pixels."
            )
        try:
            crs = _crs(place)
            self._transformer = pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
            unit = crs.axis_info[0].unit_conversion_factor
        except (pyproj.exceptions.ProjError, LookupError, TypeError) as error:
            raise InputError(
                f"Cannot tell where on Earth {self._name} lies; assign it an EPSG code, as with "
                "gdal_edit -a_srs, or pass its pixels as an array for GeoJSON in pixels."
            ) from error
        stated = place.radians if crs.is_geographic else place.meters
        self._place = place._replace(matrix=place.matrix * (stated or unit) / unit)
        self._measure(*shape)

    def place(self, rings: Rings) -> Rings:
        """The rings in longitude and latitude, with points added where a side becomes a curve."""
        rings = rings.densified(self._step)
        points = self._to_degrees(rings.points)
        if not np.isfinite(points).all():
            raise self._off_the_globe()
        return rings._replace(points=points)

    def cut_at_antimeridian(self, rings: Rings) -> Iterator[tuple[int, dict[str, Any]]]:
        """The number and geometry of each placed polygon that crosses it or reaches a pole."""
        longitudes, latitudes = rings.points.T
        needs_cut = np.append(np.abs(np.diff(longitudes)) >= 180, False) | _is_pole(latitudes)
        needs_cut[rings.starts[1:] - 1] = False
        counts = np.add.reduceat(needs_cut, rings.starts[rings.shells[:-1]])
        for polygon in np.flatnonzero(counts).tolist():
            shell, *holes = map(_enclosed, rings.of(polygon))
            grid = 10.0**-self.decimals
            whole = shapely.difference(shell, shapely.union_all(holes)) if holes else shell
            whole = shapely.orient_polygons(shapely.set_precision(whole, grid))
            yield polygon, shapely.geometry.mapping(whole)

    def _to_degrees(self, pixels: NDArray) -> NDArray[np.float64]:
        longitudes, latitudes = self._transformer.transform(*self._place.to_map(*pixels.T))
        with np.errstate(invalid="ignore"):  # a grid may run from 0 to 360, or overhang a pole
            longitudes = np.where(np.abs(longitudes) > 180 + 1e-9, _wrapped(longitudes), longitudes)
        return np.column_stack([longitudes, latitudes.clip(-90, 90)])

    def _measure(self, height: int, width: int) -> None:
        """Set `decimals`, `mirrors` and the longest side that stays straight, from samples."""
        shares = (np.arange(_SAMPLES) + 0.4) / _SAMPLES
        samples = np.stack(np.meshgrid(shares * width, shares * height), -1).reshape(-1, 2)
        origins = self._to_degrees(samples)

        def moved(x: float, y: float) -> NDArray:
            with np.errstate(invalid="ignore"):
                return _wrapped(self._to_degrees(samples + np.array([x, y])) - origins)

        jacobians = np.stack([moved(0.1, 0), moved(0, 0.1)], -1) * 10
        usable = np.isfinite(jacobians).all((1, 2))
        usable[usable] = np.linalg.det(jacobians[usable]) != 0
        if not usable.any():
            raise self._off_the_globe()
        samples, origins, jacobians = samples[usable], origins[usable], jacobians[usable]
        self.mirrors = bool(np.median(np.linalg.det(jacobians)) < 0)
        degrees = np.linalg.svd(jacobians, compute_uv=False).min() * _PRECISION
        self.decimals = min(max(math.ceil(-math.log10(degrees)), _FEWEST_DECIMALS), _MOST_DECIMALS)
        # A side's middle strays by an eighth of its length squared, times the second derivative.
        bends = [moved(x, y) + moved(-x, -y) for x, y in ((1, 0), (0, 1), (1, 1))]
        bend = np.nan_to_num(np.abs(np.linalg.solve(jacobians, np.stack(bends, -1)))).max()
        step = math.sqrt(8 * _PRECISION / max(bend, 1e-12))
        self._step = max(1, int(min(step, _LONGEST_SIDE, max(height, width) / 4)))

    def _off_the_globe(self) -> InputError:
        return InputError(
            f"Some labelled pixels of {self._name} lie off the globe; check its coordinate system, "
            "or leave them out with a mask or nodata."
        )


def _wrapped(degrees: NDArray) -> NDArray:
    return degrees - 360 * np.rint(degrees / 360)


def _is_pole(latitudes: NDArray) -> NDArray[np.bool_]:
    return np.abs(latitudes) > 90 - 1e-9


def _enclosed(ring: NDArray) -> Any:
    """The area within a ring, in parts that each lie between -180 and 180 degrees."""
    nearest = np.abs(ring[:-1, 1]).argmax()  # the point nearest to a pole
    ring = np.roll(ring[:-1], -nearest, axis=0)
    pole = math.copysign(90, ring[0, 1])
    # Where the pole is one point, its longitude means nothing.
    meets_pole = _is_pole(ring[:, 1]).sum() == 1
    ring = ring[1:] if meets_pole else np.vstack([ring, ring[:1]])
    ring[:, 0] = np.unwrap(ring[:, 0], period=360)
    if meets_pole or abs(ring[-1, 0] - ring[0, 0]) > 180:
        ring = np.vstack([ring, (ring[-1, 0], pole), (ring[0, 0], pole)])
    area = shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False)
    turns = range(round(ring[:, 0].min() / 360), round(ring[:, 0].max() / 360) + 1)
    laps = [shapely.affinity.translate(area, -360 * turn) for turn in turns]
    parts = shapely.get_parts(shapely.intersection(laps, shapely.box(-180, -90, 180, 90)))
    return shapely.union_all(parts[shapely.area(parts) > 0], grid_size=1e-12)


def _crs(place: Georeference) -> pyproj.CRS:
    """The coordinate reference system that a GeoTIFF's keys name or spell out."""
    if code := place.code(Key.GEOGRAPHIC_CRS if place.is_geographic else Key.PROJECTED_CRS):
        return pyproj.CRS.from_epsg(code)
    if wkt := _ESRI_WKT.search(place.citations):
        return pyproj.CRS.from_wkt(wkt[1])
    crs = base = _geographic_crs(place)
    if not place.is_geographic:
        crs = ProjectedCRS(_conversion(place, base), geodetic_crs=base)
    if shift := place.keys.get(Key.TO_WGS84):
        return BoundCRS(crs, "EPSG:4326", ToWGS84Transformation(base, *shift))
    return crs


def _geographic_crs(place: Georeference) -> pyproj.CRS:
    if code := place.code(Key.GEOGRAPHIC_CRS):
        return pyproj.CRS.from_epsg(code)
    if code := place.code(Key.DATUM):
        return GeographicCRS(datum=Datum.from_epsg(code))
    if code := place.code(Key.ELLIPSOID):
        ellipsoid = Ellipsoid.from_epsg(code)
        major, minor = ellipsoid.semi_major_metre, ellipsoid.semi_minor_metre
    elif Key.SEMI_MAJOR_AXIS in place.keys:
        major, minor = place.axes
    else:
        raise LookupError("no ellipsoid")
    meridian = (place.number(Key.PRIME_MERIDIAN_LONGITUDE) or 0) * place.radians
    if code := place.code(Key.PRIME_MERIDIAN):
        known = PrimeMeridian.from_epsg(code)
        meridian = known.longitude * float(known.unit_conversion_factor)
    return pyproj.CRS(proj="longlat", a=major, b=minor, pm=math.degrees(meridian))


def _conversion(place: Georeference, base: pyproj.CRS) -> Any:
    if code := place.code(Key.PROJECTION):
        return CoordinateOperation.from_epsg(code)
    method = place.keys[Key.METHOD]
    name = _METHODS[method]
    stated = ((word, place.number(*keys)) for word, keys in _PARAMETERS.items())
    values: dict[str, float] = {word: value for word, value in stated if value is not None}
    values |= {word: values.get(word, 0) * (place.meters or 1) for word in ("x_0", "y_0")}
    unit = (
        place.radians
        if Key.ANGULAR_UNIT in place.keys
        else base.axis_info[0].unit_conversion_factor
    )
    values |= {word: round(math.degrees(values[word] * unit), 11) for word in _ANGLES & set(values)}
    if name in ("merc", "eqc", "cea") and "lat_1" in values:
        values["lat_ts"] = values.pop("lat_1")
    elif name.startswith("omerc"):
        values["lonc"] = values.pop("lon_0")
    elif method == _ONE_PARALLEL_CONIC:
        values["lat_1"] = values["lat_0"]
    elif method == _POLAR_STEREOGRAPHIC and abs(values["lat_0"]) != 90:
        values["lat_ts"], values["lat_0"] = values["lat_0"], math.copysign(90, values["lat_0"])
    words = " ".join(f"+{word}={value!r}" for word, value in values.items())
    return pyproj.CRS(f"+proj={name} {words}").coordinate_operation
