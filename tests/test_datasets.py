import numpy as np
import pytest
import torch
from helpers import box, labelimg2_xml, paint_ships, write_image, write_labelled
from mmrotate.registry import DATASETS
from PIL import Image
from test_labels import FORMATS, HRSC_XML
from test_targets import ships

from chpdet_plugin import geometry
from chpdet_plugin.datasets import scene_cache
from chpdet_plugin.datasets.sampler import CropSampler
from chpdet_plugin.datasets.synthetic import write_harbours
from chpdet_plugin.datasets.wrappers import classes_with_bows
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.models.head import CHPDetHead

LOAD = dict(type="mmdet.LoadAnnotations", box_type="dbox")


def build(root, kind="LabelImg2Dataset", **options):
    if kind == "LabelImg2Dataset":
        options.setdefault("classes", ["ship"])
    return DATASETS.build(dict(type=kind, data_root=str(root), **options))


def objects_of(dataset):
    return [found for index in range(len(dataset)) for found in dataset.get_data_info(index)["instances"]]


def test_an_unknown_class_names_the_file_the_class_and_the_known_ones(tmp_path):
    write_labelled(tmp_path / "a.jpg", [("tug", 100, 80, 20, 60, 0)])
    with pytest.raises(ChpdetError, match=r"a\.xml: object 1: class 'tug' is not among \['ship'\]"):
        build(tmp_path)


def test_a_bare_string_is_one_class_matched_however_it_was_typed(tmp_path):
    write_labelled(tmp_path / "a.jpg", [("\ufeff Cargo  SHIP", 100, 80, 20, 60, 0)])
    for options in (dict(classes="cargo ship"), dict(classes=None, metainfo=dict(classes="cargo ship"))):
        assert build(tmp_path, **options).metainfo["classes"] == ("cargo ship",)


def test_files_pair_by_stem_and_the_unpaired_are_named(tmp_path):
    for name in ("a.jpg", "b.BMP", "c.0.5.tif", "lost.png"):
        write_labelled(tmp_path / name)
    (tmp_path / "lost.png").unlink()
    (tmp_path / "a.xml").rename(tmp_path / "A.XML")
    write_image(tmp_path / "bare.jpg")
    (tmp_path / "._a.xml").write_bytes(b"\0")
    records, faults = build(tmp_path).survey()
    assert [record["img_id"] for record in records] == ["a", "b", "c.0.5"]
    assert [warning.split(", so")[0] for warning in faults.warnings] == [
        f"{tmp_path}/bare.jpg: has no label file",
        f"{tmp_path}/lost.xml: has no image",
    ]


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("train", "train"),
        ("train/images", "train/annfiles"),
        ("Train/Images", "Train/Annotations"),
        ("images/train", "labels/train"),
    ],
)
def test_the_usual_layouts(tmp_path, images, labels):
    write_image(tmp_path / images / "a.jpg")
    (tmp_path / labels).mkdir(exist_ok=True, parents=True)
    (tmp_path / labels / "a.xml").write_text(labelimg2_xml([("ship", 100, 80, 20, 60, 0)]))
    assert objects_of(build(tmp_path, split="train"))[0]["bbox"] == pytest.approx(box(100, 80, 60, 20, 270))


def test_every_fault_is_named_before_training(tmp_path):
    write_labelled(tmp_path / "flat.jpg", [("ship", 100, 80, 0, 60, 0), ("ship", "nan", 80, 9, 60, 0)])
    write_labelled(tmp_path / "far.jpg", [("ship", 900, 80, 20, 60, 0)])
    for name in ("cut.jpg", "cut_png.png", "cut_bmp.bmp", "cut_tif.tif"):
        path = write_labelled(tmp_path / name)
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    write_labelled(tmp_path / "half.jpg").with_suffix(".xml").write_text("<annotation><obj")
    write_image(write_labelled(tmp_path / "resized.jpg"), size=(100, 80))
    with pytest.raises(ChpdetError, match="9 fault") as raised:
        build(tmp_path)
    for cause in (
        "60 by 0 px",
        "'nan'",
        "lies outside",
        "cut.jpg: is not a whole",
        "half.xml: is not well-formed",
        "is 100 x 80",
    ):
        assert cause in str(raised.value)


def test_duplicates_are_named_and_exact_ones_dropped(tmp_path):
    ship = ("ship", 100, 80, 20, 60, 0)
    write_labelled(tmp_path / "a.jpg", [ship, ship, ("ship", 100, 80.5, 20, 60, 0), ("ship", 125, 80, 20, 60, 0)])
    records, faults = build(tmp_path).survey()
    assert len(records[0]["instances"]) == 3
    assert "object 2: duplicates object 1" in faults.warnings[0]
    assert "object 3: nearly duplicates object 1" in faults.warnings[1]


def test_a_test_set_without_labels_is_said_before_inference(tmp_path):
    write_image(tmp_path / "a.jpg")
    with pytest.raises(ChpdetError, match=r"no labels for them as VOC XML.*chpdet detect"):
        build(tmp_path, test_mode=True)
    write_labelled(tmp_path / "a.jpg", [])
    with pytest.raises(ChpdetError, match="no labelled object"):
        build(tmp_path, test_mode=True)


@pytest.mark.parametrize("kind", ["FGSD2021Dataset", "HRSC2016Dataset", "UCASAODDataset"])
def test_a_missing_dataset_gives_the_path_the_layout_the_source_and_the_demo(tmp_path, kind):
    with pytest.raises(ChpdetError, match=rf"(?s){tmp_path}/none.*Expected layout.*https://.*chpdet demo"):
        build(tmp_path / "none", kind, split="train")


def test_fgsd_names_and_difficult_ships(tmp_path):
    path = write_labelled(
        tmp_path / "a.jpg",
        [(name, 30 * n + 20, 80, 9, 60, 0) for n, name in enumerate(["航母", "\ufeff佩里级", "蓝岭级"])],
    )
    xml = path.with_suffix(".xml")
    xml.write_text(xml.read_text("utf-8").replace("<difficult>0", "<difficult>1", 1), "utf-8")
    found = objects_of(build(tmp_path, "FGSD2021Dataset"))
    assert [(one["bbox_label"], one["ignore_flag"]) for one in found] == [(0, True), (9, False), (19, False)]


@pytest.mark.parametrize(
    ("level", "expected"), [("L1", ["ship"] * 3), ("L2", [None, "warcraft", "warcraft"]), ("L3", [None, None, "Perry"])]
)
def test_hrsc_levels_ignore_coarser_labels_and_count_difficult_ships(tmp_path, level, expected):
    (tmp_path / "Train" / "Annotations").mkdir(parents=True)
    for code in ("100000001", "100000003", "100000009"):
        write_image(tmp_path / "Train" / "AllImages" / f"{code}.bmp")
        xml = HRSC_XML.replace("100000009", code).replace("<difficult>0", "<difficult>1")
        (tmp_path / "Train" / "Annotations" / f"{code}.xml").write_text(xml)
    dataset = build(tmp_path, "HRSC2016Dataset", split="trainval", level=level)
    assert [
        None if one["ignore_flag"] else dataset.classes[one["bbox_label"]] for one in objects_of(dataset)
    ] == expected
    with pytest.raises(ChpdetError, match="no dataset"):  # Train/ holds val too, so it is no stand-in for train
        build(tmp_path, "HRSC2016Dataset", split="train")


@pytest.mark.parametrize("merged", [False, True])
def test_ucas_ids_from_511_are_planes_in_both_layouts(tmp_path, merged):
    numbers = FORMATS["ucas_aod"][0].removeprefix("airplane\t")
    for folder, name, merged_id in (("CAR", "car", "P0001"), ("PLANE", "airplane", "P0511")):
        image = write_image(tmp_path / (f"AllImages/{merged_id}.png" if merged else f"{folder}/P0001.png"))
        label = tmp_path / "Annotations" / f"{merged_id}.txt" if merged else image.with_suffix(".txt")
        label.parent.mkdir(exist_ok=True)
        label.write_text(f"{name}\t" * merged + numbers)
    (tmp_path / "ImageSets").mkdir()
    (tmp_path / "ImageSets" / "train.txt").write_text("P0511\r\nP0001\r\n")
    dataset = build(tmp_path, "UCASAODDataset", split="train")
    assert [(one["bbox_label"], one["bbox"][5]) for one in objects_of(dataset)] == [(1, 1), (0, 0)]
    assert classes_with_bows(dataset) == [False, True]


@pytest.mark.parametrize(("kind", "name"), [("DOTATextDataset", "dota"), ("YOLOOBBDataset", "yolo")])
@pytest.mark.parametrize("front", [False, True])
def test_corner_formats_have_a_bow_only_when_the_config_says_so(tmp_path, kind, name, front):
    write_image(tmp_path / "a.png").with_suffix(".txt").write_text(FORMATS[name][0])
    (found,) = objects_of(build(tmp_path, kind, classes=["ship"], first_edge_is_front=front))
    assert found["bbox"] == pytest.approx(box(100, 80, 60, 20, 180 * front, int(front)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "\ufeffShip\r\ntug\r\n"),
        ("train.yaml", "train: train\nval: train\nnames: [ship, tug]"),
        ("data.yaml", "nc: 2\nnames:\n  1: tug\n  0: ship"),
    ],
)
def test_yolo_indices_go_by_the_datasets_own_list(tmp_path, name, text):
    write_image(tmp_path / "train" / "a.png").with_suffix(".txt").write_text(FORMATS["yolo"][0])
    (tmp_path / name).write_text(text, encoding="utf-8")
    for classes in (["ship", "tug"], ["vessel", "tug"]):
        assert len(objects_of(build(tmp_path, "YOLOOBBDataset", split="train", classes=classes))) == 1
    assert objects_of(build(tmp_path, "YOLOOBBDataset", split="train", classes=["tug", "ship"]))[0]["bbox_label"] == 1


def test_a_broken_yolo_class_list_is_named_with_its_line(tmp_path):
    write_image(tmp_path / "a.png").with_suffix(".txt").write_text(FORMATS["yolo"][0])
    (tmp_path / "data.yaml").write_text("names:\n\t0: ship")
    with pytest.raises(ChpdetError, match=r"data\.yaml: is not valid YAML .* line 2"):
        build(tmp_path, "YOLOOBBDataset", classes=["ship"])


@pytest.mark.parametrize(
    ("kind", "split", "remedy"),
    [
        ("DOTATextDataset", "valid", "set the dataset's type to LabelledFolderDataset"),
        ("LabelImg2Dataset", "valid", "another format"),
        ("YOLOOBBDataset", "test", "That folder holds valid"),
        ("YOLOOBBDataset", 2024, "That folder holds valid"),
    ],
)
def test_a_wrong_type_or_split_is_named(tmp_path, kind, split, remedy):
    write_image(tmp_path / "valid" / "a.png").with_suffix(".txt").write_text(FORMATS["yolo"][0])
    with pytest.raises(ChpdetError, match=remedy):
        build(tmp_path, kind, split=split, classes=["ship"])


def test_skipped_classes_become_background(tmp_path):
    write_labelled(tmp_path / "a.jpg", [("Harbor", 50, 80, 20, 60, 0), ("ship", 100, 80, 20, 60, 0)])
    assert [found["bbox"][0] for found in objects_of(build(tmp_path, skipped_classes="harbor"))] == [100]


def test_rare_classes_are_cropped_more_often(tmp_path):
    write_labelled(tmp_path / "common.jpg", [("ship", 20 * n + 10, 80, 9, 60, 0) for n in range(9)])
    write_labelled(tmp_path / "rare.jpg", [("tug", 100, 80, 20, 60, 0)])
    dataset = build(tmp_path, classes=["ship", "tug"])
    assert len(CropSampler(dataset)) == 10
    assert np.mean(list(CropSampler(dataset, 5000, seed=0))) == pytest.approx(3.5 / 13, abs=0.02)


def test_crops_keep_labels_on_the_paint_and_decode_the_scene_once(tmp_path, monkeypatch):
    Image.fromarray(paint_ships((901, 703), [box(400, 300, 120, 40, 20)])).save(tmp_path / "a.png")
    (tmp_path / "a.xml").write_text(labelimg2_xml([("ship", 400, 300, 40, 120, np.radians(110))], (901, 703)))
    opened, reader = [], scene_cache.RasterScene
    monkeypatch.setattr(scene_cache, "RasterScene", lambda path: opened.append(path) or reader(path))
    dataset = build(
        tmp_path, pipeline=[LOAD, dict(type="SceneCrop", size_px=320, scale=0.4, zoom=(0.7, 1.4), near_ship=1)]
    )
    headings = []
    for _ in range(30):
        sample = dataset[0]
        boxes, (_, green, red) = sample["gt_bboxes"].numpy().astype(float), sample["img"].transpose(2, 0, 1)
        hull = np.clip(green - 30.0, 0, None)
        assert np.average(np.argwhere(hull), 0, hull[hull > 0])[::-1] + 0.5 == pytest.approx(boxes[0, :2], abs=0.1)
        assert (green > 130).sum() == pytest.approx(boxes[0, 2] * boxes[0, 3], rel=0.05)
        on_bow = geometry.hull_points(boxes, [0.8], [0])[0, 0]
        assert np.argwhere(red > 155).mean(axis=0)[::-1] + 0.5 == pytest.approx(on_bow, abs=1)
        headings.append(int(boxes[0, 4] // (np.pi / 2)))
    assert set(headings) == {0, 1, 2, 3}
    assert len(opened) == 1


def test_synthetic_harbours_are_seeded_and_labelled_bow_first(tmp_path, harbours):
    write_harbours(tmp_path, train=1, test=0, size_px=1024)
    name = "train/synthetic_train_0000.jpg"
    assert (tmp_path / name).read_bytes() == (harbours / name).read_bytes()
    boxes = np.array([found["bbox"] for found in objects_of(build(tmp_path, "FGSD2021Dataset", split="train"))])
    x, y = geometry.hull_points(boxes, [-0.65], [0])[:, 0].astype(int).T
    assert len(boxes) > 4 and np.asarray(Image.open(tmp_path / name))[y, x].min() > 200  # the white bridge is aft


def test_synth_does_not_draw_into_a_real_dataset(tmp_path):
    write_labelled(tmp_path / "train" / "a.jpg")
    with pytest.raises(ChpdetError, match="already holds a dataset"):
        write_harbours(tmp_path)


def test_real_hrsc_val(real_data):
    dataset = build(real_data("HRSC2016"), "HRSC2016Dataset", split="val")
    assert (len(dataset), len(objects_of(dataset))) == (181, 541)


def test_all_531_boats_of_the_real_marina_are_trained_on(real_data):
    dataset = build(real_data("DOTA"), "DOTATextDataset", classes=["ship", "harbor"])
    boats = [found["bbox"] for found in objects_of(dataset) if found["bbox_label"] == 0]
    targets = CHPDetHead(1).get_targets(ships(*boats), ships(), torch.zeros(1, 1, 300, 300))
    assert len(boats) == len(targets.cells) == (targets.centre_heatmap == 1).sum() == 531
