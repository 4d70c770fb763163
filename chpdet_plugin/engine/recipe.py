"""The settings that decide what a run learns, from the config text in its checkpoint."""

import ast
from collections.abc import Iterator

from chpdet_plugin.engine.completion import DATA_FOLDER_KEY, data_folder

# Of a training config, what leaves its recipe the same.
INCIDENTAL_SETTINGS = (
    *("randomness", "work_dir", "experiment_name", "resume", "launcher"),
    *("default_hooks", "log_level", "log_processor", "visualizer", "val_cfg", "val_dataloader", "val_evaluator"),
    *("train_cfg.val_interval", "train_cfg.val_begin", "train_dataloader.collate_fn"),
    *(
        f"{stage}_dataloader.{key}"
        for stage in ("train", "test")
        for key in ("num_workers", "persistent_workers", "pin_memory", "prefetch_factor")
    ),
)


def training_recipe(config_text: str) -> dict[str, str]:
    tree = ast.parse(config_text)  # never run, as the text comes from the checkpoint
    sections = {ast.unparse(one.targets[0]): one.value for one in tree.body if isinstance(one, ast.Assign)}
    recipe = dict(setting for section in sections.items() for setting in _recipe_settings(*section))
    # Seeds may be trained on several machines, each with the data in another folder.
    quoted_start = recipe.pop(DATA_FOLDER_KEY, repr(data_folder()))[:-1]
    return {name: text.replace(f"{quoted_start}/", "'$CHPDET_DATA/") for name, text in recipe.items()}


def _recipe_settings(name: str, value: ast.expr) -> Iterator[tuple[str, str]]:
    """The text of each setting in a part of a dumped config, by its dotted name."""
    if name in INCIDENTAL_SETTINGS:
        return
    if isinstance(value, ast.Call) and value.keywords and not value.args:
        for given in value.keywords:
            yield from _recipe_settings(f"{name}.{given.arg}", given.value)
    else:
        yield name, ast.unparse(value)
