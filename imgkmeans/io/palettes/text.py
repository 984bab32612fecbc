"""Palettes as lines of text: GIMP, JASC, Paint.NET, hex lists and CSS."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.io.formats import MOST_COLORS
from imgkmeans.io.palettes.notation import check_count, color_of, to_hex, words_of

_MOST_CHARACTERS = 8_000_000
_MOST_LINES = 3 * MOST_COLORS  # room for a comment and a blank line with each colour

# In a hex list "#" also starts a code, so it opens a comment only before a space or a sentence.
_COMMENT = re.compile(r"(^|\s)(;.*|#+(\s.*)?$)|//.*|^#(?![0-9a-f]{3,8}\b)\S*[\s:].*", re.I)
_CODE = re.compile(
    r"#\w+"
    r"|(?<!\b0\.)\b(?:0x)?(?:[0-9a-f]{2}){3,4}\b"  # but not the digits of a share, 0.512345
    r"|\b(?:rgba?|hs[lvb])\s*\([^)]{0,60}\)",
    re.I,
)
_WORD = re.compile(r"\w")
_ENDS_IN_WORD = re.compile(r"\w[\s(]*$")
# A title has only words and small numbers, and its first word cannot be a mistyped code.
_TITLE = re.compile(r"\"?(?![0-9a-f]+\b)[^\W\d]{2,}\b(\W+([^\W\d]+|v?\d{1,4})\b)*\W*", re.I)
_SHORT_CODE_AND_WORD = re.compile(r"[0-9a-f]{3,4}\s+(?![0-9a-f]{3,4}\b)[a-z]", re.I)


def read_gimp(content: str) -> NDArray:
    """Read a .gpl file, with Aseprite's alpha column if it announces one."""
    channels, colors = 3, []
    for number, line in list(_numbered_lines(content))[1:]:
        if setting := re.match(r"([a-z ]+):\s*(.*)", line.lower()):
            channels = 4 if setting.groups() == ("channels", "rgba") else channels
        elif not line.startswith("#"):
            colors.append(_numbers(number, line, channels))
            check_count(len(colors))
    return np.array(colors, np.uint8).reshape(-1, 4)


def read_jasc(content: str) -> NDArray:
    """Read a .pal file of Paint Shop Pro, whose lines may go on with alpha and a name."""
    lines = list(_numbered_lines(content))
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


def encode(colors: NDArray, format: str, roles: Callable[[], Mapping]) -> bytes:
    """Encode 8-bit RGB or RGBA colours in one of the text formats. Only CSS has the roles."""
    codes = to_hex(colors)
    match format:
        case "gpl":
            alpha = ["Channels: RGBA"] if colors.shape[1] == 4 else []
            lines = ["GIMP Palette", *alpha, "Name: imgkmeans", "#"]
            for color, code in zip(colors, codes, strict=True):
                lines.append(" ".join(f"{part:3}" for part in color) + f"\t{code[1:]}")
        case "pal":
            lines = ["JASC-PAL", "0100", str(len(colors))]
            lines += (" ".join(map(str, color)) for color in colors)
        case "txt":
            argb = np.roll(to_rgba(colors), 1, axis=1)
            lines = ["; paint.net Palette File", *(color.tobytes().hex().upper() for color in argb)]
        case "css":
            lines = [f"  --color-{number}: {code};" for number, code in enumerate(codes, 1)]
            for name, (code, text) in roles().items():
                lines += f"  --{name}: {code};", f"  --on-{name}: {text};"
            lines = [":root {", *lines, "}"]
        case _:
            lines = [code[1:] for code in codes]
    ending = "\r\n" if format in ("pal", "txt") else "\n"
    return "".join(line + ending for line in lines).encode()


def _numbered_lines(content: str) -> Iterator[tuple[int, str]]:
    """Yield the number and text of each line that is not blank. DOS ends a file with Ctrl-Z."""
    lines = re.split(r"\r\n?|\n", content.rstrip("\x1a"), maxsplit=_MOST_LINES)
    if len(lines) > _MOST_LINES or len(content) > _MOST_CHARACTERS:
        raise InputError(
            f"it is over the limit of {_MOST_LINES:,} lines or {_MOST_CHARACTERS:,} characters; "
            f"give at most {MOST_COLORS:,} colours."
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


# --- Hex lists as people type them, with titles and labels that may look like colours ---


class _Code(NamedTuple):
    """A word that looks like a colour. It is `marked` by a "#", and `labelled` by words before."""

    text: str
    before: str  # back to the code before it, or to the start of the line

    @property
    def marked(self) -> bool:
        return self.text.startswith("#")

    @property
    def labelled(self) -> bool:
        return bool(_WORD.search(self.before))

    @property
    def notation(self) -> tuple[bool, int]:
        return self.marked, len(self.text)

    @property
    def style(self) -> tuple[bool, bool, int]:
        return self.labelled, *self.notation

    @property
    def could_be_text(self) -> bool:
        """Whether it reads as a word, a date or a number as well: facade, 20240115, Red #100."""
        if self.marked:
            return self.text[1:].isdecimal() and bool(_ENDS_IN_WORD.search(self.before[-8:]))
        is_word = self.text.isalpha() and len(set(self.text.lower())) > 3
        return is_word or self.text.isdecimal()


class _Line(NamedTuple):
    number: int
    text: str
    codes: list[_Code]


def read_list(content: str, alpha_first: bool) -> NDArray:
    """Read colours a line at a time. Words beside a code are its label, even if they name a colour.

    A word such as "facade" or "20240115" may be either. It is refused unless the way in which the
    other codes are written settles it. ``alpha_first`` is Paint.NET's order, for eight digits
    without a "#".
    """
    lines = list(_scanned(content))
    styles = Counter(line.codes[0].style for line in lines if line.codes)
    colors: list[tuple[int, ...]] = []
    has_labels = any(len(line.codes) == 1 and _has_words(line) for line in lines)
    for line in lines:
        try:
            if line is not lines[-1] and styles and _is_heading(line, line is lines[0], styles):
                continue
            words = _colors_among(line, styles) if line.codes else _plain_words(line.text)
            if has_labels and line.codes:
                _check_no_label(words[1:])
            check_count(len(colors) + len(words))
            colors += (color_of(_alpha_last(word) if alpha_first else word) for word in words)
        except InputError as error:
            raise InputError(f"on line {line.number}, {error}") from None
    return np.array(colors, np.uint8).reshape(-1, 4)


def _scanned(content: str) -> Iterator[_Line]:
    count = 0
    for number, line in _numbered_lines(content):
        text, codes, end = _COMMENT.sub("", line), [], 0
        for match in islice(_CODE.finditer(text), MOST_COLORS + 1):
            codes.append(_Code(match[0], text[end : match.start()]))
            end = match.end()
        if text:
            count += len(codes) or 1
            check_count(count // 2)  # some may be labels
            yield _Line(number, text, codes)


def _has_words(line: _Line) -> bool:
    return bool(_WORD.search(line.text.replace(line.codes[0].text, "", 1)))


def _is_heading(line: _Line, is_first: bool, styles: Counter) -> bool:
    """Whether a line is the file's title. One that could be a heading or a colour is refused."""
    if line.codes:
        code, *others = line.codes
        word = code.text.removeprefix("#")
        # As in "#100 greens" or "20240115 export", among codes that are written in another way.
        is_phrase = (word.isalpha() or word.isdecimal()) and (_has_words(line) or word.istitle())
        marked_lines = sum(count for (_, marked, _), count in styles.items() if marked)
        is_only_bare = not code.marked and marked_lines == styles.total() - 1
        is_phrase |= is_first and is_only_bare and code.could_be_text
        is_alone = not others and styles[code.style] == 1 < styles.total()
        if is_phrase and is_alone and (not code.marked or marked_lines == 1):
            raise _ambiguous(code.text)
        return False
    try:
        words = words_of(line.text)
        for word in words:
            color_of(word)
    except InputError:
        return is_first and bool(_TITLE.fullmatch(line.text[:200]))
    is_odd = is_first or (line.text.istitle() and not any(marked for _, marked, _ in styles))
    if is_odd and "," not in line.text:
        raise _ambiguous(line.text)
    return False


def _check_no_label(further_colors: list[str]) -> None:
    """Refuse a line's further codes if they read as words, in a file whose lines have labels."""
    for color in further_colors:
        if (word := color.removeprefix("#")).isalpha() or word.isdecimal():
            raise _ambiguous(color)


def _colors_among(line: _Line, styles: Counter) -> list[str]:
    """Return a line's codes without those that belong to its label."""
    codes, first = line.codes, line.codes[0]
    if len(codes) == 1:
        is_odd = first.labelled and styles[first.style] == 1 < styles.total()
        if first.could_be_text and (is_odd or (first.text.istitle() and not first.marked)):
            raise _ambiguous(first.text)
        return [first.text.lower()]
    # The colours of a line are all written with "#" or all without.
    bare = [code for code in codes if not code.marked and "(" not in code.text]
    if bare and (marked := [code for code in codes if code.marked]):
        if first is bare[0] and all(len(c.text) < 6 and c.text[1:].isdecimal() for c in marked):
            codes = bare
        elif all(code.could_be_text for code in bare) and not marked[0].could_be_text:
            codes = [code for code in codes if code.marked or "(" in code.text]
        else:
            raise _ambiguous(codes[1].text)
    first, colors = codes[0], []
    for code in codes:
        if len(codes) > 1 and code.could_be_text and (code.labelled or code.text.istitle()):
            if first.labelled or code.notation == first.notation:
                raise _ambiguous(code.text)
        else:
            colors.append(code.text.lower())
    return colors


def _plain_words(text: str) -> list[str]:
    """Return the words of a line of names or short codes."""
    if _SHORT_CODE_AND_WORD.match(text):
        raise _ambiguous(text.split()[1])
    return words_of(text)


def _alpha_last(word: str) -> str:
    code = word.removeprefix("0x")
    return code[2:] + code[:2] if re.fullmatch("[0-9a-f]{8}", code) else word


def _ambiguous(text: str) -> InputError:
    return InputError(
        f"{text[:40]!r} could be a colour or part of a title or label; put ; before a title or "
        "label, and write a colour as #rrggbb on a line of its own."
    )
