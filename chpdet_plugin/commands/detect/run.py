"""Many scenes, resumably, on any number of ranks.

Each finished scene leaves a record in `DIR/.chpdet`. Whichever rank finds all of them there writes the tables,
so ranks need no channel but the file system.
"""

import hashlib
import json
import os
import threading
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from chpdet_plugin.api import OUTSIDE_AREA, Detector, check_options
from chpdet_plugin.commands.detect.inputs import list_inputs
from chpdet_plugin.commands.detect.searching import Searcher
from chpdet_plugin.cores import ProgressBar, usable_cores, workers_for
from chpdet_plugin.errors import ChpdetError, ChpdetWarning, describe_os_error
from chpdet_plugin.files import file_digest
from chpdet_plugin.imagery.area import Area
from chpdet_plugin.imagery.fingerprint import fingerprint
from chpdet_plugin.imagery.mosaic import Tile, group_tiles
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.launch import Launch
from chpdet_plugin.inference.search import Progress
from chpdet_plugin.results.folder import OutputFolder
from chpdet_plugin.results.outputs import Wanted, write_outputs
from chpdet_plugin.results.records import SEARCHED, Findings, Place, Record
from chpdet_plugin.results.tables import write_tables
from chpdet_plugin.results.verdicts import verdicts_on
from chpdet_plugin.results.writers import with_ids

NOT_A_TILE = "touches no other input on the same map grid, so it was searched alone"


@dataclass(frozen=True)
class Options:
    model: str | None = None
    gsd: float | None = None
    score_thr: float | None = None
    bands: Sequence[int] | None = None
    draw: bool = True
    chips: bool = False
    label_formats: Sequence[str] = ()
    aoi: Path | None = None
    mosaic: bool = False
    min_length: float | None = None
    threads: int | None = None
    device: str | None = None
    debug: bool = False


@dataclass(frozen=True)
class Outcome:
    searched: list[Findings]
    ships: int  # in those, less the rejected
    resumed: int
    earlier: int  # scenes of other runs in the tables
    failures: list[str]
    complete: bool  # False while other ranks are still at work


@dataclass(frozen=True)
class Job:
    """What is searched as one scene: an input, or the tiles of a mosaic."""

    places: list[Place]
    tiles: list[Tile] = field(default_factory=list)


class DetectionRun:
    def __init__(self, given: Sequence[str], out: Path, options: Options) -> None:
        check_options(options.gsd, options.score_thr, options.bands, options.min_length)
        self.options, self.launch, images = options, Launch.from_environment(), list_inputs(given)
        cores = options.threads or max(usable_cores() // max(self.launch.local_size, 1), 1)
        self.workers = workers_for(1 if options.mosaic else len(images) // self.launch.size, cores)
        detector = Detector(options.model, cores // self.workers, options.device)
        area = Area(options.aoi) if options.aoi else None
        self.searcher = Searcher(detector, options.gsd, options.score_thr, options.bands, area, options.min_length)
        self.settings = dict(
            model_sha256=file_digest(detector.path),
            gsd=options.gsd,
            score_thr=detector.card.scene.score_thr if options.score_thr is None else options.score_thr,
            bands=options.bands and list(options.bands),
            aoi_sha256=options.aoi and file_digest(options.aoi),
            mosaic=options.mosaic,
            min_length=options.min_length,
        )
        self.wanted = Wanted(options.draw, options.chips, sorted(options.label_formats))
        self.folder = OutputFolder(out)
        self.places = self.folder.admit(images)
        self._rows_lost: str | None = None  # why the table, which is about to lose rows, is worth keeping
        for place in self.folder.damaged:  # their rows would otherwise drop out of the tables
            if place not in self.places:
                self.places.append(replace(place, absolute=self.folder.locate(place) or place.absolute))
                if not self.folder.locate(place):
                    self._rows_lost = f"holds the ships of {place.image}, whose record is damaged"
        self._stopping = threading.Event()
        self._resumed: list[Place] = []

    def run(self) -> Outcome:
        jobs = self._mosaic_jobs() if self.options.mosaic else [Job([place]) for place in self.places]
        share = jobs[self.launch.rank :: self.launch.size]
        bar_format = "{l_bar}{bar}| {n:.1f}/{total} scenes [{elapsed}<{remaining}]"
        with ProgressBar(total=len(share), bar_format=bar_format) as bar:
            pool = ThreadPoolExecutor(self.workers)
            try:
                own = [record for records in pool.map(lambda job: self._process(job, bar), share) for record in records]
            finally:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)

        # A record that could not be saved still counts in this run's tables.
        records = self.folder.records() | {record.place.key: record for record in own}
        keys = {place.key: self._keys(job)[1] for job in jobs if self.launch.size > 1 for place in job.places}
        complete = all(key in records and records[key].finished_key == finished for key, finished in keys.items())
        this_run = [records[place.key] for place in self.places] if complete else own
        failures = list(dict.fromkeys(fault for one in this_run for fault in (one.error, *one.output_errors) if fault))
        if complete:
            self._forget_mistyped(records)
            if self._rows_lost:
                self.folder.move_aside("detections.csv", self._rows_lost)
            failures += write_tables(self.folder, list(records.values()), self.settings)
        searched = [one for one in this_run if not one.error and one.findings.status == SEARCHED]
        ships = sum(len(self.folder.reviewed_ships(record)) for record in searched)
        earlier = (len(records) - len(this_run)) * complete
        return Outcome([one.findings for one in searched], ships, len(self._resumed), earlier, failures, complete)

    def _forget_mistyped(self, records: dict[str, Record]) -> None:
        """An earlier run's path that never led to a file."""
        for key in records.keys() - {place.key for place in self.places}:
            if (
                records[key].error
                and records[key].findings.status != SEARCHED
                and not self.folder.locate(records[key].place)
            ):
                self.folder.forget(records.pop(key).place.key)

    def _mosaic_jobs(self) -> list[Job]:
        tiles = {}
        for place in self.places:
            # One that cannot be opened is searched alone, which names its fault.
            with self._blamed_on([Record(place)]), RasterScene(_path_of(place), self.options.bands, True) as scene:
                tiles[scene.name] = Tile.of(scene)
        groups = [group for group in group_tiles(list(filter(None, tiles.values()))) if len(group) > 1]
        alone = {_path_of(place): place for place in self.places}
        mosaics = [Job([alone.pop(tile.path) for tile in group], group) for group in groups]
        return mosaics + [Job([place]) for place in alone.values()]

    def _process(self, job: Job, bar: ProgressBar) -> list[Record]:
        shown = 0.0

        def progress(done: int, total: int) -> None:
            nonlocal shown
            if self._stopping.is_set():
                raise KeyboardInterrupt
            bar.update(max(done / total - shown - 1e-9, 0))
            shown = max(done / total, shown)

        records = [replace(self.folder.load(one.key) or Record(one), place=one, error=None) for one in job.places]
        search_key, finished_key = self._keys(job)
        is_new = any(record.findings.key != search_key for record in records)
        self._resumed += [] if is_new else job.places
        with self._blamed_on(records):
            for record, findings in zip(records, self._search(job, progress), strict=True) if is_new else ():
                self._update(record, replace(findings, key=search_key, settings=self.settings))
        for record in records:
            if not record.error:
                with self._blamed_on([record]):
                    write_outputs(self.folder, record, self.wanted, is_new)
            record.finished_key = finished_key
            try:
                self.folder.save(record)
            except OSError as error:
                record.output_errors.append(f"cannot write {describe_os_error(error)}")
        progress(1, 1)
        return records

    def _update(self, record: Record, findings: Findings) -> None:
        earlier = record.findings
        if OUTSIDE_AREA in findings.notes and earlier.status == SEARCHED:
            return
        if earlier.ships and findings.settings["aoi_sha256"] not in (None, earlier.settings.get("aoi_sha256")):
            self._rows_lost = "holds ships that this run's area leaves out"
        record.findings = replace(findings, ships=with_ids(findings.ships, record.place.key, self.settings))
        before, after = (verdicts_on(one.ships, self.folder.verdicts) for one in (earlier, record.findings))
        if lapsed := before.keys() - after.keys():
            message = (
                f"{record.place.image}: {len(lapsed)} verdict(s) are on ships that this model and these options do not "
                "give. Review it again; they count again if the earlier search is repeated"
            )
            warnings.warn(message, ChpdetWarning, stacklevel=2)

    def _search(self, job: Job, progress: Progress) -> list[Findings]:
        if job.tiles:
            return self.searcher.search_mosaic(job.tiles, progress)
        doubt = NOT_A_TILE if self.options.mosaic and len(self.places) > 1 else None
        return [self.searcher.search_file(_path_of(job.places[0]), progress, doubt)]

    @contextmanager
    def _blamed_on(self, records: Sequence[Record]) -> Iterator[None]:
        """No one scene may end a batch, whatever it makes a library raise."""
        image = records[0].place.image
        try:
            yield
            return
        except ChpdetError as error:
            fault = str(error)
        except OSError as error:
            fault = f"{image}: {describe_os_error(error)}"
        except MemoryError:
            fault = f"{image}: there is not enough memory for it; crop it"
        except Exception as error:
            if self.options.debug:
                raise
            fault = f"{image}: could not be searched ({type(error).__name__}: {error}); --debug shows where"
        for record in records:
            record.error = fault

    def _keys(self, job: Job) -> tuple[str, str]:
        """Of what decides the ships, and of that together with the outputs asked for."""
        files = sorted((place.key, fingerprint(place.absolute)) for place in job.places)
        search = hashlib.sha1(json.dumps([self.settings, files]).encode()).hexdigest()
        return search, f"{search} {self.wanted}"


def _path_of(place: Place) -> str:
    """As the user gave it, if that leads to it from here."""
    return place.image if os.path.realpath(place.image) == place.absolute else place.absolute
