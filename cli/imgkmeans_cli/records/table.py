"""One CSV for many images, which is complete even if the run was broken off and resumed."""

import codecs
import csv
import io
import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import IO

from imgkmeans.errors import ExistingFileError
from imgkmeans_cli.console import listed_name, printable
from imgkmeans_cli.run.resuming import Columns, Journal

# Where a spreadsheet would see a formula begin. Some also start a new cell at each semicolon.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[=+\-@])")


class TableFile:
    """Keeps each image's rows in a journal until all columns are known.

    They are then merged into the `earlier` table, if there is one. Someone may have sorted that or
    added notes, so its rows keep their order and their cells are copied as they are.

    Excel reads a file in the system's code page unless it begins with a byte order mark, which
    other readers trip over. So a table `for_excel` gets one only if it has text beyond ASCII.
    """

    def __init__(self, journal: Journal, earlier: Path | None, for_excel: bool) -> None:
        self.journal, self._earlier, self._for_excel = journal, earlier, for_excel
        self._key = lru_cache(1)(os.path.abspath)  # the same, however a file's path is spelled
        self._read_earlier()

    def __contains__(self, source: str) -> bool:
        return _safe_name(source) in self.journal or self._key(_safe_name(source)) in self._counts

    def add(self, source: str, columns: Columns | None) -> None:
        """List an image next, with these rows or else those that an earlier run measured."""
        if columns is not None:
            columns = {_as_text(name): cells for name, cells in columns.items()}
            if "name" in columns:
                columns["name"] = list(map(_as_text, columns["name"]))
        self.journal.add(_safe_name(source), columns)

    def write(self, file: IO[bytes]) -> bool:
        """Write the CSV, and return whether any earlier row was replaced by a different one.

        A column that an image lacks is left empty in its rows.
        """
        self._read_earlier()  # someone may have saved it since
        order = self.journal.order()
        for source in filter(self.journal.__contains__, order):
            columns = self.journal[source]
            self._header += [name for name in columns if name not in self._header]
            if self._for_excel and not _is_ascii(source, columns):
                self._encoding = "utf-8-sig"
        self._replaced = False
        text = io.TextIOWrapper(file, self._encoding, newline="")
        # Names are always quoted, since some spreadsheets start a new field at a semicolon.
        name_writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="")
        row_writer = csv.writer(text)
        row_writer.writerow(self._header)
        for name, *fields in self._merged(order):
            name_writer.writerow([name])
            text.write(",")
            row_writer.writerow(fields + [""] * (len(self._header) - 1 - len(fields)))
        text.detach()
        return self._replaced

    def _merged(self, order: list[str]) -> Iterator[list[str]]:
        """The earlier rows, with the rows of new images inserted in the run's order."""
        ahead: dict[str, list[str]] = defaultdict(list)  # new images, by the old one that follows
        redone: dict[str, str] = {}
        new: list[str] = []
        for source in order:
            if (key := self._key(source)) in self._counts:
                ahead[key] += new
                new = []
                if source in self.journal:
                    redone[key] = source
            elif source in self.journal:
                new.append(source)
        for row in self._earlier_rows(redone):
            for source in ahead.pop(self._key(row[0]), ()):
                yield from self._rows(source)
            yield row
        for sources in *ahead.values(), new:
            for source in sources:
                yield from self._rows(source)

    def _earlier_rows(self, redone: dict[str, str]) -> Iterator[list[str]]:
        """Where an image was measured again, a row stays only if it agrees with the new one."""
        pending: dict[str, deque[list[str]]] = {}
        rows = _read(self._earlier)
        next(rows)
        for row in rows:
            if (key := self._key(row[0])) not in redone:
                yield row
                continue
            if key not in pending:
                pending[key] = deque(self._rows(redone[key]))
            fresh = [pending[key].popleft()] if pending[key] else []
            agrees = fresh and _agrees(row, fresh[0])
            self._replaced |= not agrees
            yield from [row] if agrees else fresh
            self._counts[key] -= 1
            if not self._counts[key]:
                yield from pending.pop(key)

    def _rows(self, source: str) -> Iterator[list[str]]:
        columns = self.journal[source]
        for values in zip(*columns.values(), strict=True):
            fields = dict(zip(columns, values, strict=True))
            row = (fields.get(name, "") for name in self._header[1:])
            yield [source, *("" if value != value else str(value) for value in row)]  # NaN is empty

    def _read_earlier(self) -> None:
        rows = _read(self._earlier)
        self._header = next(rows)
        self._counts = Counter(self._key(row[0]) for row in rows)
        self._encoding = "utf-8"
        if self._earlier and self._earlier.exists():
            with self._earlier.open("rb") as file:
                if file.read(3) == codecs.BOM_UTF8:
                    self._encoding = "utf-8-sig"


def _read(path: Path | None) -> Iterator[list[str]]:
    """A table's header, then its rows. One that could not be written back whole is refused."""
    if path is None or not path.exists() or not path.stat().st_size:
        yield ["file"]
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        reader = csv.reader(file, strict=True)
        try:
            header = next(reader, [])
            if header[:1] != ["file"] or (header[1:] and {"label", "k", "rank"}.isdisjoint(header)):
                start = ",".join(header)[:20]
                raise csv.Error(f"it begins {start!r} where a run's table has 'file,label'")
            yield list(header)
            for row in reader:
                if any(row[len(header) :]):
                    raise csv.Error("it has more cells than the header")
                yield row[: len(header)] or [""]
        except (csv.Error, UnicodeDecodeError) as error:
            is_text = isinstance(error, csv.Error)
            cause = f"on line {reader.line_num}, {error}" if is_text else "it is not UTF-8"
            raise ExistingFileError(
                f"Cannot add to {path}: {cause}; save it as UTF-8 with commas between the cells "
                "and the header first, or name another table."
            ) from None


def _is_ascii(source: str, columns: Columns) -> bool:
    values = chain([source], columns, *columns.values())
    return all(value.isascii() for value in values if isinstance(value, str))


def _agrees(earlier: list[str], fresh: list[str]) -> bool:
    """Whether the earlier row has every measurement of the fresh one, and perhaps notes."""
    return all(earlier[at : at + 1] == [field] for at, field in enumerate(fresh) if at and field)


def _as_text(name: str) -> str:
    """Put an apostrophe into a class's or a channel's name wherever a formula would begin."""
    return _FORMULA.sub(r"\1'", printable(name))


def _safe_name(path: str) -> str:
    """A path that no spreadsheet takes for a formula, and that still names the same file."""
    path = listed_name(path)
    return f"./{path}" if path.lstrip().startswith(("=", "+", "-", "@")) and path != "-" else path
