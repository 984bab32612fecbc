"""Palettes as lines of text: GIMP, JASC, Paint.NET, hex lists and CSS."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.io.palettes.notation import MOST_ENTRIES, check_count, to_hex

_MOST_CHARACTERS = 8_000_000
_MOST_LINES = 3 * MOST_ENTRIES  # room for a comment and a blank line with each colour


def read_gimp(content: str) -> NDArray:
    """Read a .gpl file, with Aseprite's alpha column if it announces one."""
    channels, colors = 3, []
    for number, line in list(lines_of(content))[1:]:
        if setting := re.match(r"([a-z ]+):\s*(.*)", line.lower()):
            channels = 4 if setting.groups() == ("channels", "rgba") else channels
        elif not line.startswith("#"):
            colors.append(_numbers(number, line, channels))
            check_count(len(colors))
    return np.array(colors, np.uint8).reshape(-1, 4)


def read_jasc(content: str) -> NDArray:
    """Read a .pal file of Paint Shop Pro, whose lines may go on with alpha and a name."""
    lines = list(lines_of(content))
    check_count(len(lines) - 3)
    rests = [line.split(maxsplit=4)[3:] for _, line in lines[3:]]
    numbered = [bool(rest) and _is_byte(rest[0]) for rest in rests]
    all_have_alpha, colors = all(numbered), []
    for (number, line), rest, has_alpha in zip(lines[3:], rests, numbered, strict=True):
        if has_alpha and len(rest) > 1 and rest[0] != "255" and not all_have_alpha:
            raise InputError(
                f"on line {number}, {rest[0]} could be alpha or part of the name; give every "
                "colour an alpha, or begin the name with a letter."
            )
        colors.append(_numbers(number, line, 3 + has_alpha))
    if len(lines) > 2 and lines[2][1].lstrip("0") != str(len(colors)):
        raise InputError(
            f"line {lines[2][0]} gives {lines[2][1][:20]!r} as the count, but {len(colors)} "
            "colours follow; make them agree."
        )
    return np.array(colors, np.uint8).reshape(-1, 4)


def encode_gimp(colors: NDArray) -> bytes:
    """Encode a .gpl file."""
    header = ["GIMP Palette", *["Channels: RGBA"] * (colors.shape[1] == 4), "Name: imgkmeans", "#"]
    rows = (" ".join(f"{part:3}" for part in color) for color in colors)
    named = (f"{row}\t{code[1:]}" for row, code in zip(rows, to_hex(colors), strict=True))
    return _join([*header, *named])


def encode_jasc(colors: NDArray) -> bytes:
    """Encode a .pal file."""
    rows = (" ".join(map(str, color)) for color in colors)
    return _join(["JASC-PAL", "0100", str(len(colors)), *rows], "\r\n")


def encode_paint_net(colors: NDArray) -> bytes:
    """Encode a .txt file."""
    codes = (color.tobytes().hex().upper() for color in np.roll(to_rgba(colors), 1, axis=1))
    return _join(["; paint.net Palette File", *codes], "\r\n")


def encode_hex(colors: NDArray) -> bytes:
    """Encode a .hex file."""
    return _join(code[1:] for code in to_hex(colors))


def encode_css(colors: NDArray) -> bytes:
    """Encode custom properties, ``--color-1`` and so on."""
    properties = (f"  --color-{number}: {code};" for number, code in enumerate(to_hex(colors), 1))
    return _join([":root {", *properties, "}"])


def lines_of(content: str) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is not blank. DOS ends a file with Ctrl-Z."""
    lines = re.split(r"\r\n?|\n", content.rstrip("\x1a"), maxsplit=_MOST_LINES)
    if len(lines) > _MOST_LINES or len(content) > _MOST_CHARACTERS:
        raise InputError(
            f"it is over the limit of {_MOST_LINES:,} lines or {_MOST_CHARACTERS:,} characters; "
            f"give at most {MOST_ENTRIES:,} colours."
        )
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield number, line.strip()


def _numbers(number: int, line: str, channels: int) -> list[int]:
    words = line.split(maxsplit=channels)[:channels]
    if len(words) < channels or not all(_is_byte(word) for word in words):
        raise InputError(
            f"line {number} is {line[:40]!r}; write a colour as {channels} numbers from 0 to 255."
        )
    return [*map(int, words), 255][:4]


def _is_byte(word: str) -> bool:
    return word.isdecimal() and len(word) < 9 and int(word) < 256


def _join(lines: Iterable[str], ending: str = "\n") -> bytes:
    return "".join(line + ending for line in lines).encode()
