"""`chpdet export`: one ONNX file with the normalisation, the decoder and the model card inside."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from chpdet_plugin.engine.checkpoint import read_checkpoint
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.trained import build_trained
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import whole_file
from chpdet_plugin.models.detector import CHPDet
from chpdet_plugin.scenes.model_card import METADATA_KEY, ModelCard

OPSET = 18


class _TileDetector(nn.Module):
    def __init__(self, model: CHPDet) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor, min_score: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        preprocessor = self.model.data_preprocessor
        pixels = image.permute(0, 3, 1, 2).float()
        if not preprocessor._channel_conversion:  # it was trained on BGR
            pixels = pixels.flip(1)
        if preprocessor._enable_normalize:
            pixels = (pixels - preprocessor.mean) / preprocessor.std
        return self.model.detect_one(pixels, self.model.extract_feat(pixels)[-1], min_score)


def export(config: str, checkpoint: str, out: Path, options: Sequence[str] = ()) -> None:
    if out.suffix.lower() != ".onnx":
        raise ChpdetError(f"{out}: the output's name must end in .onnx")
    cfg = load_config(config, options)
    write_onnx(*build_trained(cfg.get("model", {}), cfg.get("scene", {}), read_checkpoint(checkpoint), checkpoint), out)


def write_onnx(model: CHPDet, card: ModelCard, out: Path) -> None:
    side = 2 * card.scene.size_divisor
    example = torch.randint(256, (1, side, 2 * side, 3), dtype=torch.uint8)
    outputs = ["boxes", "scores", "labels"]
    traced = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer remarks on every constant
        torch.onnx.export(
            _TileDetector(model).eval(),
            (example, torch.zeros(())),
            traced,  # type: ignore[arg-type]
            input_names=["image", "min_score"],
            output_names=outputs,
            dynamic_axes={"image": {1: "height", 2: "width"}} | {name: {0: "ships"} for name in outputs},
            opset_version=OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(traced.getvalue())
    # An input with an initializer is optional.
    graph.graph.initializer.append(onnx.helper.make_tensor("min_score", onnx.TensorProto.FLOAT, [], [0.0]))
    onnx.helper.set_model_props(graph, {METADATA_KEY: card.to_json()})
    with whole_file(out) as scratch:
        scratch.write_bytes(graph.SerializeToString())
