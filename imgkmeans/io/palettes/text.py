"""Palettes as lines of text: GIMP, JASC, Paint.NET, hex lists and CSS."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.io.depth import to_rgba
from imgkmeans.io.palettes.notation import parse_colors, to_hex

# In a hex list "#" also starts a code, so it opens a comment only before a space or a sentence.
_COMMENT = re.compile(r"(^\s*|\s)(;.*|#+(\s.*)?$)|//.*|^\s*#(?![0-9a-f]{3,8}\b)\S*[\s:].*", re.I)
_MARKED_CODE = re.compile(r"#\w+")
_LONG_CODE = re.compile(r"\b(?:0x)?(?:[0-9a-f]{2}){3,4}\b", re.I)


def read_gimp(content: str) -> NDArray:
    """Read a .gpl file, with Aseprite's alpha column if it announces one."""
    channels, colors = 3, []
    for number, line in list(_lines(content))[1:]:
        if setting := re.match(r"([a-z ]+):\s*(.*)", line.lower()):
            channels = 4 if setting.groups() == ("channels", "rgba") else channels
        elif not line.startswith("#"):
            colors.append(_numbers(number, line, channels))
    return np.array(colors, np.uint8).reshape(-1, 4)


def read_jasc(content: str) -> NDArray:
    """Read a .pal file of Paint Shop Pro, whose lines may have a fourth number for alpha."""
    lines = list(_lines(content))
    colors = [_numbers(n, line, 4 if len(line.split()) == 4 else 3) for n, line in lines[3:]]
    if len(lines) > 2 and lines[2][1].lstrip("0") != str(len(colors)):
        raise InputError(
            f"line {lines[2][0]} gives {lines[2][1][:20]!r} as the count, but {len(colors)} "
            "colours follow; make them agree."
        )
    return np.array(colors, np.uint8).reshape(-1, 4)


def read_list(content: str, alpha_first: bool) -> NDArray:
    """Read colours a line at a time. Words beside a code are its label, even if they name a colour.

    ``alpha_first`` is Paint.NET's order, for eight digits without a "#".
    """
    colors = [np.empty((0, 4), np.uint8)]
    for number, line in _lines(content):
        line = _COMMENT.sub("", line)
        codes = [code.removeprefix("0x") for code in _LONG_CODE.findall(line)]
        if alpha_first:
            codes = [code[2:] + code[:2] if len(code) == 8 else code for code in codes]
        try:
            colors.append(to_rgba(parse_colors(_MARKED_CODE.findall(line) or codes or line)))
        except InputError as error:
            raise InputError(f"on line {number}, {error}") from None
    return np.concatenate(colors)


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


def _lines(content: str) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is not blank. DOS ends a file with Ctrl-Z."""
    for number, line in enumerate(re.split(r"\r\n?|\n", content.rstrip("\x1a")), 1):
        if line.strip():
            yield number, line.strip()


def _numbers(number: int, line: str, channels: int) -> list[int]:
    words = line.split()[:channels]
    if len(words) < channels or not all(word.isdecimal() and int(word) < 256 for word in words):
        raise InputError(
            f"line {number} is {line[:40]!r}; write a colour as {channels} numbers from 0 to 255."
        )
    return [*map(int, words), 255][:4]


def _join(lines: Iterable[str], ending: str = "\n") -> bytes:
    return "".join(line + ending for line in lines).encode()
