"""`chpdet detect` on HRSC2016 val against the network of YOLO26n-obb alone, both in ONNX Runtime on every core.

The peer is built untrained from its description, and needs `pip install --no-deps ultralytics`.
"""

import os
import shutil
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from common import CHPDET, measure, mosaic, val_images

from chpdet_plugin import Detector
from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.files import BUNDLED_ONNX
from chpdet_plugin.imagery.scene import ArrayScene
from chpdet_plugin.inference.machine import usable_cores


def export_peer(path: Path, side: int) -> Path:
    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(path.parent))
    from ultralytics.nn.tasks import OBBModel

    model = OBBModel("yolo26n-obb.yaml", nc=1, verbose=False).eval().fuse(verbose=False)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    torch.onnx.export(
        model, (torch.zeros(1, 3, side, side),), path, input_names=["image"], opset_version=18, dynamo=False
    )
    return path


def median_ms(call: Callable[[], object]) -> float:
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=25))


def network_ms(path: Path, inputs: dict[str, np.ndarray]) -> float:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = usable_cores(), 3
    session = onnxruntime.InferenceSession(path, options)
    return median_ms(lambda: session.run(None, inputs))


def main() -> None:
    images, detector, ms = val_images(), Detector(), {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "val")
        folder.mkdir()
        for image in images:
            shutil.copy(image, folder)
        peer = export_peer(Path(scratch, "peer.onnx"), 1024)
        ms["YOLO26n-obb network, 1024 px"] = network_ms(peer, {"image": np.random.rand(1, 3, 1024, 1024).astype("f4")})
        tile = ArrayScene(mosaic(images[:12], columns=3)[0][:2560, :2560]).read((1024, 1024))
        threshold = np.array(detector.card.scene.score_thr, "f4")
        ms["nano network and decoder, 1024 px"] = network_ms(
            BUNDLED_ONNX, {"image": tile[None], "min_score": threshold}
        )
        for name, arguments, count in (
            ("chpdet detect val --no-draw, per image", [folder, "--no-draw"], len(images)),
            ("chpdet detect val, with pictures, per image", [folder], len(images)),
            ("chpdet detect, one image with start-up", [images[0]], 1),
        ):
            runs = [
                measure([*CHPDET, "detect", *arguments, "--out", tempfile.mkdtemp(dir=scratch)])[0] for _ in range(3)
            ]
            ms[name] = 1000 * statistics.median(runs) / count
    ms["Detector.detect in a loop, per image"] = (
        1000 * timeit.timeit(lambda: list(map(detector.detect, images)), number=1) / len(images)
    )
    peer_ms = next(iter(ms.values()))
    print(
        markdown_table(
            [f"{usable_cores()} cores", "ms", "peer / this"], [[k, v, f"{peer_ms / v:.2f}"] for k, v in ms.items()]
        )
    )


if __name__ == "__main__":
    main()
