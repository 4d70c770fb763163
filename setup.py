"""Adds what pyproject.toml cannot describe: the start-up hook and the configs inside the package."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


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
        (site_packages / "chpdet_bridge.pth").write_text(
            "import chpdet_plugin.bridge; chpdet_plugin.bridge.install()\n"
        )


setup(cmdclass={"build_py": BuildWithBridge})
