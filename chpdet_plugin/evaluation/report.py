"""Tables of scores."""

import math
import re
from collections.abc import Sequence

from chpdet_plugin.evaluation.scores import Scores


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned, so that it also reads well in a log. NaN is shown as a dash, and a pair as a range."""
    cells = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |" for row in cells)


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return "-" if math.isnan(value[0]) else "{:.1f} to {:.1f}".format(*value)
    if isinstance(value, float):
        return "-" if math.isnan(value) else f"{value:.1f}"
    return re.sub(r"([\\|<*`]|\](?=\())", r"\\\1", " ".join(str(value).split()))


def class_table(scores: Scores, classes: Sequence[str]) -> str:
    aps = {f"AP{iou} {rule.upper()}": scores.class_aps(iou, rule) for iou in (50, 75) for rule in ("voc07", "voc12")}
    rows = [
        [
            name,
            scores.truth_counts[:, label].sum(),
            (scores.matches.label == label).sum(),
            scores.outcomes(50)[0][scores.matches.label == label].sum(),
            *(column[label] for column in aps.values()),
            scores.bow_accuracy(label),
        ]
        for label, name in enumerate(classes)
    ]
    return markdown_table(["class", "labelled", "predicted", "found", *aps, "bow %"], rows)
