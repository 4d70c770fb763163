"""`chpdet demo`: draw harbours, train, test and save a picture, with nothing downloaded."""

from pathlib import Path

from mmrotate.registry import RUNNERS

from chpdet_plugin.datasets.synthetic import write_harbours
from chpdet_plugin.engine.config import blamed_on, load_config
from chpdet_plugin.files import CONFIGS


def run_demo(folder: Path, options: list[str]) -> tuple[dict[str, float], Path]:
    """The test figures and the first test picture."""
    cfg = load_config(CONFIGS / "chpdet_demo.py", options)
    write_harbours(folder)
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.dataset.data_root = str(folder)
    cfg.merge_from_dict(dict(work_dir=str(folder / "run"), val_cfg=None, val_dataloader=None, val_evaluator=None))
    cfg.default_hooks.visualization.update(draw=True, test_out_dir=str(folder / "pictures"))
    cfg.log_level = "WARNING"  # else MMEngine prints hundreds of lines before the first step
    with blamed_on("chpdet_demo.py with these options"):
        runner = RUNNERS.build(cfg)
    runner.logger.setLevel("INFO")
    runner.logger.handlers[0].setLevel("INFO")
    runner.train()
    return runner.test(), min((folder / "pictures").glob("*.jpg"))
