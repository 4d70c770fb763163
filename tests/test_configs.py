"""Every shipped config builds, trains for a step and predicts; every CHPDet config also exports."""

import re

import numpy as np
import onnx
import pytest
import torch
from helpers import CONFIGS, needs_ops, run_mim, write_image
from mmengine.dataset import pseudo_collate
from mmrotate.registry import RUNNERS
from PIL import Image
from test_labels import FORMATS, HRSC_XML

from chpdet_plugin.commands.export import write_onnx
from chpdet_plugin.engine import preflight
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.engine.idle_settings import require_no_idle_setting
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.imagery.raster import RasterScene
from chpdet_plugin.inference.model_card import ModelCard
from chpdet_plugin.inference.onnx_model import load_onnx
from chpdet_plugin.inference.settings import SceneSettings
from chpdet_plugin.models.tile_model import tile_model

SHIPPED = sorted(str(path.relative_to(CONFIGS)) for path in CONFIGS.rglob("*.py") if "_base_" not in path.parts)
BASELINES = [name for name in SHIPPED if name.startswith(("baselines", "protocol"))]
ABLATIONS = [name for name in SHIPPED if name.startswith("ablations")]
needs_cuda_for_its_loss = pytest.mark.skipif(
    not torch.cuda.is_available(), reason="MMRotate's rotated IoU loss, which RTMDet-R trains with, is CUDA-only"
)
TRAINABLE_BASELINES = [
    pytest.param(name, marks=[needs_ops, needs_cuda_for_its_loss] if "rtmdet" in name else needs_ops)
    for name in BASELINES
]


@pytest.fixture(scope="module")
def roots(harbours, tmp_path_factory):
    """A tiny dataset in each real format, by dataset type."""
    hrsc, ucas = tmp_path_factory.mktemp("hrsc"), tmp_path_factory.mktemp("ucas")
    write_image(hrsc / "1.bmp").with_suffix(".xml").write_text(HRSC_XML)
    write_image(ucas / "PLANE" / "P0001.png").with_suffix(".txt").write_text(FORMATS["ucas_aod"][0])
    own = tmp_path_factory.mktemp("own")
    write_image(own / "a.jpg").with_suffix(".xml").write_text(FORMATS["labelimg2"][0].replace("ship", "aircraft"))
    return dict(FGSD2021Dataset=harbours / "test", HRSC2016Dataset=hrsc, UCASAODDataset=ucas, LabelImg2Dataset=own)


def small_inputs(cfg):
    """Options that shrink a config's crops, or the whole images that it trains on."""
    pipeline = "train_dataloader.dataset.pipeline"
    if cfg.train_dataloader.sampler.type == "DefaultSampler":
        return {f"{pipeline}.2.scale": (128, 128)}
    return {f"{pipeline}.1.size_px": 128, f"{pipeline}.1.near_ship": 1, "train_dataloader.sampler.crops_per_epoch": 6}


def stepped_runner(name, root_of, tmp_path):
    """A runner after one training step on two small crops, and that step's losses."""
    cfg = load_config(CONFIGS / name)
    cfg.merge_from_dict(dict(work_dir=str(tmp_path), log_level="ERROR", load_from=None))
    for loader in (cfg.train_dataloader, cfg.test_dataloader):
        loader.dataset.update(data_root=str(root_of(loader.dataset.type)), split="")
        loader.num_workers = 0
    cfg.merge_from_dict(small_inputs(cfg))
    runner = RUNNERS.build(cfg)
    dataset = runner.train_dataloader.dataset
    preflight.require_consistent(cfg, dataset, training=True)
    if cfg.model.type != "CHPDet":  # MMRotate's heads need their own start; the backbone would download
        runner.model.backbone.pretrained, runner.model.backbone.init_cfg = False, None
        runner.model.init_weights()
    optimiser = runner.build_optim_wrapper(runner.optim_wrapper)
    before = [parameter.clone() for parameter in list(runner.model.parameters())[-8:]]
    losses = runner.model.train().train_step(pseudo_collate([dataset[0], dataset[len(dataset) - 1]]), optimiser)
    assert losses["loss"] > 0 and all(loss.isfinite() for loss in losses.values())
    assert not all(map(torch.equal, before, list(runner.model.parameters())[-8:], strict=True))
    runner.model.eval()
    return runner


def tile_of(runner, size):
    record = runner.train_dataloader.dataset.get_data_info(0)
    with RasterScene(record["img_path"]) as scene:
        return np.asarray(Image.fromarray(scene.read()).resize(size))


@pytest.mark.parametrize(
    "name",
    [name for name in SHIPPED if name not in BASELINES and "vessels" not in name and name != "chpdet_finetune.py"],
)
def test_a_chpdet_config_trains_predicts_and_exports(name, roots, tmp_path):
    runner = stepped_runner(name, roots.get, tmp_path)
    for module in runner.model.modules():  # with statistics of its own, an untrained network still tells cells apart
        if isinstance(module, torch.nn.BatchNorm2d) and name != "chpdet_hrsc.py":  # Hourglass ends in too few cells
            module.train().momentum = 1
    tile, loop = tile_of(runner, (384, 128)), runner.test_loop
    runner.model.test_cfg.update(score_thr=0, max_per_img=20)
    predict = tile_model(runner.model, loop.classes, loop.settings).predict
    predict(tile, 0)
    runner.model.eval()
    expected = predict(tile, 0)
    assert len(expected) == 20 and np.isfinite(expected.boxes).all()

    write_onnx(runner.model, ModelCard(list(loop.classes), [True], loop.settings, 20), tmp_path / "model.onnx")
    assert {node.domain for node in onnx.load(tmp_path / "model.onnx").graph.node} == {""}
    exported = load_onnx(tmp_path / "model.onnx", 1)[0](tile, 0)
    (tmp_path / "model.onnx").unlink()
    assert np.sort(exported.scores) == pytest.approx(np.sort(expected.scores), abs=1e-3)
    nearest = np.abs(expected.boxes[:, None] - exported.boxes).max(axis=2).min(axis=1)
    assert (nearest < 0.05).sum() >= 18  # peaks that tie for last place may swap


@pytest.mark.parametrize("name", TRAINABLE_BASELINES)
def test_a_baseline_trains_and_predicts(name, roots, tmp_path):
    runner = stepped_runner(name, roots.get, tmp_path)
    settings = runner.model.test_cfg.get("rcnn", runner.model.test_cfg)
    settings.update(score_thr=0, nms_pre=20, max_per_img=5)
    if "rpn" in runner.model.test_cfg:
        runner.model.test_cfg.rpn.max_per_img = 20
    found = tile_model(runner.model, runner.test_loop.classes, runner.test_loop.settings).predict(
        tile_of(runner, (128, 128)), 0
    )
    assert 0 < len(found) <= 5 and np.isfinite(found.boxes).all()
    assert not found.boxes[:, 5].any()


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINABLE_BASELINES + ABLATIONS)
def test_a_baseline_or_ablation_trains_and_tests_through_mim(name, roots, tmp_path):
    cfg = load_config(CONFIGS / name)
    options = ["--cfg-options", "default_hooks.logger.interval=1", "train_cfg.max_epochs=1", "train_cfg.val_begin=2"]
    options += [f"train_dataloader.{key}" for key in ("batch_size=2", "num_workers=0")]
    options += [f"{key}={value}" for key, value in small_inputs(cfg).items()]
    for role in ("train", "val", "test"):
        dataset = f"{role}_dataloader.dataset"
        options += [f"{dataset}.data_root={roots[cfg.train_dataloader.dataset.type]}", f"{dataset}.split="]

    log = run_mim("train", CONFIGS / name, "--work-dir", tmp_path, *options, cwd=tmp_path)
    totals = np.array(re.findall(r" loss: (\S+)", log), float)
    assert (
        len(totals) == (3 if "crops_per_epoch" in str(options) else 1)
        and np.isfinite(totals).all()
        and totals.min() > 0
    )

    log = run_mim("test", CONFIGS / name, "--checkpoint", tmp_path / "epoch_1.pth", *options, cwd=tmp_path)
    (tmp_path / "epoch_1.pth").unlink()  # over half a gigabyte for some
    labelled = sum(map(int, re.findall(r"^\| (?!class|-)[^|]+\| (\d+) ", log, re.M)))
    files = roots[cfg.train_dataloader.dataset.type].glob("*.xml")
    assert labelled == max(sum(path.read_text("utf-8").count("<robndbox>") for path in files), 1)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_config_agrees_with_itself(name):
    cfg = load_config(CONFIGS / name)
    require_no_idle_setting(cfg)
    assert cfg.get("auto_scale_lr", {}).get("base_batch_size") in (None, cfg.train_dataloader.batch_size)
    is_for_a_gpu = cfg.train_cfg.max_epochs == 320 or name.startswith("protocol")
    assert (cfg.train_dataloader.num_workers > 0) == is_for_a_gpu


@pytest.mark.parametrize("dataset", ["hrsc", "fgsd"])
@pytest.mark.parametrize(("baseline", "rate"), [("s2anet", 0.0025), ("roi_trans", 0.005)])
def test_the_protocols_baselines_have_mmrotates_schedule_and_chpdets_splits(dataset, baseline, rate):
    ours, theirs = (
        load_config(CONFIGS / name) for name in (f"chpdet_{dataset}.py", f"protocol/{baseline}_{dataset}_3x.py")
    )
    for loader in ("train_dataloader", "test_dataloader"):
        assert all(ours[loader].dataset[key] == theirs[loader].dataset[key] for key in ("type", "data_root", "split"))
    assert theirs.optim_wrapper.optimizer == dict(type="SGD", lr=rate, momentum=0.9, weight_decay=1e-4)
    assert (theirs.train_cfg.max_epochs, theirs.param_scheduler[1].milestones) == (36, [24, 33])
    assert theirs.train_dataloader.batch_size == 2


def test_every_model_of_the_measured_comparison_has_the_same_backbone_and_data():
    def shared(name):
        cfg = load_config(CONFIGS / name)
        loader = cfg.train_dataloader
        pipeline = [step for step in loader.dataset.pop("pipeline") if step.type != "ConvertBoxType"]
        return cfg.model.backbone, loader.dataset, pipeline, loader.batch_size, cfg.test_dataloader, cfg.scene

    on_other_terms = ("ablations/length_prior.py", "ablations/axis_first_large.py")
    names = [name for name in ABLATIONS if name not in on_other_terms] + [name for name in BASELINES if "nano" in name]
    first, *others = map(shared, names)
    assert others == [first] * 9


def test_on_a_cpu_rtmdet_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(preflight, "get_device", lambda: "cpu")
    preflight.require_trainable(load_config(CONFIGS / "baselines/s2anet_hrsc.py"))
    with pytest.raises(ChpdetError, match="needs a GPU"):
        preflight.require_trainable(load_config(CONFIGS / "baselines/rtmdet_hrsc.py"))


@pytest.mark.parametrize("name", BASELINES)
def test_no_baseline_suppresses_neighbours_before_the_scenes_nms(name):
    cfg = load_config(CONFIGS / name)
    own = cfg.model.test_cfg.get("rcnn", cfg.model.test_cfg).nms.iou_threshold
    assert own > SceneSettings.from_dict(cfg.scene).nms_iou


@pytest.mark.parametrize("name", BASELINES)
def test_without_the_ops_a_baseline_stops_at_once(name, monkeypatch):
    monkeypatch.setattr(preflight, "has_compiled_ops", lambda: False)
    with pytest.raises(ChpdetError, match="chpdet build-ops"):
        RUNNERS.build(load_config(CONFIGS / name))


@pytest.mark.parametrize(
    ("name", "folder", "objects"), [("chpdet_fgsd.py", "FGSD2021/scene", 3), ("chpdet_ucas_aod.py", "UCAS_AOD", 69)]
)
def test_the_papers_configs_on_the_real_files(real_data, tmp_path, name, folder, objects):
    runner = stepped_runner(name, lambda _: real_data(folder), tmp_path)
    dataset, loop = runner.test_dataloader.dataset, runner.test_loop
    assert sum(len(dataset[index]["data_samples"].gt_instances) for index in range(len(dataset))) == objects
    runner.model.test_cfg.update(score_thr=0)
    assert len(tile_model(runner.model, loop.classes, loop.settings).predict(tile_of(runner, (256, 256)), 0)) == 100
