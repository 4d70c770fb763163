"""MMRotate's own detectors, for the baseline configs.

Two base configs may not share a key, so a baseline inherits our data and takes only `model` from MMRotate.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mmrotate
from mmengine.config import Config


def stock_config(config: str) -> dict[str, Any]:
    """One of MMRotate's configs, by its path below their folder."""
    return Config.fromfile(Path(mmrotate.__file__).parent / ".mim" / "configs" / config).to_dict()


def stock_model(config: str, **everywhere: Any) -> dict[str, Any]:
    """The model of one of MMRotate's configs, with each keyword set wherever that key occurs."""
    stock = stock_config(config)["model"]
    if stock["backbone"]["type"] == "mmdet.ResNet":
        # The same network with its weights from the model hub, and its first stage fixed as in MMRotate.
        stock["backbone"] = dict(
            type="TimmBackbone", model_name="resnet50.a1_in1k", frozen=["conv1", "bn1", "layer1"], norm_eval=True
        )
    # `scene.nms_iou` has the last word for every model. The stock 0.1 would drop moored neighbours before it.
    stock["test_cfg"].get("rcnn", stock["test_cfg"])["nms"]["iou_threshold"] = 0.5
    return replaced(stock, **everywhere)


def drop_headings(pipeline: list[Any]) -> None:
    """Make a training pipeline pack plain rotated boxes, which is all that MMRotate's detectors take."""
    pipeline.insert(-1, dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")))


def replaced(tree: Any, **everywhere: Any) -> Any:
    """A copy of a config with each keyword set wherever that key occurs."""
    if isinstance(tree, Mapping):
        return {
            key: everywhere[key] if key in everywhere else replaced(item, **everywhere) for key, item in tree.items()
        }
    if isinstance(tree, list | tuple):
        return type(tree)(replaced(item, **everywhere) for item in tree)
    return tree


def narrowed(model: dict[str, Any], like: str, width: int = 64) -> dict[str, Any]:
    """A ResNet-FPN model with the backbone of the CHPDet config `like`, and `width` channels after it."""
    small = Config.fromfile(like).model.to_dict()
    model = replaced(model, in_channels=width, out_channels=width, feat_channels=width)
    model["backbone"], model["neck"]["in_channels"] = small["backbone"], small["neck"][0]["in_channels"]
    return model
