"""`chpdet detect`: many scenes, resumably, on any number of ranks.

Each finished scene leaves a record in `DIR/.chpdet`. Whichever rank finds all of them there writes the tables,
so ranks need no channel but the file system.
"""

import hashlib
import json
import os
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from chpdet_plugin.api import Detector, check_options, usable_cores
from chpdet_plugin.commands.detect_inputs import PICTURE_SUFFIX, Input, list_inputs
from chpdet_plugin.errors import ChpdetError, ChpdetWarning
from chpdet_plugin.files import file_digest, write_text
from chpdet_plugin.scenes import writers
from chpdet_plugin.scenes.launch import Launch
from chpdet_plugin.scenes.raster import RasterScene
from chpdet_plugin.scenes.scene import Size
from chpdet_plugin.scenes.search import Progress
from chpdet_plugin.scenes.ships import Ship

MAX_WORKERS = 4  # each holds a scene's strips and the network's activations
SCENES_PER_WORKER = 8  # with fewer, one large scene would leave cores idle

Record = dict[str, Any]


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
        check_options(options.gsd, options.score_thr)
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
        (out / ".chpdet").mkdir(parents=True, exist_ok=True)

    def run(self) -> Outcome:
        bar_format = "{l_bar}{bar}| {n:.1f}/{total} images [{elapsed}<{remaining}]"
        with tqdm(total=len(self.share), bar_format=bar_format, disable=None, leave=False) as bar:
            pool = ThreadPoolExecutor(self.workers)
            try:
                resumed = sum(pool.map(lambda item: self._process(item, bar), self.share))
            finally:
                self._stopping.set()
                pool.shutdown(cancel_futures=True)
        records = {item: record for item in self.inputs if (record := self._current_record(item))}
        complete = len(records) == len(self.inputs)
        if complete:
            self._write_tables(records)
        counted = list(records.values()) if complete else [records[item] for item in self.share if item in records]
        failures = [record["error"] for record in counted if "error" in record]
        ships = sum(len(record.get("ships", ())) for record in counted)
        return Outcome(len(counted) - len(failures), resumed, ships, failures, complete)

    def _process(self, item: Input, bar: tqdm) -> bool:
        """Bring one image's outputs up to date. True if an earlier run had already searched it."""
        shown = 0.0

        def progress(done: int, total: int) -> None:
            nonlocal shown
            if self._stopping.is_set():
                raise KeyboardInterrupt
            bar.update(max(done / total - shown - 1e-9, 0))
            shown = done / total

        earlier, key = self._stored_record(item), self._key(item)
        resumed = earlier.get("key") == key and "ships" in earlier
        record = dict(earlier) if resumed else dict(key=key, label_digests=earlier.get("label_digests", {}))
        try:
            self._fill(record, item, progress)
        except (ChpdetError, MemoryError) as error:
            record["error"] = str(error) if isinstance(error, ChpdetError) else f"{item.path}: out of memory; crop it"
            record.pop("ships", None)
        if record != earlier:
            write_text(self._record_path(item), json.dumps(record))
        progress(1, 1)
        return resumed

    def _fill(self, record: Record, item: Input, progress: Progress) -> None:
        options, picture = self.options, self.out / f"{item.stem}{PICTURE_SUFFIX}"
        if os.path.isdir(item.path):
            raise ChpdetError(f"{item.path}: holds no JPEG, PNG, BMP or TIFF images; check the path")
        needs_picture = options.draw and not (record.get("picture") == picture.name and picture.exists())
        if "ships" not in record or needs_picture:
            with RasterScene(item.path, options.bands, georeferenced=True) as scene:
                if "ships" not in record:
                    found = self.detector.detect_scene(scene, options.gsd, options.score_thr, progress)
                    record.update(ships=[asdict(ship) for ship in found], size=list(scene.size))
                    record.update(georeferenced=scene.georeference is not None)
                if needs_picture:
                    writers.write_picture(picture, scene, _ships(record))
                    record["picture"] = picture.name
        for label_format in options.label_formats:
            digest = self._write_labels(item, label_format, tuple(record["size"]), record)
            record["label_digests"] = record["label_digests"] | {label_format: digest}

    def _write_labels(self, item: Input, label_format: str, size: Size, record: Record) -> str | None:
        """Write a label file beside a link to its image, ready for labelImg2 and training. Edits are kept."""
        path = self.out / label_format / f"{item.stem}{writers.LABEL_SUFFIXES[label_format]}"
        written = record["label_digests"].get(label_format)
        if path.exists() and file_digest(path) != written:
            message = f"{path}: was edited or came from elsewhere, so it is kept; delete it to have it written again"
            warnings.warn(message, ChpdetWarning, stacklevel=2)
            return written
        link = path.with_suffix(Path(item.path).suffix)
        writers.write_labels(path, label_format, link.name, size, _ships(record))
        with suppress(OSError):  # it is there already, or this file system has no links
            link.symlink_to(os.path.abspath(item.path))
        return file_digest(path)

    def _write_tables(self, records: dict[Input, Record]) -> None:
        rows = [(item.path, ship) for item, record in records.items() for ship in _ships(record)]
        writers.write_table(self.out / "detections.csv", rows)
        if any(record.get("georeferenced") for record in records.values()):
            writers.write_geojson(self.out / "detections.geojson", rows)
        else:  # an earlier run's map would contradict the table
            (self.out / "detections.geojson").unlink(missing_ok=True)
        write_text(self.out / "detections.settings.json", json.dumps(self.settings, indent=2) + "\n")

    def _key(self, item: Input) -> str:
        return hashlib.sha1(json.dumps([self.settings, item.fingerprint()]).encode()).hexdigest()

    def _record_path(self, item: Input) -> Path:
        return self.out / ".chpdet" / f"{item.id}.json"

    def _stored_record(self, item: Input) -> Record:
        try:
            return json.loads(self._record_path(item).read_bytes())
        except (FileNotFoundError, ValueError):
            return {}

    def _current_record(self, item: Input) -> Record | None:
        record = self._stored_record(item)
        return record if record.get("key") == self._key(item) else None


def _ships(record: Record) -> list[Ship]:
    return [Ship(**ship) for ship in record.get("ships", ())]
