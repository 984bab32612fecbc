"""Palette files, as plain functions between a file and (count, channels) entries."""

import re
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_depth, to_rgba, without_opaque_alpha
from imgkmeans.io.files import file_name, opened
from imgkmeans.io.formats import PALETTE_FORMATS, check_format, refusal, sniff
from imgkmeans.io.palettes.notation import MOST_BYTES


def read_palette(file: Any) -> tuple[NDArray, NDArray | None]:
    """Return a file's RGB or RGBA entries in its order, and their shares if it has those.

    The content decides the format, except where only the suffix can.
    """
    from imgkmeans.io.documents import read_limited
    from imgkmeans.io.palettes import swatch

    name = file_name(file)
    with opened(file) as stream:
        if sniff(stream):
            return without_opaque_alpha(swatch.read(stream)), None
        try:
            data = read_limited(stream, MOST_BYTES)
            entries, shares = _parse(data, PurePath(name).suffix.lower())
        except ValueError as error:
            raise InputError(f"Cannot read the palette in {name}: {error}") from None
    if not len(entries):
        raise InputError(f"{name} holds no colours; give a palette with at least one.")
    return without_opaque_alpha(entries), shares


def encode_palette(
    entries: NDArray,
    shares: NDArray | None,
    format: str,
    roles: Callable[[], Mapping[str, tuple[str, str]]] = dict,
) -> bytes:
    """Encode entries of 1 to 4 channels.

    JSON and PNG keep their depth, JSON their shares, and CSS the roles' colours and text colours.
    """
    from imgkmeans.io.palettes import binary, json, swatch, text

    check_format(format, PALETTE_FORMATS, "a palette")
    entries = without_opaque_alpha(to_rgba(entries))
    if format == "json":
        return json.encode(entries, shares)
    if format == "png":
        return swatch.encode(entries)
    if entries.shape[1] == 4 and format in ("pal", "act", "ase"):
        raise refusal(format, "transparency", ".json, .hex or .gpl")
    if len(entries) > 256 and format == "act":
        raise refusal(format, "more than 256 colours", ".json, .hex or .gpl")
    colors = to_depth(entries, "uint8")
    if format in ("act", "ase"):
        return binary.encode_act(colors) if format == "act" else binary.encode_ase(colors)
    return text.encode(colors, format, roles)


def _parse(data: bytes, suffix: str) -> tuple[NDArray, NDArray | None]:
    from imgkmeans.io.documents import as_text
    from imgkmeans.io.palettes import binary, json, table, text

    if data.startswith(b"ASEF"):
        return binary.read_ase(data), None
    if data.startswith(b"RIFF") and data[8:12] == b"PAL ":
        return binary.read_riff(data), None
    content = as_text(data)
    start = content.lstrip().lower()
    if start.startswith("gimp palette"):
        return text.read_gimp(content), None
    if start.startswith("jasc-pal"):
        return text.read_jasc(content), None
    # A colour table has no signature: its first colour could look like anything.
    could_be_table = suffix == ".act" or (len(data) in binary.ACT_SIZES and suffix in (".pal", ""))
    if could_be_table and not _is_text(content):
        return binary.read_act(data), None
    if suffix == ".json" or start.startswith(("{", "[")):
        return json.read(data)
    if suffix in (".csv", ".tsv") and (colors := table.read_table(content)) is not None:
        return colors, None
    return text.read_list(content, suffix == ".txt" or "paint.net" in start), None


def _is_text(content: str) -> bool:
    """Whether it has no control codes, and is lines with some ASCII or one line of ASCII words."""
    if re.search(r"[\0-\x08\x0e-\x19\x1c-\x1f]", content):
        return False
    if re.search(r"[\r\n]", content):
        return len(content.encode("ascii", "ignore")) > len(content) / 4
    return content.isascii() and bool(re.search(r"[ ,#]", content))
