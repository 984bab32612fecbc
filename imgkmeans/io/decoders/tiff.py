"""TIFF: which pages and axes are frames, and which are bands."""

import math
import re
from dataclasses import replace
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.io.decoders import tiff_nodata, tiff_segments, tiff_tags
from imgkmeans.io.decoders.chatter import quietly
from imgkmeans.io.decoders.request import Request, upright
from imgkmeans.io.decoders.tiff_samples import interpret
from imgkmeans.io.decoders.tiff_series import (
    all_images,
    depth_axes,
    dimensions,
    frame_count,
    main_images,
    size,
)
from imgkmeans.io.layout import find_channels
from imgkmeans.io.source import Source

# tifffile only logs that it lost pages, and carries on with the rest.
_LOST_PAGES = re.compile(r"invalid (page )?offset|corrupted (tag list|file)|missing \d+ frames")
# The padding of tiles up to this many pixels is too little to count against the limit.
_ORDINARY_TILE = 2048**2


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a TIFF file. Thumbnails, overviews and masks are not among its images."""
    with quietly() as messages, tifffile.TiffFile(stream, name="image.tif") as file:
        if not file.series or any(map(_LOST_PAGES.search, messages)):
            raise ValueError("pages are missing")
        images = all_images(file)
        if request.frame is None:
            images = main_images(images)
        if len(images) == 1 and _is_overruled(images[0], request):
            return _with_stated_axes(images[0], request)
        return _with_own_axes(file, images, request)


def _is_overruled(series: Any, request: Request) -> bool:
    """Many programs store bands as plain pages, or slices as channels; the caller may say so."""
    axes = dimensions(series)[0]
    if request.channel_axis == "auto" or len(axes) == 2 or "S" in axes:
        return False
    return request.channel_axis is not None or "C" in axes


def _with_stated_axes(series: Any, request: Request) -> Source:
    axis = find_channels(series.shape, request.channel_axis)
    channels = 1 if axis is None else series.shape[axis]
    _admit([series], request, series.size // channels, channels)
    kept = [at for at, length in enumerate(series.shape) if length > 1 or series.axes[at] in "YX"]
    samples = series.asarray().reshape([series.shape[at] for at in kept])
    nodata = tiff_nodata.settle(samples, series.keyframe)
    request = request._replace(channel_axis=kept.index(axis) if axis in kept else None)
    source = request.array_source(samples)
    is_volume = source.layout.has_depth and (axis is None or "Z" in series.axes)
    metadata = source.metadata._replace(**tiff_tags.placement(series, is_volume))
    gray = int(source.pixels.shape[-1] == 1)
    return replace(source, color_channels=gray, has_alpha=False, metadata=metadata, nodata=nodata)


def _with_own_axes(file: tifffile.TiffFile, images: list[Any], request: Request) -> Source:
    if request.frame is None:
        first = images[0]
        if len(images) > 1:
            request.check_alike([_description(s) for s in images for _ in range(frame_count(s))])
        _admit(images, request, sum(size(series)[0] for series in images), size(first)[1])
        _check_one_depth_axis(first, request, 1)
        parts = [_arrange(series.asarray(), series.axes) for series in images]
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
    """Give decoded (depth, height, width, samples), or a block of them, their tags' meaning."""
    page = series.keyframe
    orientation = int(page.tags.valueof("Orientation", 1))
    nodata = tiff_nodata.settle(samples, page)
    pixels, channels = interpret(samples, page)
    if nodata is not None and pixels is not samples:
        present = (np.any if channels[0] else np.all)(samples != nodata, axis=-1)
        mask, nodata = present if mask is None else mask & present, None
    source = request.source(
        pixels,
        orientation=orientation,
        channels=channels,
        profile=page.tags.valueof("InterColorProfile"),
        **tiff_tags.placement(series, volume=has_depth and depth_axes(series)[-1:] == "Z"),
    )
    if mask is not None:
        mask = upright(mask[..., None], orientation)[..., 0]
    return replace(source, mask=mask, nodata=nodata)


def _admit(images: list[Any], request: Request, pixels: int, channels: int) -> None:
    """Hold what is to be read of some series to the size limit, and make them ready for it."""
    request.check_size(pixels, channels)
    for series in images:
        page = series.keyframe
        if (tile := page.tiledepth * page.tilelength * page.tilewidth) > _ORDINARY_TILE:
            request.check_tile(tile, page.shaped[-1])
            padded = math.prod(page.chunks) * math.prod(page.chunked)
            request.check_size(pixels * padded // page.size, channels)
        tiff_segments.prepare(series)


def _description(series: Any) -> tuple[object, ...]:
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
    """Read only the frame's own pages, where they lie together."""
    count, (axes, shape), (pixels, channels) = frame_count(series), dimensions(series), size(series)
    pages, remainder = divmod(len(series), count)
    if count > 1 and not remainder and axes[0] == depth_axes(series)[0]:
        _admit([series], request, pixels // count, channels)
        own = series.parent.asarray(key=range(number * pages, (number + 1) * pages), series=series)
        return _arrange(own.reshape(shape[1:]), axes[1:])
    _admit([series], request, pixels, channels)
    return np.split(_arrange(series.asarray(), series.axes), count)[number]


def _arrange(array: NDArray, axes: str) -> NDArray:
    """Bring named axes into (depth, height, width, channels)."""
    places = [{"Y": 1, "X": 2, "C": 3, "S": 3}.get(axis, 0) for axis in axes]
    shape = [1, 1, 1, 1]
    for place, length in zip(places, array.shape, strict=True):
        shape[place] *= length
    return array.transpose(np.argsort(places, kind="stable")).reshape(shape)


def _stored_mask(
    file: tifffile.TiffFile, shape: tuple[int, ...], request: Request
) -> NDArray[np.bool_] | None:
    """GDAL stores which pixels are valid as a page of its own."""
    for series in file.series:
        if series.keyframe.is_mask and (1, *series.shape) == shape:
            _admit([series], request, series.size, 1)
            return series.asarray()[None] != 0
    return None
