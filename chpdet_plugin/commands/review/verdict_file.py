"""Reads a CSV of `id,verdict`, as the review page saves it or as a spreadsheet leaves it."""

import csv
from pathlib import Path

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.labels.base import name_key
from chpdet_plugin.results.verdicts import CLEAR, FLIP, KEEP, REJECT

MAX_FILE_MB = 500
MAX_TITLE_LINES = 50


def read_verdicts(path: Path) -> dict[str, str]:
    """By ship id. A row without a verdict says nothing, and other columns are ignored."""
    if path.stat().st_size > MAX_FILE_MB << 20:
        raise ChpdetError(f"{path}: is over {MAX_FILE_MB} MB; give only the columns id and verdict")
    # Ids and verdicts are ASCII, so it does not matter how a spreadsheet encoded the other columns.
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = list(file)
    verdicts: dict[str, str] = {}
    try:
        header_line, delimiter, header = _header(path, lines)
        rows = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
        for row in rows:
            cells = dict(zip(header, map(name_key, row), strict=False))
            ship_id, verdict = cells.get("id", ""), cells.get("verdict", "")
            if not verdict or (ship_id, verdict) == ("id", "verdict"):  # two files joined
                continue
            place = f"{path}: line {header_line + rows.line_num}"
            if verdict not in (KEEP, REJECT, FLIP, CLEAR):
                raise ChpdetError(f"{place}: the verdict is {verdict[:40]!r}; write keep, reject, flip or clear")
            if not ship_id:
                raise ChpdetError(f"{place}: has a verdict but no id; copy the id from detections.csv")
            if verdicts.setdefault(ship_id, verdict) != verdict:
                raise ChpdetError(f"{place}: {ship_id} is both {verdicts[ship_id]} and {verdict}; delete one row")
    except csv.Error as error:
        raise ChpdetError(f"{path}: is not CSV ({error}); save it as CSV UTF-8") from None
    return verdicts


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line, counted from 1, the delimiter, which depends on a spreadsheet's language, and the columns' names."""
    for number, line in enumerate(lines[:MAX_TITLE_LINES], start=1):
        for delimiter in ",;\t|":
            names = list(map(name_key, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])))
            if names.count("id") == names.count("verdict") == 1:
                return number, delimiter, names
    raise ChpdetError(
        f"{path}: has no header with one column `id` and one `verdict`; add it, and save as CSV UTF-8 under a name "
        "other than detections.csv, which is written anew"
    )
