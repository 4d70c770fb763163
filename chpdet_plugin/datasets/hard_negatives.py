"""A model's false alarms on its training images, as places to crop more often."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError

MAX_SCORE = 0.72  # a surer detection without a label is more often a ship that the labels lack
MAX_IOU = 0.1
MAX_WEIGHT = 4  # of one scene's false alarms together, counted in ships


def add_hard_negatives(records: list[dict[str, Any]], table: Path) -> None:
    """`table` is a `detections.csv`. Its images are known by their last three path parts: set, split and name."""
    found = defaultdict(list)
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                box = [float(row[name]) for name in ("cx_px", "cy_px", "length_px", "beam_px", "heading_deg")]
                if float(row["score"]) < MAX_SCORE:
                    found[Path(row["image"]).parts[-3:]].append([*box[:4], np.radians(box[4] - 90)])
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise ChpdetError(f"{table}: cannot be read ({error!r}); give the detections.csv of `chpdet detect`") from None
    for record in records:
        boxes = np.array(found[Path(record["img_path"]).parts[-3:]]).reshape(-1, 5)
        labelled = np.array([ship["bbox"] for ship in record["instances"]]).reshape(-1, 6)
        is_clear = geometry.iou_matrix(boxes, labelled).max(axis=1, initial=0) < MAX_IOU
        record["hard_negatives"] = boxes[is_clear & (boxes[:, 2] >= (record["unlabelled_below_px"] or 0)), :2].tolist()


def hard_negative_weight(record: dict[str, Any]) -> float:
    return min(len(record.get("hard_negatives", ())), MAX_WEIGHT)
