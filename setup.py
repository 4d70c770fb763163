"""Adds what pyproject.toml cannot describe: the start-up hook and the configs inside the package."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# Every interpreter runs this line, so it imports nothing until MMCV's ops or MMRotate's metadata are missed.
BRIDGE = "__import__('chpdet_plugin.bridge').bridge"
START_UP_LINE = (
    "import sys; sys.meta_path.append(type('ChpdetBridge', (), dict("
    f"find_spec=lambda self, name, *_: {BRIDGE}.ops_spec() if name == 'mmcv._ext' else None, "
    f"find_distributions=lambda self, asked: {BRIDGE}.mmrotate_distributions() if asked.name == 'mmrotate' else ()"
    "))())\n"
)


class BuildWithBridge(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            # An editable wheel discards build_lib and keeps only what is put in install_lib.
            site_packages = Path(self.get_finalized_command("install").install_lib)
        else:
            site_packages = Path(self.build_lib)
            shutil.copytree(
                "configs",
                site_packages / "chpdet_plugin" / "configs",
                ignore=shutil.ignore_patterns("__pycache__"),
                dirs_exist_ok=True,
            )
        (site_packages / "chpdet_bridge.pth").write_text(START_UP_LINE)


setup(cmdclass={"build_py": BuildWithBridge})
