"""Results as files for other tools: a confusion matrix, and DOTA's submission format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.evaluation.matching import SceneResult, match
from chpdet_plugin.evaluation.scores import simplified
from chpdet_plugin.files import write_csv, write_text
from chpdet_plugin.geometry import Indices


def confusion_matrix(results: Sequence[SceneResult], num_classes: int, score_thr: float) -> Indices:
    """Labels down and predictions across, with background last. They are matched at IoU 0.5, whatever their class."""
    counts = np.zeros((num_classes + 1, num_classes + 1), np.intp)
    for result in results:
        kept = result.predicted[result.predicted.scores >= score_thr]
        matches = match([simplified(replace(result, predicted=kept), merge_classes=True, zero_angles=False)])
        (hit, false_alarm), predicted = matches.outcomes(0.5), kept.labels[matches.row]
        np.add.at(counts, (result.truth.labels[matches.truth[hit]], predicted[hit]), 1)
        np.add.at(counts[-1], predicted[false_alarm], 1)
        np.add.at(counts[:, -1], np.delete(result.truth.labels, matches.truth[hit]), 1)
    return counts


def write_confusion_matrix(path: Path, counts: Indices, classes: Sequence[str]) -> None:
    names = [*classes, "background"]
    write_csv(path, ["labelled as", *names], ([name, *row] for name, row in zip(names, counts.tolist(), strict=True)))


def write_submission(
    folder: Path, images: Sequence[str], results: Sequence[SceneResult], classes: Sequence[str]
) -> None:
    """`Task1_<class>.txt`, with a line `image score x1 y1 ... y4` for each box. The first edge is the front."""
    stems = ["-".join(Path(image).stem.split()) for image in images]
    if len(set(stems)) < len(stems):
        raise ChpdetError("a DOTA submission knows images by their stems, and two test images share one; rename one")
    lines: list[list[str]] = [[] for _ in classes]
    for stem, ships in zip(stems, (result.predicted for result in results), strict=True):
        for label, score, corners in zip(ships.labels, ships.scores, geometry.corners(ships.boxes), strict=True):
            lines[label].append(f"{stem} {score:.4f} {' '.join(f'{value:.2f}' for value in corners.ravel())}\n")
    for name, own in zip(classes, lines, strict=True):
        write_text(folder / f"Task1_{'-'.join(name.replace('/', ' ').split())}.txt", "".join(own))
