"""Scores `chpdet detect` on the `val` of each set of chpdet_vessels.py and on DOTA's marina, told nothing of them."""

import argparse
import csv
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import CHPDET, DATA
from mmrotate.registry import DATASETS
from PIL import Image, ImageEnhance

from chpdet_plugin import Detector, Ship, geometry
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.metric import scene_result
from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.files import CONFIGS
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.detections import Detections

FLOOR = 0.05
FIGURES = (
    "mAP30_voc12",
    "mAP50_voc12",
    "mAP75_voc12",
    "mAP75",
    "bow_accuracy",
    "sure_bow_share",
    "sure_bow_reversed_share",
)
LOOKS = {
    "red and blue swapped": lambda picture: Image.merge("RGB", picture.split()[::-1]),
    "grey": lambda picture: picture.convert("L"),
    "haze: 0.5 x + 110": lambda picture: picture.point(lambda level: level and level // 2 + 110),
    "dark: an eighth": lambda picture: ImageEnhance.Brightness(picture).enhance(1 / 8),
    "JPEG at quality 30": lambda picture: picture,
}

Labelled = dict[str, SceneResult]  # by image path


def labelled_sets() -> dict[str, Labelled]:
    cfg = load_config(CONFIGS / "chpdet_vessels.py")
    described = cfg.test_dataloader.dataset.datasets
    dota = dict(type="DOTATextDataset", data_root=DATA / "DOTA", classes="ship", skipped_classes="harbor")
    sets = {}
    for dataset in map(DATASETS.build, [*described, dict(dota, pipeline=described[0]["pipeline"])]):
        samples = [dataset[index]["data_samples"] for index in range(len(dataset))]
        sets[dataset.name] = {sample.img_path: scene_result(sample) for sample in samples}
    return sets


def detected(model: str, labelled: Labelled) -> Labelled:
    rows = {image: [] for image in labelled}
    with tempfile.TemporaryDirectory() as out:
        options = ["--out", out, "--model", model, "--score-thr", str(FLOOR), "--no-draw"]
        subprocess.run([*CHPDET, "detect", *labelled, *options], check=True, stdout=subprocess.DEVNULL)
        with open(Path(out, "detections.csv"), encoding="utf-8") as file:
            for row in csv.DictReader(file):
                ship = Ship("ship", *map(float, list(row.values())[2:10]))
                rows[row["image"]].append((ship.box, ship.score, 0, float(row["bow_score"] or "nan")))
    return {image: replace(labelled[image], predicted=Detections.of(*zip(*rows[image], strict=True))) for image in rows}


def altered(labelled: Labelled, folder: str, look: str = "", turn_deg: float = 0) -> Labelled:
    copies = {}
    for index, (image, result) in enumerate(labelled.items()):
        with RasterScene(image) as scene:
            source = Image.fromarray(scene.read())
        picture = LOOKS[look](source) if look else source.rotate(-turn_deg, Image.Resampling.BICUBIC, expand=True)
        matrix = geometry.rotation_about(np.divide(source.size, 2), turn_deg)
        matrix[:2, 2] += np.subtract(picture.size, source.size) / 2
        path = f"{folder}/{index}.{'jpg' if 'JPEG' in look else 'bmp'}"
        picture.save(path, quality=30)
        copies[path] = replace(
            result, truth=result.truth.transformed(matrix), ignored=result.ignored.transformed(matrix)
        )
    return copies


def figures(results: Labelled, threshold: float) -> list[object]:
    scores = Scores(list(results.values()), 1)
    ships = int(scores.truth_counts.sum())
    summary = scores.summary() if ships else {}
    found = int((scores.outcomes(50)[0] & (scores.matches.score >= threshold)).sum())
    return [ships, *(summary.get(name, np.nan) for name in FIGURES), found, scores.false_alarms(threshold)]


def reliability_table(results: list[SceneResult], threshold: float) -> str:
    scores = Scores(results, 1)
    matches, rows = scores.matches, []
    judged = scores.outcomes(50)[0] & np.isfinite(matches.heading_error_deg) & (matches.score >= threshold)
    for low, high in ((0.5, 0.7), (0.7, 0.9), (0.9, 0.99), (0.99, 1.01)):
        chosen = judged & (low <= matches.bow_score) & (matches.bow_score < high)
        stated, right = matches.bow_score[chosen], matches.heading_error_deg[chosen] < 90
        rows.append([f"from {low}", len(right), 100 * stated.mean(), 100 * right.mean()])
    return markdown_table(["bow_score", "ships", "mean, %", "right end, %"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="bundled")
    parser.add_argument("--looks", nargs="*", default=[], metavar="SET", help="also score these sets with other looks")
    args = parser.parse_args()
    threshold, sets = Detector(args.model).card.scene.score_thr, labelled_sets()
    everything = detected(args.model, {image: result for one in sets.values() for image, result in one.items()})
    runs = {name: {image: everything[image] for image in labelled} for name, labelled in sets.items()}
    with tempfile.TemporaryDirectory() as folder:  # its main ships all head left
        runs["merchant, turned 127 degrees"] = detected(args.model, altered(sets["merchant"], folder, turn_deg=127))
    for name in args.looks:
        for look in LOOKS:
            with tempfile.TemporaryDirectory() as folder:
                runs[f"{name}, {look}"] = detected(args.model, altered(sets[name], folder, look))
    header = ["set", "ships", *FIGURES, f"found at {threshold}", "false alarms"]
    print(markdown_table(header, [[name, *figures(results, threshold)] for name, results in runs.items()]))
    print(f"\n{reliability_table(list(everything.values()), threshold)}")


if __name__ == "__main__":
    main()
