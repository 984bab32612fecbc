"""What a PNG's first bytes say of its pixels."""

from pathlib import Path
from typing import NamedTuple

GRAY, INDEXED = 0, 3


class Header(NamedTuple):
    bits: int
    color_type: int


def png_header(path: str | Path) -> Header | None:
    """A PNG's header, or None for any other file: reading it proper will say what is wrong."""
    try:
        with Path(path).open("rb") as file:
            start = file.read(26)
    except OSError:
        return None
    return Header(*start[24:]) if start.startswith(b"\x89PNG") and len(start) == 26 else None
