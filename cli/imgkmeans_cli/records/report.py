"""A contact sheet of a run, as one HTML file that needs no other and runs no script."""

import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from html import escape
from importlib.resources import files
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor

from imgkmeans.errors import Error, ExistingFileError
from imgkmeans.imaging.depth import to_depth
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.reading import load, load_reduced
from imgkmeans.io.source import Source
from imgkmeans_cli.console import counted, file_size, listed_name, printable
from imgkmeans_cli.job import Outcome

# A thumbnail's longer side in pixels, and its WebP quality. More of either makes a heavier page.
_THUMBNAIL_SIDE, _THUMBNAIL_QUALITY = 224, 65
# Rows and columns of a larger image are skipped first, which is quick but loses thin lines.
_MOST_SAMPLED_SIDE = 8 * _THUMBNAIL_SIDE

# Cards per section, at some 15 kB each; a browser would choke on many more, so the rest is a list.
MOST_CARDS = 5000
MOST_NAMED_COLORS = 16

_SECTIONS = {"failed": "Failed", "doubtful": "Worth a look", "fine": "Results"}
_HEAD = files("imgkmeans_cli").joinpath("report.html").read_bytes()
_GENERATOR = b'<meta name="generator" content="imgkmeans">'
_SECTION = re.compile(f'<section id="({"|".join(_SECTIONS)})">')
_CARD = re.compile("<figure>.*?<b>(.*?)</b><p>(.*?)</p>.*</figure>")


class Report:
    """Keeps each image's card in a scratch file, so that memory does not grow with the folder.

    The images of an `earlier` report stay in it.
    """

    def __init__(self, scratch: IO[bytes], earlier: Path | None, with_sizes: bool) -> None:
        if earlier and earlier.is_file():
            with earlier.open("rb") as file:
                if _GENERATOR not in file.read(256):
                    raise ExistingFileError(f"{earlier} is from no earlier run; name another file.")
        self._scratch, self._earlier, self._with_sizes = scratch, earlier, with_sizes
        self._cards: dict[str, list[int]] = defaultdict(list)
        self._rows: dict[str, list[int]] = defaultdict(list)
        self._names: set[str] = set()

    def add(self, outcome: Outcome) -> None:
        has_failed = outcome.status == "failed"
        section = "failed" if has_failed else "doubtful" if outcome.doubt else "fine"
        if not self._with_sizes:
            outcome = replace(outcome, bytes_in=None)
        self._names.add(_text(listed_name(outcome.source)))
        self._store(section, _card(outcome), _row(outcome))

    def _carry_over(self, earlier: Path) -> None:
        """Carry over the images of an earlier report that this run did not have."""
        section, in_list = "fine", False
        with earlier.open(encoding="utf-8", errors="replace") as file:
            for line in file:
                if opening := _SECTION.match(line):
                    section = opening[1]
                elif card := _CARD.match(line):
                    if card[1] not in self._names:
                        self._store(section, card[0], f"{card[1]}: {card[2]}")
                elif in_list := (in_list or "<pre>" in line) and "</pre>" not in line:
                    row = line.rpartition("<pre>")[2].rstrip("\n")
                    names = (row[: colon.start()] for colon in re.finditer(": ", row))
                    if self._names.isdisjoint(names):
                        self._store(section, None, row)

    def write(self, file: IO[bytes], summary: str) -> None:
        """Write the page, with failures and doubtful results first."""
        if self._earlier and self._earlier.is_file():
            self._carry_over(self._earlier)
        counts = {name: len(self._cards[name]) + len(self._rows[name]) for name in _SECTIONS}
        sections = {name: title for name, title in _SECTIONS.items() if counts[name]}
        links = "".join(
            f'<a href="#{name}">{title}: {counts[name]:,}</a>' for name, title in sections.items()
        )
        file.write(_HEAD + f"<header><h1>{_text(summary)}</h1><nav>{links}</nav></header>".encode())
        for name, title in sections.items():
            file.write(f'\n<section id="{name}"><h2>{title}</h2><div class="cards">\n'.encode())
            self._copy(self._cards[name], file)
            file.write(b"</div>")
            if rest := self._rows[name]:
                file.write(f"<h3>{counted(len(rest), 'further image')}</h3><pre>".encode())
                self._copy(rest, file)
                file.write(b"</pre>")
            file.write(b"</section>\n")

    def _store(self, section: str, card: str | None, row: str) -> None:
        shown = card if len(self._cards[section]) < MOST_CARDS else None
        (self._cards if shown else self._rows)[section].append(self._scratch.tell())
        self._scratch.write((shown or row).encode() + b"\n")

    def _copy(self, offsets: list[int], file: IO[bytes]) -> None:
        for offset in offsets:
            self._scratch.seek(offset)
            file.write(self._scratch.readline())


def _card(outcome: Outcome) -> str:
    pictures = "".join(
        f'<img src="{url}" alt="{name}" loading="lazy">'
        for name, url in zip(("before", "after"), outcome.thumbnails, strict=False)
        if url
    )
    parts = [f'<div class="pair">{pictures}</div>'] * bool(pictures)
    if outcome.colors:
        parts.append(f'<img class="strip" src="{_color_strip(outcome.colors)}" alt="palette">')
    parts += [f"<b>{_text(listed_name(outcome.source))}</b>", f"<p>{_text(_caption(outcome))}</p>"]
    if 0 < len(outcome.colors) <= MOST_NAMED_COLORS:
        parts.append(f"<code>{_text(' '.join(outcome.colors))}</code>")
    if outcome.doubt:
        parts.append(f'<p class="doubt">{_text(outcome.doubt)}</p>')
    return f"<figure>{''.join(parts)}</figure>"


def _row(outcome: Outcome) -> str:
    return _text(f"{listed_name(outcome.source)}: {outcome.doubt or _caption(outcome)}")


def _caption(outcome: Outcome) -> str:
    if outcome.status == "kept":
        return f"kept the original, because {outcome.summary}"
    if outcome.bytes_in and outcome.bytes_out:
        return f"{outcome.summary}, {file_size(outcome.bytes_in)} to {file_size(outcome.bytes_out)}"
    return outcome.summary


def _text(text: str) -> str:
    return escape(printable(text))


def before_and_after(
    image: Any, reading: Mapping[str, Any], picture: Callable[[], Any] | None
) -> list[str]:
    """Thumbnails of an input and its result. One that cannot be drawn is an empty string."""
    before = _thumbnail(lambda: load_reduced(image, 4 * _THUMBNAIL_SIDE**2, **reading))
    return [before, _thumbnail(lambda: load(picture()))] if picture else [before]


def _color_strip(colors: Sequence[str]) -> str:
    """A row of one pixel per colour."""
    shown = colors[:: 1 + len(colors) // 1024]
    row = np.array([[ImageColor.getcolor(color, "RGBA") for color in shown]], np.uint8)
    return _data_url(Image.fromarray(row), "png")


def _thumbnail(read: Callable[[], Source]) -> str:
    try:
        image = Image.fromarray(_shown(read()))
    except Error:
        return ""
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    return _data_url(image, "webp", quality=_THUMBNAIL_QUALITY, method=2)


def _shown(source: Source) -> NDArray[np.uint8]:
    """The middle plane, subsampled, as 8-bit RGB(A)."""
    depth, height, width, _ = source.pixels.shape
    step = 1 + max(height, width) // _MOST_SAMPLED_SIDE
    part = np.s_[depth // 2 : depth // 2 + 1, ::step, ::step]
    mask = None if source.mask is None else source.mask[part]
    plane = replace(source, pixels=np.ascontiguousarray(source.pixels[part]), mask=mask)
    colors = to_rgb8(plane)[0]
    if not source.has_alpha:
        return colors
    return np.dstack([colors, to_depth(plane.pixels[0, ..., -1], np.uint8)])


def _data_url(image: Image.Image, format: str, **options: Any) -> str:
    image.save(file := BytesIO(), format, **options)
    return f"data:image/{format};base64,{b64encode(file.getvalue()).decode()}"
