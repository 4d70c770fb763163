"""Reads a CSV of `id,verdict`, as the review page saves it or as a spreadsheet leaves it."""

from pathlib import Path

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.labels.base import name_key
from chpdet_plugin.results.csv_rows import read_rows
from chpdet_plugin.results.verdicts import CLEAR, FLIP, KEEP, REJECT


def read_verdicts(path: Path) -> dict[str, str]:
    """By ship id. A row without a verdict says nothing, and other columns are ignored."""
    remedy = "add it, and save as CSV UTF-8 under a name other than detections.csv, which is written anew"
    verdicts: dict[str, str] = {}
    for place, cells in read_rows(path, ("id", "verdict"), remedy):
        ship_id, verdict = map(name_key, cells)
        if not verdict:
            continue
        if verdict not in (KEEP, REJECT, FLIP, CLEAR):
            raise ChpdetError(f"{place}: the verdict is {verdict[:40]!r}; write keep, reject, flip or clear")
        if not ship_id:
            raise ChpdetError(f"{place}: has a verdict but no id; copy the id from detections.csv")
        if verdicts.setdefault(ship_id, verdict) != verdict:
            raise ChpdetError(f"{place}: {ship_id} is both {verdicts[ship_id]} and {verdict}; delete one row")
    return verdicts
