"""A fitted model as versioned JSON."""

from dataclasses import asdict
from os import PathLike
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from imgkmeans.core.rule import Rule
from imgkmeans.errors import check_choice, check_integer, check_number
from imgkmeans.features.encoding import CURVES, Coloring, Encoding
from imgkmeans.io.documents import Document
from imgkmeans.io.files import Destination
from imgkmeans.segmentation.options import Settings

if TYPE_CHECKING:
    from imgkmeans.segmentation.segmenter import Segmenter

_DOCUMENT = Document("segmenter", version=1)


def write_model(model: "Segmenter", file: Destination, overwrite: bool) -> None:
    """Write a `Segmenter`'s fields."""
    plain = "centers", "smooth", "scatter", "is_color", "dtype", "white"
    fields = {name: getattr(model, name) for name in plain} | {
        "settings": asdict(model.settings),
        "encoding": asdict(model.encoding),
        "rule": model.rule.to_json(),
    }
    _DOCUMENT.write(file, fields, overwrite)


def read_model(file: str | PathLike[str] | IO[bytes]) -> dict[str, Any]:
    """A `Segmenter`'s fields, checked, since kernels take their shapes for granted."""
    return _DOCUMENT.read(file, _fields)


def _fields(stored: dict[str, Any]) -> dict[str, Any]:
    rule, scaling = Rule.from_json(stored["rule"]), stored["encoding"]
    colors = scaling["coloring"]
    bands = len(colors["offsets"])
    check_choice("curve", colors["curve"], CURVES if bands == 3 else ["linear"])
    encoding = Encoding(
        Coloring(
            _numbers(colors["offsets"], (bands,)),
            _numbers(colors["scales"], (bands,)),
            colors["curve"],
            tuple(_numbers(colors["weights"], (3,)).tolist()),
        ),
        check_integer("axes", scaling["axes"], 0, 3),
        check_number("position_weight", scaling["position_weight"], 0),
        check_number("texture_weight", scaling["texture_weight"], 0),
    )
    _numbers(rule.centers, (len(rule.centers), encoding.dimensions))
    return {
        "settings": Settings(**stored["settings"]),
        "encoding": encoding,
        "rule": rule,
        "centers": _numbers(stored["centers"], (len(rule.centers), bands)),
        "smooth": check_number("smooth", stored["smooth"], 0),
        "scatter": check_number("scatter", stored["scatter"], float(np.finfo(np.float32).tiny)),
        "is_color": bool(stored["is_color"]) and bands == 3,
        "dtype": np.dtype(stored["dtype"]).name,
        "white": None if stored["white"] is None else check_integer("white", stored["white"], 1),
    }


def _numbers(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float)
    if array.shape != shape or not array.size or not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers of shape {shape}")
    return array
