"""What GeoTIFF tags say of where pixels lie and how large they are (OGC GeoTIFF 1.1)."""

import re
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.metadata import Metadata

_SCALE, _TIE_POINTS, _MATRIX, _DIRECTORY, _NUMBERS, _TEXT = 33550, 33922, 34264, 34735, 34736, 34737
_SENSOR_MODEL = 50844
_GEOGRAPHIC_MODEL, _PIXEL_IS_POINT = 2, 2
_USER_DEFINED = 32767
_METERS = {9001: 1.0, 9002: 0.3048, 9003: 1200 / 3937, 9036: 1000.0}  # by a unit's EPSG code
_RADIANS = {9101: 1.0, 9105: np.pi / 200}  # likewise, for those that are not degrees
_WGS84_RADIUS, _WGS84_INVERSE_FLATTENING = 6378137.0, 298.257223563
_WEB_MERCATOR_CODES = 3857, 3785
_WEB_MERCATOR_NAMES = re.compile("(Pseudo|Web).Mercator|Mercator.Auxiliary.Sphere", re.I)


class Key(IntEnum):
    """GeoKeys, apart from a projection's parameters."""

    MODEL = 1024
    RASTER = 1025
    GEOGRAPHIC_CRS = 2048
    DATUM = 2050
    PRIME_MERIDIAN = 2051
    ANGULAR_UNIT = 2054
    ELLIPSOID = 2056
    SEMI_MAJOR_AXIS = 2057
    SEMI_MINOR_AXIS = 2058
    INVERSE_FLATTENING = 2059
    PRIME_MERIDIAN_LONGITUDE = 2061
    TO_WGS84 = 2062
    PROJECTED_CRS = 3072
    PROJECTION = 3074
    METHOD = 3075
    LINEAR_UNIT = 3076
    LINEAR_UNIT_SIZE = 3077


class Georeference(NamedTuple):
    """An affine map from pixels to a coordinate system, and the keys that describe that system."""

    matrix: NDArray[np.float64]  # (2, 3): takes (x, y, 1), from the image's top left corner
    keys: dict[int, Any]

    @classmethod
    def of(cls, metadata: Metadata) -> "Georeference | None":
        """Read the tags. None if they give no affine map, as when there are only control points."""
        tags = {code: value for code, _, _, value, _ in metadata.georeferencing}
        scale, tie, rows = (tags.get(code, ()) for code in (_SCALE, _TIE_POINTS, _MATRIX))
        if len(scale) >= 2 and len(tie) >= 6 and all(scale[:2]):
            across, down = scale[0], -abs(scale[1])  # as GDAL reads a scale of the wrong sign
            rows = across, 0, 0, tie[3] - tie[0] * across, 0, down, 0, tie[4] - tie[1] * down
        if len(rows) < 8:
            return None
        found = cls(np.array(rows[:8], float).reshape(2, 4)[:, [0, 1, 3]], _keys(tags))
        if not np.isfinite(found.matrix).all() or not found._determinant:
            return None
        if found.keys.get(Key.RASTER) == _PIXEL_IS_POINT:
            found.matrix[:, 2] = found.to_map(-0.5, -0.5)
        return found

    def to_map(self, x: Any, y: Any) -> tuple[Any, Any]:
        """The coordinates of places in the image. The first pixel's centre is (0.5, 0.5)."""
        (a, b, c), (d, e, f) = self.matrix
        return a * x + b * y + c, d * x + e * y + f

    def code(self, key: Key) -> int | None:
        """A key's EPSG code, unless the file spells the thing out itself."""
        value = self.keys.get(key)
        return value if isinstance(value, int) and 0 < value < _USER_DEFINED else None

    def number(self, *keys: int) -> float | None:
        """The value of the first of these keys that has one."""
        return next(
            (float(v[0]) for key in keys if isinstance(v := self.keys.get(key), tuple)), None
        )

    @property
    def citations(self) -> str:
        """All the text among the keys."""
        return "|".join(value for value in self.keys.values() if isinstance(value, str))

    @property
    def is_geographic(self) -> bool:
        """Whether the coordinates are longitude and latitude."""
        return self.keys.get(Key.MODEL) == _GEOGRAPHIC_MODEL

    @property
    def meters(self) -> float | None:
        """The length of a projected system's unit, if the keys state it."""
        return _METERS.get(self.code(Key.LINEAR_UNIT) or 0) or self.number(Key.LINEAR_UNIT_SIZE)

    @property
    def radians(self) -> float:
        """The size of a geographic system's unit."""
        return _RADIANS.get(self.code(Key.ANGULAR_UNIT) or 0, np.pi / 180)

    @property
    def pixel_area_varies(self) -> bool:
        """Whether a pixel's area depends on its latitude, so that `pixel_areas` must be asked."""
        is_web_mercator = self.code(Key.PROJECTED_CRS) in _WEB_MERCATOR_CODES
        return (
            self.is_geographic
            or is_web_mercator
            or bool(_WEB_MERCATOR_NAMES.search(self.citations))
        )

    def pixel_area(self) -> float | None:
        """A pixel's square metres on a projected map, or None if the unit is unknown."""
        meters = self.meters
        if meters is None and self.code(Key.PROJECTED_CRS):
            meters = _meters_by_code(self.keys[Key.PROJECTED_CRS])
        return None if meters is None else abs(self._determinant) * meters**2

    def pixel_areas(self, rows: range, columns: range) -> NDArray[np.float64]:
        """Each pixel's square metres on the ellipsoid, for a geographic grid or Web Mercator."""
        is_rotated = self.matrix[1, 0] != 0
        x, y = np.array(columns if is_rotated else [0]), np.array(rows)[:, None]
        north = self.to_map(x + 0.5, y + 0.5)[1]
        if self.is_geographic:
            latitude, steradians = north * self.radians, self.radians**2
        else:
            latitude = np.arctan(np.sinh(north / _WGS84_RADIUS))
            steradians = np.cos(latitude) / _WGS84_RADIUS**2
        major, minor = self.axes
        curvature = (1 - (1 - (minor / major) ** 2) * np.sin(latitude) ** 2) ** 2 / minor**2
        areas = abs(self._determinant) * steradians * np.cos(latitude).clip(0) / curvature
        return np.broadcast_to(areas, (len(rows), len(columns)))

    @property
    def _determinant(self) -> float:
        (a, b, _), (d, e, _) = self.matrix
        return float(a * e - b * d)

    @property
    def axes(self) -> tuple[float, float]:
        """The ellipsoid's radii in metres; if unstated WGS 84's, to which all datums are close."""
        major, inverse = self.number(Key.SEMI_MAJOR_AXIS), self.number(Key.INVERSE_FLATTENING)
        if not major:
            major, inverse = _WGS84_RADIUS, _WGS84_INVERSE_FLATTENING
        minor = major - major / inverse if inverse else self.number(Key.SEMI_MINOR_AXIS)
        return major, minor or major


def reframed_tags(
    metadata: Metadata, corner: tuple[float, float], steps: tuple[float, float]
) -> tuple[tuple[Any, ...], ...]:
    """The tags of an image whose top left is an old `corner`, and whose pixels span old `steps`.

    A sensor's model (RPCs) is dropped.
    """
    tags = {code: value for code, _, _, value, _ in metadata.georeferencing}
    origin, step = np.array(corner, float), np.array(steps)
    if _keys(tags).get(Key.RASTER) == _PIXEL_IS_POINT:  # places count from a pixel's centre
        origin += (step - 1) / 2
    moved = {code: np.array(tags.get(code, ()), float) for code in (_SCALE, _TIE_POINTS, _MATRIX)}
    if len(moved[_SCALE]) >= 2:
        moved[_SCALE][:2] *= step
    for tie in moved[_TIE_POINTS][: len(moved[_TIE_POINTS]) // 6 * 6].reshape(-1, 6):
        tie[:2] = (tie[:2] - origin) / step
    for row in moved[_MATRIX][: len(moved[_MATRIX]) // 4 * 4].reshape(-1, 4):
        row[3] += row[:2] @ origin
        row[:2] *= step
    return tuple(
        (code, kind, count, tuple(moved[code].tolist()) if code in moved else value, once)
        for code, kind, count, value, once in metadata.georeferencing
        if code != _SENSOR_MODEL
    )


def _keys(tags: dict[int, Any]) -> dict[int, Any]:
    """Each key's value: an integer, a tuple of floats, or text."""
    directory = [int(number) for number in tags.get(_DIRECTORY, ())]
    keys: dict[int, Any] = {}
    for at in range(4, len(directory) - 3, 4):
        key, tag, count, offset = directory[at : at + 4]
        if tag == 0:
            keys[key] = offset
        elif tag in (_NUMBERS, _TEXT) and (value := tags.get(tag, ())[offset : offset + count]):
            keys[key] = value.decode(errors="replace") if isinstance(value, bytes) else value
    return keys


def _meters_by_code(code: int) -> float | None:
    """GeoTIFF 1.1 lets a file leave the unit to its EPSG code, which only pyproj can look up."""
    try:
        import pyproj
    except ImportError:
        return None
    try:
        return pyproj.CRS.from_epsg(code).axis_info[0].unit_conversion_factor
    except pyproj.exceptions.CRSError:
        return None
