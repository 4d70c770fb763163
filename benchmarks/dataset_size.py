"""Time and peak memory of `chpdet check` and of dataset start-up, on HRSC2016 and on ten times as much."""

import os
import sys
import tempfile
from pathlib import Path

from common import CHPDET, HRSC, measure

from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.files import CONFIGS

CONFIG = CONFIGS / "chpdet_nano_hrsc.py"
START_UP = f"""
from chpdet_plugin.engine.config import load_config
from mmrotate.registry import DATASETS
cfg = load_config({str(CONFIG)!r})
datasets = [DATASETS.build(loader.dataset) for loader in (cfg.train_dataloader, cfg.val_dataloader)]
"""


def link_copies(root: Path, copies: int) -> None:
    for folder in ("AllImages", "Annotations"):
        (root / "FullDataSet" / folder).mkdir(parents=True)
        for path in (HRSC / "FullDataSet" / folder).iterdir():
            for copy in range(copies):
                (root / "FullDataSet" / folder / f"{copy}_{path.name}").symlink_to(path)
    (root / "ImageSets").mkdir()
    for split in ("train.txt", "val.txt"):
        names = (HRSC / "ImageSets" / split).read_text().split()
        (root / "ImageSets" / split).write_text("".join(f"{copy}_{name}\n" for copy in range(copies) for name in names))


def main() -> None:
    rows = [["imports alone", *measure([sys.executable, "-c", "import chpdet_plugin.engine.config"])]]
    for copies in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            link_copies(Path(scratch, "HRSC2016"), copies)
            os.environ["CHPDET_DATA"] = scratch
            rows.append([f"start-up, {copies}x", *measure([sys.executable, "-c", START_UP])])
            rows.append(
                [f"chpdet check, {copies}x", *measure([*CHPDET, "check", CONFIG, "--out", Path(scratch, "out")])]
            )
    print(markdown_table(["HRSC2016", "seconds", "peak MB"], rows))


if __name__ == "__main__":
    main()
