"""UCAS-AOD (Zhu et al., 2015)."""

from mmrotate.registry import DATASETS

from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.labels import ucas_aod
from chpdet_plugin.labels.base import name_key


@DATASETS.register_module()
class UCASAODDataset(ShipDataset):
    METAINFO = dict(classes=("car", "plane"))
    FORMAT = "ucas_aod"
    LAYOUT = "ImageSets/<split>.txt beside CAR/ and PLANE/, or beside AllImages/ and Annotations/"
    SOURCE = "with its split lists through https://github.com/ming71/UCAS-AOD-benchmark"

    def label_of(self, name: str) -> int | None:
        return super().label_of("plane" if name_key(name) in ucas_aod.PLANE_NAMES else name)
