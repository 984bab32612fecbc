"""Opening the files that callers name or hand over."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from os import PathLike, fspath
from pathlib import Path
from typing import IO, Any

from imgkmeans.errors import FileError, InputError, MissingFileError


def is_file(image: object) -> bool:
    """Whether this is a path or an open file."""
    return isinstance(image, str | PathLike) or hasattr(image, "read")


def is_pillow_image(image: object) -> bool:
    """Whether this is a Pillow image, found out without importing Pillow."""
    return isinstance(image, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def file_name(file: Any) -> str:
    """Return what messages call a path or an open file."""
    name = file if isinstance(file, str | PathLike) else getattr(file, "name", None)
    return fspath(name) if isinstance(name, str | PathLike) else "the file"


@contextmanager
def opened(file: Any) -> Iterator[IO[bytes]]:
    """Give a path or an open file as a seekable binary stream. An open file stays open."""
    if not isinstance(file, str | PathLike):
        yield _seekable(file)
        return
    try:
        stream = Path(file).open("rb")  # noqa: SIM115
    except FileNotFoundError:
        raise MissingFileError(f"{file_name(file)} does not exist; check the path.") from None
    except (OSError, ValueError) as error:
        cause = "it is a folder" if Path(file).is_dir() else getattr(error, "strerror", error)
        raise FileError(f"Cannot read {file_name(file)}: {cause}; give a readable file.") from None
    with stream:
        yield _seekable(stream)


def _seekable(stream: Any) -> IO[bytes]:
    if getattr(stream, "closed", False) or not isinstance(stream.read(0), bytes):
        raise InputError(f"{file_name(stream)} is not open for reading bytes; open it with 'rb'.")
    if hasattr(stream, "seekable") and stream.seekable():
        stream.seek(0)
        return stream
    return BytesIO(stream.read())
