"""Labelled folders as tools export them: each format, layout and doubt, and `chpdet check` and `orient` on them."""

import base64
import io
import json
import math
import re

import numpy as np
import pyproj
import pytest
import shapely
from helpers import box, paint_ships, placed, write_image, write_labelled, write_tiff
from mmrotate.registry import DATASETS
from PIL import Image
from pycocotools import mask as coco_masks
from test_labels import AS_SAVED

from chpdet_plugin import geometry
from chpdet_plugin.cli import main
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.inference.orienting import fitted_into
from chpdet_plugin.labels import checks, voc
from chpdet_plugin.labels.base import LabelledObject, label_boxes
from chpdet_plugin.labels.folder import LabelledFolder

SIZE = (640, 480)
TO_LONLAT = pyproj.Transformer.from_crs(32631, 4326, always_xy=True).transform


def random_ships(seed):
    random, places = np.random.default_rng(seed), [(x, y) for x in (100, 320, 540) for y in (120, 360)]
    return np.array([box(*place, *random.uniform((60, 12, 0), (150, 30, 360))) for place in places])


def corners(ship):
    return geometry.corners(ship[None])[0]


def hull(ship):
    """As it would be traced, with a pointed bow."""
    return geometry.hull_points(ship[None], [1, 0.6, -1, -1, 0.6], [0, 1, 1, -1, -1])[0]


def unturned(ship):
    return [*(ship[:2] - ship[2:4] / 2), *(ship[:2] + ship[2:4] / 2)]


def tags(parent, names, values):
    return f"<{parent}>{''.join(f'<{n}>{v}</{n}>' for n, v in zip(names, values, strict=True))}</{parent}>"


def voc_file(write_object):
    return lambda ships: {
        "a.xml": "<annotation>\n"
        + "".join(f"<object><name>ship</name>{write_object(ship)}</object>\n" for ship in ships)
        + "</annotation>\n"
    }


def text_file(write_line):
    return lambda ships: {"a.txt": "".join(f"{write_line(s)}\n" for s in ships), "any name.yml": "names: [ship]\n"}


def spaced(numbers):
    return " ".join(map(str, np.ravel(numbers)))


def cvat_file(write_shape):
    image = '<annotations>\n<image name="a.tif" width="640" height="480">\n{}</image>\n</annotations>\n'
    return lambda ships: {"annotations.xml": image.format("".join(f"{write_shape(ship)}\n" for ship in ships))}


def coco_file(write_fields):
    def files(ships):
        annotations = [dict(image_id=7, category_id=3, **write_fields(ship)) for ship in ships]
        images = [dict(id=7, file_name="a.tif", width=640, height=480)]
        categories = [dict(id=0, name="unused"), dict(id=3, name="ship", keypoints=["stern", "bow"])]
        return {
            "_annotations.coco.json": json.dumps(
                dict(images=images, categories=categories, annotations=annotations), indent=1
            )
        }

    return files


def labelme_file(shapes_of):
    def files(ships):
        shapes = [dict(label="ship", group_id=n) | shape for n, ship in enumerate(ships) for shape in shapes_of(ship)]
        # The embedded picture parts the start of the file from its end.
        document = dict(shapes=shapes, imagePath="a.tif", imageData="A" * 50_000, imageHeight=480, imageWidth=640)
        return {"a.json": json.dumps(document, indent=1)}

    return files


def drawn(kind, points, **more):
    return dict(shape_type=kind, points=np.asarray(points).tolist(), **more)


def on_map(points):
    return points * (1, -1) + (500_000, 6_000_000)


def geojson_file(ring_of, properties_of=lambda ship: None, **more):
    def files(ships):
        shapes = [shapely.MultiPolygon([shapely.Polygon(ring_of(ship))]).__geo_interface__ for ship in ships]
        features = [
            dict(type="Feature", geometry=g, properties=properties_of(s)) for g, s in zip(shapes, ships, strict=True)
        ]
        return {"ships.geojson": json.dumps(dict(type="FeatureCollection", **more, features=features), indent=1)}

    return files


def lonlat(points):
    return np.column_stack(TO_LONLAT(*on_map(points).T))


def keel_columns(ship):
    ends = lonlat(geometry.hull_points(ship[None], [0, 1], [0, 0])[0]).ravel().tolist()
    return dict(zip(("lon", "lat", "bow_lon", "bow_lat"), ends, strict=True), image="elsewhere/a.tif", label="ship")


def painted(ship):
    return paint_ships(SIZE, [ship])[..., 1] > 130


def cvat_mask(ship):
    changes = np.flatnonzero(np.diff(painted(ship).ravel(), prepend=False, append=False))
    return f'<mask label="ship" left="0" top="0" width="640" rle="{", ".join(map(str, np.diff(changes, prepend=0)))}"/>'


def labelme_mask(ship):
    picture, png = Image.fromarray(painted(ship).astype(np.uint8)), io.BytesIO()
    left, top, right, bottom = picture.getbbox()
    picture.crop((left, top, right, bottom)).save(png, "PNG")
    return [drawn("mask", [(left, top), (right - 1, bottom - 1)], mask=base64.b64encode(png.getvalue()).decode())]


def coco_mask(ship):
    packed = coco_masks.encode(np.asfortranarray(painted(ship).astype(np.uint8)))
    return dict(segmentation=dict(size=packed["size"], counts=packed["counts"].decode()))


XY = [f"{axis}{corner}" for corner in range(1, 6) for axis in "xy"]
DIOR = [f"{axis}_{corner}" for corner in ("left_top", "right_top", "right_bottom", "left_bottom") for axis in "xy"]
BNDBOX, ROBNDBOX = ["xmin", "ymin", "xmax", "ymax"], ["cx", "cy", "w", "h", "angle"]
ROTATION = "<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"
CVAT_BOX = '<box label="ship" xtl="{}" ytl="{}" xbr="{}" ybr="{}" rotation="{}"/>'
WITH_BOWS = {
    "labelImg2": voc_file(lambda s: tags("robndbox", ROBNDBOX, [*s[[0, 1, 3, 2]], (s[4] + math.pi / 2) % math.tau])),
    "COCO keypoints": coco_file(
        lambda s: dict(segmentation=[hull(s).ravel().tolist()], keypoints=[0, 0, 0, *hull(s)[0].tolist(), 2])
    ),
    "LabelMe": labelme_file(lambda s: [drawn("point", hull(s)[:1], label="Bow"), drawn("polygon", hull(s))]),
    "our GeoJSON": geojson_file(lambda s: lonlat(corners(s)), keel_columns),
}
WRITERS = WITH_BOWS | {
    "roLabelImg": voc_file(lambda s: "<type>robndbox</type>" + tags("robndbox", ROBNDBOX, s[:5])),
    "CVAT VOC": voc_file(lambda s: tags("bndbox", BNDBOX, unturned(s)) + ROTATION.format(np.degrees(s[4]))),
    "DIOR-R": voc_file(lambda s: "<type>robndbox</type>" + tags("robndbox", DIOR, corners(s).ravel())),
    "SSDD": voc_file(lambda s: tags("rotated_bndbox", XY[:8], corners(s).ravel())),
    "Roboflow VOC": voc_file(lambda s: tags("bndbox", BNDBOX, [1, 1, 9, 9]) + tags("polygon", XY, hull(s).ravel())),
    "DOTA in Z order": text_file(lambda s: f"{spaced(corners(s)[[0, 1, 3, 2]])} ship 0"),
    "YOLO OBB": text_file(lambda s: f"0 {spaced(corners(s) / SIZE)}"),
    "YOLO segmentation": text_file(lambda s: f"0 {spaced(hull(s) / SIZE)}"),
    "CVAT box": cvat_file(lambda s: CVAT_BOX.format(*unturned(s), np.degrees(s[4]))),
    "CVAT polygon": cvat_file(lambda s: f'<polygon label="ship" points="{";".join(f"{x},{y}" for x, y in hull(s))}"/>'),
    "CVAT mask": cvat_file(cvat_mask),
    "LabelMe box": labelme_file(lambda s: [drawn("oriented_rectangle", corners(s), group_id=1)]),
    "LabelMe parts": labelme_file(lambda s: [drawn("polygon", hull(s)[rows]) for rows in ([0, 1, 4], [2, 3, 4])]),
    "LabelMe mask": labelme_file(labelme_mask),
    "X-AnyLabeling": labelme_file(lambda s: [drawn("rotation", corners(s), group_id=None, direction=s[4])]),
    "COCO mask": coco_file(coco_mask),
    "CVAT COCO": coco_file(
        lambda s: dict(bbox=[*unturned(s)[:2], *s[2:4]], segmentation=[], attributes=dict(rotation=np.degrees(s[4])))
    ),
    "QGIS": geojson_file(lambda s: on_map(hull(s)), crs=dict(properties=dict(name="urn:ogc:def:crs:EPSG::32631"))),
}


def write_folder(root, name, ships, change=lambda text: text):
    root.mkdir(parents=True, exist_ok=True)
    write_tiff(root / "a.tif", paint_ships(SIZE, ships), **placed())
    for file, text in WRITERS[name](ships).items():
        (root / file).write_bytes(change(text).encode())
    return root


def objects_in(root, split="", **options):
    scenes, faults = checks.survey(LabelledFolder(root, split, **options))
    assert faults.errors == []
    return [one for scene in scenes for one in scene.labels.objects]


def build(root, **options):
    return DATASETS.build(dict(type="LabelledFolderDataset", data_root=str(root), **options))


def images_of(root, split):
    scenes, _ = LabelledFolder(root, split, hold_out=True).read()
    return sorted(scene.image.relative_to(root).as_posix() for scene in scenes)


@pytest.mark.parametrize("name", WRITERS)
def test_random_ships_read_back_from_each_format(tmp_path, name):
    for seed in range(3):
        ships = random_ships(seed)
        objects = objects_in(write_folder(tmp_path, name, ships))
        read = label_boxes(objects)
        assert geometry.paired_iou(read, ships).min() > (0.9 if "mask" in name else 0.999)
        assert {(one.name, one.bow_known) for one in objects} == {("ship", name in WITH_BOWS)}
        if name in WITH_BOWS:
            assert geometry.angle_between_deg(read[:, 4], ships[:, 4]).max() < 0.01


@pytest.mark.parametrize("name", [name for name in WRITERS if "mask" not in name])
def test_files_as_people_save_them_read_the_same(tmp_path, name):
    ships = random_ships(0)[:1]
    expected = label_boxes(objects_in(write_folder(tmp_path, name, ships)))
    upper = {"upper case": lambda text: re.sub(r"\b(?!null)[a-z_]{2,}\b", lambda word: word[0].upper(), text)}
    for change in ("crlf", "bom", "blank lines", "upper case"):
        assert label_boxes(
            objects_in(write_folder(tmp_path, name, ships, (AS_SAVED | upper)[change]))
        ) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("CVAT box", 'xtl="', 'xtl="x', r"annotations.xml: line 3: xtl is 'x"),
        ("CVAT box", "</annotations>", "", r"annotations.xml: is not well-formed XML .* line"),
        ("SSDD", "y4>", "z>", r"a.xml: object 1: a corner is missing"),
        ("CVAT COCO", '"category_id": 3', '"category_id": 4', r"json: annotation 1: its category, 4"),
        ("CVAT COCO", '"image_id": 7', '"image_id": 8', r"json: annotation 1: is of image 8"),
        ("CVAT COCO", '"bbox": [', '"bbox": [1,', r"json: annotation 1: has no polygon, and 5 numbers"),
        ("CVAT COCO", '"bbox": [', '"bbox": ', r"json: is not valid JSON .* line"),
        ("LabelMe box", '"points"', '"other"', r"a.json: shape 1: is not laid out as LabelMe's"),
        ("LabelMe mask", '"mask": "', '"mask": "AAAA', r"a.json: shape 1: its mask is not a PNG"),
        ("QGIS", "32631", "32632", r"geojson: none of its outlines lies on"),
        ("QGIS", '"crs"', '"other"', r"geojson: is not in longitude and latitude"),
        ("QGIS", "MultiPolygon", "Blob", r"geojson: feature 1: is not usable"),
        ("YOLO OBB", "\n", " 0.9\n", r"a.txt: line 1: has 10 fields"),
    ],
)
def test_a_malformed_file_is_named_with_the_place(tmp_path, name, old, new, message):
    write_folder(tmp_path, name, random_ships(0)[:1], lambda text: text if "names" in text else text.replace(old, new))
    with pytest.raises(ChpdetError, match=message):
        build(tmp_path)


@pytest.mark.parametrize("first", range(4))
def test_a_box_sheared_by_a_resize_is_fitted_whichever_corner_is_first(tmp_path, first):
    quads = [np.roll(corners(ship), first, axis=0) * (0.7, 1) for ship in random_ships(1)]
    write_image(tmp_path / "a.png", SIZE).with_suffix(".txt").write_text("".join(f"{spaced(q)} ship\n" for q in quads))
    for quad, fitted in zip(quads, geometry.corners(label_boxes(objects_in(tmp_path))), strict=True):
        outline, fitted = shapely.Polygon(quad), shapely.Polygon(fitted)
        assert (outline & fitted).area / (outline | fitted).area > 0.9


@pytest.mark.parametrize(("orientation", "expected"), [(3, (540, 400, 60, 20)), (6, (400, 100, 60, 20))])
def test_rolabelimg_boxes_lie_on_the_stored_pixels(tmp_path, orientation, expected):
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.new("RGB", SIZE).save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.xml").write_text(WRITERS["roLabelImg"](np.array([box(100, 80, 60, 20, 0)]))["a.xml"])
    assert objects_in(tmp_path)[0].box[:4] == pytest.approx(expected)


def test_labelme_shapes_by_hand(tmp_path):
    shapes = [
        drawn("rectangle", [(160, 60), (100, 40)], group_id=1, flags=dict(difficult=True)),
        drawn("rectangle", [(10, 100), (30, 100), (30, 150), (10, 150)], group_id=1),
        drawn("point", [(160, 50)], label="bow", group_id=1),  # of which of the two?
        drawn("circle", [(300, 200), (303, 204)], group_id=None),
        drawn("line", [(0, 0), (9, 9)]),
    ]
    write_image(tmp_path / "a.png", SIZE)
    (tmp_path / "a.json").write_text(labelme_file(lambda _: shapes)([None])["a.json"])
    (scene,), _ = LabelledFolder(tmp_path).read()
    read = label_boxes(scene.labels.objects)
    assert read[:, :4] == pytest.approx(np.array([(130, 50, 60, 20), (20, 125, 50, 20), (300, 200, 10, 10)]))
    assert [(one.difficult, one.bow_known) for one in scene.labels.objects] == [(True, False), *[(False, False)] * 2]
    assert re.findall(r"shape \d: a \w+", str(scene.labels.warnings)) == ["shape 3: a point", "shape 5: a line"]


def test_an_unknown_bow_stays_so_through_labelimg2(tmp_path):
    path = write_image(tmp_path / "a.jpg").with_suffix(".xml")
    voc.write(path, "a.jpg", (200, 160), [LabelledObject("ship", (100, 80, 60, 20, 1), False, False)])
    path.write_text(re.sub("<type>.*</type>", "", path.read_text()))  # which labelImg2 does not keep
    assert not objects_in(tmp_path)[0].bow_known


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("valid/images", "valid/labels"),
        ("export/Validation/june", "export/Validation/june"),
        ("ValImages", "ValImages"),
        ("images/val/june", "labels/val/june"),
        ("JPEGImages_val", "Annotations_val"),
        ("JPEGImages-val", "Annotations/Oriented Bounding Boxes"),
    ],
)
def test_a_split_is_found_in_each_layout(tmp_path, images, labels):
    write_labelled(tmp_path / "train" / "a.jpg")
    (tmp_path / labels).mkdir(parents=True)
    write_labelled(tmp_path / images / "a.jpg").with_suffix(".xml").rename(tmp_path / labels / "a.xml")
    assert (images_of(tmp_path, "val"), images_of(tmp_path, "train")) == ([f"{images}/a.jpg"], ["train/a.jpg"])


def test_coco_splits_go_by_the_files_names(tmp_path):
    for seed, split in enumerate(("train2017", "val2017")):
        labels = write_folder(tmp_path / split, "CVAT COCO", random_ships(seed)) / "_annotations.coco.json"
        (tmp_path / "annotations").mkdir(exist_ok=True)
        labels.rename(tmp_path / "annotations" / f"instances_{split}.json")
    assert images_of(tmp_path, "val") == ["val2017/a.tif"] and len(objects_in(tmp_path)) == 12
    assert geometry.paired_iou(label_boxes(objects_in(tmp_path, "val")), random_ships(1)).min() > 0.999


def test_labels_are_never_lent_to_a_namesake_in_another_folder(tmp_path):
    for name in ("june/a.jpg", "june/b.jpg", "july/a.jpg", "july/c.jpg"):
        write_labelled(tmp_path / name)
    (tmp_path / "june/a.jpg").unlink()
    (tmp_path / "july/a.xml").unlink()
    assert images_of(tmp_path, "") == ["july/c.jpg", "june/b.jpg"]


def test_a_folder_without_splits_holds_out_the_same_images_as_it_grows(tmp_path):
    for index in range(40):
        write_labelled(tmp_path / f"{index}.jpg")
        if index == 19:
            earlier = images_of(tmp_path, "val")
    train, val = images_of(tmp_path, "train"), images_of(tmp_path, "val")
    assert sorted(train + val) == images_of(tmp_path, "") and set(earlier) < set(val) and 4 <= len(val) <= 12


@pytest.mark.parametrize(
    ("files", "val"),
    [
        ({"data.yaml": "names: [ship]\ntrain: images/Val_de_Loire\nval: ../images/south"}, ["images/south/a.png"]),
        (
            {"autosplit_val.txt": "./images/south/a.png\n./images/gone/b.png", "autosplit_train.txt": "b"},
            ["images/south/a.png"],
        ),
        ({"ImageSets/Main/default.txt": "a\nb"}, ["images/Val_de_Loire/b.png"]),
        ({"train.txt": "south/a.png\nVal_de_Loire/b.png"}, ["images/Val_de_Loire/b.png"]),
    ],
)
def test_val_is_what_the_folder_states_or_else_is_held_out(tmp_path, files, val):
    for name in ("images/Val_de_Loire/a.png", "images/Val_de_Loire/b.png", "images/south/a.png"):
        write_image(tmp_path / name).with_suffix(".txt").write_text("0 0.5 0.5 0.4 0.1")
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert images_of(tmp_path, "val") == val and val[0] not in images_of(tmp_path, "train")


def test_check_names_images_in_two_listed_splits_or_in_none(tmp_path, capsys):
    for name in "abc":
        write_labelled(tmp_path / "set" / f"{name}.jpg")
    (tmp_path / "set/train.txt").write_text("a\nb")
    (tmp_path / "set/val.txt").write_text("b")
    assert main(["check", str(tmp_path / "set"), "--out", str(tmp_path)]) == 1
    said = capsys.readouterr().out
    assert all(part in said for part in ("train (2), val (1)", "b.jpg (val): the same image", "c.jpg, are in none"))


def test_one_class_list_serves_every_split_and_one_name_finds_each_splits_labels(tmp_path):
    for split in ("train", "val"):
        write_image(tmp_path / split / "images/a.png")
        for version, index in (("old", 0), ("new", 1)):
            (tmp_path / split / version).mkdir()
            (tmp_path / split / version / "a.txt").write_text(f"{index} 0.5 0.5 0.4 0.1")
    (tmp_path / "train/new/classes.txt").write_text("cargo\ntug")
    assert [one.name for one in objects_in(tmp_path, labels="new")] == ["tug", "tug"]
    assert main(["orient", str(tmp_path), "--out", f"{tmp_path}-out"]) == 2


def test_map_outlines_keep_to_one_date_and_north_up_rectangles_are_upright(tmp_path):
    west = dict(placed(), transform=placed(left_px=-150_000)["transform"])
    (lon, lat), pixels = TO_LONLAT(350_300, 5_999_800), paint_ships(SIZE, [])
    for year in (2023, 2024):
        write_tiff(tmp_path / f"port_{year}.tif", pixels, **west)
    feature = dict(type="Feature", geometry=shapely.box(lon, lat, lon + 0.001, lat + 0.0005).__geo_interface__)
    (tmp_path / "ships.geojson").write_text(json.dumps(feature))
    with pytest.raises(ChpdetError, match="perhaps on two dates"):
        build(tmp_path)
    (tmp_path / "ships.geojson").rename(tmp_path / "port_2023_labels.geojson")
    assert geometry.is_upright(label_boxes(objects_in(tmp_path))).tolist() == [True]


def test_two_readings_are_both_named_and_either_can_be_chosen(tmp_path):
    for name in ("labelImg2", "YOLO OBB"):
        write_folder(tmp_path, name, random_ships(0))
    with pytest.raises(ChpdetError, match=r"VOC XML, such as .*a\.xml and as YOLO text, such as .*a\.txt"):
        build(tmp_path)
    assert not objects_in(tmp_path, label_format="yolo")[0].bow_known
    (tmp_path / "other.yaml").write_text("names: [tug]")
    with pytest.raises(ChpdetError, match=r"name\.yml lists the classes as \['ship'\], but .*other\.yaml"):
        build(tmp_path, label_format="yolo")
    (tmp_path / "a.txt").unlink()
    (tmp_path / "second").mkdir()
    (tmp_path / "second/a.xml").write_text(WRITERS["SSDD"](random_ships(0)[:2])["a.xml"])
    with pytest.raises(ChpdetError, match=r"a\.xml and .*second/a\.xml: both label a\.tif"):
        build(tmp_path)
    assert len(objects_in(tmp_path, labels="second")) == 2


def test_classes_are_those_of_all_splits_and_are_easily_kept_or_merged(tmp_path):
    write_labelled(
        tmp_path / "train/a.jpg", [(name, 40 + 50 * n, 80, 20, 60, 0.5) for n, name in enumerate(["Tug", "harbor"])]
    )
    write_labelled(
        tmp_path / "valid/b.jpg", [(name, 40 + 50 * n, 80, 20, 60, 0.5) for n, name in enumerate(["barge", "tug"])]
    )

    def names(**options):
        dataset = build(tmp_path, split="train", **options)
        return dataset.classes, [dataset.classes[one["bbox_label"]] for one in dataset.get_data_info(0)["instances"]]

    assert names() == (("barge", "harbor", "Tug"), ["Tug", "harbor"])
    assert names(classes="tug", skipped_classes="*") == (("tug",), ["tug"])
    assert names(class_map={"*": "ship"}, skipped_classes="harbor") == (("ship",), ["ship"])


def test_a_set_flagged_difficult_throughout_names_the_flag(tmp_path):
    write_folder(tmp_path, "DOTA in Z order", random_ships(0), lambda text: text.replace("ship 0", "ship 1"))
    with pytest.raises(ChpdetError, match="flagged difficult"):
        build(tmp_path)


def write_upright(root, ships, pixels=None):
    root.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(paint_ships(SIZE, ships)) if pixels is None else pixels
    image.save(root / "a.png")
    shares = np.hstack([ships[:, :2], geometry.envelope_sizes(ships)]) / (*image.size, *image.size)
    (root / "a.txt").write_text("".join(f"0 {spaced(row)}\n" for row in shares))
    return root


def test_upright_boxes_train_only_round_level_ships_or_when_allowed(tmp_path, capsys):
    slanting = write_upright(tmp_path / "slanting", random_ships(0))
    with pytest.raises(ChpdetError, match=r"6 of 6 boxes are upright.*chpdet orient.*allow_upright=True"):
        build(slanting)
    level = write_upright(tmp_path / "level", random_ships(0) * (1, 1, 0.5, 1, 0, 1))
    assert len(build(slanting, allow_upright=True)) == len(build(level)) == 1
    write_image(level / "bare.png")
    assert [main(["check", str(root), "--out", str(tmp_path / "check")]) for root in (slanting, level)] == [1, 0]
    said = capsys.readouterr().out
    assert said.count("chpdet orient") == 1 and "bare.png: has no label file, so it is left out" in said
    sheet = np.asarray(Image.open(tmp_path / "check/labels.jpg"), float)
    assert sheet[26 + 112, 112 - 40] == pytest.approx((60, 230, 60), abs=30)  # the first cell is centred on its hull


def test_the_real_level_ships_of_merchant_train(real_data):
    assert len(build(real_data("vessels/merchant/val"))) == 124


def test_any_box_is_fitted_into_any_envelope_and_a_true_one_stays():
    random = np.random.default_rng(0)
    ships = random.uniform((0, 0, 40, 8, 0), (9, 9, 90, 30, math.tau), (500, 5))
    sizes = geometry.envelope_sizes(ships)
    assert fitted_into(ships, sizes) == pytest.approx(ships - (ships[:, 4:] > math.pi) * (0, 0, 0, 0, math.tau))
    guesses = ships * random.normal(1, (0, 0, 0.08, 0.15, 0), ships.shape) + random.normal(
        0, (0, 0, 0, 0, 0.05), ships.shape
    )
    fitted = fitted_into(guesses, sizes)
    assert geometry.envelope_sizes(fitted) == pytest.approx(sizes, rel=0.03)
    assert np.median(geometry.paired_iou(fitted, ships)) > np.median(geometry.paired_iou(guesses, ships)) + 0.03


def test_orient_gives_every_box_an_outline_and_leaves_its_input_alone(tmp_path, harbours):
    (scene, *_), _ = LabelledFolder(harbours, "test").read()
    ships = np.vstack([label_boxes(scene.labels.objects), box(30, 30, 30, 28, 0)])  # the last is on nothing
    given = write_upright(tmp_path / "in/valid", ships, Image.open(scene.image)).parent
    before = {path: path.read_bytes() for path in given.rglob("*.*")}
    assert main(["orient", str(given), "--out", str(given / "out")]) == 2
    assert main(["orient", str(given), "--out", str(tmp_path / "out")]) == 0
    assert {path: path.read_bytes() for path in given.rglob("*.*")} == before
    made = objects_in(tmp_path / "out", "val")
    assert geometry.envelope_sizes(label_boxes(made)) == pytest.approx(geometry.envelope_sizes(ships), rel=0.04)
    assert np.median(geometry.paired_iou(label_boxes(made), ships)[:-1]) > 0.85
    assert (made[-1].difficult, made[-1].bow_known) == (True, False)
    labels = tmp_path / "out/valid/a.xml"
    assert "model-labelled" in labels.read_text() and len(build(tmp_path / "out", split="val")) == 1
    labels.write_text("corrected")
    assert main(["orient", str(given), "--out", str(tmp_path / "out")]) == 0 and labels.read_text() == "corrected"


def test_orient_rebuilds_the_real_marina(tmp_path, real_data):
    (scene,), _ = LabelledFolder(real_data("DOTA")).read()
    ships = label_boxes(one for one in scene.labels.objects if one.name == "ship")[::3]
    main(
        ["orient", str(write_upright(tmp_path / "in", ships, Image.open(scene.image))), "--out", str(tmp_path / "out")]
    )
    made = label_boxes(objects_in(tmp_path / "out"))
    assert np.median(geometry.paired_iou(made, ships)) > 0.85
    assert np.mean(np.abs(np.sin(made[:, 4] - ships[:, 4])) < np.sin(np.radians(10))) > 0.97
