"""TIFF, through tifffile: which pages and axes are frames, and which are bands.

`tiff_pages` interprets the tags and samples of each page. In tifffile's names of axes, Y and X are
rows and columns, Z is slices, T is time, S is a page's samples and C is channels in separate pages.
"""

import math
import re
from dataclasses import replace
from io import BytesIO
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from tifffile import TIFF, TiffFile, imwrite

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.codec import Request, as_decoding_errors, upright
from imgkmeans.io.formats import tiff_pages, tiff_stripping
from imgkmeans.io.metadata import Metadata, channel_names, is_associated_image
from imgkmeans.io.source import Source, find_channels

# tifffile only logs that it lost pages, and carries on with the rest.
_LOST_PAGES = re.compile(r"invalid (page )?offset|corrupted (tag list|file)|missing \d+ frames")
# The padding of tiles up to this many pixels is too little to count against the limit.
_ORDINARY_TILE = 2048**2
# The kinds of JPEG, JPEG 2000, JPEG XR and JPEG XL, and WebP.
_LOSSY_COMPRESSIONS = {6, 7, 22610, 33003, 33005, 34712, 34892, 34934, 50001, 50002, 52546}

_CLASSIC_LIMIT = 2**32 - 2**25  # bytes of pixels, above which a file must be a BigTIFF
_IMAGEJ_UNITS = {"µm": "um", "in": "inch"}
_NIL_UUID = "00000000-0000-0000-0000-000000000000"  # tifffile's own holds the time and MAC address

strip = tiff_stripping.strip


# --- Series: tifffile's groups of like pages ---


def all_images(file: TiffFile) -> list[Any]:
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


# --- Reading ---


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a TIFF file. Thumbnails, overviews and masks are not among its images."""
    with as_decoding_errors(request.name, "TIFF") as messages, _open(stream) as file:
        if not file.series or any(map(_LOST_PAGES.search, messages)):
            raise ValueError("pages are missing")
        images = all_images(file)
        if request.frame is None:
            images = main_images(images)
        if len(images) == 1 and _has_stated_axes(images[0], request):
            return _with_stated_axes(images[0], request)
        return _with_own_axes(file, images, request)


def has_frames(stream: IO[bytes]) -> bool:
    """Whether the file holds a stack of images."""
    with as_decoding_errors("the file", "TIFF"), _open(stream) as file:
        first, *others = all_images(file)
        return bool(others or set(first.axes) - set("YXCS"))


def is_lossy(stream: IO[bytes]) -> bool:
    """Whether the first page's compression may change its values."""
    with as_decoding_errors("the file", "TIFF"), _open(stream) as file:
        return file.pages.first.compression in _LOSSY_COMPRESSIONS


def _open(stream: IO[bytes]) -> TiffFile:
    return TiffFile(stream, name="image.tif")


def _has_stated_axes(series: Any, request: Request) -> bool:
    """Whether the caller's ``channel_axis`` overrules the file's own axes.

    Many programs store bands as plain pages, or slices as channels.
    """
    axes = dimensions(series)[0]
    if request.channel_axis == "auto" or len(axes) == 2 or "S" in axes:
        return False
    return request.channel_axis is not None or "C" in axes


def _with_stated_axes(series: Any, request: Request) -> Source:
    axis = find_channels(series.shape, request.channel_axis)
    channels = 1 if axis is None else series.shape[axis]
    _check_and_prepare([series], request, series.size // channels, channels)
    kept = [at for at, length in enumerate(series.shape) if length > 1 or series.axes[at] in "YX"]
    samples = series.asarray().reshape([series.shape[at] for at in kept])
    nodata = tiff_pages.unify_nodata(samples, series.keyframe)
    request = request._replace(channel_axis=kept.index(axis) if axis in kept else None)
    source = request.array_source(samples)
    is_volume = source.layout.has_depth and (axis is None or "Z" in series.axes)
    stated = tiff_pages.stated_names(series) if axis == series.axes.find("C") else ()
    metadata = source.metadata._replace(
        channel_names=channel_names(stated, channels, request.bgr),
        **tiff_pages.placement(series, is_volume),
    )
    gray = int(source.pixels.shape[-1] == 1)
    return replace(source, color_channels=gray, has_alpha=False, metadata=metadata, nodata=nodata)


def _with_own_axes(file: TiffFile, images: list[Any], request: Request) -> Source:
    if request.frame is None:
        first = images[0]
        if len(images) > 1:
            request.check_alike([_page_kind(s) for s in images for _ in range(frame_count(s))])
        _check_and_prepare(
            images, request, sum(size(series)[0] for series in images), size(first)[1]
        )
        _check_one_depth_axis(first, request, 1)
        parts = [_to_canonical_axes(series.asarray(), series.axes) for series in images]
        samples = np.concatenate(parts) if len(parts) > 1 else parts[0]
    else:
        ends = np.cumsum([frame_count(series) for series in images])
        number = request.frames(ends[-1])[0]
        at = ends.searchsorted(number, "right")
        first = images[at]
        _check_one_depth_axis(first, request, 2)
        samples = _read_frame(first, int(number - ends[at]) + frame_count(first), request)
    mask = _stored_mask(file, samples.shape[:3], request)
    return source_of(samples, first, request, len(samples) > 1, mask)


def source_of(
    samples: NDArray, series: Any, request: Request, has_depth: bool, mask: NDArray[np.bool_] | None
) -> Source:
    """Interpret decoded (depth, height, width, samples), or a block of them, by their tags."""
    page = series.keyframe
    orientation = int(page.tags.valueof("Orientation", 1))
    nodata = tiff_pages.unify_nodata(samples, page)
    pixels, channels = tiff_pages.interpret(samples, page)
    if nodata is not None and pixels is not samples:
        present = (np.any if channels[0] else np.all)(samples != nodata, axis=-1)
        mask, nodata = present if mask is None else mask & present, None
    stated = tiff_pages.stated_names(series) if pixels is samples else ()
    source = request.source(
        pixels,
        orientation=orientation,
        channels=channels,
        profile=page.tags.valueof("InterColorProfile"),
        channel_names=channel_names(stated, pixels.shape[-1]),
        is_time_series=has_depth and depth_axes(series) == "T",
        **tiff_pages.placement(series, volume=has_depth and depth_axes(series)[-1:] == "Z"),
    )
    if mask is not None:
        mask = upright(mask[..., None], orientation)[..., 0]
    return replace(source, mask=mask, nodata=nodata)


def _check_and_prepare(images: list[Any], request: Request, pixels: int, channels: int) -> None:
    """Check the pixels to be read against the size limit, and prepare the series' decoders."""
    request.check_size(pixels, channels)
    for series in images:
        page = series.keyframe
        if (tile := page.tiledepth * page.tilelength * page.tilewidth) > _ORDINARY_TILE:
            request.check_tile(tile, page.shaped[-1])
            padded = math.prod(page.chunks) * math.prod(page.chunked)
            request.check_size(pixels * padded // page.size, channels)
        tiff_pages.prepare(series)


def _page_kind(series: Any) -> tuple[object, ...]:
    """What must be equal for pages to form one stack."""
    page = series.keyframe
    colormap = None if page.colormap is None else page.colormap.tobytes()
    return series.size // frame_count(series), page.shape, page.dtype, page.photometric, colormap


def _check_one_depth_axis(series: Any, request: Request, allowed: int) -> None:
    if len(depth_axes(series)) > allowed:
        raise InputError(
            f"{request.name} has the axes {series.axes}, too many for one volume; pick a step "
            "along the first with frame (--frame), or name the bands' axis with channel_axis."
        )


def _read_frame(series: Any, number: int, request: Request) -> NDArray:
    """Read one frame: only its own pages if they are consecutive, and otherwise the series."""
    count, (axes, shape), (pixels, channels) = frame_count(series), dimensions(series), size(series)
    pages, remainder = divmod(len(series), count)
    if count > 1 and not remainder and axes[0] == depth_axes(series)[0]:
        _check_and_prepare([series], request, pixels // count, channels)
        own = series.parent.asarray(key=range(number * pages, (number + 1) * pages), series=series)
        return _to_canonical_axes(own.reshape(shape[1:]), axes[1:])
    _check_and_prepare([series], request, pixels, channels)
    return np.split(_to_canonical_axes(series.asarray(), series.axes), count)[number]


def _to_canonical_axes(array: NDArray, axes: str) -> NDArray:
    """Bring named axes into (depth, height, width, channels)."""
    places = [{"Y": 1, "X": 2, "C": 3, "S": 3}.get(axis, 0) for axis in axes]
    shape = [1, 1, 1, 1]
    for place, length in zip(places, array.shape, strict=True):
        shape[place] *= length
    return array.transpose(np.argsort(places, kind="stable")).reshape(shape)


def _stored_mask(
    file: TiffFile, shape: tuple[int, ...], request: Request
) -> NDArray[np.bool_] | None:
    """Read the page in which GDAL marks the valid pixels, if there is one."""
    for series in file.series:
        if series.keyframe.is_mask and (1, *series.shape) == shape:
            _check_and_prepare([series], request, series.size, 1)
            return series.asarray()[None] != 0
    return None


# --- Writing ---


def encode(pixels: NDArray, metadata: Metadata, **meaning: Any) -> bytes:
    """Encode (pages, height, width, channels) pixels, described as for `tiff_options`."""
    options = tiff_options(pixels.shape, pixels.dtype, metadata, **meaning)
    imwrite(stream := BytesIO(), pixels.reshape(options["shape"]), **options)
    return stream.getvalue()


def encode_indexed(
    indices: NDArray[np.uint8], rgba: NDArray[np.uint8], metadata: Metadata
) -> bytes:
    """Encode (pages, height, width) indices into opaque entries."""
    return encode(indices[..., None], metadata, rgb=rgba[:, :3])


def tiff_options(
    shape: tuple[int, ...],
    dtype: np.dtype,
    metadata: Metadata,
    *,
    color: bool = True,
    rgb: NDArray[np.uint8] | None = None,
    lookup: NDArray[np.uint8] | None = None,
    nodata: float | None = None,
) -> dict[str, Any]:
    """Return ``tifffile.imwrite``'s keywords for (pages, height, width, channels) pixels.

    The channels are indices if ``rgb`` is given, grey or RGB with or without alpha if ``color``,
    and otherwise plain bands. A ``lookup`` is a colour table for grey values: GDAL and ImageJ show
    it, while readers that would turn indices into colours still give the numbers.
    """
    pages, _, _, channels = shape
    axes = "Z" * (pages > 1) + "YX" + "S" * (channels > 1)
    options: dict[str, Any] = {
        "shape": tuple(size for axis, size in zip("ZYXS", shape, strict=True) if axis in axes),
        "dtype": dtype,
        "photometric": "rgb" if color and channels > 2 else "minisblack",
        "planarconfig": "contig" if channels > 1 else None,
        "extrasamples": ["unassalpha"] if color and channels in (2, 4) else None,
        "extratags": list(metadata.georeferencing),
        "iccprofile": metadata.profile,
        "metadata": {"axes": axes},
        "compression": "zlib",
        "bigtiff": math.prod(shape) * dtype.itemsize > _CLASSIC_LIMIT,
        "software": False,
    }
    if rgb is not None:
        options.update(photometric="palette", colormap=_colormap(rgb))
    if lookup is not None:
        table = _colormap(lookup).ravel()
        options["extratags"].append((TIFF.TAGS["ColorMap"], "H", table.size, table, False))
    if nodata is not None:
        options["extratags"].append((TIFF.TAGS["GDAL_NODATA"], "s", 0, str(nodata), True))
    if metadata.dpi:
        options.update(resolution=metadata.dpi, resolutionunit="inch")
    if metadata.pixel_size:
        options.update(_calibrated(options, metadata, *metadata.pixel_size))
    return options


def _colormap(rgb: NDArray[np.uint8]) -> NDArray[np.uint16]:
    return np.pad(to_depth(rgb, np.uint16).T, [(0, 0), (0, 256 - len(rgb))])


def _calibrated(
    options: dict[str, Any], metadata: Metadata, height: float, width: float
) -> dict[str, Any]:
    """State the voxel size as ImageJ does, or as OME does where ImageJ cannot hold the image."""
    axes, dtype = options["metadata"]["axes"], options["dtype"]
    step, unit = metadata.plane_step if "Z" in axes else None, metadata.unit
    is_rgb = options["photometric"] == "rgb" and not options["extrasamples"] and dtype == np.uint8
    has_type = is_rgb if "S" in axes else dtype.char in "BHf"
    if has_type and not options["bigtiff"] and all(1e-6 < side < 1e6 for side in (height, width)):
        word = _IMAGEJ_UNITS.get(unit) or re.sub(r"[^ -~]", lambda c: f"\\u{ord(c[0]):04X}", unit)
        # ImageJ takes slices without a stated step to be one unit apart; frames have none.
        stated = {"axes": axes, "spacing": step} if step else {"axes": axes.replace("Z", "T")}
        return {
            "imagej": True,
            "resolution": (1 / width, 1 / height),
            "resolutionunit": {"cm": "centimeter", "in": "inch"}.get(unit, "none"),
            "metadata": stated | {"unit": word},
        }
    stated = {"axes": axes, "UUID": _NIL_UUID}
    for axis, side in zip("ZYX", (step, height, width), strict=True):
        if side:
            stated |= {f"PhysicalSize{axis}": side, f"PhysicalSize{axis}Unit": unit}
    return {"ome": True, "metadata": stated}
