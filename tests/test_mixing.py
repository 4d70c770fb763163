"""Training on several datasets, and a model of several networks."""

import re

import numpy as np
import pytest
import torch
from helpers import CONFIGS, box, labelimg2_xml, paint_ships, run_mim, write_labelled
from mmengine.dataset import pseudo_collate
from mmrotate.registry import DATASETS, MODELS, RUNNERS
from PIL import Image
from test_labels import HRSC_XML
from test_targets import ships

from chpdet_plugin import ChpdetError, Detector
from chpdet_plugin.cli import main
from chpdet_plugin.datasets.jitter import DeliveryJitter
from chpdet_plugin.datasets.sampler import CropSampler
from chpdet_plugin.engine import preflight
from chpdet_plugin.engine.checkpoint import read_checkpoint
from chpdet_plugin.engine.config import load_config
from chpdet_plugin.evaluation.matching import SceneResult
from chpdet_plugin.evaluation.scores import Scores
from chpdet_plugin.inference.detections import Detections
from chpdet_plugin.models.assigner import Labels, RotatedGaussianAssigner
from chpdet_plugin.models.batches import join_crops
from chpdet_plugin.models.head import CHPDetHead
from chpdet_plugin.models.refiner import HullRefiner

VESSELS = CONFIGS / "chpdet_vessels.py"


def painted_set(folder, name="ship", **settings):
    """One scene of 100 px with one ship of 40 by 12."""
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray(paint_ships((100, 100), [box(50, 50, 40, 12, -90)])).save(folder / "a.png")
    (folder / "a.xml").write_text(labelimg2_xml([(name, 50, 50, 12, 40, 0)], (100, 100)))
    return dict(type="LabelImg2Dataset", data_root=str(folder), classes="ship") | settings


def cropping(**crop):
    load, pack = dict(type="mmdet.LoadAnnotations", box_type="dbox"), dict(type="mmdet.PackDetInputs")
    return [load, dict(type="SceneCrop", near_ship=1) | crop, pack]


def test_every_batch_holds_each_datasets_share_through_any_wrapper(tmp_path):
    first, second = painted_set(tmp_path / "a", share=1), painted_set(tmp_path / "b", share=3)
    repeated = dict(type="RepeatDataset", times=5, dataset=first)
    sampler = CropSampler(DATASETS.build(dict(type="ConcatDataset", datasets=[repeated, second])), 4000)
    of_second = (np.array(list(sampler)) == 5).reshape(-1, 40).sum(axis=1)
    assert of_second.mean() == pytest.approx(30, abs=0.1) and np.abs(of_second - 30).max() <= 2
    with pytest.raises(ChpdetError, match="every training dataset a `share`"):
        CropSampler(DATASETS.build(dict(type="ConcatDataset", datasets=[first, second | dict(share=None)])))


def test_a_dataset_is_brought_to_the_models_resolution_with_its_unlabelled_length(tmp_path):
    pipeline = cropping(size_px=128, scale=0.5, gsd_m=1)
    sample = DATASETS.build(painted_set(tmp_path, gsd_m=3, unlabelled_below_px=20, pipeline=pipeline))[0][
        "data_samples"
    ]
    assert sample.gt_instances.bboxes.tensor[0, 2:4].tolist() == pytest.approx([60, 18])
    assert sample.unlabelled_below_px == pytest.approx(30)


def test_class_maps_rename_and_merge(tmp_path):
    for class_map, label in (({"Tug": "small"}, 1), ({"*": "large"}, 0), ({"*": "large", "tug": "small"}, 1)):
        dataset = DATASETS.build(painted_set(tmp_path, "tug", classes=["large", "small"], class_map=class_map))
        assert dataset.get_data_info(0)["instances"][0]["bbox_label"] == label
    with pytest.raises(ChpdetError, match="class_map gives 'boat'"):
        DATASETS.build(painted_set(tmp_path, class_map={"ship": "boat"}))


def test_scenes_that_fill_a_crop_bring_their_labels(tmp_path):
    dataset, counts = DATASETS.build(painted_set(tmp_path, pipeline=cropping(size_px=256, fill=1))), []
    for _ in range(10):
        crop = dataset[0]
        boxes = crop["data_samples"].gt_instances.bboxes.tensor
        towards_bow = torch.stack([boxes[:, 4].cos(), boxes[:, 4].sin()], dim=1) * 15
        x, y = (boxes[:, :2] + towards_bow).long().clamp(0, 255).T
        assert (crop["inputs"][2, y, x] > 200).all()  # the bow's paint
        counts.append(len(boxes))
    assert np.mean(counts) > 3


@pytest.mark.parametrize(
    "saved", [str, lambda text: f"Mined\n{text}\n,,\n".replace(",", ";").replace("0.", "0,").replace("/", "\\")]
)
def test_false_alarms_of_a_detection_table_anchor_crops(saved, tmp_path):
    rows = ["image,score,cx_px,cy_px,length_px,beam_px,heading_deg"]
    rows += [f"x/set/train/a.png,{row},30,8,0" for row in ("0.5,50,50", "0.5,10,80", "0.9,90,20")]
    (tmp_path / "found.csv").write_text(saved("\n".join(rows)))
    settings = dict(hard_negatives=str(tmp_path / "found.csv"), pipeline=cropping(size_px=32, near_mistake=1))
    dataset = DATASETS.build(painted_set(tmp_path / "set/train", **settings))
    assert dataset.get_data_info(0)["hard_negatives"] == [[10, 80]]  # not the labelled ship, nor the sure one
    assert not any(len(dataset[0]["data_samples"].gt_instances) for _ in range(5))

    def ignored(**more):
        record = DATASETS.build(painted_set(tmp_path / "set/train", **settings, **more)).get_data_info(0)
        return [ship["bbox"][:4] for ship in record["instances"] if ship["ignore_flag"]]

    assert ignored() == [[90, 20, 30, 8]] and ignored(background_only=True) == []
    assert ignored(missed_label_score=0.5) == [[10, 80, 30, 8], [90, 20, 30, 8]]
    with pytest.raises(ChpdetError, match="hard_negatives is for training"):
        ignored(test_mode=True)
    for score, complaint in (("", "line 2: lacks a number"), ("n/a", "line 2: could not convert .* 'n/a'")):
        (tmp_path / "found.csv").write_text(f"{rows[0]}\na.png,{score},1,1,30,8,0")
        with pytest.raises(ChpdetError, match=complaint):
            ignored()


def test_joined_crops_give_the_losses_of_separate_ones(tmp_path):
    described = painted_set(
        tmp_path, unlabelled_below_px=20, pipeline=cropping(size_px=96, near_ship=0.5, zoom=(0.7, 2))
    )
    crops = [DATASETS.build(described)[0] for _ in range(5)]
    model = MODELS.build(load_config(CONFIGS / "vessels/fine.py").model)

    def losses(batch):
        torch.manual_seed(0)
        return model(**model.data_preprocessor(batch, True), mode="loss")

    torch.testing.assert_close(losses(join_crops(crops)), losses(pseudo_collate(crops)))
    with pytest.raises(ChpdetError, match="crops of one size"):
        join_crops([crops[0], crops[1] | dict(inputs=crops[1]["inputs"][:, :64])])
    for config in (VESSELS, CONFIGS / "baselines/s2anet_nano_hrsc.py"):
        with pytest.raises(ChpdetError, match="join_crops is for a CHPDet"):
            preflight.require_trainable(load_config(config, ["train_dataloader.collate_fn.type=join_crops"]))


def test_delivery_jitter_keeps_nodata_black_and_imagery_not():
    image = np.pad(paint_ships((60, 60), [box(30, 30, 30, 10, 0)]), ((0, 20), (0, 0), (0, 0)))
    for _ in range(20):
        changed = DeliveryJitter(*[0.5] * 7)(dict(img=image))["img"]
        assert changed[60:].max() == 0 and changed[30, 30].sum() > changed[5, 5].sum()
    assert DeliveryJitter(1, *[0] * 6)(dict(img=image))["img"][5, 5].tolist() == [60, 30, 10]


def test_a_short_ship_without_a_label_is_not_taught_as_background():
    head = CHPDetHead(1, in_channels=4, feat_channels=4, coding="dense", heatmap_bias=0)
    for parameter in head.parameters():
        parameter.data.zero_()  # every cell scores 0.5, for a ship of 4 * e ** 3 = 80 px

    def loss(below_px):
        labels = Labels(ships(), ships(), torch.tensor([below_px, 0]))
        return head.loss_by_feat([torch.zeros(2, 4, 8, 8)], labels)[0]["centre_heatmap"].item()

    assert [loss(70), loss(90)] == pytest.approx(np.array([128, 64]) * 0.25 * np.log(2))

    peaks, images = torch.tensor([[box(16, 16, 20, 6, 0)[:5]] * 6]).float(), torch.rand(1, 3, 32, 32)
    arguments = images, torch.rand(1, 4, 8, 8), peaks, torch.ones(1, 6)
    rated = [HullRefiner(4).loss(*arguments, Labels(ships(), ships(), torch.tensor([px]))) for px in (0, 135)]
    assert rated[0]["refined_score"] > 0.5 and rated[1]["refined_score"] == 0


def test_a_crowd_weighs_less_ship_for_ship():
    crowd = ships(*[box(3 * k + 2, 10, 4, 2, 90) for k in range(17)], images=[0] * 16 + [1])
    targets = RotatedGaussianAssigner(crowd_power=0.5).assign(crowd, ships(), (2, 1, 64, 64))
    assert targets.weights.tolist() == [0.5] * 16 + [1]


def test_a_hull_that_is_alike_at_both_ends_has_a_bow_score_of_a_half():
    image = torch.rand(1, 3, 64, 64)
    features = torch.rand(1, 4, 16, 16)
    refiner = HullRefiner(4, passes=0, bow_temperature=0.001).eval()
    hull = torch.tensor([box(32, 32, 40, 10, 30)[:5]]).float()
    alike = refiner.refine(image + image.flip(2, 3), features + features.flip(2, 3), hull)[2]
    assert alike.item() == pytest.approx(0.5, abs=0.01) and refiner.refine(image, features, hull)[2].item() > 0.6


def test_an_unlabelled_small_craft_counts_neither_way():
    truth = Detections.of([box(0, 0, 200, 30, 0)], [1], [0])
    found = Detections.of([box(0, 99, 60, 9, 0), box(0, 200, 150, 20, 0), truth.boxes[0]], [0.9, 0.8, 0.7], [0] * 3)
    strict, excused = (Scores([SceneResult(truth, Detections.of(), found, px)], 1) for px in (0, 135))
    assert (strict.mean_ap(50, "voc12"), excused.mean_ap(50, "voc12")) == pytest.approx((100 / 3, 50), abs=0.01)
    assert (strict.false_alarms(0.5), excused.false_alarms(0.5), excused.false_alarms(0.85)) == (2, 1, 0)


def test_start_up_checks_see_through_wrappers(tmp_path):
    cfg = load_config(CONFIGS / "chpdet_nano_hrsc.py")
    for settings, cause in (
        (dict(pipeline=cropping(size_px=64, scale=1)), "SceneCrop trains at scale=1"),
        (dict(pipeline=cropping(size_px=64, scale=0.4), gsd_m=3), "give its SceneCrop gsd_m=0.45"),
        (dict(classes=["ship", "tug"]), "num_classes=1"),
        (dict(network="fine"), "network='fine'"),
    ):
        inner = dict(type="RepeatDataset", times=2, dataset=painted_set(tmp_path, **settings))
        with pytest.raises(ChpdetError, match=cause):
            preflight.require_consistent(cfg, DATASETS.build(dict(type="ConcatDataset", datasets=[inner])), True)


@pytest.fixture(scope="module")
def vessel_data(tmp_path_factory):
    """Every set that the bundled model's config names, each of one image a split."""
    root = tmp_path_factory.mktemp("sets")
    for split in ("train", "val"):
        for name in ("marinas", "merchant", "open_water", "planetscope", "sentinel2"):
            write_labelled(root / "vessels" / name / split / f"{name}.jpg")
        write_labelled(root / "vessels/no_ships" / split / "land.jpg", [])
        write_labelled(root / "HRSC2016" / f"{split}.jpg").with_suffix(".xml").write_text(HRSC_XML)
        (root / "HRSC2016/ImageSets").mkdir(exist_ok=True)
        (root / f"HRSC2016/ImageSets/{split}.txt").write_text(split)
    return root


def test_the_vessel_config_trains_through_mim_with_averaged_weights_and_reports_each_set(vessel_data, tmp_path):
    options = [
        "train_cfg.max_epochs=1",
        "train_dataloader.batch_size=10",
        "train_dataloader.sampler.crops_per_epoch=20",
    ]
    log = run_mim("train", VESSELS, "--cfg-options", *options, cwd=tmp_path, data=vessel_data)
    assert all(key in log for key in ("coarse.loss_scout", "fine.loss_refined_bow", "ships/no_ships/false_alarms"))
    assert len(set(re.findall(r"ships/(\w+)/mAP50:", log))) == 6
    path = tmp_path / "work_dirs/chpdet_vessels/epoch_1.pth"
    checkpoint, name = read_checkpoint(path), "networks.coarse.neck.0.mixers.0.conv.weight"
    start = read_checkpoint("bundled:hrsc")["state_dict"][name.removeprefix("networks.coarse.")]
    averaged, latest = checkpoint["state_dict"][name], checkpoint["ema_state_dict"][f"module.{name}"]
    assert 0 < (averaged - start).norm() < (latest - start).norm() < 0.1 * start.norm()
    assert Detector(path).card == Detector().card


def test_check_reads_every_set_of_the_vessel_config(vessel_data, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CHPDET_DATA", str(vessel_data))
    assert main(["check", str(VESSELS), "--out", str(tmp_path)]) == 0
    assert "no_ships, train ('train'): 1 image(s), 0 object(s)" in capsys.readouterr().out


def test_a_start_that_leaves_the_backbone_random_is_refused(harbours, tmp_path, monkeypatch):
    monkeypatch.setenv("CHPDET_DATA", str(harbours.parent))
    cfg = load_config(CONFIGS / "chpdet_demo.py", [f"work_dir={tmp_path}", "log_level=ERROR", "load_from=bundled"])
    with pytest.raises(ChpdetError, match="of this model's backbone"):
        RUNNERS.build(cfg).train()
