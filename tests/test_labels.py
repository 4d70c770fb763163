import math
import random
import re

import numpy as np
import pytest
from helpers import labelimg2_xml

from chpdet_plugin import geometry
from chpdet_plugin.errors import ChpdetError
from chpdet_plugin.labels import base, dota, hrsc, ucas_aod, voc, yolo

# One ship in every format: centre (100, 80), 60 by 20 px, bow to the left.
SHIP = pytest.approx((100, 80, 60, 20, math.pi), abs=1e-4)
HRSC_XML = (
    "<HRSC_Image>\n<Img_SizeWidth>200</Img_SizeWidth><Img_SizeHeight>160</Img_SizeHeight>\n<HRSC_Objects><HRSC_Object>"
    "<Class_ID>100000009</Class_ID><difficult>0</difficult>\n<mbox_cx>100</mbox_cx><mbox_cy>80</mbox_cy><mbox_w>60</mbox_w>"
    "<mbox_h>20</mbox_h><mbox_ang>0</mbox_ang><header_x>71</header_x><header_y>82</header_y>\n"
    "</HRSC_Object></HRSC_Objects></HRSC_Image>\n"
)
FORMATS = {
    "labelimg2": (labelimg2_xml([("ship", 100, 80, 20, 60, 4.712389)]), voc.read),
    "hrsc": (HRSC_XML, hrsc.read),
    "ucas_aod": ("airplane\t70\t90\t70\t70\t130\t70\t130\t90\t180\t70\t70\t60\t20\t\n", ucas_aod.read),
    "dota": (
        "imagesource:GoogleEarth\ngsd:0.5\n70 90 70 70 130 70 130 90 ship 0\n",
        lambda path: dota.read(path, True),
    ),
    "yolo": (
        "0 0.35 0.5625 0.35 0.4375 0.65 0.4375 0.65 0.5625\n",
        lambda path: yolo.read(path, yolo.ClassList({0: "ship"}), (200, 160), True),
    ),
}
AS_SAVED = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n \n" + text.replace("\n", "\n\n"),
    "stray spaces": lambda text: "  " + re.sub(r">([^<\n]+)<", r"> \1 <", text).replace("\n", "  \n"),
    "upper case": str.upper,
    "tabs for spaces": lambda text: text.replace(" ", "\t"),
    "spaces for tabs": lambda text: text.replace("\t", "  "),
    "no optional field": lambda text: re.sub(r"<difficult>0</difficult>|<size>.*</size>| 0(?=\n)", "", text),
    "no last newline": str.rstrip,
}


@pytest.fixture
def read(tmp_path):
    def read_as(name, content):
        path = tmp_path / "labels"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return FORMATS[name][1](path)

    return read_as


@pytest.mark.parametrize("change", AS_SAVED)
@pytest.mark.parametrize("name", FORMATS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name, change):
    labels = read(name, AS_SAVED[change](FORMATS[name][0]))
    assert labels.faults == []
    assert [(found.box, found.bow_known, found.difficult) for found in labels.objects] == [(SHIP, True, False)]


@pytest.mark.parametrize("encoding", ["GBK", "UTF-16", "UTF-8"])
def test_a_declared_encoding_is_honoured(read, encoding):
    text = f'<?xml version="1.0" encoding="{encoding}"?>' + labelimg2_xml([("佩里级", 100, 80, 20, 60, 0)])
    assert read("labelimg2", text.encode(encoding)).objects[0].name == "佩里级"


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("labelimg2", "<w>20", "<w>0", "object 1: is 60 by 0 px"),
        ("labelimg2", "<cx>100", "<cx>NaN", "<cx> is 'NaN'"),
        ("labelimg2", "<cx>100", "<cx>100,5", "decimal point"),
        ("labelimg2", "4.712389", "270", "looks like degrees"),
        ("labelimg2", "<name>ship</name>", "", "no class name"),
        ("hrsc", "<mbox_h>20</mbox_h>", "", "<mbox_h> is missing"),
        ("ucas_aod", "\t60\t20", "", "line 1: has 11 fields"),
        ("dota", "70 70 130 70", "130 70 70 70", "line 3: has its front in its middle"),
        ("yolo", "0 0.35", "3 0.35", "class index 3"),
        ("yolo", "0.65", "130", "look like pixels"),
    ],
)
def test_a_bad_object_is_named_with_its_cause(read, name, old, new, cause):
    labels = read(name, FORMATS[name][0].replace(old, new))
    assert labels.objects == []
    assert len(labels.faults) == 1 and cause in labels.faults[0]


def test_one_bad_object_hides_no_other(read):
    labels = read("labelimg2", labelimg2_xml([("a", 1, 1, 0, 5, 0), ("b", 1, 1, 5, 5, 0), ("c", "x", 1, 5, 5, 0)]))
    assert [found.name for found in labels.objects] == ["b"]
    assert [re.search(r"object \d", fault)[0] for fault in labels.faults] == ["object 1", "object 3"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("labelimg2", FORMATS["labelimg2"][0][:90], "not well-formed"),
        ("labelimg2", "", "not well-formed"),
        ("labelimg2", HRSC_XML, "check the dataset type"),
        ("labelimg2", '<!DOCTYPE a [<!ENTITY e "ship">]><annotation>&e;</annotation>', "never expanded"),
        ("dota", "1 1 1 1 1 1 1 1 船".encode("gbk"), "not UTF-8"),
        ("dota", "x\n" * (base.MAX_OBJECTS + 1), "more than 50,000 objects"),
        ("dota", " " * (base.MAX_FILE_MB << 20) + " ", "32 MB at most"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused(read, name, content, cause):
    with pytest.raises(ChpdetError, match=cause):
        read(name, content)


def test_where_the_format_has_no_heading_the_bow_is_unknown(read, tmp_path):
    axis = pytest.approx((100, 80, 60, 20, 0), abs=1e-4)
    (tmp_path / "dota.txt").write_text(FORMATS["dota"][0])
    upright = "<bndbox><xmin>70</xmin><ymin>70</ymin><xmax>130</xmax><ymax>90</ymax></bndbox>"
    for labels in (
        dota.read(tmp_path / "dota.txt"),
        read("ucas_aod", FORMATS["ucas_aod"][0].replace("airplane", "car")),
        read("hrsc", re.sub(r"(<header_.>)\d+", r"\1 ", HRSC_XML)),
        read("labelimg2", FORMATS["labelimg2"][0].replace("<name>", "<type>robndbox</type><name>")),
        read("labelimg2", re.sub("<robndbox>.*</robndbox>", upright, FORMATS["labelimg2"][0])),
    ):
        assert [(found.box, found.bow_known) for found in labels.objects] == [(axis, False)]


def test_written_labels_read_back_with_their_heading_and_name(tmp_path):
    boxes = np.random.default_rng(0).uniform((50, 50, 10, 10, 0), (500, 500, 90, 90, 6.28), (30, 5))
    objects = [base.LabelledObject("<a&b>", tuple(row), True, False) for row in boxes.tolist()]
    voc.write(tmp_path / "a.xml", "a.jpg", (600, 600), objects)
    (tmp_path / "a.txt").write_text("".join(map(dota.line_of, objects)))
    for labels in (voc.read(tmp_path / "a.xml"), dota.read(tmp_path / "a.txt", True)):
        assert {found.name for found in labels.objects} == {"<a&b>"}
        assert np.array([found.box for found in labels.objects]) == pytest.approx(boxes, abs=0.02)


@pytest.mark.parametrize("name", FORMATS)
def test_fuzzing_raises_only_our_errors_and_yields_only_sound_boxes(read, name):
    chance, sound = random.Random(0), 0
    pieces = [b"", b"nan", b"1e999", b"-", b"<", b"&", b"\x00", b"\xff", b" ", b"\n", b"9" * 30, b"<a/>", b"1", b"."]
    for _ in range(400):
        content = bytearray(FORMATS[name][0].encode())
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(content))
            content[start : start + chance.randint(0, 4)] = chance.choice(pieces)
        try:
            objects = read(name, bytes(content)).objects
        except ChpdetError:
            continue
        sound += len(objects)
        assert all(np.isfinite(found.box).all() and min(found.box[2:4]) > 0 for found in objects)
    assert sound > 0


def test_real_planes_point_along_their_theta(real_data):
    for path in sorted((real_data("UCAS_AOD") / "PLANE").glob("*.txt"))[:2]:
        angles = np.array([found.box[4] for found in ucas_aod.read(path).objects])
        assert geometry.angle_between_deg(angles, np.radians(np.loadtxt(path)[:, 8])).max() < 1


def test_the_real_hrsc_file_as_distributed(real_data):
    labels = hrsc.read(real_data("HRSC2016_as_distributed") / "100000002.xml")
    assert labels.stated_size == (1146, 818)
    assert labels.objects[0].box == pytest.approx((522.6854, 396.3961, 777.237, 189.8481, 1.078961 + math.pi))


def test_the_real_rolabelimg_file_has_no_bows(real_data):
    objects = voc.read(real_data("roLabelImg") / "demo3.xml").objects
    assert objects[0].box == pytest.approx((426.5, 215.5, 145, 107, 0))
    assert len(objects) > 3 and not any(found.bow_known for found in objects)
