"""TIFF: which pages and axes are frames, and which are bands."""

import math
import re
from dataclasses import replace
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.io.decoders import tiff_tags
from imgkmeans.io.decoders.chatter import quietly
from imgkmeans.io.decoders.request import Request, upright
from imgkmeans.io.decoders.tiff_samples import interpret
from imgkmeans.io.layout import find_channels
from imgkmeans.io.source import Source

# tifffile only logs that it lost pages, and carries on with the rest.
_LOST_PAGES = re.compile(r"invalid (page )?offset|corrupted (tag list|file)|missing \d+ frames")


def decode(stream: IO[bytes], request: Request) -> Source:
    """Decode a TIFF file. Thumbnails, overviews and masks are not among its images."""
    with quietly() as messages, tifffile.TiffFile(stream, name="image.tif") as file:
        images = [s for s in file.series if not (s.keyframe.is_reduced or s.keyframe.is_mask)]
        if not file.series or any(map(_LOST_PAGES.search, messages)):
            raise ValueError("pages are missing")
        images = images or file.series
        if len(images) == 1 and _is_overruled(images[0], request):
            return _with_stated_axes(images[0], request)
        return _with_own_axes(file, images, request)


def _is_overruled(series: Any, request: Request) -> bool:
    """Many programs store bands as plain pages, or slices as channels; the caller may say so."""
    if request.channel_axis == "auto" or series.ndim == 2 or "S" in series.axes:
        return False
    return request.channel_axis is not None or "C" in series.axes


def _with_stated_axes(series: Any, request: Request) -> Source:
    axis = find_channels(series.shape, request.channel_axis)
    request.check_size(series.size // (1 if axis is None else series.shape[axis]))
    source = request.array_source(series.asarray())
    metadata = source.metadata._replace(**tiff_tags.placement(series, volume=axis is None))
    nodata = tiff_tags.nodata(series.keyframe)
    gray = int(source.pixels.shape[-1] == 1)
    return replace(source, color_channels=gray, has_alpha=False, metadata=metadata, nodata=nodata)


def _with_own_axes(file: tifffile.TiffFile, images: list[Any], request: Request) -> Source:
    everything = [(series, number) for series in images for number in range(_frame_count(series))]
    chosen = [everything[number] for number in request.frames(len(everything))]
    request.check_alike([_description(series) for series, _ in chosen])
    first = chosen[0][0]
    if request.frame is None:
        request.check_size(sum(_pixel_count(series) for series in images))
        _check_one_depth_axis(first, request, 1)
        parts = [_arrange(series.asarray(), series.axes) for series in images]
        samples = np.concatenate(parts) if len(parts) > 1 else parts[0]
    else:
        _check_one_depth_axis(first, request, 2)
        samples = _read_frame(*chosen[0], request)
    return source_of(samples, first, request, _stored_mask(file, samples.shape[:3]))


def source_of(
    samples: NDArray, series: Any, request: Request, mask: NDArray[np.bool_] | None = None
) -> Source:
    """Give decoded (depth, height, width, samples), or a block of them, their tags' meaning."""
    page = series.keyframe
    orientation = int(page.tags.valueof("Orientation", 1))
    nodata = tiff_tags.nodata(page)
    pixels, channels = interpret(samples, page)
    if nodata is not None and pixels is not samples:
        present = (samples != nodata).any(axis=-1)
        mask, nodata = present if mask is None else mask & present, None
    source = request.source(
        pixels,
        orientation=orientation,
        channels=channels,
        profile=page.tags.valueof("InterColorProfile"),
        **tiff_tags.placement(series, volume=_depth_axes(series.axes)[-1:] == "Z"),
    )
    if mask is not None:
        mask = upright(mask[..., None], orientation)[..., 0]
    return replace(source, mask=mask, nodata=nodata)


def _depth_axes(axes: str) -> str:
    """The axes that are neither rows, columns nor bands: slices, time points, plain pages."""
    return "".join(axis for axis in axes if axis not in "YXCS")


def _frame_count(series: Any) -> int:
    axes = _depth_axes(series.axes)
    return series.shape[series.axes.index(axes[0])] if axes else 1


def _pixel_count(series: Any) -> int:
    sizes = zip(series.axes, series.shape, strict=True)
    return math.prod(size for axis, size in sizes if axis not in "CS")


def _description(series: Any) -> tuple[object, ...]:
    """What must be equal for pages to form one stack."""
    page = series.keyframe
    colormap = None if page.colormap is None else page.colormap.tobytes()
    return series.size // _frame_count(series), page.shape, page.dtype, page.photometric, colormap


def _check_one_depth_axis(series: Any, request: Request, allowed: int) -> None:
    if len(_depth_axes(series.axes)) > allowed:
        raise InputError(
            f"{request.name} has the axes {series.axes}, too many for one volume; pick a step "
            "along the first with frame (--frame), or name the bands' axis with channel_axis."
        )


def _read_frame(series: Any, number: int, request: Request) -> NDArray:
    """Read only the frame's own pages, where they lie together."""
    count, axes = _frame_count(series), series.axes
    pages, remainder = divmod(len(series), count)
    if count > 1 and not remainder and axes[0] == _depth_axes(axes)[0]:
        request.check_size(_pixel_count(series) // count)
        own = series.parent.asarray(key=range(number * pages, (number + 1) * pages), series=series)
        return _arrange(own.reshape(series.shape[1:]), axes[1:])
    request.check_size(_pixel_count(series))
    return np.split(_arrange(series.asarray(), axes), count)[number]


def _arrange(array: NDArray, axes: str) -> NDArray:
    """Bring named axes into (depth, height, width, channels)."""
    places = [{"Y": 1, "X": 2, "C": 3, "S": 3}.get(axis, 0) for axis in axes]
    shape = [1, 1, 1, 1]
    for place, size in zip(places, array.shape, strict=True):
        shape[place] *= size
    return array.transpose(np.argsort(places, kind="stable")).reshape(shape)


def _stored_mask(file: tifffile.TiffFile, shape: tuple[int, ...]) -> NDArray[np.bool_] | None:
    """GDAL stores which pixels are valid as a page of its own."""
    for series in file.series:
        if series.keyframe.is_mask and (1, *series.shape) == shape:
            return series.asarray()[None] != 0
    return None
