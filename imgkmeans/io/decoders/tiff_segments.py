"""TIFF: decoding tiles and strips as libtiff and GDAL do, where tifffile differs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from imgkmeans.io.decoders import tiff_nodata

SegmentShape = tuple[int, int, int, int]  # depth, height, width, samples


def prepare(series: Any) -> None:
    """Set up a series' key pages, before any of its pixels are read."""
    _prepare(series.keyframe)
    if series.dataoffset is None:  # otherwise it is one run of bytes, whose pages need no parsing
        for page in series:
            if page is not None and page.keyframe is page and page is not series.keyframe:
                _prepare(page)


def _prepare(page: Any) -> None:
    if page.dtype is None:
        return
    page.nodata = tiff_nodata.fill_value(page)
    if 0 in page.dataoffsets:  # a sparse file's lone strip, which tifffile would seek at 0
        page.is_contiguous = False
    if page.compression == COMPRESSION.LERC and page.predictor == 1:
        page.decode = partial(_decode, page.decode, partial(_lerc, page))
    elif page.compression == COMPRESSION.JPEG and _has_plain_bands(page):
        page.decode = partial(_decode, page.decode, partial(_jpeg, page))


def _decode(
    original: Callable, pixels: Callable[..., NDArray], data: bytes | None, index: int, **_: Any
) -> tuple[Any, ...]:
    """Stand in for ``TiffPage.decode``, which still says where a segment goes."""
    _, position, shape = original(None, index)
    return None if data is None else pixels(data, shape), position, shape


def _has_plain_bands(page: Any) -> bool:
    """Whether libjpeg, left to guess, would convert the bands from YCbCr, or fail."""
    if page.planarconfig == PLANARCONFIG.SEPARATE:
        return page.samplesperpixel > 1
    return page.samplesperpixel == 3 and page.photometric < PHOTOMETRIC.RGB and not page.is_jfif


def _jpeg(page: Any, data: bytes, shape: SegmentShape) -> NDArray:
    space = "RGB" if shape[-1] == 3 else "GRAYSCALE"
    pixels = imagecodecs.jpeg8_decode(
        data, tables=page.jpegtables, colorspace=space, outcolorspace=space
    )
    return np.atleast_3d(pixels)[None]


def _lerc(page: Any, data: bytes, shape: SegmentShape) -> NDArray:
    """LERC keeps a mask in place of NaN, and of an alpha that is all or nothing."""
    values, valid = imagecodecs.lerc_decode(data, masks=True)
    if valid is not None and valid.ndim == 3:  # bands with masks of their own lie apart
        values, valid = np.moveaxis(values, 0, -1), np.moveaxis(valid, 0, -1)
    stored = page.dtype.newbyteorder(page.parent.byteorder)
    values = np.atleast_3d(values).view(stored)
    valid = np.ones_like(values[..., :1], bool) if valid is None else np.atleast_3d(valid)
    if values.shape[-1] == shape[-1] - 1:
        values = np.dstack([values, valid * np.uint8(255)])
    elif stored.kind == "f":
        np.copyto(values, np.nan, where=~valid)
    return values.reshape(1, -1, *shape[2:])
