"""One CSV for many images, which is complete even if the run was broken off and resumed."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import IO, Any

from imgkmeans.batch.text import printable


class Table:
    """Keeps each image's rows in a journal, a line of JSON each, until all columns are known.

    A killed run leaves the journal behind. A resumed one starts from it, and from the table of any
    run that finished.
    """

    OPENING = re.compile(rb"file(,label,|\r\n)")

    def __init__(self, journal: IO[bytes]) -> None:
        self._journal = journal
        self._offsets: dict[str, int] = {}
        self._listed: list[str] = []

    def resume(self, finished: Path) -> None:
        """Take up what earlier runs measured."""
        self._journal.seek(offset := 0)
        for line in self._journal:
            if not line.endswith(b"\n"):
                break
            self._offsets[json.loads(line)["file"]] = offset
            offset += len(line)
        self._journal.truncate(offset)
        if finished.exists():
            self._take_up(finished)

    @property
    def is_empty(self) -> bool:
        """Whether no image was measured."""
        return not self._listed

    def __contains__(self, source: str) -> bool:
        return _cell(source) in self._offsets

    def add(self, source: str, columns: Mapping[str, list] | None) -> None:
        """List an image next, with these rows or else those that an earlier run measured."""
        if columns is not None:
            self._note(_cell(source), columns)
        if source in self:
            self._listed.append(_cell(source))

    def write(self, file: IO[bytes]) -> None:
        """Write the CSV. A column that an image lacks is left empty in its rows."""
        names = {name: None for _, columns in self._entries() for name in columns}
        text = io.TextIOWrapper(file, "utf-8", newline="")
        csv.writer(text).writerow(["file", *names])
        # Names are always quoted, since some spreadsheets start a new cell at a semicolon.
        name_writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="")
        row_writer = csv.DictWriter(text, names)
        for source, columns in self._entries():
            for row in zip(*columns.values(), strict=True):
                cells = ("" if value != value else value for value in row)  # NaN
                name_writer.writerow([source])
                text.write(",")
                row_writer.writerow(dict(zip(columns, cells, strict=True)))
        text.detach()

    def _take_up(self, finished: Path) -> None:
        with finished.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.DictReader(file)
            _, *names = reader.fieldnames or ["file"]
            for source, group in groupby(reader, lambda row: row["file"]):
                if source not in self._offsets:
                    rows = list(group)
                    self._note(source, {name: [row[name] for row in rows] for name in names})

    def _note(self, source: str, columns: Mapping[str, list]) -> None:
        self._offsets[source] = self._journal.seek(0, io.SEEK_END)
        self._journal.write(json.dumps({"file": source, "columns": columns}).encode() + b"\n")
        self._journal.flush()

    def _entries(self) -> Iterator[tuple[str, dict[str, list[Any]]]]:
        for source in self._listed:
            self._journal.seek(self._offsets[source])
            yield source, json.loads(self._journal.readline())["columns"]


def _cell(path: str) -> str:
    """A path that no spreadsheet takes for a formula, and that still names the same file."""
    path = printable(path)
    return f"./{path}" if path.lstrip().startswith(("=", "+", "-", "@")) and path != "-" else path
