"""Opens an output folder for review, and carries verdicts into its files."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from chpdet_plugin.commands.review.build import PAGE_NAME, build_page
from chpdet_plugin.commands.review.verdict_file import read_verdicts
from chpdet_plugin.cores import map_on_cores
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import is_folder, is_present, read_json
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.outputs import Wanted, write_outputs
from chpdet_plugin.results.records import SEARCHED, STATE_FOLDER, Record
from chpdet_plugin.results.tables import SETTINGS_FILE, write_tables
from chpdet_plugin.results.verdicts import CLEAR

IDS_SHOWN = 10


@dataclass
class Outcome:
    ships: int  # that the model found
    verdicts: Counter[str]  # on those, from every file ever applied
    page: Path | None
    changed: int = 0
    failures: list[str] = field(default_factory=list)


def review(out: Path, verdict_file: Path | None = None) -> Outcome:
    """Build the page, or apply a file of verdicts and bring the page up to date if there is one."""
    if not is_folder(out / STATE_FOLDER):
        raise ChpdetError(f"{out}: holds no results; give the folder that `chpdet detect` wrote as its --out")
    folder = OutputFolder(out)
    if folder.damaged:
        raise ChpdetError(f"{out}: its record of {folder.damaged[0].image} is damaged; run `chpdet detect` again")
    records = list(folder.records().values())
    searched = [record for record in records if record.findings.status == SEARCHED]
    if not searched:
        raise ChpdetError(f"{out}: no scene in it was searched; scenes.csv says why")
    ids = [ship.id for record in searched for ship in record.findings.ships]
    changed, failures = _apply(folder, records, verdict_file) if verdict_file else (0, [])
    page = out / PAGE_NAME if not verdict_file or is_present(out / PAGE_NAME) else None
    if page:
        failures += build_page(folder, searched)
    return Outcome(
        len(ids), Counter(folder.verdicts[key] for key in ids if key in folder.verdicts), page, changed, failures
    )


def _apply(folder: OutputFolder, records: list[Record], verdict_file: Path) -> tuple[int, list[str]]:
    """How many verdicts changed, and what failed."""
    given, earlier, failures = read_verdicts(verdict_file), folder.verdicts, []
    known = {ship.id for record in records for ship in record.findings.ships}
    if unknown := [key for key in given if key not in known]:
        listed = ", ".join(key[:40] for key in unknown[:IDS_SHOWN]) + ", ..." * (len(unknown) > IDS_SHOWN)
        failures.append(
            f"{verdict_file}: {len(unknown)} id(s) are of no ship in {folder.path}, and were not applied: {listed}. "
            "They are mistyped, or from another folder, model or options"
        )
    merged = earlier | {key: verdict for key, verdict in given.items() if key in known}
    folder.set_verdicts({key: verdict for key, verdict in merged.items() if verdict != CLEAR})

    def refresh(record: Record) -> list[str]:
        write_outputs(folder, record, Wanted())
        folder.save(record)
        return record.output_errors

    failures += [fault for faults in map_on_cores(refresh, records, "scenes") for fault in faults]
    failures += write_tables(folder, records, _latest_settings(folder, records))
    return sum(earlier.get(key) != folder.verdicts.get(key) for key in merged), failures


def _latest_settings(folder: OutputFolder, records: list[Record]) -> dict[str, Any]:
    """Those of the last `detect`, as it wrote them down; failing that, of the last scene that has any."""
    recorded = {name: value for record in records for name, value in record.findings.settings.items()}
    written = read_json(folder.path / SETTINGS_FILE)
    return {name: written.get(name, value) for name, value in recorded.items()}
