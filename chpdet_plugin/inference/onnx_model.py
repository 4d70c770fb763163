"""An exported model in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.geometry import Array
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.inference.detections import Detections, of_tile
from chpdet_plugin.inference.model_card import METADATA_KEY, ModelCard
from chpdet_plugin.inference.search import Predict


def _providers(device: str) -> list[str]:
    """A device is one of ONNX Runtime's providers, in lower case and without "ExecutionProvider"."""
    names = {name.removesuffix("ExecutionProvider").lower(): name for name in onnxruntime.get_available_providers()}
    names.pop("azure", None)  # it would send the pixels away
    if device.lower() not in names:
        raise ChpdetError(
            f"this ONNX Runtime has no device {device!r}, only {', '.join(names)}; choose one of those, or install "
            "a build that has it in place of onnxruntime, such as onnxruntime-gpu for cuda"
        )
    return list(dict.fromkeys([names[device.lower()], names["cpu"]]))


def load_onnx(path: Path, threads: int, device: str = "cpu") -> tuple[Predict, ModelCard]:
    providers = _providers(device)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it keeps a plan for every tile size it meets
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the reader
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, providers)
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ChpdetError(f"{path}: is not a usable ONNX model ({error}); export it again") from None
    if session.get_providers()[0] != providers[0]:  # it falls back to the CPU without a word
        raise ChpdetError(f"device {device!r} did not start; check its driver and libraries, or choose cpu")
    card = ModelCard.from_json(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, ""), str(path))

    def predict(
        pixels: Pixels, min_score: float, network: str | None = None, proposals: Array | None = None
    ) -> Detections:
        inputs = {"image": np.ascontiguousarray(pixels[None]), "min_score": np.array(min_score, np.float32)}
        if network:
            inputs["network"] = np.array(card.networks.index(network), np.int64)
        if proposals is not None:
            inputs["proposals"] = proposals.astype(np.float32)
        outputs = session.run(None, inputs)  # format 1 has only the first three
        return of_tile(Detections.of(*outputs[:4]), *outputs[4:])

    return predict, card
