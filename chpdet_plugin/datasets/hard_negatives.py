"""A model's detections without a label on its training images: false alarms to crop more often, or missed labels."""

import unicodedata
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_file
from chpdet_plugin.results.csv_rows import numbers_in, read_rows

NUMBER_COLUMNS = ("cx_px", "cy_px", "length_px", "beam_px", "heading_deg", "score")
MAX_IOU = 0.1
MAX_WEIGHT = 4  # of one scene's false alarms together, counted in ships


def add_hard_negatives(records: list[dict[str, Any]], table: Path, missed_label_score: float) -> tuple[int, int]:
    """`table` is a `detections.csv`. Its images are known by their last three path parts: set, split and name.

    A detection from `missed_label_score` up is taken for a ship that the labels lack, and is ignored in training.
    Returns the counts of hard negatives and of such ships.
    """
    detections, missed = _read_detections(table), 0
    for record in records:
        scored = np.array(detections[_image_key(record["img_path"])]).reshape(-1, 6)
        labelled = np.array([ship["bbox"] for ship in record["instances"]]).reshape(-1, 6)
        boxes, scores = np.split(scored[geometry.iou_matrix(scored, labelled).max(axis=1, initial=0) < MAX_IOU], [5], 1)
        is_ship, is_long = scores[:, 0] >= missed_label_score, boxes[:, 2] >= (record["unlabelled_below_px"] or 0)
        record["hard_negatives"] = boxes[~is_ship & is_long, :2].tolist()
        record["instances"] += [dict(bbox=[*box, 0], bbox_label=0, ignore_flag=True) for box in boxes[is_ship].tolist()]
        missed += int(is_ship.sum())
    return sum(len(record["hard_negatives"]) for record in records), missed


def hard_negative_weight(record: dict[str, Any]) -> float:
    return min(len(record.get("hard_negatives", ())), MAX_WEIGHT)


def _read_detections(table: Path) -> defaultdict[tuple[str, ...], list[list[float]]]:
    """By image, each box followed by its score."""
    remedy, detections = "give the detections.csv of `chpdet detect`", defaultdict(list)
    if not is_file(table):
        raise ChpdetError(f"{table}: no such file; {remedy}")
    for place, (image, *cells) in read_rows(table, ("image", *NUMBER_COLUMNS), remedy):
        *outline, heading_deg, score = numbers = numbers_in(place, cells, remedy)
        if not np.isfinite(numbers).all():
            raise ChpdetError(f"{place}: lacks a number in one of {', '.join(NUMBER_COLUMNS)}; {remedy}")
        detections[_image_key(image)].append([*outline, np.radians(heading_deg - 90), score])
    return detections


def _image_key(path: str) -> tuple[str, ...]:
    """The same on every system, as the table may come from another machine."""
    return PureWindowsPath(unicodedata.normalize("NFC", path)).parts[-3:]
