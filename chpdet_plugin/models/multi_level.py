"""Several CHPDets as one model, each for its own levels of a scene."""

from typing import Any

from mmdet.structures import SampleList
from mmdet.utils import OptMultiConfig
from mmengine.model import BaseModel, ModuleDict
from mmrotate.registry import MODELS
from torch import Tensor

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.models.tile_model import WholeImages


@MODELS.register_module()
class MultiLevelCHPDet(WholeImages, BaseModel):
    """Hands each image to the network that its dataset or level names. The networks share no weights."""

    def __init__(self, networks: dict[str, dict[str, Any]], init_cfg: OptMultiConfig = None) -> None:
        super().__init__(init_cfg=init_cfg)
        self.networks: Any = ModuleDict({name: MODELS.build(network) for name, network in networks.items()})

    def forward(self, inputs: Any, data_samples: SampleList | None = None, mode: str = "tensor") -> Any:
        if data_samples is None:  # as for counting operations
            return {name: network(inputs) for name, network in self.networks.items()}
        names = [sample.get("network") for sample in data_samples]
        if not set(names) <= set(self.networks):
            raise ChpdetError(f"each training dataset and level must name a `network` from {list(self.networks)}")
        losses: dict[str, Tensor] = {}
        predictions: dict[int, Any] = {}
        for name, network in self.networks.items():
            if rows := [row for row, wanted in enumerate(names) if wanted == name]:
                batch = dict(inputs=[inputs[row] for row in rows], data_samples=[data_samples[row] for row in rows])
                outputs = network(**network.data_preprocessor(batch, self.training), mode=mode)
                if mode == "loss":
                    losses |= {f"{name}.{key}": loss for key, loss in outputs.items()}
                else:
                    predictions |= dict(zip(rows, outputs, strict=True))
        return losses if mode == "loss" else [predictions[row] for row in sorted(predictions)]
