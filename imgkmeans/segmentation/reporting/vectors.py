"""A flat label map as GeoJSON, as SVG, or as its part of a COCO data set."""

import json
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import MissingExtraError
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.imaging.outlines.rings import trace_outlines
from imgkmeans.io.labels.encoding import Legend, label_colors
from imgkmeans.io.source import Source
from imgkmeans.io.vectors import coco, geojson, svg
from imgkmeans.segmentation.reporting.painting import is_rgb8, shown_means
from imgkmeans.segmentation.reporting.table import band_columns, hex_colors, sum_labels
from imgkmeans.segmentation.reporting.units import Calibration

if TYPE_CHECKING:
    from imgkmeans.io.vectors.wgs84 import Projection


def to_geojson(
    source: Source, labels: NDArray, legend: Legend, tolerance: float, stains: Source | None
) -> Iterator[bytes]:
    """A feature for each connected component.

    A GIS reads the plain properties, which are named as the table's columns. QuPath reads only
    ``objectType``, ``name``, ``classification`` and ``measurements``, so the numbers are given
    twice. It also fails on a ``color`` that is text, which is why ours is ``mean_color``.
    """
    projection, calibration = _projection(source), Calibration.of(source)
    components = find_components(labels)
    numbers, pixels = components.paint(), components.sizes
    sums = sum_labels(source, numbers, pixels)
    means = np.rint(sums.means()).astype(np.uint8) if is_rgb8(source) else sums.means()
    measured = {"area": pixels[1:]}
    if calibration.unit:
        measured["physical_area"] = calibration.areas(pixels, sums.areas)[1:]
    if not is_rgb8(source):
        measured |= band_columns("intensity_mean", means, source)
    if stains:
        amounts = sum_labels(stains, numbers, pixels).means()
        measured |= band_columns("intensity_mean", amounts, stains)
    names, classifications = _classes_as_json(legend.class_names())

    def properties(polygons: NDArray[np.intp]) -> dict[str, Any]:
        own = components.values[polygons + 1]
        classes = np.zeros_like(own) if legend.category else own - 1
        measurements = {name: column[polygons] for name, column in measured.items()}
        columns: dict[str, Any] = {"label": own, **measurements}
        if legend.names:
            columns["name"] = names[classes]
        if calibration.unit:
            columns["area_unit"] = calibration.unit
        if source.kind == "rgb":
            columns["mean_color"] = hex_colors(means[polygons] / source.apparent_white)
        if legend.category:  # QuPath's annotations, the default, are too slow for many cells
            columns["objectType"] = "detection"
        return columns | {"classification": classifications[classes], "measurements": measurements}

    return geojson.encode(trace_outlines(labels, tolerance, components), properties, projection)


def to_svg(
    source: Source, labels: NDArray, legend: Legend, tolerance: float, box: svg.ViewBox | None
) -> Iterator[bytes]:
    """Each label in its mean colour, with a layer for each class."""
    colors, pixels = shown_means(source, labels, legend.highest)
    present = (1 + np.flatnonzero(pixels[1:])).tolist()
    if legend.category:
        layers = [svg.Layer(legend.class_names()[0], present)]
    else:
        names = legend.names
        layers = [svg.Layer(names[at - 1] if names else f"label {at}", [at]) for at in present]
    return svg.encode(labels, to_rgba(colors), layers, tolerance, box)


def to_annotations(
    labels: NDArray, legend: Legend, tolerance: float, min_size: int
) -> dict[str, list]:
    """An image's ``shape``, and its COCO ``categories`` and ``annotations``."""
    if legend.category:
        shapes = coco.shapes(labels, tolerance)
    else:
        components = find_components(labels)
        classes = components.values.tolist()
        shapes = ((classes[at], shape) for at, shape in coco.shapes(components.paint(), tolerance))
    kept = ((label, shape) for label, shape in shapes if shape["area"] >= min_size)
    return {
        "shape": list(labels.shape),
        "categories": coco.categories(legend),
        "annotations": [coco.annotation(label, legend, shape) for label, shape in kept],
    }


def _classes_as_json(names: Sequence[str]) -> tuple[NDArray[np.bytes_], NDArray[np.bytes_]]:
    """Each class's name, and its classification, which QuPath refuses if it has no colour."""
    quoted = list(map(json.dumps, names))
    pairs = zip(quoted, label_colors(len(names))[1:].tolist(), strict=True)
    classifications = [f'{{"name":{name},"color":[{r},{g},{b}]}}' for name, (r, g, b) in pairs]
    return np.array(quoted, bytes), np.array(classifications, bytes)


def _projection(source: Source) -> "Projection | None":
    if not source.metadata.georeferencing:
        return None
    if not all(map(find_spec, ("pyproj", "shapely"))):
        raise MissingExtraError(
            f"GeoJSON of {source.metadata.name}, which is georeferenced, needs pyproj and Shapely; "
            "run pip install 'imgkmeans[geo]'."
        )
    from imgkmeans.io.vectors.wgs84 import Projection

    return Projection(source.metadata, source.layout.shape[-2:])
