"""Encoding label maps, whose pixel values are the labels, and soft memberships."""

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.capacity import check_shape, refusal
from imgkmeans.io.encoders.npy import encode_npy
from imgkmeans.io.formats import LABEL_FORMATS, MEMBERSHIP_FORMATS, check_format
from imgkmeans.io.metadata import NO_METADATA, Metadata

# Steps by this part of the colour wheel keep any few consecutive hues far apart.
GOLDEN_TURN = 0.381966


def encode_labels(
    labels: NDArray, format: str, metadata: Metadata = NO_METADATA, gray: bool = False
) -> bytes:
    """Encode (height, width) or (depth, height, width) labels in a type that holds them all.

    Up to 255 labels make an indexed PNG in distinct colours, unless ``gray`` asks for plain
    numbers.
    """
    check_format(format, LABEL_FORMATS, "labels")
    if format == "npy":
        return encode_npy(labels)
    planes = labels.reshape(-1, *labels.shape[-2:])
    metadata = metadata._replace(profile=None)
    if format == "json":
        from imgkmeans.io.encoders.coco import encode_coco

        return encode_coco(planes, metadata)
    highest = int(labels.max())
    planes = planes.astype(np.min_scalar_type(highest))
    if format == "tiff":
        from imgkmeans.io.encoders.tiff import encode_tiff

        return encode_tiff(planes[..., None], metadata, nodata=0)

    from imgkmeans.io.encoders.png import encode_indexed_png, encode_png

    check_shape(planes.shape, format, metadata)
    if planes.itemsize > 2:
        raise refusal(format, f"labels up to {highest:,}", "TIFF or .npy")
    if gray or highest > 255:
        return encode_png(planes[..., None], metadata, smooth=False)
    # A full palette makes the file 8-bit, the only indexed depth that every data loader takes.
    rgba = np.full((256, 4), 255, np.uint8)
    rgba[:, :3] = label_colors(255)
    return encode_indexed_png(planes, rgba, metadata, thorough=False)


def label_colors(count: int) -> NDArray[np.uint8]:
    """Return black for label 0, then well-separated RGB colours for labels 1 to ``count``."""
    steps = np.arange(-1, count)[:, None]
    hue = (0.58 + steps * GOLDEN_TURN) % 1
    saturation = np.array([0.75, 0.5, 0.9])[steps // 5 % 3]
    brightness = np.array([0.95, 0.7])[steps // 8 % 2]
    pure = np.clip(np.abs((6 * hue + [0, 4, 2]) % 6 - 3) - 1, 0, 1)
    colors = np.rint(255 * brightness * (1 - saturation * (1 - pure))).astype(np.uint8)
    colors[0] = 0
    return colors


def encode_memberships(
    memberships: NDArray, format: str, metadata: Metadata = NO_METADATA
) -> bytes:
    """Encode ([depth,] height, width, classes) shares as float32, a band per class."""
    check_format(format, MEMBERSHIP_FORMATS, "memberships")
    memberships = memberships.astype(np.float32, copy=False)
    if format == "npy":
        return encode_npy(memberships)
    from imgkmeans.io.encoders.tiff import encode_tiff

    pages = memberships.reshape(-1, *memberships.shape[-3:])
    return encode_tiff(pages, metadata._replace(profile=None), color=False, nodata=np.nan)
