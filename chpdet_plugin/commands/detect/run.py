"""`chpdet detect`: many scenes, resumably, on any number of ranks.

Each finished scene leaves a record in `DIR/.chpdet`. Whichever rank finds all of them there writes the tables,
so ranks need no channel but the file system.
"""

import hashlib
import json
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from chpdet_plugin.api import Detector, check_options, usable_cores
from chpdet_plugin.commands.detect import writers
from chpdet_plugin.commands.detect.inputs import PICTURE_SUFFIX, Input, list_inputs
from chpdet_plugin.commands.detect.records import Record
from chpdet_plugin.errors import ChpdetError, describe_os_error
from chpdet_plugin.files import file_digest, write_text
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.launch import Launch
from chpdet_plugin.inference.search import Progress

MAX_WORKERS = 4  # each holds a scene's strips and the network's activations
SCENES_PER_WORKER = 8  # with fewer, one large scene would leave cores idle


@dataclass(frozen=True)
class Options:
    model: str | None = None
    gsd: float | None = None
    score_thr: float | None = None
    bands: Sequence[int] | None = None
    draw: bool = True
    label_formats: Sequence[str] = ()


@dataclass(frozen=True)
class Outcome:
    images: int
    resumed: int
    ships: int
    failures: list[str]
    complete: bool  # False while other ranks are still at work


class DetectionRun:
    def __init__(self, given: Sequence[str], out: Path, options: Options) -> None:
        check_options(options.gsd, options.score_thr, options.bands)
        self.inputs, self.out, self.options = list_inputs(given, out), out, options
        launch = Launch.from_environment()
        self.share = self.inputs[launch.rank :: launch.size]
        cores = max(usable_cores() // max(launch.local_size, 1), 1)
        # Small images keep one network from filling the cores, so several are searched at once.
        self.workers = max(min(cores, MAX_WORKERS, len(self.share) // SCENES_PER_WORKER), 1)
        self.detector = Detector(options.model, threads=cores // self.workers)
        self.settings = dict(
            format_version=writers.FORMAT_VERSION,
            model_sha256=file_digest(self.detector.path),
            gsd=options.gsd,
            score_thr=self.detector.card.scene.score_thr if options.score_thr is None else options.score_thr,
            bands=options.bands and list(options.bands),
        )
        self._stopping = threading.Event()
        self._resumed: list[Input] = []

    def run(self) -> Outcome:
        bar_format = "{l_bar}{bar}| {n:.1f}/{total} images [{elapsed}<{remaining}]"
        with tqdm(total=len(self.share), bar_format=bar_format, disable=None, leave=False) as bar:
            pool = ThreadPoolExecutor(self.workers)
            try:
                own = dict(zip(self.share, pool.map(lambda item: self._process(item, bar), self.share), strict=True))
            finally:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
        everyones = {item: record for item in self.inputs if (record := own.get(item) or self._finished(item))}
        complete = len(everyones) == len(self.inputs)
        records = everyones if complete else own
        found = {item: record for item, record in records.items() if not record.error}
        # A mistyped path must not empty the tables of an earlier run.
        if complete and (found or not (self.out / "detections.csv").exists()):
            self._write_tables(found)
        failures = [record.error for record in records.values() if record.error]
        ships = sum(len(record.ships) for record in found.values())
        return Outcome(len(found), len(self._resumed), ships, failures, complete)

    def _process(self, item: Input, bar: tqdm) -> Record:
        shown = 0.0

        def progress(done: int, total: int) -> None:
            nonlocal shown
            if self._stopping.is_set():
                raise KeyboardInterrupt
            bar.update(max(done / total - shown - 1e-9, 0))
            shown = done / total

        record, (search_key, finished_key) = Record.load(self.out, item), self._keys(item)
        record.error = None
        try:
            if os.path.isdir(item.path):
                raise ChpdetError(f"{item.path}: holds no readable JPEG, PNG, BMP or TIFF images; check the path")
            if record.search_key == search_key:
                self._resumed.append(item)
            else:
                self._search(item, record, progress)
                record.search_key = search_key
            self._write_outputs(item, record)
        except ChpdetError as error:
            record.error = str(error)
        except OSError as error:
            record.error = f"{item.path}: {describe_os_error(error)}"
        except MemoryError:
            record.error = f"{item.path}: there is not enough memory for it; crop it"
        record.finished_key = finished_key
        record.save(self.out, item)
        progress(1, 1)
        return record

    def _search(self, item: Input, record: Record, progress: Progress) -> None:
        with RasterScene(item.path, self.options.bands, georeferenced=True) as scene:
            ships = self.detector.detect_scene(scene, self.options.gsd, self.options.score_thr, progress)
        record.remove_outputs(self.out)
        record.ships, record.size, record.georeferenced = ships, scene.size, scene.georeference is not None

    def _write_outputs(self, item: Input, record: Record) -> None:
        def draw(path: Path) -> None:
            with RasterScene(item.path, self.options.bands) as scene:
                writers.write_picture(path, scene, record.ships)

        def label(path: Path) -> None:
            # Beside a link to its image, the file is ready for labelImg2 and for training.
            link = path.with_suffix(Path(item.path).suffix)
            writers.write_labels(path, link.name, record.size, record.ships)
            with suppress(OSError):  # it is there already, or this file system has no links
                link.symlink_to(os.path.abspath(item.path))

        if self.options.draw:
            record.provide(self.out, f"{item.stem}{PICTURE_SUFFIX}", draw)
        for name in self.options.label_formats:
            record.provide(self.out, f"{name}/{item.stem}{writers.LABEL_SUFFIXES[name]}", label, may_be_edited=True)

    def _write_tables(self, records: dict[Input, Record]) -> None:
        rows = [(item.path, ship) for item, record in records.items() for ship in record.ships]
        writers.write_table(self.out / "detections.csv", rows)
        if any(record.georeferenced for record in records.values()):
            writers.write_geojson(self.out / "detections.geojson", rows)
        else:  # an earlier run's map would contradict the table
            (self.out / "detections.geojson").unlink(missing_ok=True)
        write_text(self.out / "detections.settings.json", json.dumps(self.settings, indent=2) + "\n")

    def _keys(self, item: Input) -> tuple[str, str]:
        """Of what decides the ships, and of that together with the outputs asked for."""
        search = hashlib.sha1(json.dumps([self.settings, item.fingerprint()]).encode()).hexdigest()
        return search, f"{search} {self.options.draw} {sorted(self.options.label_formats)}"

    def _finished(self, item: Input) -> Record | None:
        record = Record.load(self.out, item)
        return record if record.finished_key == self._keys(item)[1] else None
