"""A model's detections without a label on its training images: false alarms to crop more often, or missed labels."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError

MAX_IOU = 0.1
MAX_WEIGHT = 4  # of one scene's false alarms together, counted in ships


def add_hard_negatives(records: list[dict[str, Any]], table: Path, missed_label_score: float) -> None:
    """`table` is a `detections.csv`. Its images are known by their last three path parts: set, split and name.

    A detection from `missed_label_score` up is taken for a ship that the labels lack, and is ignored in training.
    """
    detections = defaultdict(list)
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                box = [float(row[name]) for name in ("cx_px", "cy_px", "length_px", "beam_px", "heading_deg")]
                detections[Path(row["image"]).parts[-3:]].append(
                    [*box[:4], np.radians(box[4] - 90), float(row["score"])]
                )
    except (OSError, KeyError, ValueError, TypeError) as error:
        raise ChpdetError(f"{table}: cannot be read ({error!r}); give the detections.csv of `chpdet detect`") from None
    for record in records:
        scored = np.array(detections[Path(record["img_path"]).parts[-3:]]).reshape(-1, 6)
        labelled = np.array([ship["bbox"] for ship in record["instances"]]).reshape(-1, 6)
        boxes, scores = np.split(scored[geometry.iou_matrix(scored, labelled).max(axis=1, initial=0) < MAX_IOU], [5], 1)
        is_ship, is_long = scores[:, 0] >= missed_label_score, boxes[:, 2] >= (record["unlabelled_below_px"] or 0)
        record["hard_negatives"] = boxes[~is_ship & is_long, :2].tolist()
        record["instances"] += [dict(bbox=[*box, 0], bbox_label=0, ignore_flag=True) for box in boxes[is_ship].tolist()]


def hard_negative_weight(record: dict[str, Any]) -> float:
    return min(len(record.get("hard_negatives", ())), MAX_WEIGHT)
