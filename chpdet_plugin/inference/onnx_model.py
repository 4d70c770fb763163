"""An exported model in ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime

from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.pixels import Pixels
from chpdet_plugin.inference.detections import Detections, tile_detections
from chpdet_plugin.inference.model_card import METADATA_KEY, ModelCard
from chpdet_plugin.inference.search import Predict


def load_onnx(path: Path, threads: int) -> tuple[Predict, ModelCard]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it keeps a plan for every tile size it meets
    options.add_session_config_entry("session.force_spinning_stop", "1")  # leave the cores to the reader
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise ChpdetError(f"{path}: is not a usable ONNX model ({error}); export it again") from None
    card = ModelCard.from_json(session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, ""), str(path))

    names = [output.name for output in session.get_outputs()]

    def predict(pixels: Pixels, min_score: float, network: str | None = None) -> Detections:
        inputs = {"image": np.ascontiguousarray(pixels[None]), "min_score": np.array(min_score, np.float32)}
        if network:
            inputs["network"] = np.array(card.networks.index(network), np.int64)
        return tile_detections(**dict(zip(names, session.run(names, inputs), strict=True)))

    return predict, card
