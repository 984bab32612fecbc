"""Fitted models as JSON that names its kind and its version."""

import json
from collections.abc import Callable
from os import PathLike
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from imgkmeans.errors import InputError, OptionError
from imgkmeans.io.opening import file_name, is_file, opened
from imgkmeans.io.writing import Destination, save

Model = TypeVar("Model")


class Document(NamedTuple):
    """A kind of model, and the version of its fields that is written and read."""

    kind: str
    version: int

    def write(self, file: Destination, fields: dict[str, Any], overwrite: bool) -> None:
        """Store plain data and arrays. Floats are spelled in full, so they read back exactly."""
        stored = {"format": self._format, "version": self.version, **fields}
        text = json.dumps(stored, default=np.ndarray.tolist)
        save(file, lambda _: f"{text}\n".encode(), overwrite=overwrite)

    def read(
        self, file: str | PathLike[str] | IO[bytes], build: Callable[[dict[str, Any]], Model]
    ) -> Model:
        """Return what `build` makes of the fields; it may fail in any plain way on wrong ones."""
        if not is_file(file):
            raise OptionError(
                f"Cannot load a {self.kind} from {type(file).__name__}; give its file."
            )
        name = file_name(file)
        with opened(file) as stream:
            try:
                stored = json.load(stream)
            except (ValueError, RecursionError):
                stored = None
        if not isinstance(stored, dict) or stored.get("format") != self._format:
            raise InputError(f"{name} is not a {self.kind}; give the JSON that one was saved as.")
        if stored.get("version") != self.version:
            raise InputError(
                f"{name} is a {self.kind} of version {stored.get('version')!r}, and this imgkmeans "
                f"reads version {self.version}; upgrade imgkmeans, or fit again."
            )
        try:
            return build(stored)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"The {self.kind} in {name} is damaged; fit it again.") from error

    @property
    def _format(self) -> str:
        return f"imgkmeans-{self.kind}"
