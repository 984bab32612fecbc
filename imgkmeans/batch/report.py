"""A contact sheet of a run, as one HTML file that needs no other and runs no script."""

import re
from collections import defaultdict
from dataclasses import replace
from html import escape
from importlib.resources import files
from typing import IO

from imgkmeans.batch.outcome import Outcome
from imgkmeans.batch.text import counted, file_size, printable
from imgkmeans.batch.thumbnails import color_strip

# Cards per section, at some 15 kB each; a browser would choke on many more, so the rest is a list.
MOST_CARDS = 5000
MOST_NAMED_COLORS = 16

_SECTIONS = {"failed": "Failed", "doubtful": "Worth a look", "fine": "Results"}
_HEAD = files("imgkmeans.batch").joinpath("report.html").read_bytes()


class Report:
    """Keeps each image's card in a scratch file, so that memory does not grow with the folder."""

    OPENING = re.compile(rb'(?s).*<meta name="generator" content="imgkmeans">')

    def __init__(self, scratch: IO[bytes], with_sizes: bool) -> None:
        self._scratch, self._with_sizes = scratch, with_sizes
        self._offsets: dict[str, list[int]] = defaultdict(list)

    def add(self, outcome: Outcome) -> None:
        section = (
            "failed" if outcome.status == "failed" else "doubtful" if outcome.doubt else "fine"
        )
        if not self._with_sizes:
            outcome = replace(outcome, bytes_in=None)
        offsets = self._offsets[section]
        entry = _card(outcome) if len(offsets) < MOST_CARDS else _row(outcome)
        offsets.append(self._scratch.tell())
        self._scratch.write(entry.encode() + b"\n")

    def write(self, file: IO[bytes], summary: str) -> None:
        """Write the page, with failures and doubtful results first."""
        sections = {name: title for name, title in _SECTIONS.items() if self._offsets[name]}
        links = "".join(
            f'<a href="#{name}">{title}: {len(self._offsets[name]):,}</a>'
            for name, title in sections.items()
        )
        file.write(_HEAD + f"<header><h1>{_text(summary)}</h1><nav>{links}</nav></header>".encode())
        for name, title in sections.items():
            offsets = self._offsets[name]
            file.write(f'\n<section id="{name}"><h2>{title}</h2><div class="cards">\n'.encode())
            self._copy(offsets[:MOST_CARDS], file)
            file.write(b"</div>")
            if rest := offsets[MOST_CARDS:]:
                file.write(f"<h3>{counted(len(rest), 'further image')}</h3><pre>".encode())
                self._copy(rest, file)
                file.write(b"</pre>")
            file.write(b"</section>\n")

    def _copy(self, offsets: list[int], file: IO[bytes]) -> None:
        for offset in offsets:
            self._scratch.seek(offset)
            file.write(self._scratch.readline())


def _card(outcome: Outcome) -> str:
    pictures = "".join(
        f'<img src="{address}" alt="{name}" loading="lazy">'
        for name, address in zip(("before", "after"), outcome.thumbnails, strict=False)
        if address
    )
    parts = [f'<div class="pair">{pictures}</div>'] * bool(pictures)
    if outcome.colors:
        parts.append(f'<img class="strip" src="{color_strip(outcome.colors)}" alt="palette">')
    parts += [f"<b>{_text(outcome.source)}</b>", f"<p>{_text(_caption(outcome))}</p>"]
    if 0 < len(outcome.colors) <= MOST_NAMED_COLORS:
        parts.append(f"<code>{_text(' '.join(outcome.colors))}</code>")
    if outcome.doubt:
        parts.append(f'<p class="doubt">{_text(outcome.doubt)}</p>')
    return f"<figure>{''.join(parts)}</figure>"


def _row(outcome: Outcome) -> str:
    return _text(f"{outcome.source}: {outcome.doubt or _caption(outcome)}")


def _caption(outcome: Outcome) -> str:
    if outcome.status == "kept":
        return "kept the original, which would not shrink"
    if outcome.bytes_in and outcome.bytes_out:
        return f"{outcome.summary}, {file_size(outcome.bytes_in)} to {file_size(outcome.bytes_out)}"
    return outcome.summary


def _text(text: str) -> str:
    return escape(printable(text))
