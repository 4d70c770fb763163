"""Reads a config for the `chpdet` commands, as `mim` would."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path

from mmdet.utils import register_all_modules as register_mmdet
from mmengine.config import Config, DictAction
from mmrotate.utils import register_all_modules as register_mmrotate

import chpdet_plugin.register  # noqa: F401
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_file


def register_everything() -> None:
    with redirect_stdout(StringIO()):  # both print notes on optional packages
        register_mmdet(init_default_scope=False)
        register_mmrotate(init_default_scope=True)


@contextmanager
def blamed_on(config_path: str | Path) -> Iterator[None]:
    """A config is a user's program, so reading it or building from it can raise anything."""
    try:
        yield
    except ChpdetError:
        raise
    except Exception as error:
        lacks_a_base = isinstance(error, FileNotFoundError) and "_base_" in str(error)
        remedy = "keep it beside its bases, which `chpdet configs DIR` copies out" if lacks_a_base else "correct it"
        raise ChpdetError(f"{config_path}: cannot be used ({type(error).__name__}: {error}); {remedy}") from None


def load_config(path: str | Path, options: Sequence[str] = ()) -> Config:
    """`options` are `key=value` overrides, as for mim's `--cfg-options`."""
    if not is_file(path):
        raise ChpdetError(f"{path}: no such config; `chpdet configs DIR` copies out the shipped ones")
    if malformed := [option for option in options if "=" not in option]:
        raise ChpdetError(f"--cfg-options {malformed[0]}: write it as key=value")
    register_everything()
    with blamed_on(path), redirect_stdout(StringIO()):  # MMEngine prints each variable that it substitutes
        cfg = Config.fromfile(str(path))
        overrides = argparse.Namespace(values={})
        DictAction([], "values")(None, overrides, options)
        cfg.merge_from_dict(overrides.values)
    return cfg
