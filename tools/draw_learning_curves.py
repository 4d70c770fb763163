"""Draws docs/learning_curves.png from the table beside it, to which `chpdet compare`'s rows can be added."""

from pathlib import Path

import numpy as np

from chpdet_plugin.engine.learning_curve import COLUMNS
from chpdet_plugin.evaluation.plots import plot_learning_curves

TABLE = Path(__file__).parents[1] / "docs" / "learning_curves.csv"
TITLES = dict(
    oim="the paper's head",
    s2anet="S2A-Net",
    roi_trans="RoI-Transformer",
    centernet_rbb="CenterNet-Rbb",
    axis_first="our head",
    nano="nano",
)


def main() -> None:
    points = np.genfromtxt(TABLE, delimiter=",", names=True, dtype=None, encoding="utf-8-sig", filling_values=np.nan)
    curves = {}
    for model, title in TITLES.items():
        rows = points[points["model"] == model]
        seeds = len(set(rows["seed"]))
        curves[title] = {name: rows[name].reshape(seeds, -1) for name in COLUMNS}
        curves[title]["minutes"] = curves[title]["minutes"][:1]  # the other seeds ran on slower machines
    plot_learning_curves(TABLE.with_suffix(".png"), curves)


if __name__ == "__main__":
    main()
