"""Reading regions of Dask and Zarr arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.window import Shape
from imgkmeans.io.chunks.stores import Axis, find_image
from imgkmeans.io.chunks.tiling import Region, check_bands
from imgkmeans.io.codec import Request, explained
from imgkmeans.io.metadata import UNKNOWN, Metadata, calibration
from imgkmeans.io.source import Layout, Source, as_real_array, find_channels

_CHANNEL_NAMES = "c", "channel", "channels", "band", "bands", "rgb"
_PICTURE_ENDINGS = ["c"], ["channel"], ["channels"], ["rgb"]  # these follow the rules for arrays
_PLANE_NAMES = {"y", "x", "lat", "lon", "latitude", "longitude", "row", "col", "height", "width"}


class Reader(Protocol):
    """Something picklable that gives any (depth, height, width) region as a `Source`."""

    @property
    def layout(self) -> Layout:
        """The whole image's shape and axes, as its owner holds them."""

    @property
    def channels(self) -> int:
        """How many samples a pixel has."""

    def read(self, region: Region) -> Source: ...


def whole_shape(layout: Layout) -> Shape:
    """An image's (depth, height, width)."""
    depth, height, width = (1, *layout.shape)[-3:]
    return depth, height, width


@dataclass(frozen=True)
class ArrayReader:
    """An array that is sliced on demand.

    Attributes
    ----------
    array : Dask or Zarr array
    axes : sequence
        For each of its axes, the place among depth, height, width and channels (0 to 3), or else a
        slice of one step.
    are_bands : bool
        Whether the channels are measurements, whatever their number.
    """

    array: Any
    axes: Sequence[int | slice]
    layout: Layout
    request: Request
    metadata: Metadata
    channels: int
    are_bands: bool = False

    @classmethod
    def of(cls, array: Any, request: Request) -> "ArrayReader":
        """Take an array's axes by the names that a Zarr store gives them, or by the options."""
        with explained(request.name, "Zarr"):
            array, stated, request = find_image(array, request)
        as_real_array(np.empty(0, array.dtype), "an image")
        if math.isnan(array.size):
            array = array.copy().compute_chunk_sizes()
        names = [axis.name for axis in stated]
        channel = next((at for at, name in enumerate(names) if name in _CHANNEL_NAMES), None)
        plane = [name for at, name in enumerate(names) if at != channel][-2:]
        by_name = request.channel_axis == "auto" and len(_PLANE_NAMES.intersection(plane)) == 2
        if not by_name:
            channel = find_channels(array.shape, request.channel_axis)
        axes = _spatial_axes(array.shape, channel, request, drop_single=by_name)
        kept = [(place, size) for place, size in zip(axes, array.shape, strict=True)]
        kept = [(place, size) for place, size in kept if isinstance(place, int)]
        places = [place for place, _ in kept]
        shape = tuple(size for place, size in kept if place != 3)
        layout = Layout(shape, places.index(3) if 3 in places else None, request.bgr, array.dtype)
        channels = 1 if channel is None else array.shape[channel]
        check_bands(request, math.prod(shape), channels)
        _check_chunks(array, channel, request)
        is_picture = (channels, array.dtype) == (3, np.uint8) or names[-1:] in _PICTURE_ENDINGS
        metadata = Metadata(request.name, request.format, **_calibration(stated, axes))
        return cls(array, axes, layout, request, metadata, channels, by_name and not is_picture)

    def select(self, region: Region) -> Any:
        """A region as (depth, height, width, channels); of a Dask array, still lazily."""
        wanted = *region, slice(None)
        block = self.array[tuple(wanted[at] if isinstance(at, int) else at for at in self.axes)]
        places = [at if isinstance(at, int) else -1 for at in self.axes]
        block = block.transpose(np.argsort(places, kind="stable").tolist())
        index = [0] * places.count(-1) + [slice(None) if at in places else None for at in range(4)]
        return block[tuple(index)]

    def read(self, region: Region) -> Source:
        with explained(self.request.name, "Zarr"):
            block = self.select(region)
        return self.source_of(np.asarray(block))

    def source_of(self, block: NDArray) -> Source:
        """Give what `select` selected its meaning."""
        pixels = block if self.layout.has_depth else block[0]
        source = Source.from_array(pixels, -1, self.request.bgr, self.metadata)
        if self.are_bands and block.shape[-1] > 1:
            return replace(source, color_channels=0, has_alpha=False)
        return source


def read_whole(array: Any, request: Request) -> Source:
    """All pixels of a Dask or Zarr array, which like a file is first held to the size limit."""
    reader = ArrayReader.of(array, request)
    request.check_size(math.prod(reader.layout.shape), reader.channels)
    region = tuple(slice(0, length) for length in whole_shape(reader.layout))
    return replace(reader.read(region), layout=reader.layout)


def _spatial_axes(
    shape: tuple[int, ...], channel: int | None, request: Request, drop_single: bool
) -> list[int | slice]:
    spatial = [axis for axis in range(len(shape)) if axis != channel]
    stacked = [axis for axis in spatial[:-2] if shape[axis] > 1 or not drop_single]
    axes: dict[int | None, int | slice] = dict.fromkeys(spatial[:-2], slice(0, 1))
    if request.frame is not None:
        frame = request.frames(shape[stacked[0]] if stacked else 1)
        axes |= dict.fromkeys(stacked[:1], slice(frame.start, frame.stop))
        del stacked[:1]
    if len(spatial) < 2 or len(stacked) > 1 or 0 in shape:
        raise InputError(
            f"An array of shape {shape} is no image or volume; give pixels along two or three "
            "axes besides any channels, or pick a step along the first with frame (--frame)."
        )
    axes |= dict.fromkeys(stacked, 0) | {spatial[-2]: 1, spatial[-1]: 2, channel: 3}
    return [axes[axis] for axis in range(len(shape))]


def _check_chunks(array: Any, channel: int | None, request: Request) -> None:
    if chunk := getattr(array, "chunksize", None) or getattr(array, "chunks", None):
        channels = 1 if channel is None else chunk[channel]
        request.check_tile(math.prod(chunk) // channels, channels)


def _calibration(stated: list[Axis], axes: list[int | slice]) -> dict[str, Any]:
    steps = {at: axis.step for axis, at in zip(stated, axes, strict=False) if isinstance(at, int)}
    return calibration(*(steps.get(at, UNKNOWN) for at in range(3)))
