"""A flat label map as GeoJSON, as SVG, or as its part of a COCO data set."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import MissingExtraError
from imgkmeans.imaging.components import find_components
from imgkmeans.imaging.depth import cast, to_rgba
from imgkmeans.imaging.labels import count_labels, label_sums
from imgkmeans.imaging.outlines.rings import trace_outlines
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.source import Source
from imgkmeans.io.vectors import coco, geojson, svg
from imgkmeans.segmentation.reporting.table import hex_colors, numbered, sum_labels
from imgkmeans.segmentation.reporting.units import Calibration

if TYPE_CHECKING:
    from imgkmeans.io.vectors.wgs84 import Projection


class _Measures(NamedTuple):
    """Numbers by polygon, from which each block's properties are made when its turn comes."""

    labels: NDArray[np.int32]
    pixels: NDArray[np.int64]
    means: NDArray
    areas: NDArray[np.float64]


def to_geojson(source: Source, labels: NDArray[np.int32], tolerance: float) -> Iterator[bytes]:
    """A feature for each connected component, with properties named as the table's columns."""
    projection, calibration = _projection(source), Calibration.of(source)
    components = find_components(labels)
    sums = sum_labels(source, components.paint(), components.sizes)
    means = np.rint(sums.means()).astype(np.uint8) if _is_rgb8(source) else sums.means()
    areas = calibration.areas(components.sizes, sums.areas)[1:] if calibration.unit else sums.areas
    measures = _Measures(components.values[1:], components.sizes[1:], means, areas)
    outlines = trace_outlines(labels, tolerance, components)
    return geojson.encode(outlines, partial(_properties, source, calibration, measures), projection)


def to_svg(
    source: Source,
    labels: NDArray[np.int32],
    category: str | None,
    tolerance: float,
    box: svg.Box | None = None,
) -> Iterator[bytes]:
    """Each label in its mean colour: a layer for each, or one for all of a `category`."""
    pixels = count_labels(labels, labels.max() + 1)
    colors = source.pixels if _is_rgb8(source) else to_rgb8(source)
    means = label_sums(labels, len(pixels), colors[0])[:, :3] / pixels.clip(1)[:, None]
    rgba, present = to_rgba(cast(means, np.uint8)), (1 + np.flatnonzero(pixels[1:])).tolist()
    if category:
        layers = [svg.Layer(category, present)]
    else:
        layers = [svg.Layer(f"label {label}", [label]) for label in present]
    return svg.encode(labels, rgba, layers, tolerance, box)


def to_annotations(
    labels: NDArray[np.int32], count: int, category: str | None, tolerance: float
) -> dict[str, list]:
    """An image's ``shape``, and its COCO ``categories`` and ``annotations``.

    An annotation is a label of the one `category`, or else a connected component of a class.
    """
    if category:
        shapes = coco.shapes(labels, tolerance)
    else:
        components = find_components(labels)
        classes = components.values.tolist()
        shapes = ((classes[at], shape) for at, shape in coco.shapes(components.paint(), tolerance))
    return {
        "shape": list(labels.shape),
        "categories": coco.categories(range(1, count + 1), category),
        "annotations": [coco.annotation(label, category, shape) for label, shape in shapes],
    }


def _is_rgb8(source: Source) -> bool:
    """Whether the pixels are the picture as it is shown, so that a hex colour says it all."""
    return source.kind == "rgb" and source.pixels.dtype == np.uint8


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


def _properties(
    source: Source, calibration: Calibration, measures: _Measures, polygons: NDArray[np.intp]
) -> dict[str, NDArray | str]:
    pixels = measures.pixels[polygons]
    columns: dict[str, NDArray | str] = {"label": measures.labels[polygons], "area": pixels}
    if calibration.unit:
        columns |= {"physical_area": measures.areas[polygons], "area_unit": calibration.unit}
    means = measures.means[polygons]
    if not _is_rgb8(source):
        columns |= numbered("intensity_mean", means)
    if source.kind == "rgb":
        columns["color"] = hex_colors(means / source.apparent_white)
    return columns
