"""`chpdet check FOLDER`: lists a labelled folder's faults and draws its labels. No torch."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from chpdet_plugin import drawing, geometry
from chpdet_plugin.evaluation import plots
from chpdet_plugin.files import file_digest
from chpdet_plugin.geometry import Array
from chpdet_plugin.labels import checks
from chpdet_plugin.labels.base import label_boxes
from chpdet_plugin.labels.folder import LabelledFolder
from chpdet_plugin.labels.pairing import Faults
from chpdet_plugin.labels.scene import LabelledScene
from chpdet_plugin.labels.upright import upright_fault
from chpdet_plugin.sheets import CloseUp, draw_sheet

LABELS_DRAWN = 36


@dataclass
class Report:
    faults: Faults = field(default_factory=Faults)
    summaries: list[str] = field(default_factory=list)


def check_folder(folder: LabelledFolder, out: Path) -> Report:
    scenes, faults = checks.survey(folder)
    report, counts = Report(faults), checks.class_counts(scenes)
    objects = [one for scene in scenes for one in scene.labels.objects]
    report.summaries += [
        f"{len(scenes)} image(s) with {len(objects)} object(s), labelled in {folder.format.title}.",
        f"Classes: {', '.join(f'{name} ({count})' for name, count in counts.items()) or 'none'}.",
        f"{sum(one.bow_known for one in objects)} have a known bow, "
        f"{geometry.is_upright(label_boxes(objects)).sum()} are upright, "
        f"and {sum(one.difficult for one in objects)} are flagged difficult.",
    ]
    if folder.format.has_corners and not any(one.bow_known for one in objects):
        report.summaries.append("If each label's first edge is its front, say so with --first-edge-is-front.")
    if objects and all(map(folder.format.ignores, objects)):
        faults.errors.append(f"{folder.root}: every object is flagged difficult, and so is ignored; set the flag to 0")
    faults.errors += filter(
        None, [upright_fault(folder.root, {one.image: label_boxes(one.labels.objects) for one in scenes if one.size})]
    )
    if by_split := folder.images_by_split:
        report.summaries.append(f"Splits: {', '.join(f'{name} ({len(paths)})' for name, paths in by_split.items())}.")
        if stray := sorted({scene.image for scene in scenes}.difference(*by_split.values())):
            faults.warnings.append(f"{len(stray)} labelled image(s), such as {stray[0]}, are in none of those splits")
    find_leaks(by_split, faults)
    if drawable := [scene for scene in scenes if scene.size and scene.labels.objects]:
        draw_sheet(out / "labels.jpg", {"A sample of the labels. Arrows must point at the bows.": _sample(drawable)})
        draw_statistics(
            out,
            list(counts),
            {"objects": np.array(list(counts.values()), float)},
            label_boxes(objects),
        )
        report.summaries.append(f"Pictures are in {out}. Look at labels.jpg.")
    return report


def find_leaks(images: Mapping[str, Iterable[Path]], faults: Faults) -> None:
    """Images in two splits, under any name. Only files of equal size are read."""
    by_size = defaultdict(list)
    by_content: dict[str, dict[str, Path]] = defaultdict(dict)
    for split, paths in images.items():
        for path in paths:
            by_size[path.stat().st_size].append((split, path))
    for candidates in by_size.values():
        for split, path in candidates if len({split for split, _ in candidates}) > 1 else ():
            by_content[file_digest(path)][split] = path
    for copies in by_content.values():
        if len(copies) > 1:
            places = " and ".join(f"{path} ({split})" for split, path in copies.items())
            found = faults.errors if "train" in copies else faults.warnings
            found.append(f"{places}: the same image is in two splits, which flatters the score; keep it in one")


def draw_statistics(out: Path, classes: Sequence[str], counts: Mapping[str, Array], boxes: Array) -> None:
    plots.plot_class_counts(out / "classes.png", classes, counts)
    known = boxes[:, 5] > 0
    plots.plot_heading_rose(out / "headings.png", geometry.compass_deg(boxes[known, 4]), int((~known).sum()))


def _sample(scenes: Sequence[LabelledScene]) -> list[CloseUp]:
    """From as many images as there is room for."""
    random, close_ups = np.random.default_rng(0), []
    chosen = [scenes[index] for index in sorted(random.permutation(len(scenes))[:LABELS_DRAWN])]
    for scene in chosen:
        boxes = label_boxes(scene.labels.objects)
        for row in random.permutation(len(boxes))[: LABELS_DRAWN // len(chosen)]:
            one, outlines = scene.labels.objects[row], {drawing.GREEN: boxes, drawing.YELLOW: boxes[row, None]}
            caption = " ".join(f"{one.name}, {one.box[2]:.0f} px{', difficult' * one.difficult}".split())
            close_ups.append(CloseUp(scene.image, boxes[row], outlines, caption))
    return close_ups
