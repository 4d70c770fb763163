"""The bundled model against the network of YOLO26n-obb alone, both in ONNX Runtime on 2 threads.

The peer is built untrained from its description, and needs `pip install --no-deps ultralytics`. It is given the
input that it would choose for each case, and is charged nothing for decoding, NMS or start-up.
"""

import os
import statistics
import tempfile
import timeit
from collections.abc import Callable

import numpy as np
import onnxruntime
import torch
from common import CHPDET, DATA, measure, val_images
from PIL import Image

from chpdet_plugin import Detector
from chpdet_plugin.evaluation.report import markdown_table
from chpdet_plugin.inference.level_merge import WITNESS_SCORE, merge_levels
from chpdet_plugin.inference.onnx_model import load_onnx

THREADS = 2
PEER_TILES = 20  # of 1024 px with an overlap of 200, over the 3686 x 3276 px scene


def median_ms(call: Callable[[], object], repeat: int = 15) -> float:
    return 1000 * statistics.median(timeit.repeat(call, number=1, repeat=repeat))


def peer_ms(folder: str, height: int, width: int) -> float:
    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=folder)
    from ultralytics.nn.tasks import OBBModel

    model, image = (
        OBBModel("yolo26n-obb.yaml", nc=1, verbose=False).eval().fuse(verbose=False),
        torch.rand(1, 3, height, width),
    )
    model.model[-1].export, model.model[-1].format = True, "onnx"
    torch.onnx.export(model, (image,), f"{folder}/peer.onnx", input_names=["image"], opset_version=18, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = THREADS, 3
    session = onnxruntime.InferenceSession(f"{folder}/peer.onnx", options)
    return median_ms(lambda: session.run(None, {"image": image.numpy()}))


def command_ms(folder: str, *arguments: object) -> float:
    command = [*CHPDET, "detect", *arguments, "--no-draw", "--threads", THREADS, "--out"]
    return 1000 * statistics.median(measure([*command, tempfile.mkdtemp(dir=folder)])[0] for _ in range(3))


def main() -> None:
    detector, images, scene = Detector(threads=THREADS), val_images(), next((DATA / "FGSD2021/scene").glob("*.jpg"))
    predict, card = load_onnx(detector.path, THREADS)
    sea = np.asarray(Image.open(scene).crop((200, 700, 1224, 1724)))
    marina = np.asarray(Image.open(DATA / "DOTA/images/P0706.png").convert("RGB").resize((1024, 1024)))

    def tile(pixels: np.ndarray, network: str) -> int:
        return len(merge_levels(predict(pixels, WITNESS_SCORE, network), card.scene))

    with tempfile.TemporaryDirectory() as folder:
        square, oblong = peer_ms(folder, 1024, 1024), peer_ms(folder, 736, 1024)
        rows = [
            ("a 1024 px tile of sea, fine network", median_ms(lambda: tile(sea, "fine")), square),
            (f"the same with {tile(marina, 'fine')} boats, merged", median_ms(lambda: tile(marina, "fine")), square),
            ("the tile of sea, coarse network", median_ms(lambda: tile(sea, "coarse")), square),
            ("that marina at every level, API", median_ms(lambda: detector.detect(marina), 7), square),
            ("HRSC2016 val, command, per file", command_ms(folder, *images) / len(images), oblong),
            (
                "the same, API, a file at a time",
                median_ms(lambda: list(map(detector.detect, images)), 1) / len(images),
                oblong,
            ),
            ("one such file, command", command_ms(folder, images[0]), oblong),
            (
                "FGSD2021 scene at 0.5 m, API",
                median_ms(lambda: detector.detect(scene, gsd=0.5), 5),
                PEER_TILES * square,
            ),
            ("the same, command", command_ms(folder, scene, "--gsd", 0.5), PEER_TILES * square),
        ]
    print(
        markdown_table(
            ["", "ms", "peer, ms", "speed over the peer"], [[*row, f"{row[2] / row[1]:.2f}"] for row in rows]
        )
    )


if __name__ == "__main__":
    main()
