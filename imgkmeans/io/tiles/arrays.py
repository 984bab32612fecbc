"""Dask and Zarr arrays: their axes as OME-Zarr or xarray name them, reading, and writing."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import ExistingFileError, InputError, OptionError
from imgkmeans.io.codec import Request, as_decoding_errors
from imgkmeans.io.files import Destination, adding_to, atomic_folder
from imgkmeans.io.metadata import (
    UNKNOWN,
    Metadata,
    calibration,
    channel_names,
    is_associated_image,
    unit_name,
)
from imgkmeans.io.source import Layout, Source, as_real_array, find_channels
from imgkmeans.io.tiles import computed
from imgkmeans.io.tiles.image import Paint, Region, Tile, TileValues, Tiling, check_bands

ZARR_SIDE = 512  # pixels; it divides the side of a tile, so no two workers write to one chunk

_CHANNEL_NAMES = "c", "channel", "channels", "band", "bands", "rgb"
# If the last axis has one of these names, its channels may be colour and alpha, as in any array.
_PICTURE_ENDINGS = ["c"], ["channel"], ["channels"], ["rgb"]
_PLANE_NAMES = {"y", "x", "lat", "lon", "latitude", "longitude", "row", "col", "height", "width"}


class Axis(NamedTuple):
    """An axis's name in lower case, the length of a step along it, and its channels' names."""

    name: str
    step: tuple[float, str]
    labels: Sequence[str] = ()


@dataclass(frozen=True)
class ArrayReader:
    """An array that is sliced on demand.

    Attributes
    ----------
    array : Dask or Zarr array
    axes : sequence of int or slice
        For each of its axes, what that is: 0 for depth, 1 for height, 2 for width, 3 for channels.
        An axis of which only one step is read has a slice of that step instead.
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
        with as_decoding_errors(request.name, "Zarr"):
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
        places = [place for place in axes if isinstance(place, int)]
        shape = tuple(array.shape[axes.index(place)] for place in places if place != 3)
        layout = Layout(shape, places.index(3) if 3 in places else None, request.bgr, array.dtype)
        channels = 1 if channel is None else array.shape[channel]
        check_bands(request, math.prod(shape), channels)
        if chunk := getattr(array, "chunksize", None) or getattr(array, "chunks", None):
            in_chunk = 1 if channel is None else chunk[channel]
            request.check_tile(math.prod(chunk) // in_chunk, in_chunk)
        is_picture = (channels, array.dtype) == (3, np.uint8) or names[-1:] in _PICTURE_ENDINGS
        labels = stated[channel].labels if stated and channel is not None else ()
        steps = {at: axis.step for axis, at in zip(stated, axes, strict=False) if at in places}
        facts = calibration(*(steps.get(at, UNKNOWN) for at in range(3)))
        facts["channel_names"] = channel_names(labels, channels, request.bgr)
        metadata = Metadata(request.name, request.format, **facts)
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
        with as_decoding_errors(self.request.name, "Zarr"):
            block = self.select(region)
        return self.source_of(computed(block))

    def source_of(self, block: NDArray) -> Source:
        """Make the source of a block from `select`."""
        pixels = block if self.layout.has_depth else block[0]
        source = Source.from_array(pixels, -1, self.request.bgr, self.metadata)
        if self.are_bands and block.shape[-1] > 1:
            return replace(source, color_channels=0, has_alpha=False)
        return source


def read_whole(array: Any, request: Request) -> Source:
    """Read all pixels of a Dask or Zarr array, if they are within the size limit."""
    reader = ArrayReader.of(array, request)
    request.check_size(math.prod(reader.layout.shape), reader.channels)
    region = tuple(slice(0, length) for length in reader.layout.canonical_shape)
    return replace(reader.read(region), layout=reader.layout)


def _spatial_axes(
    shape: tuple[int, ...], channel: int | None, request: Request, drop_single: bool
) -> list[int | slice]:
    """Return `ArrayReader.axes`. With `drop_single`, a leading axis of length one is no depth."""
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


def find_image(store: Any, request: Request) -> tuple[Any, list[Axis], Request]:
    """Return an array or a group's image, its axes, and what is left of the request.

    Of several images, ``frame`` picks one. A pyramid gives its largest level.
    """
    if hasattr(store, "shape"):
        return store, _axes(store, getattr(store, "attrs", {})), request
    if "bioformats2raw.layout" in _ome(store) and (images := _series(store)):
        if len(images) > 1:
            if request.frame is None:
                raise InputError(
                    f"{request.name} holds {len(images)} images; pick one with frame (--frame), "
                    "counting from 0."
                )
            images = [images[request.frames(len(images))[0]]]
            request = request._replace(frame=None)
        store = images[0]
    if multiscales := _ome(store).get("multiscales"):
        dataset = multiscales[0]["datasets"][0]
        array = store[dataset["path"]]
        channels = _ome(store).get("omero", {}).get("channels", ())
        labels = [str(channel.get("label") or "") for channel in channels]
        axes = _axes(array, multiscales[0], dataset)
        return array, [a._replace(labels=labels) if a.name == "c" else a for a in axes], request
    if len(variables := _data_variables(store)) == 1:
        return find_image(variables[0], request)
    raise InputError(
        f"{request.name} is a Zarr group but no OME-Zarr image; give one of the arrays in it."
    )


def scale_attributes(names: Sequence[str], metadata: Metadata) -> dict[str, Any]:
    """State the voxel size of an array with axes among z, y, x and c, in OME-Zarr's terms."""
    if not metadata.pixel_size:
        return {}
    steps = dict(zip("zyx", (metadata.plane_step, *metadata.pixel_size), strict=True))
    unit = {} if metadata.unit == "pixel" else {"unit": unit_name(metadata.unit)}
    axes = [
        {"name": name} | ({"type": "space"} | unit if steps.get(name) else {}) for name in names
    ]
    scale = {"type": "scale", "scale": [steps.get(name) or 1.0 for name in names]}
    return {"axes": axes, "coordinateTransformations": [scale]}


def _ome(group: Any) -> Mapping[str, Any]:
    return group.attrs.get("ome", group.attrs)


def _series(group: Any) -> list[Any]:
    """The images that bioformats2raw converted, without a slide's label and macro photo."""
    numbers = sorted((name for name in group.group_keys() if name.isdecimal()), key=int)
    listed = _ome(group["OME"]).get("series") if "OME" in group else None
    images = [group[path] for path in listed or numbers]
    names = [_ome(image).get("multiscales", [{}])[0].get("name") or "" for image in images]
    main = [each for each, name in zip(images, names, strict=True) if not is_associated_image(name)]
    return main or images


def _data_variables(group: Any) -> list[Any]:
    """The arrays of an xarray dataset that are images, and not their coordinates."""
    arrays = dict(group.arrays())
    coordinates = " ".join(str(a.attrs.get("coordinates", "")) for a in (group, *arrays.values()))
    return [
        array
        for name, array in arrays.items()
        if len(_dimension_names(array)) >= 2 and name not in coordinates.split()
    ]


def _dimension_names(array: Any) -> Sequence[str | None]:
    names = getattr(getattr(array, "metadata", None), "dimension_names", None)
    return names or getattr(array, "attrs", {}).get("_ARRAY_DIMENSIONS", ())


def _axes(array: Any, image: Mapping[str, Any], *dataset: Mapping[str, Any]) -> list[Axis]:
    """Read the axes, and multiply the scales of one resolution level and of the whole image."""
    systems = {system["name"]: system["axes"] for system in image.get("coordinateSystems", ())}
    stated, scale = image.get("axes") or next(iter(systems.values()), ()), None
    system = None
    for level in *dataset, image:
        for transform in level.get("coordinateTransformations") or ():
            if system and _system(transform, "input") not in (None, system):
                continue
            for factors in _scales(transform):
                if len(factors) == array.ndim:
                    scale = [a * b for a, b in zip(scale or [1] * array.ndim, factors, strict=True)]
                    system = _system(transform, "output")
                    stated = systems.get(system, stated)
    if not isinstance(stated, list) or len(stated) != array.ndim:
        stated = _dimension_names(array) or ("tczyx" if dataset and array.ndim == 5 else ())
    if len(stated) != array.ndim:
        return []
    return [_axis(*pair) for pair in zip(stated, scale or [0] * array.ndim, strict=True)]


def _axis(stated: Any, step: float) -> Axis:
    axis = stated if isinstance(stated, dict) else {"name": stated}
    name = "c" if axis.get("type") == "channel" else str(axis.get("name")).lower()
    is_length = axis.get("type") == "space" or (name in ("z", "y", "x") and "type" not in axis)
    return Axis(name, (step if is_length else 0, axis.get("unit") or ""))


def _system(transform: Mapping[str, Any], end: str) -> str | None:
    """The name of the coordinate system at a transformation's input or output."""
    system = transform.get(end)
    return system.get("name") if isinstance(system, dict) else system


def _scales(transform: Mapping[str, Any]) -> Iterator[Sequence[float]]:
    if transform.get("type") == "scale":
        yield transform.get("scale", ())
    for step in transform.get("transformations", ()):
        yield from _scales(step)


def write_zarr(path: Destination, values: TileValues, overwrite: bool) -> None:
    """Write a Zarr array, straight from the workers. It appears only when it is whole."""
    import zarr

    if not isinstance(path, str | PathLike):
        raise OptionError("A Zarr store is a folder; give its path.")
    if Path(path).exists() and not (overwrite and _is_array(Path(path))):
        raise ExistingFileError(f"{path} exists; choose another name.")
    image, paint, _, halo = values
    sample = paint(image.template)
    channels, planes = sample.shape[-1], Tiling.of(image.shape, halo).lengths[0]
    kept = [image.layout.has_depth, True, True, channels > 1]
    names = list(compress("zyxc", kept))
    with atomic_folder(path) as draft:
        array = zarr.create_array(
            draft,
            shape=tuple(compress((*image.shape, channels), kept)),
            chunks=tuple(compress((planes[0], ZARR_SIDE, ZARR_SIDE, channels), kept)),
            dtype=sample.dtype,
            dimension_names=names,
            attributes=scale_attributes(names, image.template.source.metadata),
        )
        for _ in image.each(partial(_store, draft, array, kept, paint), halo):
            pass


def _is_array(path: Path) -> bool:
    """Whether a folder is a Zarr array. No group or other folder is ever replaced."""
    import zarr

    try:
        zarr.open_array(path, mode="r")
    except (OSError, ValueError):
        return False
    return True


def _store(draft: Path, array: Any, kept: list[bool], paint: Paint, tile: Tile) -> None:
    region = tuple(compress(tile.place.own, kept))
    values = paint(tile)[tuple(slice(None) if is_kept else 0 for is_kept in kept)]
    with adding_to(draft):
        array[region] = values
