"""What every dataset shares: from a labelled folder to MMDetection's records."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from chpdet_plugin.datasets.hard_negatives import add_hard_negatives
from chpdet_plugin.datasets.scene_pipeline import ScenePipeline
from chpdet_plugin.errors import ChpdetError, require_known_keys
from chpdet_plugin.geometry import Array
from chpdet_plugin.labels import checks, pairing
from chpdet_plugin.labels.base import LabelledObject, class_key
from chpdet_plugin.labels.folder import LabelledFolder, NothingLabelled
from chpdet_plugin.labels.pairing import Faults
from chpdet_plugin.labels.scene import LabelledScene
from chpdet_plugin.labels.upright import upright_fault

ANY_CLASS = -1  # the label of an object that is ignored whatever it is taken for
MAX_CROP_WEIGHT = 4  # else a class with one example would be learned by heart


class ShipDataset(BaseDataset):
    """One record per whole scene.

    Args:
        data_root: The dataset's folder.
        split: A subfolder or an `ImageSets/<split>.txt` list; "" for everything in `data_root`.
        classes: Class names, matched without regard to case or spacing. A bare string is one class.
        skipped_classes: Names in the label files to treat as background; "*" for all that have no class.
        rare_class_power: A class k times rarer than the commonest is cropped k ** power times as often, up to 4.
        class_map: From a name in the label files to one of `classes`. "*" stands for every other name.
        gsd_m: Metres per pixel of the images, if not `scene.gsd_m`.
        unlabelled_below_px: Shorter ships may lack a label, so they are neither background nor false alarms.
        background_only: The set holds no ship on purpose, and is there to show what is not one.
        hard_negatives: A `detections.csv` of these images. Its false alarms anchor some of the training crops.
        missed_label_score: From this score up, such a detection is instead a ship without a label, and is ignored.
        share: Of the training crops, relative to the datasets that this one is concatenated with.
        network: The one that learns from these crops, in a model with several.
        labels: The file or subfolder that holds the labels, if `data_root` has several sets.
        first_edge_is_front: In DOTA and YOLO text, corners 1 and 2 of each label are its front.
        allow_upright: Train even if most boxes are upright while their objects are not.
        without_labels: Take the images alone, to test for a submission.
        name: In reports; by default, the folder's.
    """

    FORMAT: str | None = None  # a name in `labels.formats`
    LAYOUT = "images beside their label files, or in images/ with labels/, annfiles/ or annotations/"
    SOURCE = ""
    pipeline: Any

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
        missed_label_score: float = 0.72,
        share: float | None = None,
        network: str | None = None,
        name: str | None = None,
        labels: str | None = None,
        first_edge_is_front: bool = False,
        allow_upright: bool = False,
        without_labels: bool = False,
        **kwargs: Any,
    ) -> None:
        self.root, self.rare_class_power = Path(str(data_root)).expanduser(), rare_class_power
        self.split = str(split or "")  # `--cfg-options` makes a number of a folder named 2024
        self.label_place, self.first_edge_is_front, self.allow_upright = labels, first_edge_is_front, allow_upright
        self._skipped = set(map(class_key, _names(skipped_classes)))
        self._class_map = {class_key(str(old)): str(new) for old, new in (class_map or {}).items()}
        # MMDetection's keys are how a child config overrides ours, so they win.
        self.stated_classes = _names((metainfo or {}).get("classes") or classes or ())
        self._take_stock_keys(kwargs)
        self.classes = self.stated_classes or self.default_classes()
        self._labels = {class_key(name): label for label, name in enumerate(self.classes)}
        if len(self._labels) < len(self.classes):
            raise ChpdetError(f"classes {self.classes} holds a name twice; letter case does not tell them apart")
        self.name, self.network, self.background_only = str(name or self.root.absolute().name), network, background_only
        self.gsd_m, self.unlabelled_below_px, self.share = gsd_m, unlabelled_below_px, share
        self.hard_negatives, self.without_labels = hard_negatives, without_labels
        self.missed_label_score = missed_label_score
        self._check_settings(kwargs.get("test_mode", False))
        super().__init__(data_root=str(data_root), metainfo={**(metainfo or {}), "classes": self.classes}, **kwargs)
        if self.test_mode:
            self.pipeline = ScenePipeline(self.pipeline.transforms)

    def _take_stock_keys(self, given: dict[str, Any]) -> None:
        """`ann_file` is a list of images, or else the labels. It and `data_prefix` stand in for `split`."""
        prefixes, ann_file = given.pop("data_prefix", None) or {}, given.pop("ann_file", "")
        require_known_keys(prefixes, ("img_path", "img"), "data_prefix")
        require_known_keys(given.get("filter_cfg"), ("filter_empty_gt",), "filter_cfg")
        self.image_place = prefixes.get("img_path") or prefixes.get("img")
        if ann_file.lower().endswith(".txt"):
            self.split = ann_file
        elif ann_file or self.image_place:
            self.split, self.label_place = "", ann_file or self.label_place

    def filter_data(self) -> list[dict[str, Any]]:
        drops_empty = (self.filter_cfg or {}).get("filter_empty_gt") and not self.test_mode
        return [record for record in self.data_list if record["instances"] or not drops_empty]

    def _check_settings(self, test_mode: bool) -> None:
        if self.hard_negatives and test_mode:  # a model's sure false alarms would be ignored in its own score
            raise ChpdetError(f"dataset {self.name}: hard_negatives is for training; remove it from val and test")
        for key in ("gsd_m", "unlabelled_below_px", "share", "missed_label_score"):
            value = getattr(self, key)
            if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
                raise ChpdetError(f"dataset {self.name}: {key} is {value!r}; set a number that is not negative")
        if unknown := [new for new in self._class_map.values() if class_key(new) not in self._labels]:
            raise ChpdetError(f"dataset {self.name}: class_map gives {unknown[0]!r}; choose from {list(self.classes)}")

    @cached_property
    def folder(self) -> LabelledFolder:
        return self.open_folder(self.split)

    def open_folder(self, split: str) -> LabelledFolder:
        has_catch_all = "*" in {*self._class_map, *self._skipped}  # then `classes` are not all of the labels' names
        index_names = () if has_catch_all else self.stated_classes
        facts = self.label_place, index_names, self.first_edge_is_front, self.image_place
        return LabelledFolder(self.root, split, self.FORMAT, *facts, prefers_usual_places=True)

    def default_classes(self) -> tuple[str, ...]:
        return tuple(self.METAINFO.get("classes", ()))

    def gsd_of(self, image: Path) -> float | None:
        return self.gsd_m

    def __getstate__(self) -> dict[str, Any]:
        """A data loader's workers need the records, not the parsed files."""
        return {name: value for name, value in vars(self).items() if name != "folder"}

    def prepare_data(self, idx: int) -> Any:
        return self.pack(self.get_data_info(idx), lambda: self.get_data_info(np.random.randint(len(self))))

    def pack(self, record: dict[str, Any], draw_record: Callable[[], dict[str, Any]]) -> Any:
        """The pipeline's result, with the facts that `PackDetInputs` would drop."""
        record["draw_record"] = draw_record  # for transforms that mix scenes
        packed = self.pipeline(record)
        if packed and "data_samples" in packed:
            sample = packed["data_samples"]
            network = record.get("network") or self.network  # a crop may choose one
            below_px = (record["unlabelled_below_px"] or 0) * max(sample.get("scale_factor", [1]))
            facts = dict(dataset_name=self.name, gsd_m=self.gsd_m, network=network, unlabelled_below_px=below_px)
            sample.set_metainfo(facts)
        return packed

    def name_of(self, found: LabelledObject) -> str:
        return found.name

    def label_of(self, name: str) -> int | None:
        """The class index for a name in a label file, or None if the config lacks it."""
        return self._labels.get(class_key(name))

    def kind_of(self, name: str) -> object:
        """What an object is counted with when rare ones are oversampled."""
        return self._mapped_label(name)

    def image_paths(self) -> list[Path]:
        """The dataset's images. None is opened, unless `indices` picks from those that can be read."""
        try:
            if self._indices is not None:
                return [Path(self.get_data_info(index)["img_path"]) for index in range(len(self))]
            return self.folder.image_paths()
        except ChpdetError:
            return []

    def survey(self) -> tuple[list[dict[str, Any]], Faults]:
        """Every readable scene's record, and every fault. `chpdet check` and start-up both call this."""
        if self.without_labels:
            scenes = self.folder.bare_scenes()
            faults = Faults([fault for scene in scenes for fault in scene.labels.faults])
            return [record for scene in scenes if (record := self._record(scene, faults))], faults
        try:
            scenes, faults = checks.survey(self.folder)
        except NothingLabelled as error:
            raise ChpdetError(self._nothing_found(error)) from None
        records = [record for scene in scenes if (record := self._record(scene, faults))]
        ships = [found for record in records for found in record["instances"]]
        counted = [found for found in ships if not found["ignore_flag"]]
        if ships and not counted:
            faults.errors.append(
                f"{self.root}: all {len(ships)} object(s) of split {self.split!r} are ignored, as they are flagged "
                "difficult or have too coarse a class; set the flag to 0"
            )
        elif not counted and not faults.errors and not self.background_only:
            faults.errors.append(
                f"{self.root}: split {self.split!r} has no labelled object; training and scoring need labels. "
                "If it is meant to show only what is no ship, set background_only=True"
            )
        if not (self.test_mode or self.allow_upright) and (fault := upright_fault(self.root, _ships_by_image(records))):
            faults.errors.append(f"{fault}, or set the dataset's allow_upright=True")
        present = {class_key(self.name_of(one)) for scene in scenes for one in scene.labels.objects}
        if idle := sorted((self._class_map.keys() | self._skipped) - present - {"*"}):
            faults.warnings.append(f"{self.root}: no label of split {self.split!r} is named {idle}; check the spelling")
        self._weigh(counted)
        return records, faults

    def load_data_list(self) -> list[dict[str, Any]]:
        records, faults = self.survey()
        del self.folder  # it may hold a whole COCO file
        if faults.warnings:
            print_log(checks.listed(faults.warnings), "current", level=30)
        if faults.errors:
            listed = checks.listed(faults.errors)
            raise ChpdetError(f"{len(faults.errors)} fault(s) in the dataset:\n{listed}")
        if self.hard_negatives:
            missed_label_score = math.inf if self.background_only else self.missed_label_score
            negatives, missed = add_hard_negatives(records, Path(self.hard_negatives), missed_label_score)
            counts = f"{negatives} hard negative(s) and {missed} missed label(s)"
            print_log(f"{self.name}: {counts} in {self.hard_negatives}", "current", 20 if negatives or missed else 30)
        return records

    def _record(self, scene: LabelledScene, faults: Faults) -> dict[str, Any] | None:
        instances = []
        for found in scene.labels.objects:
            name = self.name_of(found)
            label = self._mapped_label(name)
            if class_key(name) in self._skipped or (label is None and "*" in self._skipped):
                continue
            if label is None:
                faults.errors.append(
                    f"{scene.label_file}: {found.place}: class {name!r} is not among {list(self.classes)}; "
                    "correct the name, or add it to the dataset's `classes`, `class_map` or `skipped_classes`"
                )
                continue
            ignored = label == ANY_CLASS or self.folder.format.ignores(found)
            box = [*found.box, float(found.bow_known)]
            instances.append(dict(bbox=box, bbox_label=label, ignore_flag=ignored, kind=self.kind_of(name)))
        if not (size := scene.size):
            return None
        record = dict(
            img_path=str(scene.image), img_id=scene.image.stem, width=size[0], height=size[1], instances=instances
        )
        return record | dict(
            ori_shape=size[::-1], gsd_m=self.gsd_of(scene.image), unlabelled_below_px=self.unlabelled_below_px
        )

    def _mapped_label(self, name: str) -> int | None:
        mapped = self._class_map.get(class_key(name))
        label = self._labels[class_key(mapped)] if mapped else self.label_of(name)
        return self._labels[class_key(self._class_map["*"])] if label is None and "*" in self._class_map else label

    def _weigh(self, counted: list[dict[str, Any]]) -> None:
        """Note how often each object should anchor a training crop."""
        counts = Counter(found["kind"] for found in counted)
        for found in counted:
            rarity = max(counts.values()) / counts[found["kind"]]
            found["crop_weight"] = min(rarity**self.rare_class_power, MAX_CROP_WEIGHT)

    def _nothing_found(self, error: NothingLabelled) -> str:
        if error.images:
            return (
                f"{error}"
                + ". If they are in another format, set the dataset's type to LabelledFolderDataset" * bool(self.FORMAT)
            )
        where = f"{self.root.absolute()}" + (f" (split {self.split!r})" if self.split else "")
        layout = self.LAYOUT if self.SOURCE or not self.split else f"a folder {self.split}/ with {self.LAYOUT}"
        remedy = (
            "Set CHPDET_DATA to the folder that holds your datasets, or set the dataset's `data_root`. "
            "To try CHPDet without data, run `chpdet demo`."
        )
        if held := sorted(path.name for path in pairing.entries(self.root)):
            remedy = f"That folder holds {', '.join(held[:8])}; set the dataset's `data_root` and `split` to match."
        source = f"It is published {self.SOURCE}.\n" if self.SOURCE else ""
        return f"no dataset at {where}.\nExpected layout: {layout}.\n{source}{remedy}"


def _ships_by_image(records: list[dict[str, Any]]) -> dict[Path, Array]:
    return {Path(one["img_path"]): np.array([ship["bbox"] for ship in one["instances"]]) for one in records}


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))
