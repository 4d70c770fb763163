"""`chpdet export`: one ONNX file with the normalisation, the decoder and the model card inside."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.idle_settings import require_no_idle_setting
from chpdet_plugin.engine.trained import build_trained
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.files import whole_file
from chpdet_plugin.inference.model_card import METADATA_KEY, ModelCard
from chpdet_plugin.models.detector import CHPDet
from chpdet_plugin.models.tile_model import networks_of

OPSET = 18
Ports = dict[str, tuple[int, list[int | str]]]  # by name: element type and shape
INPUTS: Ports = {
    "image": (TensorProto.UINT8, [1, "height", "width", 3]),
    "min_score": (TensorProto.FLOAT, []),
    "proposals": (TensorProto.FLOAT, ["proposals", 5]),
    "network": (TensorProto.INT64, []),
}
DEFAULTS = {"min_score": np.array(0, "f4"), "proposals": np.zeros((0, 5), "f4"), "network": np.array(0, "i8")}
OUTPUTS: Ports = {
    "boxes": (TensorProto.FLOAT, ["ships", 6]),
    "scores": (TensorProto.FLOAT, ["ships"]),
    "labels": (TensorProto.INT64, ["ships"]),
    "bow_scores": (TensorProto.FLOAT, ["ships"]),
    "scout_map": (TensorProto.FLOAT, ["rows", "columns"]),
    "is_full": (TensorProto.BOOL, []),
}


class _TileDetector(nn.Module):
    def __init__(self, model: CHPDet) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor, min_score: Tensor, proposals: Tensor) -> tuple[Tensor, ...]:
        preprocessor = self.model.data_preprocessor
        pixels = image.permute(0, 3, 1, 2).float()
        if not preprocessor._channel_conversion:  # it was trained on BGR
            pixels = pixels.flip(1)
        if preprocessor._enable_normalize:
            pixels = (pixels - preprocessor.mean) / preprocessor.std
        features = self.model.extract_feat(pixels)[-1]
        scout_map = self.model.scout_head(features)[0] if self.model.scout_head else torch.zeros(0, 0)
        *detections, is_full = self.model.detect_one(pixels, features, min_score, proposals)
        return *detections, scout_map, is_full


def export(config: str, checkpoint: str, out: Path, options: Sequence[str] = (), half: bool = False) -> None:
    if out.suffix.lower() != ".onnx":
        raise ChpdetError(f"{out}: the output's name must end in .onnx")
    cfg = load_config(config, options)
    require_no_idle_setting(cfg)
    write_onnx(*build_trained(cfg.get("model", {}), cfg.get("scene", {}), checkpoint), out, half)


def write_onnx(model: nn.Module, card: ModelCard, out: Path, half: bool = False) -> None:
    """With `half`, weights are stored in half precision. They are still computed with in single."""
    traced = [_traced(network, card.scene.size_divisor) for network in networks_of(model).values()]
    for part in traced if half else ():
        _store_as_half(part.graph)
    graph = _one_of([part.graph for part in traced])
    for ports, described in ((graph.input, INPUTS), (graph.output, OUTPUTS)):
        del ports[:]
        ports.extend(_value_infos(described))
    # An input with an initializer is optional.
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in DEFAULTS.items())
    exported = helper.make_model(graph, opset_imports=traced[0].opset_import, ir_version=traced[0].ir_version)
    helper.set_model_props(exported, {METADATA_KEY: card.to_json()})
    with whole_file(out) as scratch:
        scratch.write_bytes(exported.SerializeToString())


def _traced(network: CHPDet, size_divisor: int) -> onnx.ModelProto:
    example = torch.randint(256, (1, 2 * size_divisor, 4 * size_divisor, 3), dtype=torch.uint8)
    file = io.BytesIO()
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer remarks on every constant
        torch.onnx.export(
            _TileDetector(network).eval(),
            (example, torch.zeros(()), torch.ones(2, 5)),
            file,  # type: ignore[arg-type]
            input_names=["image", "min_score", "proposals"],
            output_names=list(OUTPUTS),
            dynamic_axes={
                name: {axis: side for axis, side in enumerate(shape) if isinstance(side, str)}
                for name, (_, shape) in (INPUTS | OUTPUTS).items()
                if shape
            },
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def _store_as_half(graph: onnx.GraphProto) -> None:
    for stored in graph.initializer:
        name, values = stored.name, numpy_helper.to_array(stored)
        if values.dtype == np.float32 and values.ndim > 1 and values.size > 1000 and np.abs(values).max() < 6e4:
            stored.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            graph.node.insert(0, helper.make_node("Cast", [stored.name], [name], to=TensorProto.FLOAT))


def _one_of(graphs: list[onnx.GraphProto], first: int = 0) -> onnx.GraphProto:
    """A graph that runs only the one of `graphs` that the input `network` counts to, starting at `first`."""
    if len(graphs) == 1:
        return graphs[0]
    branches = {}
    for branch, graph in (("then_branch", graphs[0]), ("else_branch", _one_of(graphs[1:], first + 1))):
        # Names must be unique across branches, except those of the inputs, which they read from outside.
        branches[branch] = onnx.compose.add_prefix_graph(graph, f"{branch[:4]}/", rename_inputs=False)
        del branches[branch].input[:]
    nodes = [
        helper.make_node("Constant", [], ["index"], value_int=first),
        helper.make_node("Equal", ["network", "index"], ["is_chosen"]),
        helper.make_node("If", ["is_chosen"], list(OUTPUTS), **branches),  # type: ignore[arg-type]
    ]
    return helper.make_graph(nodes, "networks", _value_infos(INPUTS), _value_infos(OUTPUTS))


def _value_infos(ports: Ports) -> list[onnx.ValueInfoProto]:
    return [helper.make_tensor_value_info(name, kind, shape) for name, (kind, shape) in ports.items()]
