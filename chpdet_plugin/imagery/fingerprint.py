"""Tells cheaply whether a scene has changed."""

import os
from contextlib import suppress
from pathlib import Path

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.band_files import files_of_scene


def fingerprint(path: str) -> list[list[object]]:
    """Changes when a scene's files or their georeferencing do."""
    marks: list[list[object]] = []
    with suppress(ChpdetError, OSError):
        for file in files_of_scene(Path(path)):
            base, extension = os.path.splitext(file)
            sidecars = (
                f".{extension[1:2]}{extension[-1:]}w",
                f"{extension}w",
                ".wld",
                ".tab",
                ".prj",
                ".rpb",
                "_rpc.txt",
            )
            endings = [
                extension,
                f"{extension}.aux.xml",
                *(case(one) for one in sidecars for case in (str.lower, str.upper)),
            ]
            for ending in endings:
                with suppress(OSError):
                    stat = os.stat(base + ending)
                    marks.append([ending, stat.st_size, stat.st_mtime_ns])
    return marks
