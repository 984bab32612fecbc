"""TIFF: which of a file's series are its images, and how large they are."""

import math
from typing import Any

import tifffile

from imgkmeans.io.slides import is_associated_image


def all_images(file: tifffile.TiffFile) -> list[Any]:
    """The series that are neither overviews nor masks."""
    images = [s for s in file.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
    return images or list(file.series)


def main_images(images: list[Any]) -> list[Any]:
    """Leave out a slide's thumbnail, label and macro photo: named so, or in strips beside tiles."""
    largest = max(images, key=lambda series: series.keyframe.size).keyframe

    def is_associated(series: Any) -> bool:
        in_strips = largest.is_tiled and not series.keyframe.is_tiled
        is_smaller = _area(series.keyframe) < _area(largest)
        return is_smaller and (in_strips or is_associated_image(series.name))

    return [series for series in images if not is_associated(series)]


def dimensions(series: Any) -> tuple[str, tuple[int, ...]]:
    """The axes and their lengths, without those of length one, except rows and columns."""
    pairs = zip(series.axes, series.shape, strict=True)
    axes, shape = zip(*(pair for pair in pairs if pair[1] != 1 or pair[0] in "YX"), strict=True)
    return "".join(axes), shape


def depth_axes(series: Any) -> str:
    """The axes that are neither rows, columns nor bands: slices, time points, plain pages."""
    return "".join(axis for axis in dimensions(series)[0] if axis not in "YXCS")


def frame_count(series: Any) -> int:
    """The length of the first depth axis."""
    axes, shape = dimensions(series)
    return shape[axes.index(depth[0])] if (depth := depth_axes(series)) else 1


def size(series: Any) -> tuple[int, int]:
    """How many pixels there are, and how many samples each has."""
    sizes = list(zip(series.axes, series.shape, strict=True))
    pixels = math.prod(length for axis, length in sizes if axis not in "CS")
    return pixels, math.prod(length for axis, length in sizes if axis in "CS")


def _area(page: Any) -> int:
    return page.imagelength * page.imagewidth
