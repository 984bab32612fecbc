"""TIFF: the tags that place an image on paper, on the Earth or under a microscope."""

from typing import Any
from xml.etree import ElementTree

import numpy as np

from imgkmeans.io.decoders.exif import UNITS_PER_INCH

# Pixel scale, tie points, transformation, the three GeoKey tags and rational polynomials.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)


def placement(series: Any, volume: bool) -> dict[str, Any]:
    """Return the resolution, georeferencing and voxel size, as `Metadata` names them."""
    page = series.keyframe
    facts: dict[str, Any] = {
        "georeferencing": tuple(_as_extratag(page.tags[c]) for c in _GEO_TAGS if c in page.tags)
    }
    across, down = _resolution(page, "XResolution"), _resolution(page, "YResolution")
    if scale := UNITS_PER_INCH.get(page.resolutionunit):
        facts["dpi"] = (across * scale, down * scale) if min(across, down) > 1 else None
    spacing, unit = _voxel_size(series.parent, across, down) if volume else ((), "")
    if spacing and all(0 < size < np.inf for size in spacing):
        facts.update(spacing=spacing, spacing_unit=unit)
    return facts


def nodata(page: Any) -> float | None:
    """Return GDAL's value for missing pixels."""
    text = page.tags.valueof("GDAL_NODATA", "").strip()
    return float(text.replace(",", ".")) if text else None


def _as_extratag(tag: Any) -> tuple[Any, ...]:
    if isinstance(tag.value, str):
        return tag.code, "s", 0, tag.value.encode(), True
    return tag.code, int(tag.dtype), tag.count, tuple(np.ravel(tag.value).tolist()), True


def _resolution(page: Any, name: str) -> float:
    above, below = page.tags.valueof(name, (0, 1))[:2]
    return above / below if below else 0.0


def _voxel_size(file: Any, across: float, down: float) -> tuple[tuple[float, ...], str]:
    if file.is_ome:
        pixels = ElementTree.fromstring(file.ome_metadata).find(".//{*}Pixels")
        stated = {} if pixels is None else pixels.attrib
        units = {stated.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"}
        if len(units) == 1:
            return tuple(float(stated.get(f"PhysicalSize{axis}", 0)) for axis in "ZYX"), units.pop()
    imagej = file.imagej_metadata or {}
    if "spacing" in imagej and across and down:
        return (abs(float(imagej["spacing"])), 1 / down, 1 / across), imagej.get("unit", "pixel")
    return (), ""
