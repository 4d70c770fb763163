"""What `chpdet detect` remembers of each scene."""

from dataclasses import dataclass, field
from typing import Any

from chpdet_plugin.inference.ships import Ship

FORMAT_VERSION = 2
STATE_FOLDER = ".chpdet"
SEARCHED, NOT_SEARCHED, FAILED = "searched", "not searched", "failed"


@dataclass
class Place:
    """Which image a record is of. Either path finds it, so the folder can move with or without its images."""

    key: str  # the record's name
    image: str  # as last given
    stem: str  # of its outputs
    absolute: str = ""
    relative: str = ""  # to the output folder
    files: list[list[object]] = field(default_factory=list)  # the size and time of each, which also know it anywhere


@dataclass
class Findings:
    """The result of one search of a scene."""

    key: str = ""  # of the files and settings that gave it
    settings: dict[str, Any] = field(default_factory=dict)
    ships: list[Ship] = field(default_factory=list)
    size: tuple[int, int] = (0, 0)
    georeferenced: bool = False
    status: str = NOT_SEARCHED
    gsd_m: float | None = None
    gsd_source: str = ""
    bands: str = ""
    min_length_m: float | None = None
    time: str | None = None
    notes: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # all that the model knows


@dataclass
class Record:
    place: Place
    findings: Findings = field(default_factory=Findings)
    outputs: list[str] = field(default_factory=list)  # files that show these findings, below the output folder
    finished_key: str = ""  # of the last request that was carried out, or that failed
    error: str | None = None  # why the scene could not be searched; earlier findings stay
    output_errors: list[str] = field(default_factory=list)
    verdicts_shown: dict[str, dict[str, str]] = field(default_factory=dict)  # by output, those that it has taken in

    def to_dict(self) -> dict[str, Any]:
        findings = vars(self.findings) | dict(ships=list(map(vars, self.findings.ships)))
        return vars(self) | dict(format_version=FORMAT_VERSION, place=vars(self.place), findings=findings)

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Record | None:
        """None if it is damaged."""
        try:
            findings = Findings(**stored["findings"] | dict(ships=[Ship(**one) for one in stored["findings"]["ships"]]))
            rest = {name: stored[name] for name in ("outputs", "finished_key", "error", "output_errors")}
            return cls(Place(**stored["place"]), findings, **rest, verdicts_shown=stored.get("verdicts_shown", {}))
        except KeyError, TypeError:
            return None
