"""Estimates the memory of a training step in single precision, from the tensors that autograd keeps for one crop."""

import torch
from mmrotate.registry import MODELS
from torch import Tensor
from torchvision.ops import deform_conv2d

from chpdet_plugin.engine.config import load_config
from chpdet_plugin.files import CONFIGS
from chpdet_plugin.models import deform

SIDE_PX = 256  # the maps grow with a crop's area
COPIES_OF_WEIGHTS = 4  # themselves, their gradients and Adam's two moments


def deform_as_on_a_gpu(features: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor) -> Tensor:
    return deform_conv2d(features, offsets, weight, padding=(1, 1), mask=mask)


def gibibytes(name: str) -> tuple[float, float]:
    cfg = load_config(CONFIGS / name)
    model, kept = MODELS.build(cfg.model).train(), {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    def kept_for(batch: int) -> int:
        kept.clear()
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            maps = model.extract_feat(torch.rand(batch, 3, SIDE_PX, SIDE_PX))
            stacks = zip(model.bbox_head.stacks, maps, strict=True)
            heatmaps = [stack[key](one) for stack, one in stacks for key in ("centre_heatmap", "head_heatmap")]
        return sum(kept.values()) if heatmaps else 0

    loader = cfg.train_dataloader
    per_crop = (kept_for(2) - kept_for(1)) * (loader.dataset.pipeline[1].size_px / SIDE_PX) ** 2
    weights = COPIES_OF_WEIGHTS * sum(parameter.nbytes for parameter in model.parameters())
    return per_crop / 2**30, (loader.batch_size * per_crop + weights) / 2**30


if __name__ == "__main__":
    deform.deform_by_lookup = deform_as_on_a_gpu  # the CPU's form keeps far more for its gradients
    for config in ("chpdet_fgsd.py", "chpdet_fgsd_1024.py", "chpdet_ucas_aod.py", "chpdet_hrsc.py"):
        print("{}: {:.2f} GiB a crop, {:.1f} GiB a step".format(config, *gibibytes(config)))
