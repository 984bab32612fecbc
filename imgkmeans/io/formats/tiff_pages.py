"""What a TIFF page's tags and samples mean."""

import html
import math
import re
from collections.abc import Callable
from functools import partial
from typing import Any
from xml.etree import ElementTree

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from imgkmeans.imaging.depth import full_scale, straight_alpha, stretch, to_depth
from imgkmeans.io.formats.exif import UNITS_PER_INCH
from imgkmeans.io.metadata import UNKNOWN, Length, calibration
from imgkmeans.io.profiles import cmyk_to_srgb, lab_to_srgb

_COLOR_SAMPLES = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.CIELAB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)

# GDAL takes floats within this relative distance for equal.
_TOLERANCE = 4 * float(np.finfo(np.float32).eps)
# A tag within this share of a type's largest float means that float, written with too few digits.
_NEAR_LARGEST = 0.01

# Pixel scale, tie points, transformation, the three GeoKey tags and rational polynomials.
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
# Microscopes' codes for resolution units, beyond those of the standard.
_SMALL_UNITS = {4: "mm", 5: "µm"}

SegmentShape = tuple[int, int, int, int]  # depth, height, width, samples


# --- Samples to colours and alpha ---


def interpret(samples: NDArray, page: Any) -> tuple[NDArray, tuple[int, bool]]:
    """Return the pixels, colour first and alpha last, with `Request.source`'s ``channels``.

    Samples that need no change are returned themselves.
    """
    if page.photometric not in _COLOR_SAMPLES or samples.dtype.kind not in "buif":
        raise ValueError("it holds raw sensor data or samples that are not real numbers")
    count = _COLOR_SAMPLES[page.photometric]
    samples = _at_full_range(samples, page)
    stored = samples[..., :count]
    colors = _to_gray_or_rgb(stored, page)
    extras = list(range(count, samples.shape[-1]))
    alpha = _alpha_sample(page, count) if samples.shape[-1] == page.samplesperpixel else None
    if alpha is not None:
        extras.sort(key=lambda sample: sample == alpha)
    if colors is not stored or extras != sorted(extras):
        samples = np.concatenate([colors, to_depth(samples[..., extras], colors.dtype)], axis=-1)
    if alpha is not None and EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        samples = straight_alpha(samples)
    is_color = colors.shape[-1] == 3 or len(extras) == (alpha is not None)
    return samples, (colors.shape[-1] if is_color else 0, alpha is not None)


def _alpha_sample(page: Any, color_samples: int) -> int | None:
    if not page.extrasamples:  # OpenCV, for one, leaves the tag out
        return 3 if (color_samples, page.samplesperpixel) == (3, 4) else None
    first = page.samplesperpixel - len(page.extrasamples)
    kinds = enumerate(page.extrasamples, first)
    return next((sample for sample, kind in kinds if kind != EXTRASAMPLE.UNSPECIFIED), None)


def _at_full_range(samples: NDArray, page: Any) -> NDArray:
    """Spread odd bit depths over 8 or 16 bits. Indices and deep grey keep their numbers."""
    bits = page.bitspersample
    if page.photometric == PHOTOMETRIC.PALETTE or not isinstance(bits, int):
        return samples
    if bits < 8 or (8 < bits < 16 and page.photometric == PHOTOMETRIC.RGB):
        return stretch(samples.view(np.uint8) if bits == 1 else samples, (1 << bits) - 1)
    return samples


def _to_gray_or_rgb(stored: NDArray, page: Any) -> NDArray:
    match page.photometric:
        case PHOTOMETRIC.MINISWHITE if stored.dtype.kind == "u":
            return (1 << max(page.bitspersample, 8)) - 1 - stored
        case PHOTOMETRIC.PALETTE:
            return _palette(page.colormap).take(stored[..., 0], axis=0)
        case PHOTOMETRIC.SEPARATED:
            return cmyk_to_srgb(stored, page.tags.valueof("InterColorProfile"))
        case PHOTOMETRIC.CIELAB:
            lab = stored.view(f"i{stored.itemsize}") / np.float32(256 ** (stored.itemsize - 1))
            lab[..., 0] = stored[..., 0] * (100 / full_scale(stored.dtype))
            return lab_to_srgb(lab, stored.dtype)
        case PHOTOMETRIC.YCBCR if not _is_converted_by_jpeg(page):
            centered = to_depth(stored, np.float32) - np.array([0, 128, 128], np.float32) / 255
            return to_depth(centered @ _YCBCR_TO_RGB, stored.dtype)
    return stored


def _is_converted_by_jpeg(page: Any) -> bool:
    is_jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    return is_jpeg and page.planarconfig == PLANARCONFIG.CONTIG


def _palette(colormap: NDArray[np.uint16]) -> NDArray:
    """The entries, in 8 bits if they were: programs scale those by 257, by 256 or not at all."""
    entries = colormap.T
    if entries.max() < 256:
        return entries.astype(np.uint8)
    if not (entries % 257).any() or not (entries % 256).any():
        return (entries >> 8).astype(np.uint8)
    return entries


# --- GDAL's value for missing pixels ---


def _stated_nodata(page: Any) -> float | None:
    """Return the tag's number, in any C library's spelling; None if it holds none."""
    text = str(page.tags.valueof("GDAL_NODATA", "")).strip().lower().replace(",", ".")
    if re.search(r"nan|#ind", text):
        return math.nan
    try:
        return float(re.sub(r"1\.#inf.*", "inf", text))
    except ValueError:
        return None


def _fill_value(page: Any) -> float:
    """Return what a tile or strip that was never written holds."""
    value = _stated_nodata(page) or 0
    if page.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return page.dtype.type(value)
    if page.dtype.kind not in "ui" or math.isnan(value):
        return 0
    limits = np.iinfo(page.dtype)
    return round(min(max(value, limits.min), limits.max))


def unify_nodata(samples: NDArray, page: Any) -> float | None:
    """Return the value of missing samples.

    The tag is decimal text, often rounded, so floats that are near enough count. Should they
    differ among themselves, they are made equal in place.
    """
    value = _stated_nodata(page)
    if samples.dtype.kind != "f" or not value or not math.isfinite(value):
        return value
    low, high = _matching_range(value, samples.dtype)
    missing = samples >= low
    missing &= samples <= high
    if not missing.any():
        return value
    found = samples[np.unravel_index(missing.argmax(), missing.shape)]
    np.copyto(samples, found, where=missing)
    return float(found)


def _matching_range(value: float, dtype: np.dtype) -> NDArray:
    """The lowest and the highest float that count as the tag's value."""
    size, largest = abs(value), float(np.finfo(dtype).max)
    if abs(size / largest - 1) < _NEAR_LARGEST and dtype.itemsize > 2:
        ends = largest * (1 - _NEAR_LARGEST), largest
    elif dtype.itemsize == 2:  # float16 cannot hold -9999, which writers round up or down
        step = 2.0 ** (math.frexp(size)[1] - 11)
        ends = math.floor(size / step) * step, math.ceil(size / step) * step
    else:
        ends = size * (1 - _TOLERANCE), size * (1 + _TOLERANCE)
    with np.errstate(over="ignore"):
        return np.sort(np.copysign(ends, value)).astype(dtype)


# --- Resolution, georeferencing and voxel size ---


def placement(series: Any, volume: bool) -> dict[str, Any]:
    """Return the resolution, georeferencing and voxel size, as `Metadata` names them."""
    page = series.keyframe
    facts: dict[str, Any] = {
        "georeferencing": tuple(_as_extratag(page.tags[c]) for c in GEO_TAGS if c in page.tags)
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
    stated = _ome_pixels(series).attrib
    names = (f"PhysicalSize{axis}" for axis in "ZYX")
    return [(float(stated.get(name) or 0), stated.get(f"{name}Unit", "µm")) for name in names]


def _ome_pixels(series: Any) -> ElementTree.Element:
    """The element of the OME-XML that describes a series, or an empty one."""
    file = series.parent
    images = ElementTree.fromstring(file.ome_metadata).findall(".//{*}Pixels")
    if not images:
        return ElementTree.Element("Pixels")
    return images[file.series.index(series) if len(images) == len(file.series) else 0]


def stated_names(series: Any) -> list[str]:
    """Return the channels' names, as OME, ImageJ or GDAL state them."""
    file, page = series.parent, series.keyframe
    if file.is_ome:
        return [channel.get("Name", "") for channel in _ome_pixels(series).findall("{*}Channel")]
    if file.is_imagej and "C" in series.axes:
        # ImageJ labels each plane. Labels name the channels if they repeat in every slice.
        labels = [label.partition("\n")[0] for label in file.imagej_metadata.get("Labels", ())]
        count = series.shape[series.axes.index("C")]
        return labels[:count] if labels[count:] == labels[:-count] else []
    try:
        items = ElementTree.fromstring(page.tags.valueof("GDAL_METADATA", ""))
    except ElementTree.ParseError:
        return []
    described = items.findall("Item[@role='description']")
    names = {item.get("sample"): item.text or "" for item in described}
    # GDAL escapes the text twice.
    return [html.unescape(names.get(str(band), "")) for band in range(page.samplesperpixel)]


def _unescaped(text: str) -> str:
    """Decode the escapes in which ImageJ writes characters beyond ASCII."""
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text)


# --- Decoding tiles and strips as libtiff and GDAL do, where tifffile differs ---


def prepare(series: Any) -> None:
    """Set up a series' key pages, before any of its pixels are read."""
    _prepare_page(series.keyframe)
    if series.dataoffset is None:  # otherwise it is one run of bytes, whose pages need no parsing
        for page in series:
            if page is not None and page.keyframe is page and page is not series.keyframe:
                _prepare_page(page)


def _prepare_page(page: Any) -> None:
    if page.dtype is None:
        return
    page.nodata = _fill_value(page)
    if 0 in page.dataoffsets:  # a sparse file's lone strip, which tifffile would seek at 0
        page.is_contiguous = False
    if page.compression == COMPRESSION.LERC and page.predictor == 1:
        page.decode = partial(_decode_segment, page.decode, partial(_decode_lerc, page))
    elif page.compression == COMPRESSION.JPEG and _has_plain_bands(page):
        page.decode = partial(_decode_segment, page.decode, partial(_decode_jpeg, page))


def _decode_segment(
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


def _decode_jpeg(page: Any, data: bytes, shape: SegmentShape) -> NDArray:
    space = "RGB" if shape[-1] == 3 else "GRAYSCALE"
    pixels = imagecodecs.jpeg8_decode(
        data, tables=page.jpegtables, colorspace=space, outcolorspace=space
    )
    return np.atleast_3d(pixels)[None]


def _decode_lerc(page: Any, data: bytes, shape: SegmentShape) -> NDArray:
    """Decode a LERC segment, whose mask stands for NaN, or for an alpha that is on or off."""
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
