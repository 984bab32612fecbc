"""JSON files that name their kind and version, read within a size limit."""

import json
from collections.abc import Callable
from io import SEEK_END
from os import PathLike
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np

from imgkmeans.errors import InputError, OptionError
from imgkmeans.io.files import Destination, file_name, is_file, opened, save

Model = TypeVar("Model")

# A parsed value takes far more memory than its text, so a file may have one value for every so
# many bytes of its size limit.
_BYTES_PER_VALUE = 16


class Document(NamedTuple):
    """A kind of JSON file, its latest version, and its size limit."""

    kind: str
    version: int
    most_bytes: int = 64_000_000

    @property
    def header(self) -> dict[str, Any]:
        """The fields with which every such file begins."""
        return {"format": self._format, "version": self.version}

    def write(self, file: Destination, fields: dict[str, Any], overwrite: bool) -> None:
        """Store plain data and arrays. Floats are spelled in full, so they read back exactly."""
        stored = self.header | fields
        data = f"{json.dumps(stored, default=np.ndarray.tolist)}\n".encode()
        try:
            self.check_size(data)
        except InputError as error:
            raise InputError(f"Cannot save the {self.kind}: {error}") from None
        save(file, lambda _: data, overwrite=overwrite)

    def read(
        self, file: str | PathLike[str] | IO[bytes], build: Callable[[dict[str, Any]], Model]
    ) -> Model:
        """Return what `build` makes of the fields. Its usual exceptions mean a damaged file."""
        if not is_file(file):
            raise OptionError(
                f"Cannot load a {self.kind} from {type(file).__name__}; give its file."
            )
        name = file_name(file)
        with opened(file) as stream:
            try:
                stored = self._load(stream)
            except InputError as error:
                raise InputError(f"Cannot read the {self.kind} in {name}: {error}") from None
        if not self._is_own(stored):
            raise InputError(f"{name} is not a {self.kind}; give the JSON that one was saved as.")
        try:
            return build(stored)
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"The {self.kind} in {name} is damaged; fit it again.") from error

    def check_size(self, data: bytes) -> None:
        """Refuse JSON that is too long or has too many values."""
        _check_bytes(len(data), self.most_bytes)
        if sum(map(data.count, b",[{")) > (most := self.most_bytes // _BYTES_PER_VALUE):
            raise InputError(f"it has more than the limit of {most:,} values; use a smaller one.")

    def parse(self, text: str, **options: Any) -> Any:
        """Return the data in any JSON, unless it is of this kind but of an unknown version."""
        try:
            stored = json.loads(text, **options)
        except json.JSONDecodeError as error:
            raise InputError(f"its JSON breaks on line {error.lineno}; correct it there.") from None
        except (RecursionError, ValueError):
            raise InputError(
                "its JSON nests too deeply or has a huge number; correct it."
            ) from None
        spellings = [f"{n}{end}" for n in range(1, self.version + 1) for end in ("", ".0")]
        if self._is_own(stored) and str(stored.get("version")) not in spellings:
            raise InputError(
                f"it is a {self.kind} of version {stored.get('version')!r}, and this imgkmeans "
                f"reads up to version {self.version}; upgrade imgkmeans, or make it again."
            )
        return stored

    def _is_own(self, stored: Any) -> bool:
        return isinstance(stored, dict) and stored.get("format") == self._format

    def _load(self, stream: IO[bytes]) -> Any:
        """Return the file's data, or None, without parsing it, if it never names this format."""
        data = read_limited(stream, self.most_bytes)
        if self._format.encode(json.detect_encoding(data))[4:] not in data:  # less any BOM
            return None
        self.check_size(data)
        if data.count(b"[") > data.count(b"]"):  # found far sooner than by parsing
            raise InputError("it is cut short; save it again.")
        text = as_text(data)
        del data
        return self.parse(text, object_hook=_with_integers)

    @property
    def _format(self) -> str:
        return f"imgkmeans-{self.kind}"


def _with_integers(fields: dict[str, Any]) -> dict[str, Any]:
    """Turn whole floats into integers, because some programs write every 5 as 5.0."""

    def whole(value: Any) -> Any:
        is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        return int(value) if is_whole else value

    return {
        name: [*map(whole, value)] if isinstance(value, list) else whole(value)
        for name, value in fields.items()
    }


def finite_numbers(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """A stored array, if it has the shape; else a ValueError, which `Document.read` explains."""
    array = np.array(values, float)
    if array.shape != shape or not array.size or not np.isfinite(array).all():
        raise ValueError(f"expected finite numbers of shape {shape}")
    return array


def read_limited(stream: IO[bytes], most_bytes: int) -> bytes:
    """Return all of a file's bytes, or refuse it unread."""
    _check_bytes(stream.seek(0, SEEK_END), most_bytes)
    stream.seek(0)
    data = stream.read(most_bytes + 1)  # a device has no size
    _check_bytes(len(data), most_bytes)
    return data


def as_text(data: bytes) -> str:
    """Decode UTF-8, -16 or -32."""
    return data.decode(json.detect_encoding(data), "replace")


def _check_bytes(size: int, most_bytes: int) -> None:
    if size > most_bytes:
        raise InputError(f"it is over the limit of {most_bytes // 10**6} MB; use a smaller one.")
