"""A fitted model as versioned JSON."""

import json
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from imgkmeans.core.rule import Rule
from imgkmeans.errors import (
    FileError,
    InputError,
    MissingFileError,
    OptionError,
    check_choice,
    check_integer,
    check_number,
)
from imgkmeans.features.coloring import CURVES, Coloring
from imgkmeans.features.encoding import Encoding
from imgkmeans.io.writing import Destination, save
from imgkmeans.tasks.classes.settings import Settings

if TYPE_CHECKING:
    from imgkmeans.tasks.segmenter import Segmenter

FORMAT = "imgkmeans-segmenter"
VERSION = 1


def write_model(model: "Segmenter", file: Destination, overwrite: bool) -> None:
    """Write the model. Floats are spelled in full, so that it reads back exactly."""
    stored = {
        "format": FORMAT,
        "version": VERSION,
        "centers": model.centers,
        "settings": asdict(model.settings),
        "encoding": asdict(model.encoding),
        "rule": model.rule.to_json(),
        **{
            name: getattr(model, name)
            for name in ("smooth", "scatter", "is_color", "dtype", "white")
        },
    }
    text = json.dumps(stored, indent=1, default=np.ndarray.tolist)
    save(file, lambda format: f"{text}\n".encode(), overwrite=overwrite)


def read_model(file: str | PathLike[str] | IO[bytes]) -> dict[str, Any]:
    """A `Segmenter`'s fields, checked, since kernels take their shapes for granted."""
    name = file if isinstance(file, str | PathLike) else getattr(file, "name", "The file")
    try:
        stored = json.loads(_read(file))
    except (UnicodeError, json.JSONDecodeError, RecursionError):
        stored = None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise InputError(f"{name} is not a segmenter; give the JSON file that one was saved as.")
    if stored.get("version") != VERSION:
        raise InputError(
            f"{name} is a segmenter of version {stored.get('version')!r}, and this imgkmeans reads "
            f"version {VERSION}; upgrade imgkmeans, or fit again."
        )
    try:
        return _fields(stored)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"The segmenter in {name} is damaged; fit it again.") from error


def _read(file: str | PathLike[str] | IO[bytes]) -> bytes:
    if hasattr(file, "read"):
        return file.read()
    if not isinstance(file, str | PathLike):
        raise OptionError(f"A model is a Segmenter or its file, not {type(file).__name__}.")
    try:
        return Path(file).read_bytes()
    except OSError as error:
        kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
        raise kind(f"Cannot read the model {file}: {error.strerror}; check the path.") from error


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
