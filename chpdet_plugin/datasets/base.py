"""What every dataset shares: pairing files, checking them, and MMDetection's record layout."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from mmengine.dataset import BaseDataset
from mmengine.logging import print_log

from chpdet_plugin.datasets import checks, pairing
from chpdet_plugin.datasets.pairing import Faults, Files
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.labels.base import LabelFile, name_key
from chpdet_plugin.scenes.raster import RasterScene
from chpdet_plugin.scenes.scene import Size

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
        **kwargs: Any,
    ) -> None:
        names = classes or (metainfo or {}).get("classes") or self.METAINFO.get("classes", ())
        self.classes, self._skipped = _names(names), set(map(name_key, _names(skipped_classes)))
        self._labels = {name_key(name): label for label, name in enumerate(self.classes)}
        if len(self._labels) < len(self.classes):
            raise ChpdetError(f"classes {self.classes} holds a name twice; letter case does not tell them apart")
        self.root, self.rare_class_power = Path(str(data_root)).expanduser(), rare_class_power
        self.split = str(split or "")  # `--cfg-options` makes a number of a folder named 2024
        super().__init__(data_root=str(data_root), metainfo={**(metainfo or {}), "classes": self.classes}, **kwargs)

    @abstractmethod
    def read_labels(self, path: Path, image_size: Size) -> LabelFile: ...

    def label_of(self, name: str) -> int | None:
        """The class index for a name in a label file, or None if the config lacks it."""
        return self._labels.get(name_key(name))

    def kind_of(self, name: str) -> object:
        """What an object is counted with when rare ones are oversampled."""
        return self.label_of(name)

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
        if not counted and not faults.errors:
            faults.errors.append(f"{self.root}: split {self.split!r} has no labelled object; {_UNLABELLED}")
        self._describe(counted)
        return records, faults

    def load_data_list(self) -> list[dict[str, Any]]:
        records, faults = self.survey()
        if faults.warnings:
            print_log(_listed(faults.warnings), "current", level=30)
        if faults.errors:
            raise ChpdetError(f"{len(faults.errors)} fault(s) in the dataset:\n{_listed(faults.errors)}")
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
            label = self.label_of(found.name)
            if label is None:
                faults.errors.append(
                    f"{label_file}: {found.place}: class {found.name!r} is not among {list(self.classes)}; "
                    "correct the name, or add it to the dataset's `classes` or `skipped_classes`"
                )
                continue
            ignored = label == ANY_CLASS or (found.difficult and not self.DIFFICULT_COUNTS)
            box = [*found.box, float(found.bow_known)]
            instances.append(dict(bbox=box, bbox_label=label, ignore_flag=ignored, kind=self.kind_of(found.name)))
        if size is None:
            return None, faults
        record = dict(img_path=str(image), img_id=image.stem, width=size[0], height=size[1], instances=instances)
        return record | dict(ori_shape=size[::-1]), faults

    def _describe(self, counted: list[dict[str, Any]]) -> None:
        """Note which classes have bows, and how often each object should anchor a training crop."""
        with_bow = {found["bbox_label"] for found in counted if found["bbox"][5]}
        self._metainfo["directed"] = [label in with_bow for label in range(len(self.classes))]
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
