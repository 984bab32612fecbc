"""Palettes in a spreadsheet's CSV: the column of hex codes, under any titles and header."""

import csv
import re
from collections.abc import Iterator
from io import StringIO
from itertools import islice, product

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.io.formats import MOST_COLORS
from imgkmeans.io.palettes.notation import check_count, color_of

_HEADERS = r"([a-z]+[ _])?hex([ _]?(code|value))?", "colou?r"  # in order of preference
# Spreadsheets take 001122 for a number and save 1122, which must not pass for a short code.
_CODE = re.compile(r"#\w+|(0x)?([0-9a-f]{2}){3,4}")
_TOP = 10  # rows among which the header may stand

Rows = Iterator[tuple[int, list[str]]]


def read_table(content: str) -> NDArray | None:
    """Return the codes in the column named "hex" or "color", or None if no such column has any."""
    for name, delimiter in product(_HEADERS, ",;\t"):
        rows = _rows(content, delimiter)
        for _, header in islice(rows, _TOP):
            columns = [at for at, cell in enumerate(header) if re.fullmatch(name, cell)]
            cells = _cells(rows, columns[0]) if len(columns) == 1 else {}
            if any(map(_CODE.fullmatch, cells.values())):
                return np.array([_color(*cell) for cell in cells.items()], np.uint8)
    return None


def _rows(content: str, delimiter: str) -> Rows:
    reader = csv.reader(StringIO(content, None), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip().lower() for cell in row]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is no CSV ({error}); save it again.") from None


def _cells(rows: Rows, column: int) -> dict[int, str]:
    """A column's cells that are not blank, by line."""
    filled = ((line, row[column]) for line, row in rows if any(row[column : column + 1]))
    cells = dict(islice(filled, MOST_COLORS + 1))
    check_count(len(cells))
    return cells


def _color(line: int, cell: str) -> tuple[int, ...]:
    if not _CODE.fullmatch(cell):
        raise InputError(f"on line {line}, {cell[:40]!r} is no hex code; write one as #ff8800.")
    return color_of(cell)
