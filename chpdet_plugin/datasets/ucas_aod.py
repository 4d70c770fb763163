"""UCAS-AOD (Zhu et al., 2015)."""

from pathlib import Path

from mmrotate.registry import DATASETS

from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.imagery.scene import Size
from chpdet_plugin.labels import pairing, ucas_aod
from chpdet_plugin.labels.base import LabelFile, name_key
from chpdet_plugin.labels.pairing import Files

CAR_IMAGES = 510  # the public split numbers the planes on from the cars


@DATASETS.register_module()
class UCASAODDataset(ShipDataset):
    METAINFO = dict(classes=("car", "plane"))
    LABEL_SUFFIX = ".txt"
    LAYOUT = "ImageSets/<split>.txt beside CAR/ and PLANE/, or beside AllImages/ and Annotations/"
    SOURCE = "with its split lists through https://github.com/ming71/UCAS-AOD-benchmark"

    def read_labels(self, path: Path, image_size: Size) -> LabelFile:
        return ucas_aod.read(path)

    def label_of(self, name: str) -> int | None:
        return super().label_of("plane" if name_key(name) in ucas_aod.PLANE_NAMES else name)

    def find_files(self) -> Files:
        files = super().find_files()
        if files.images or (self.split and not self.split_list().is_file()):
            return files
        files = Files()
        for name in ("car", "plane"):
            files.add(pairing.entries(pairing.child(self.root, name)), self.LABEL_SUFFIX, prefix=f"{name}/")
        return files

    def split_ids(self, files: Files) -> list[str]:
        ids = super().split_ids(files)
        return list(map(_folder_id, ids)) if any("/" in key for key in files.images) else ids


def _folder_id(merged_id: str) -> str:
    if not merged_id[1:].isdecimal():
        return merged_id
    number = int(merged_id[1:])
    return f"car/p{number:04}" if number <= CAR_IMAGES else f"plane/p{number - CAR_IMAGES:04}"
