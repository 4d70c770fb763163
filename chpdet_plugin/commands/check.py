"""`chpdet check CONFIG`: reads a config's datasets whole, lists every fault and draws what training would see."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.config import Config
from mmrotate.registry import DATASETS
from PIL import Image

from chpdet_plugin import drawing
from chpdet_plugin.commands.check_folder import Report, draw_statistics, find_leaks
from chpdet_plugin.datasets.base import ShipDataset
from chpdet_plugin.datasets.wrappers import leaf_datasets
from chpdet_plugin.engine.config import blamed_on, load_config
from chpdet_plugin.engine.idle_settings import require_no_idle_setting
from chpdet_plugin.engine.preflight import config_faults, scene_crops
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.labels.pairing import Faults
from chpdet_plugin.models.tile_model import as_detections

SAMPLE_CROPS = 12
MIN_LENGTH_PX = 20  # of the median object: five map cells

Records = list[dict[str, Any]]


def check(config: str, out: Path, options: Sequence[str] = ()) -> Report:
    cfg, report = load_config(config, options), Report()
    require_no_idle_setting(cfg)
    settings, datasets, training = SceneSettings.from_dict(cfg.get("scene")), _datasets(cfg, config), []
    records: dict[str, Records] = defaultdict(list)
    for role, dataset in datasets:
        try:
            found, faults = dataset.survey()
        except ChpdetError as error:
            report.faults.errors.append(str(error))
            continue
        records[role] += found
        report.faults.errors += faults.errors + config_faults(cfg, dataset, found, training=role == "train")
        report.faults.warnings += faults.warnings
        whose = f"{dataset.name}, " * (sum(other == role for other, _ in datasets) > 1)
        counts = f"{len(found)} image(s), {len(_objects(found))} object(s)"
        report.summaries.append(f"{whose}{role} ({dataset.split!r}): {counts}")
        if role == "train":
            training += [(dataset, record) for record in found]
            if _objects(found):
                _judge_training_objects(_objects(found), dataset, settings, report)
    find_leaks({role: [Path(one["img_path"]) for one in scenes] for role, scenes in records.items()}, report.faults)
    classes = max((dataset.classes for _, dataset in datasets), key=len)
    present = {found["bbox_label"] for found in _objects(records.get("train", []))}
    if present and (absent := [name for label, name in enumerate(classes) if label not in present]):
        report.faults.warnings.append(f"no training object is of class {absent}, so these cannot be learned")
    report.faults = Faults(list(dict.fromkeys(report.faults.errors)), list(dict.fromkeys(report.faults.warnings)))
    if any(map(_objects, records.values())):
        _draw_statistics(records, classes, out)
        if training:
            with blamed_on(config):
                crops = _sample_crops(training)
            drawing.save_picture(drawing.contact_sheet(crops, columns=4), out / "crops.jpg")
        report.summaries.append(f"Pictures are in {out}. Arrows must point at the bows.")
    return report


def _datasets(cfg: Config, config: str) -> list[tuple[str, ShipDataset]]:
    """Each with its role, unread, and out of its wrappers. A test set that is also the validation set comes once."""
    with blamed_on(config):
        described = {
            role: cfg[key].dataset for role in ("train", "val", "test") if cfg.get(key := f"{role}_dataloader")
        }
        if described.get("val") == described.get("test"):
            described.pop("val", None)
        leaves = [(role, leaf) for role, dataset in described.items() for leaf in leaf_datasets(dataset)]
        for name in [leaf.type for _, leaf in leaves] or ["nothing"]:
            if not issubclass(DATASETS.get(name) or object, ShipDataset):
                raise ChpdetError(
                    f"{config}: {name} is not one of our datasets; for your own data, use LabelledFolderDataset"
                )
        return [(role, DATASETS.build(dict(leaf, lazy_init=True))) for role, leaf in leaves]


def _objects(records: Records) -> Records:
    return [found for record in records for found in record["instances"] if not found["ignore_flag"]]


def _judge_training_objects(objects: Records, dataset: ShipDataset, settings: SceneSettings, report: Report) -> None:
    scale = next((crop.scale_for(dataset.gsd_m) for crop in scene_crops(dataset)), settings.scale)
    with_bow = sum(found["bbox"][5] > 0 for found in objects)
    length, beam = scale * np.median([found["bbox"][2:4] for found in objects], axis=0)
    report.summaries.append(f"The median object is {length:.0f} by {beam:.0f} px to the model.")
    report.summaries.append(f"{with_bow} of {len(objects)} training objects have a known bow.")
    if dataset.folder.format.has_corners and not dataset.first_edge_is_front:
        report.summaries[-1] += " If each label's first edge is its front, set first_edge_is_front=True."
    longest_px = min((crop.size_px for crop in scene_crops(dataset)), default=settings.tile_px)
    if not (settings.levels or MIN_LENGTH_PX <= length <= longest_px):
        trouble = "too small to find" if length < MIN_LENGTH_PX else "more than a crop"
        report.faults.warnings.append(
            f"at scale={scale:g} the median object is {length:.0f} px long, {trouble}; "
            f"try scale={scale * 80 / length:.2g}"
        )


def _draw_statistics(records: dict[str, Records], classes: Sequence[str], out: Path) -> None:
    labels = {role: [found["bbox_label"] for found in _objects(scenes)] for role, scenes in records.items()}
    counts = {role: np.bincount(found, minlength=len(classes)).astype(float) for role, found in labels.items()}
    boxes = np.array([found["bbox"] for scenes in records.values() for found in _objects(scenes)])
    draw_statistics(out, classes, counts, boxes)


def _sample_crops(scenes: list[tuple[ShipDataset, dict[str, Any]]]) -> list[Image.Image]:
    np.random.seed(0)  # the transforms draw from NumPy's global generator
    crops = []
    for index in np.random.choice(len(scenes), SAMPLE_CROPS, replace=len(scenes) < SAMPLE_CROPS):
        dataset, record = scenes[index]
        sample = dataset.pack(copy.deepcopy(record), lambda own=record: own)
        crop = Image.fromarray(sample["inputs"].flip(0).permute(1, 2, 0).byte().numpy())
        scale = 480 / max(crop.size)
        crop = crop.resize((round(crop.width * scale), round(crop.height * scale)))
        found = as_detections(sample["data_samples"].gt_instances)
        drawing.draw_boxes(crop, found.boxes, drawing.YELLOW, [dataset.classes[k] for k in found.labels], scale)
        crops.append(crop)
    return crops
