"""What `chpdet detect` remembers of each image, and the files it has written for it."""

import json
import os
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from chpdet_plugin.commands.detect.inputs import STATE_FOLDER, Input
from chpdet_plugin.errors import ChpdetWarning
from chpdet_plugin.files import file_digest, read_json, write_text
from chpdet_plugin.inference.ships import Ship


@dataclass
class Record:
    search_key: str = ""  # of the image and options that gave `ships`
    ships: list[Ship] = field(default_factory=list)
    size: tuple[int, int] = (0, 0)
    georeferenced: bool = False
    written: dict[str, str] = field(default_factory=dict)  # our files, below the output folder, with digests
    finished_key: str = ""  # of the last request that was carried out, or that failed
    error: str | None = None

    @classmethod
    def load(cls, out: Path, item: Input) -> "Record":
        stored = read_json(out / STATE_FOLDER / f"{item.id}.json")
        stored["ships"] = [Ship(**ship) for ship in stored.get("ships", ())]
        return cls(**stored)

    def save(self, out: Path, item: Input) -> None:
        write_text(out / STATE_FOLDER / f"{item.id}.json", json.dumps(asdict(self)))

    def remove_outputs(self, out: Path) -> None:
        """They would contradict a new search. Those that the user has edited stay."""
        for name, digest in self.written.items():
            with suppress(FileNotFoundError):
                if file_digest(out / name) == digest:
                    os.remove(out / name)
        self.written = {}

    def provide(self, out: Path, name: str, write: Callable[[Path], None], may_be_edited: bool = False) -> None:
        """Write an output unless it is up to date, or could hold someone's work."""
        path = out / name
        if path.exists() and name in self.written:
            return
        if path.exists() and may_be_edited:
            message = f"{path}: may have been edited, so it is kept; delete it to have it written again"
            warnings.warn(message, ChpdetWarning, stacklevel=2)
            return
        write(path)
        self.written[name] = file_digest(path)
