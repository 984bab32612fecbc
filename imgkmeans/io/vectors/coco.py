"""COCO annotations, with run-length masks or polygons, as pycocotools reads them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.imaging.outlines.rings import Rings, trace_outlines
from imgkmeans.io.labels.encoding import Legend
from imgkmeans.io.metadata import Metadata

VERSION = "1"

JsonObject = dict[str, Any]


def encode(labels: NDArray, metadata: Metadata, legend: Legend, tolerance: float = 0) -> bytes:
    """Encode (slices, height, width) labels: an image per slice, an annotation per label in it."""
    _, height, width = labels.shape
    name = PurePath(metadata.name).name if metadata.format else ""
    images: list[JsonObject] = []
    annotations: list[JsonObject] = []
    for image_id, plane in enumerate(labels, 1):
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for label, shape in shapes(plane, tolerance):
            ids = {"id": len(annotations) + 1, "image_id": image_id}
            annotations.append(ids | annotation(label, legend, shape))
    used = {annotation["category_id"] for annotation in annotations}
    dataset = {
        "info": {"description": "imgkmeans label map", "version": VERSION},
        "images": images,
        "categories": [
            each for each in categories(legend) if legend.category or each["id"] in used
        ],
        "annotations": annotations,
    }
    return b"".join(encode_dataset(dataset))


def encode_dataset(dataset: Mapping[str, Any]) -> Iterator[bytes]:
    """A data set's JSON in parts. Any of its lists may be an iterator."""
    dumps = json.JSONEncoder(separators=(",", ":")).encode
    for number, (key, value) in enumerate(dataset.items()):
        yield f"{',' if number else '{'}{dumps(key)}:".encode()
        if isinstance(value, Iterator):
            yield b"["
            yield from (f"{',' * bool(at)}\n{dumps(e)}".encode() for at, e in enumerate(value))
            yield b"]"
        else:
            yield dumps(value).encode()
    yield b"}\n"


def categories(legend: Legend) -> list[JsonObject]:
    """A category for each class."""
    return [{"id": number, "name": name} for number, name in enumerate(legend.class_names(), 1)]


def annotation(label: int, legend: Legend, shape: JsonObject) -> JsonObject:
    """An annotation without its ``id`` and ``image_id``."""
    meaning = {"category_id": 1, "label": label} if legend.category else {"category_id": label}
    return meaning | shape | {"iscrowd": 0}


def shapes(plane: NDArray, tolerance: float = 0) -> Iterator[tuple[int, JsonObject]]:
    """Each label with its area, its box, and its run lengths or, with a tolerance, polygons."""
    height, width = plane.shape
    labels, runs, firsts = _column_runs(plane)
    if not len(labels):
        return
    areas = np.add.reduceat(runs[:, 1] - runs[:, 0], firsts)
    masks: Iterable[Any]
    if tolerance:
        masks = _polygons(plane, tolerance)
    else:
        counts = _compressed_counts(runs, firsts, plane.size)
        masks = ({"size": [height, width], "counts": text} for text in counts)
    columns = labels.tolist(), masks, areas.tolist(), _boxes(runs, firsts, height).tolist()
    for label, mask, area, box in zip(*columns, strict=True):
        yield label, {"segmentation": mask, "area": area, "bbox": box}


def _column_runs(plane: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The labels, their runs down the columns as (start, stop), and each label's first run."""
    values = plane.T.ravel()
    starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
    runs = np.column_stack([starts, np.append(starts[1:], values.size)])[values[starts] != 0]
    runs = runs[np.argsort(values[runs[:, 0]], kind="stable")]
    labels, firsts = np.unique(values[runs[:, 0]], return_index=True)
    return labels, runs, firsts


def _boxes(runs: NDArray, firsts: NDArray, height: int) -> NDArray:
    left, top = np.divmod(runs[:, 0], height)
    right, bottom = np.divmod(runs[:, 1] - 1, height)
    top[left != right], bottom[left != right] = 0, height - 1
    left, top = (np.minimum.reduceat(side, firsts) for side in (left, top))
    right, bottom = (np.maximum.reduceat(side, firsts) for side in (right, bottom))
    return np.column_stack([left, top, right - left + 1, bottom - top + 1])


def _compressed_counts(runs: NDArray, firsts: NDArray, size: int) -> list[str]:
    """Each label's run lengths in COCO's compressed form.

    From the fourth on, a length is stored as its difference from the last but one. Each number is
    then split into groups of five bits, a character each, whose sixth bit says that more follow.
    """
    edges = np.insert(runs.ravel(), 2 * np.append(firsts[1:], len(runs)), size)
    begins = 2 * firsts + np.arange(len(firsts))
    lengths = np.diff(edges, prepend=0)
    lengths[begins] = edges[begins]
    places = np.arange(len(edges)) - np.repeat(begins, np.diff(begins, append=len(edges)))
    numbers = lengths - np.roll(lengths, 2) * (places > 2)
    groups = (int(np.abs(numbers).max()).bit_length() + 5) // 5
    characters = np.empty((len(numbers), groups), np.uint8)
    needed = np.empty(characters.shape, bool)
    continues = (lengths > 0) | (places == 0)  # a mask that ends the image has no last gap
    for group in range(groups):
        needed[:, group], continues = continues, continues & ((numbers < -16) | (numbers > 15))
        characters[:, group] = ord("0") + (numbers & 31) + 32 * continues
        numbers >>= 5
    text = characters[needed].tobytes().decode()
    ends = np.add.reduceat(needed.ravel(), begins * groups).cumsum().tolist()
    return [text[start:stop] for start, stop in pairwise([0, *ends])]


def _polygons(plane: NDArray, tolerance: float) -> list[list[list[int]]]:
    """For each label in order, a flat list of x and y for each of its components."""
    outlines = trace_outlines(plane, tolerance)
    polygons = np.arange(len(outlines.labels))
    simplified, exact = outlines.rings(polygons), trace_outlines(plane).rings(polygons)
    found: dict[int, list[list[int]]] = {}
    for polygon, is_thin in enumerate(_are_thin(simplified)):
        shell, *holes = (exact if is_thin else simplified).of(polygon)
        ring = _with_keyholes(shell[:-1], holes) if holes else shell[:-1]
        found.setdefault(outlines.labels[polygon], []).append(ring.ravel().tolist())
    return [found[label] for label in sorted(found)]


def _are_thin(rings: Rings) -> NDArray[np.bool_]:
    """Which polygons might cover no pixel's centre, and so give a data loader an empty mask.

    A shape is sure to cover one if its area exceeds its perimeter (Jarník's inequality).
    """
    x, y = rings.points.T.astype(float)
    areas, lengths = (x[:-1] * y[1:] - x[1:] * y[:-1]) / 2, np.hypot(np.diff(x), np.diff(y))
    excess = np.append(areas - lengths, 0)
    excess[rings.starts[1:] - 1] = 0  # no side leads from one ring to the next
    return np.add.reduceat(excess, rings.starts[rings.shells[:-1]]) <= 0


def _with_keyholes(shell: NDArray, holes: list[NDArray]) -> NDArray:
    """COCO has no holes, so each is joined to the shell's nearest point by a cut of no width."""
    from scipy.spatial import KDTree

    nearest = KDTree(shell).query([hole[0] for hole in holes])[1]
    parts, resumed = [], 0
    for hole in np.argsort(nearest, kind="stable"):
        parts += [shell[resumed : nearest[hole] + 1], holes[hole]]
        resumed = nearest[hole]
    return np.concatenate([*parts, shell[resumed:]])
