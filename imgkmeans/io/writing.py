"""From an encoder, which returns bytes, to a file."""

from collections.abc import Callable
from io import TextIOBase
from os import PathLike
from pathlib import Path

from imgkmeans.errors import OptionError
from imgkmeans.io.atomic import Destination, write_bytes
from imgkmeans.io.formats import format_name
from imgkmeans.io.opening import file_name

__all__ = ["Destination", "choose_format", "save"]


def save(
    file: Destination,
    encode: Callable[[str], bytes],
    format: str | None = None,
    overwrite: bool = True,
    default: str = "png",
) -> None:
    """Write ``encode(format)`` to a path, atomically, or to an open binary file."""
    if not isinstance(file, str | PathLike) and not hasattr(file, "write"):
        raise OptionError(f"Cannot save to {type(file).__name__}; give a path or a binary file.")
    if isinstance(file, TextIOBase):
        raise OptionError(f"{file_name(file)} is open for text; open it with 'wb'.")
    write_bytes(file, encode(choose_format(file, format, default)), overwrite)


def choose_format(file: Destination, format: str | None, default: str = "png") -> str:
    """Return the stated format, or else the one that the file's suffix names, or the default."""
    name = file if isinstance(file, str | PathLike) else str(getattr(file, "name", ""))
    return format_name(format or Path(name).suffix or default)
