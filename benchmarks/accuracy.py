"""Scores an exported model on HRSC2016 val: as it is, pasted into one scene, turned and rescaled."""

import argparse
import csv
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import CHPDET, HRSC, mosaic, val_images
from PIL import Image

from chpdet_plugin import Detector, Ship, geometry
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.labels import hrsc

FLOOR = 0.05
FIGURES = ("mAP50", "mAP50_voc12", "mAP75", "bow_accuracy")


def labels_of(image: Path) -> Detections:
    objects = hrsc.read(HRSC / "FullDataSet" / "Annotations" / f"{image.stem}.xml").objects
    return Detections.of([(*found.box, 1) for found in objects], [1] * len(objects), [0] * len(objects))


def result(truth: Detections, ships: list[Ship]) -> SceneResult:
    found = Detections.of([ship.box for ship in ships], [ship.score for ship in ships], [0] * len(ships))
    return SceneResult(truth, Detections.of(), found)


def through_command(model: Path, images: list[Path]) -> list[SceneResult]:
    ships = {str(image): [] for image in images}
    with tempfile.TemporaryDirectory() as out:
        options = ["--out", out, "--model", model, "--score-thr", str(FLOOR), "--no-draw"]
        subprocess.run([*CHPDET, "detect", *images, *options], check=True)
        with open(Path(out, "detections.csv"), encoding="utf-8") as file:
            for image, label, *numbers in list(csv.reader(file))[1:]:
                ships[image].append(Ship(label, *map(float, numbers[:8])))
    return [result(labels_of(image), ships[str(image)]) for image in images]


def pasted(detector: Detector, images: list[Path]) -> list[SceneResult]:
    scene, origins = mosaic(images)
    parts = [labels_of(image) for image in images]
    moved = [
        replace(part, boxes=part.boxes + np.array([*at, 0, 0, 0, 0])) for part, at in zip(parts, origins, strict=True)
    ]
    return [result(Detections.joined(moved), detector.detect(scene, score_thr=FLOOR))]


def altered(detector: Detector, image: Path, turn_deg: float, zoom: float) -> SceneResult:
    source = Image.open(image)
    size = round(source.width * zoom), round(source.height * zoom)
    changed = source.resize(size, Image.Resampling.BICUBIC).rotate(-turn_deg, Image.Resampling.BICUBIC, expand=True)
    matrix = geometry.rotation_about(np.divide(source.size, 2), turn_deg, zoom)
    matrix[:2, 2] += np.subtract(changed.size, source.size) / 2
    return result(labels_of(image).transformed(matrix), detector.detect(np.asarray(changed), score_thr=FLOOR))


def threshold_table(scores: Scores) -> str:
    hits, rows = scores.outcomes(50)[0], []
    for threshold in np.arange(0.2, 0.71, 0.05):
        kept = hits[scores.matches.score >= threshold]
        precision, recall = 100 * kept.mean(), 100 * kept.sum() / scores.truth_counts.sum()
        rows.append([f"{threshold:.2f}", precision, recall, 2 * precision * recall / (precision + recall)])
    return markdown_table(["threshold", "precision", "recall", "F1"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="default: the bundled one")
    parser.add_argument("--zooms", type=float, nargs="*", default=[0.5, 0.7, 1.4, 2])
    parser.add_argument("--turns", type=float, nargs="*", default=[90, 37])
    args = parser.parse_args()
    detector, images = Detector(args.model), val_images()
    runs = {"chpdet detect": through_command(detector.path, images), "one large scene": pasted(detector, images)}
    runs |= {f"turned {turn:g} degrees": [altered(detector, image, turn, 1) for image in images] for turn in args.turns}
    runs |= {f"rescaled by {zoom:g}": [altered(detector, image, 0, zoom) for image in images] for zoom in args.zooms}
    scores = {name: Scores(results, 1) for name, results in runs.items()}
    print(markdown_table(["val", *FIGURES], [[name, *map(s.summary().get, FIGURES)] for name, s in scores.items()]))
    print(f"\n{threshold_table(scores['chpdet detect'])}")


if __name__ == "__main__":
    main()
