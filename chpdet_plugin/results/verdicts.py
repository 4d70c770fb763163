"""A person's verdicts on the model's ships. They are kept apart from the ships, so that each can be taken back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import read_json, write_text
from chpdet_plugin.inference.ships import Ship
from chpdet_plugin.labels.base import LabelledObject
from chpdet_plugin.results.records import FORMAT_VERSION

KEEP, REJECT, FLIP = "keep", "reject", "flip"
SAME_SHIP_IOU = 0.5
UNTOUCHED_IOU = 0.9  # a label that fits the model's box worse has been redrawn, and is the user's own

Verdicts = Mapping[str, str]  # by ship id


def load_verdicts(path: Path) -> dict[str, str]:
    verdicts = read_json(path).get("verdicts") if path.exists() else {}
    if not isinstance(verdicts, dict):
        raise ChpdetError(f"{path}: is damaged; delete it, and apply your verdict files again")
    return verdicts


def save_verdicts(path: Path, verdicts: Verdicts) -> None:
    write_text(path, json.dumps(dict(format_version=FORMAT_VERSION, verdicts=verdicts), sort_keys=True))


def verdicts_on(ships: Iterable[Ship], verdicts: Verdicts) -> dict[str, str]:
    return {ship.id: verdicts[ship.id] for ship in ships if ship.id and ship.id in verdicts}


def reviewed(ships: Iterable[Ship], verdicts: Verdicts) -> list[Ship]:
    judged = ((ship, verdicts.get(ship.id or "")) for ship in ships)
    return [ship.reversed() if verdict == FLIP else ship for ship, verdict in judged if verdict != REJECT]


def as_label(ship: Ship) -> LabelledObject:
    return LabelledObject(ship.label, ship.box[:5], bool(ship.box[5]), difficult=False)


def carried_into(
    labels: Sequence[LabelledObject], ships: Iterable[Ship], earlier: Verdicts, later: Verdicts
) -> list[LabelledObject]:
    """Labels that a user has edited, with each change of verdict made in them too and all else as it was."""
    changed = [ship for ship in ships if earlier.get(ship.id or "", KEEP) != later.get(ship.id or "", KEEP)]
    boxes = [np.array([one.box[:5] for one in group]).reshape(-1, 5) for group in (changed, labels)]
    rows, columns, ious = geometry.overlapping_pairs(*boxes)
    closest = {rows[pair]: (columns[pair], ious[pair]) for pair in np.argsort(ious)}
    result: list[LabelledObject | None] = list(labels)
    for row, ship in enumerate(changed):
        (column, iou), wanted = closest.get(row, (0, 0)), list(map(as_label, reviewed([ship], later)))
        if not wanted:
            if iou > UNTOUCHED_IOU:
                result[column] = None
        elif iou < SAME_SHIP_IOU:
            result += wanted if earlier.get(ship.id or "") == REJECT else []
        elif np.cos((label := labels[column]).box[4] - wanted[0].box[4]) < 0:
            result[column] = replace(label, box=(*label.box[:4], label.box[4] + np.pi))
    return [label for label in result if label]
