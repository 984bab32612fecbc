"""COCO annotations with run-length masks, as pycocotools reads them."""

import json
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgkmeans.io.metadata import Metadata

VERSION = "1"


def encode(labels: NDArray, metadata: Metadata) -> bytes:
    """Encode (slices, height, width) labels: an image per slice, an annotation per label in it."""
    _, height, width = labels.shape
    name = PurePath(metadata.name).name if metadata.format else ""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, plane in enumerate(labels, 1):
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
        for annotation in _annotations(plane):
            annotations.append({"id": len(annotations) + 1, "image_id": image_id, **annotation})
    used = sorted({annotation["category_id"] for annotation in annotations})
    dataset = {
        "info": {"description": "imgkmeans label map", "version": VERSION},
        "images": images,
        "categories": [{"id": label, "name": str(label)} for label in used],
        "annotations": annotations,
    }
    return json.dumps(dataset, separators=(",", ":")).encode() + b"\n"


def _annotations(plane: NDArray) -> Iterator[dict[str, Any]]:
    """Find the runs down the columns once, then share them out among the labels."""
    height, width = plane.shape
    values = plane.T.ravel()
    starts = np.append(0, np.flatnonzero(values[1:] != values[:-1]) + 1)
    runs = np.column_stack([starts, np.append(starts[1:], values.size)])
    runs = runs[np.argsort(values[starts], kind="stable")]
    labels, first_runs = np.unique(values[runs[:, 0]], return_index=True)
    for label, own in zip(labels.tolist(), np.split(runs, first_runs[1:]), strict=True):
        if label:
            lengths = np.diff(own.ravel(), prepend=0, append=values.size)
            counts = _compressed_counts(lengths if lengths[-1] else lengths[:-1])
            yield {
                "category_id": label,
                "segmentation": {"size": [height, width], "counts": counts},
                "area": int(lengths[1::2].sum()),
                "bbox": _box(own, height),
                "iscrowd": 0,
            }


def _box(runs: NDArray, height: int) -> list[int]:
    first_columns, first_rows = np.divmod(runs[:, 0], height)
    last_columns, last_rows = np.divmod(runs[:, 1] - 1, height)
    wraps = (first_columns != last_columns).any()
    top, bottom = (0, height - 1) if wraps else (int(first_rows.min()), int(last_rows.max()))
    left, right = int(first_columns[0]), int(last_columns[-1])
    return [left, top, right - left + 1, bottom - top + 1]


def _compressed_counts(lengths: NDArray) -> str:
    """COCO's packing: differences from two runs back, as signed groups of five bits."""
    numbers = lengths.astype(np.int64)
    numbers[3:] -= lengths[1:-2]
    groups = (int(np.abs(numbers).max()).bit_length() + 5) // 5
    shifted = numbers[:, None] >> 5 * np.arange(groups)
    continues = (shifted < -16) | (shifted > 15)
    needed = np.ones_like(continues)
    needed[:, 1:] = continues[:, :-1]
    characters = ord("0") + (shifted & 31) + 32 * continues
    return characters[needed].astype(np.uint8).tobytes().decode()
