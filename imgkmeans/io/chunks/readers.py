"""Reading regions of Dask and Zarr arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.io.chunks.tiling import Region
from imgkmeans.io.decoders import explained
from imgkmeans.io.decoders.request import Request
from imgkmeans.io.layout import Layout, Shape, as_real_array, find_channels
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Source

_CHANNEL_NAMES = "c", "channel", "channels", "band", "bands", "rgb"


class Reader(Protocol):
    """Something picklable that gives any (depth, height, width) region as a `Source`."""

    @property
    def layout(self) -> Layout:
        """The whole image's shape and axes, as its owner holds them."""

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
    are_bands: bool = False

    @classmethod
    def of(cls, array: Any, request: Request) -> "ArrayReader":
        """Take an array's axes by the names that a Zarr store gives them, or by the options."""
        names: Sequence[str | None] = getattr(getattr(array, "metadata", 0), "dimension_names", ())
        if not hasattr(array, "shape"):
            array, names = _largest_level(array, request.name)
        as_real_array(np.empty(0, array.dtype), "an image")
        names = [str(name).lower() for name in names or ()]
        by_name = request.channel_axis == "auto" and names[-2:] == ["y", "x"]
        if by_name:
            channel = next((at for at, name in enumerate(names) if name in _CHANNEL_NAMES), None)
        else:
            channel = find_channels(array.shape, request.channel_axis)
        axes = _spatial_axes(array.shape, channel, request, drop_single=by_name)
        kept = [(place, size) for place, size in zip(axes, array.shape, strict=True)]
        kept = [(place, size) for place, size in kept if isinstance(place, int)]
        places = [place for place, _ in kept]
        shape = tuple(size for place, size in kept if place != 3)
        layout = Layout(shape, places.index(3) if 3 in places else None, request.bgr, array.dtype)
        is_rgb = channel is None or (array.shape[channel], array.dtype) == (3, np.uint8)
        return cls(array, axes, layout, request, are_bands=by_name and not is_rgb)

    @property
    def channels(self) -> int:
        """How many samples a pixel has."""
        return self.array.shape[self.axes.index(3)] if 3 in self.axes else 1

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
        request = self.request
        pixels = block if self.layout.has_depth else block[0]
        source = Source.from_array(pixels, -1, request.bgr, Metadata(request.name, request.format))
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


def _largest_level(group: Any, name: str) -> tuple[Any, list[str]]:
    """The full-resolution array of an OME-Zarr image, and the names of its axes."""
    try:
        scales = group.attrs.get("ome", group.attrs)["multiscales"][0]
        array = group[scales["datasets"][0]["path"]]
    except (KeyError, IndexError):
        raise InputError(
            f"{name} is a Zarr group but no OME-Zarr image; give one of the arrays in it."
        ) from None
    axes = scales.get("axes", "tczyx")
    return array, [axis["name"] if isinstance(axis, dict) else axis for axis in axes]
