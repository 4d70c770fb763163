"""A person's verdicts on the model's ships. They are kept apart from the ships, so that each can be taken back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_present, read_json, write_text
from chpdet_plugin.geometry import Array
from chpdet_plugin.inference.ships import Ship
from chpdet_plugin.labels.base import LabelledObject, label_boxes
from chpdet_plugin.results.records import FORMAT_VERSION

KEEP, REJECT, FLIP = "keep", "reject", "flip"
CLEAR = "clear"  # in a file of verdicts, takes an earlier one back
SAME_SHIP_IOU = 0.5
UNTOUCHED_IOU = 0.9  # a label that fits the model's box worse has been redrawn, and is the user's own

Verdicts = Mapping[str, str]  # by ship id


def load_verdicts(path: Path) -> dict[str, str]:
    verdicts = read_json(path).get("verdicts") if is_present(path) else {}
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


@dataclass
class Amendments:
    """To a label file that a user has edited."""

    replaced: dict[str, LabelledObject | None] = field(default_factory=dict)  # by place in the file; None removes
    added: list[LabelledObject] = field(default_factory=list)
    redrawn: int = 0  # rejected ships that stay, as the user has made them their own


def amendments(
    labels: Sequence[LabelledObject], ships: Sequence[Ship], written: Array, earlier: Verdicts, later: Verdicts
) -> Amendments:
    """What each change of verdict means for the labels. `written` are the ships' boxes as their format holds them."""
    rows, columns, ious = geometry.overlapping_pairs(written, label_boxes(labels))
    closest = {
        rows[pair]: (labels[columns[pair]], ious[pair]) for pair in np.argsort(ious) if ious[pair] > SAME_SHIP_IOU
    }
    changes = Amendments()
    for row, ship in enumerate(ships):
        before, after = (verdicts.get(ship.id or "", KEEP) for verdicts in (earlier, later))
        if before == after:
            continue
        wanted = as_label(ship.reversed() if after == FLIP else ship)
        if row not in closest:
            if before == REJECT:
                changes.added.append(wanted)
            continue
        label, iou = closest[row]
        *place_and_size, angle = label.box
        if after == REJECT and iou > UNTOUCHED_IOU:
            changes.replaced[label.place] = None
        elif after == REJECT:
            changes.redrawn += 1
        elif np.cos(angle - wanted.box[-1]) < 0:
            changes.replaced[label.place] = replace(label, box=(*place_and_size, angle + np.pi))
    return changes
