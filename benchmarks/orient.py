"""Rebuilds the authors' rotated boxes from their upright envelopes with `chpdet orient`, and times the command."""

import tempfile
from pathlib import Path

import numpy as np
from common import CHPDET, DATA, HRSC, measure

from chpdet_plugin import geometry
from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.labels import voc
from chpdet_plugin.labels.base import LabelledObject
from chpdet_plugin.labels.folder import LabelledFolder


def figures(folder: LabelledFolder, scratch: Path) -> list[object]:
    truth = {}
    for scene in folder.read()[0]:
        boxes = np.array([(*one.box, one.bow_known) for one in scene.labels.objects if one.name == "ship"])
        truth[scene.image.stem] = boxes = boxes.reshape(-1, 6)
        envelopes = np.column_stack([boxes[:, :2], geometry.envelope_sizes(boxes), np.zeros(len(boxes))])
        upright = [LabelledObject("ship", tuple(box), False, False) for box in envelopes.tolist()]
        voc.write(scratch / "in" / f"{scene.image.stem}.xml", scene.image.name, scene.size, upright)
        (scratch / "in" / scene.image.name).symlink_to(scene.image)
    seconds, _ = measure([*CHPDET, "orient", scratch / "in", "--out", scratch / "out"])
    made = [one for stem in truth for one in voc.read(scratch / "out" / f"{stem}.xml").objects]
    ours, theirs = np.array([(*one.box, one.bow_known) for one in made]), np.vstack(list(truth.values()))
    errors, has_bows = geometry.angle_between_deg(ours[:, 4], theirs[:, 4]), ours[:, 5] * theirs[:, 5] > 0
    shares = [
        np.minimum(errors, 180 - errors) <= 10,
        [one.difficult for one in made],
        ours[:, 5],
        errors[has_bows] < 90,
    ]
    iou = f"{np.median(geometry.paired_iou(ours, theirs)):.3f}"
    return [len(made), iou, *(100 * np.mean(share) if len(share) else np.nan for share in shares), len(made) / seconds]


def main() -> None:
    rows = []
    for name, folder in {"HRSC2016 val": LabelledFolder(HRSC, "val"), "DOTA": LabelledFolder(DATA / "DOTA")}.items():
        with tempfile.TemporaryDirectory() as scratch:
            rows.append([name, *figures(folder, Path(scratch))])
    header = [
        "set",
        "boxes",
        "median IoU",
        "axes within 10, %",
        "difficult, %",
        "with a bow, %",
        "right end, %",
        "boxes/s",
    ]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
