"""What every dataset shares: pairing files, checking them, and MMDetection's record layout."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from chpdet_plugin.datasets.hard_negatives import add_hard_negatives
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import checks, pairing
from chpdet_plugin.labels.base import LabelFile, name_key
from chpdet_plugin.labels.pairing import Faults, Files

ANY_CLASS = -1  # the label of an object that is ignored whatever it is taken for
FAULTS_SHOWN = 20
OWN_DATA_TYPES = "LabelImg2Dataset, DOTATextDataset and YOLOOBBDataset"
MAX_CROP_WEIGHT = 4  # else a class with one example would be learned by heart


class ShipDataset(BaseDataset):
    """One record per whole scene.

    Args:
        data_root: The dataset's folder.
        split: A subfolder or an `ImageSets/<split>.txt` list; "" for everything in `data_root`.
        classes: Class names, matched without regard to case or spacing. A bare string is one class.
        skipped_classes: Names in the label files to treat as background.
        rare_class_power: A class k times rarer than the commonest is cropped k ** power times as often, up to 4.
        class_map: From a name in the label files to one of `classes`. "*" stands for every other name.
        gsd_m: Metres per pixel of the images, if not `scene.gsd_m`.
        unlabelled_below_px: Shorter ships may lack a label, so they are neither background nor false alarms.
        background_only: The set holds no ship on purpose, and is there to show what is not one.
        hard_negatives: A `detections.csv` of these images. Its false alarms anchor some of the training crops.
        share: Of the training crops, relative to the datasets that this one is concatenated with.
        network: The one that learns from these crops, in a model with several.
        name: In reports; by default, the folder's.
    """

    LABEL_SUFFIX = ".xml"
    LAYOUT = "images beside their label files, or in images/ with labels/, annfiles/ or annotations/"
    SOURCE = ""
    DIFFICULT_COUNTS = False

    def __init__(
        self,
        data_root: str,
        split: str = "",
        classes: str | Sequence[str] | None = None,
        rare_class_power: float = 0.5,
        metainfo: dict[str, Any] | None = None,
        skipped_classes: str | Sequence[str] = (),
        class_map: dict[str, str] | None = None,
        gsd_m: float | None = None,
        unlabelled_below_px: float = 0,
        background_only: bool = False,
        hard_negatives: str | None = None,
        share: float | None = None,
        network: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        names = classes or (metainfo or {}).get("classes") or self.METAINFO.get("classes", ())
        self.classes, self._skipped = _names(names), set(map(name_key, _names(skipped_classes)))
        self._labels = {name_key(name): label for label, name in enumerate(self.classes)}
        if len(self._labels) < len(self.classes):
            raise ChpdetError(f"classes {self.classes} holds a name twice; letter case does not tell them apart")
        self.root, self.rare_class_power = Path(str(data_root)).expanduser(), rare_class_power
        self.split = str(split or "")  # `--cfg-options` makes a number of a folder named 2024
        self.name, self.network, self.background_only = str(name or self.root.absolute().name), network, background_only
        self.gsd_m, self.unlabelled_below_px, self.share = gsd_m, unlabelled_below_px, share
        self.hard_negatives = hard_negatives
        self._class_map = {name_key(str(old)): str(new) for old, new in (class_map or {}).items()}
        self._check_settings()
        super().__init__(data_root=str(data_root), metainfo={**(metainfo or {}), "classes": self.classes}, **kwargs)

    def _check_settings(self) -> None:
        for key in ("gsd_m", "unlabelled_below_px", "share"):
            value = getattr(self, key)
            if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise ChpdetError(f"dataset {self.name}: {key} is {value!r}; set a number that is not negative")
        if unknown := [new for new in self._class_map.values() if name_key(new) not in self._labels]:
            raise ChpdetError(f"dataset {self.name}: class_map gives {unknown[0]!r}; choose from {list(self.classes)}")

    def prepare_data(self, idx: int) -> Any:
        return self.pack(self.get_data_info(idx), lambda: self.get_data_info(np.random.randint(len(self))))

    def pack(self, record: dict[str, Any], draw_record: Callable[[], dict[str, Any]]) -> Any:
        """The pipeline's result, with the facts that `PackDetInputs` would drop."""
        record["draw_record"] = draw_record  # for transforms that mix scenes
        packed = self.pipeline(record)
        if packed and "data_samples" in packed:
            sample = packed["data_samples"]
            below_px = (record["unlabelled_below_px"] or 0) * max(sample.get("scale_factor", [1]))
            facts = dict(dataset_name=self.name, gsd_m=self.gsd_m, network=self.network, unlabelled_below_px=below_px)
            sample.set_metainfo(facts)
        return packed

    @abstractmethod
    def read_labels(self, path: Path, image_size: Size) -> LabelFile: ...

    def label_of(self, name: str) -> int | None:
        """The class index for a name in a label file, or None if the config lacks it."""
        return self._labels.get(name_key(name))

    def kind_of(self, name: str) -> object:
        """What an object is counted with when rare ones are oversampled."""
        return self._mapped_label(name)

    def find_files(self) -> Files:
        """Every file the split could draw on."""
        if self.split_list().is_file():
            return Files().add(pairing.usual_entries(self.root), self.LABEL_SUFFIX)
        found = pairing.usual_entries(pairing.child(self.root, self.split))
        if self.split:  # YOLO's layout puts the split last
            found += pairing.entries(*(pairing.child(self.root, kind, self.split) for kind in ("images", "labels")))
        return Files().add(found, self.LABEL_SUFFIX)

    def split_list(self) -> Path:
        return pairing.child(self.root, "ImageSets", f"{self.split}.txt")

    def split_ids(self, files: Files) -> list[str]:
        return pairing.listed_ids(self.split_list()) if self.split_list().is_file() else files.ids()

    def image_paths(self) -> list[Path]:
        """The split's images, without opening any."""
        files = self.find_files()
        return [path for key in self.split_ids(files) for path in files.images.get(key, ())]

    def survey(self) -> tuple[list[dict[str, Any]], Faults]:
        """Every readable scene's record, and every fault. `chpdet check` and start-up both call this."""
        files, faults = self.find_files(), Faults()
        ids = self.split_ids(files)
        pairs = files.pairs(ids, self.split_list(), faults)
        if not pairs and not faults.errors:
            raise ChpdetError(self._nothing_found(images=sum(key in files.images for key in ids)))
        records = []
        with ThreadPoolExecutor(4) as pool:  # images decode outside the GIL
            for record, scene_faults in pool.map(self._read_scene, *zip(*pairs, strict=True)):
                records += [record] if record else []
                faults.errors += scene_faults.errors
                faults.warnings += scene_faults.warnings
        counted = [found for record in records for found in record["instances"] if not found["ignore_flag"]]
        if not counted and not faults.errors and not self.background_only:
            faults.errors.append(
                f"{self.root}: split {self.split!r} has no labelled object; {_UNLABELLED}. "
                "If it is meant to show only what is no ship, set background_only=True"
            )
        self._weigh(counted)
        return records, faults

    def load_data_list(self) -> list[dict[str, Any]]:
        records, faults = self.survey()
        if faults.warnings:
            print_log(_listed(faults.warnings), "current", level=30)
        if faults.errors:
            raise ChpdetError(f"{len(faults.errors)} fault(s) in the dataset:\n{_listed(faults.errors)}")
        if self.hard_negatives:
            add_hard_negatives(records, Path(self.hard_negatives))
            count = sum(len(record["hard_negatives"]) for record in records)
            print_log(f"{self.name}: {count} hard negative(s) in {self.hard_negatives}", "current", 20 if count else 30)
        return records

    def _read_scene(self, image: Path, label_file: Path) -> tuple[dict[str, Any] | None, Faults]:
        faults, size = Faults(), None
        try:
            with RasterScene(image) as scene:
                scene.check_complete()
                size = scene.size
        except ChpdetError as error:
            faults.errors.append(str(error))
        try:
            labels = self.read_labels(label_file, size or (1000, 1000))  # any size serves to find their faults
        except ChpdetError as error:
            faults.errors.append(str(error))
            return None, faults
        faults.errors += labels.faults
        instances = []
        for found in checks.sound_objects(label_file, labels, size, faults):
            if name_key(found.name) in self._skipped:
                continue
            label = self._mapped_label(found.name)
            if label is None:
                faults.errors.append(
                    f"{label_file}: {found.place}: class {found.name!r} is not among {list(self.classes)}; "
                    "correct the name, or add it to the dataset's `classes`, `class_map` or `skipped_classes`"
                )
                continue
            ignored = label == ANY_CLASS or (found.difficult and not self.DIFFICULT_COUNTS)
            box = [*found.box, float(found.bow_known)]
            instances.append(dict(bbox=box, bbox_label=label, ignore_flag=ignored, kind=self.kind_of(found.name)))
        if size is None:
            return None, faults
        record = dict(img_path=str(image), img_id=image.stem, width=size[0], height=size[1], instances=instances)
        facts = dict(ori_shape=size[::-1], gsd_m=self.gsd_m, unlabelled_below_px=self.unlabelled_below_px)
        return record | facts, faults

    def _mapped_label(self, name: str) -> int | None:
        mapped = self._class_map.get(name_key(name))
        label = self._labels[name_key(mapped)] if mapped else self.label_of(name)
        return self._labels[name_key(self._class_map["*"])] if label is None and "*" in self._class_map else label

    def _weigh(self, counted: list[dict[str, Any]]) -> None:
        """Note how often each object should anchor a training crop."""
        counts = Counter(found["kind"] for found in counted)
        for found in counted:
            rarity = max(counts.values()) / counts[found["kind"]]
            found["crop_weight"] = min(rarity**self.rare_class_power, MAX_CROP_WEIGHT)

    def _nothing_found(self, images: int) -> str:
        where = f"{self.root.absolute()}" + (f" (split {self.split!r})" if self.split else "")
        if images:
            return (
                f"{where}: {images} image(s) but no {self.LABEL_SUFFIX} labels, which {type(self).__name__} reads. "
                f"If they are in another format, set the dataset's type to one of {OWN_DATA_TYPES}. If there are none: "
                + _UNLABELLED
            )
        layout = self.LAYOUT if self.SOURCE or not self.split else f"a folder {self.split}/ with {self.LAYOUT}"
        remedy = (
            "Set CHPDET_DATA to the folder that holds your datasets, or run `chpdet demo` to try CHPDet without data."
        )
        if held := sorted(path.name for path in pairing.entries(self.root)):
            remedy = f"That folder holds {', '.join(held[:8])}; set the dataset's `data_root` and `split` to match."
        source = f"It is published {self.SOURCE}.\n" if self.SOURCE else ""
        return f"no dataset at {where}.\nExpected layout: {layout}.\n{source}{remedy}"


_UNLABELLED = "training and scoring need labels. To find ships in unlabelled images, use `chpdet detect`"


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _listed(faults: list[str]) -> str:
    more = len(faults) - FAULTS_SHOWN
    return "\n".join(faults[:FAULTS_SHOWN] + [f"... and {more} more; `chpdet check CONFIG` lists all"] * (more > 0))
