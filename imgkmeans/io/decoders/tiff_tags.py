"""TIFF: the tags that place an image on paper, on the Earth or under a microscope."""

import re
from typing import Any
from xml.etree import ElementTree

import numpy as np

from imgkmeans.io.calibration import UNKNOWN, Length, calibration
from imgkmeans.io.decoders.exif import UNITS_PER_INCH

# Pixel scale, tie points, transformation, the three GeoKey tags and rational polynomials.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
# Resolution units beyond the standard's, which no printer uses.
_SMALL_UNITS = {4: "mm", 5: "µm"}


def placement(series: Any, volume: bool) -> dict[str, Any]:
    """Return the resolution, georeferencing and voxel size, as `Metadata` names them."""
    page = series.keyframe
    facts: dict[str, Any] = {
        "georeferencing": tuple(_as_extratag(page.tags[c]) for c in _GEO_TAGS if c in page.tags)
    }
    across, down = _resolution(page, "XResolution"), _resolution(page, "YResolution")
    if scale := UNITS_PER_INCH.get(page.resolutionunit):
        facts["dpi"] = (across * scale, down * scale) if min(across, down) > 1 else None
    depth, height, width = _voxel_size(series, across, down)
    return facts | calibration(depth if volume else UNKNOWN, height, width)


def _as_extratag(tag: Any) -> tuple[Any, ...]:
    if isinstance(tag.value, str):
        return tag.code, "s", 0, tag.value.encode(), True
    return tag.code, int(tag.dtype), tag.count, tuple(np.ravel(tag.value).tolist()), True


def _resolution(page: Any, name: str) -> float:
    above, below = page.tags.valueof(name, (0, 1))[:2]
    return above / below if below else 0.0


def _voxel_size(series: Any, across: float, down: float) -> list[Length]:
    """The depth, height and width that a microscope's software states."""
    file, page = series.parent, series.keyframe
    if file.is_ome:
        return _ome_voxel_size(series)
    if page.is_svs and (microns := re.search(r"\bMPP *= *(\d*\.?\d+)", page.description)):
        return [UNKNOWN, *[(float(microns[1]), "µm")] * 2]
    height, width = (1 / each if each else 0 for each in (down, across))
    imagej = file.imagej_metadata or {}
    if "unit" in imagej or "spacing" in imagej:
        # ImageJ leaves out a step of 1, and the units that equal the width's.
        units = (imagej.get(f"{axis}unit", imagej.get("unit", "")) for axis in ("z", "y", ""))
        sizes = imagej.get("spacing", 1), height or 1, width or 1
        return [(size, _unescaped(str(unit))) for size, unit in zip(sizes, units, strict=True)]
    if unit := _SMALL_UNITS.get(page.resolutionunit):
        return [UNKNOWN, (height, unit), (width, unit)]
    return [UNKNOWN] * 3


def _ome_voxel_size(series: Any) -> list[Length]:
    file = series.parent
    images = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")
    if not images:
        return [UNKNOWN] * 3
    stated = images[file.series.index(series) if len(images) == len(file.series) else 0].attrib
    names = (f"PhysicalSize{axis}" for axis in "ZYX")
    return [(float(stated.get(name) or 0), stated.get(f"{name}Unit", "µm")) for name in names]


def _unescaped(text: str) -> str:
    """ImageJ writes a character beyond ASCII as Java does."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)
