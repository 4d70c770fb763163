"""Reads a CSV as we wrote it, or as a spreadsheet leaves it."""

import csv
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.labels.base import name_key

MAX_FILE_MB = 500
MAX_TITLE_LINES = 50
DECIMAL_COMMA = re.compile(r"^(-?\d+),(\d+)$")


def read_rows(path: Path, columns: Sequence[str], remedy: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's place, for messages, and its cells in these columns. Empty rows and repeated headers are left out."""
    if path.stat().st_size > MAX_FILE_MB << 20:
        raise ChpdetError(f"{path}: is over {MAX_FILE_MB} MB; give only the columns {', '.join(columns)}")
    # A spreadsheet may have encoded the other columns in any way.
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = list(file)
    names = list(map(name_key, columns))
    try:
        if not (header := _header(lines, names)):
            raise ChpdetError(f"{path}: has no header with one column each of {', '.join(columns)}; {remedy}")
        header_line, delimiter, indices = header
        rows = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
        for row in rows:
            cells = [row[index].strip() if index < len(row) else "" for index in indices]
            if delimiter == ";":  # spreadsheets choose it where the comma is the decimal mark
                cells = [DECIMAL_COMMA.sub(r"\1.\2", cell) for cell in cells]
            if any(cells) and list(map(name_key, cells)) != names:
                yield f"{path}: line {header_line + rows.line_num}", cells
    except csv.Error as error:
        raise ChpdetError(f"{path}: is not CSV ({error}); save it as CSV UTF-8") from None


def numbers_in(place: str, cells: Sequence[str], remedy: str) -> list[float]:
    """An empty cell is NaN."""
    try:
        return [float(cell or "nan") for cell in cells]
    except ValueError as error:
        raise ChpdetError(f"{place}: {error}; {remedy}") from None


def _header(lines: list[str], names: list[str]) -> tuple[int, str, list[int]] | None:
    """Its line, counted from 1, the delimiter, which depends on a spreadsheet's language, and where each name is."""
    for number, line in enumerate(lines[:MAX_TITLE_LINES], start=1):
        for delimiter in ",;\t|":
            cells = list(map(name_key, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))
            if all(cells.count(name) == 1 for name in names):
                return number, delimiter, list(map(cells.index, names))
    return None
