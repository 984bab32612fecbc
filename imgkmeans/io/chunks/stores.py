"""The image in a Zarr store, and what OME-Zarr or xarray say of its axes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from imgkmeans.errors import InputError
from imgkmeans.io.codec import Request
from imgkmeans.io.metadata import Length, Metadata, is_associated_image, unit_name


class Axis(NamedTuple):
    """An axis's name in lower case, and the length of a step along it, if that is known."""

    name: str
    step: Length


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
        return array, _axes(array, multiscales[0], dataset), request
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
    """The images of an xarray dataset, which also holds their coordinates."""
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
