"""The review page, driven in a real browser."""

import io
import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import box, headless_chromium, paint_ships, painted_card, painted_predict, placed, read_table, write_tiff
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

from chpdet_plugin import api
from chpdet_plugin.cli import main
from chpdet_plugin.commands.review import tiles
from chpdet_plugin.imagery.scene import ArrayScene

# The painted model is surest of the shortest, so by doubt they come in this order. The first lies on four tiles.
SHIPS = [box(512, 512, 100, 24, 30), box(150, 90, 80, 20, 200), box(700, 170, 60, 16, 90), box(300, 600, 40, 12, 315)]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self):
        assert main(["review", "out"]) == 0
        self.driver.get(Path("out/review.html").absolute().as_uri())
        return self

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def until(self, condition):
        return WebDriverWait(self.driver, 20, 0.05).until(lambda _: condition())

    def cards(self, selector=""):
        """The ids of those drawn, in reading order."""
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        cards = self.driver.find_elements("css selector", f".card{selector}")
        return [card.get_attribute("id") for card in sorted(cards, key=lambda card: (card.rect["y"], card.rect["x"]))]

    def bow_end(self, ship_id):
        self.until(lambda: self.driver.execute_script("return arguments[0].look", self.find(f"#{ship_id}")))
        pixels = np.asarray(Image.open(io.BytesIO(self.find(f"#{ship_id} canvas").screenshot_as_png)))
        keel = pixels[:, pixels.shape[1] // 2]
        return "top" if np.flatnonzero(keel[:, 0] > 200).mean() < len(keel) / 2 else "bottom"

    def apply(self, downloads):
        self.find("#save").click()
        self.until((downloads / "verdicts.csv").exists)
        assert main(["review", "out", "--apply", shutil.move(downloads / "verdicts.csv", "v.csv")]) == 0


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def driver(downloads):
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs a browser: install Debian's chromium and chromium-driver")
    with headless_chromium(downloads) as started:
        yield started


@pytest.fixture
def page(driver, tmp_path, monkeypatch, painted_model):
    monkeypatch.chdir(tmp_path)
    write_tiff("a.tif", paint_ships((800, 700), SHIPS), **placed())
    assert main(["detect", "a.tif", "--out", "out"]) == 0
    yield Page(driver)
    assert driver.get_log("browser") == []


def table():
    return sorted(read_table("out/detections.csv"), key=lambda row: float(row["score"]))


def ids():
    return [row["id"] for row in table()]


def test_reject_flip_undo_reload_save_apply(page, downloads):
    first, second, third, fourth = ids()
    assert page.open().cards() == ids()
    assert page.find(f"#{first}").text.split() == ["100", "m", "120°", "score", ".75"]
    assert [page.bow_end(key) for key in ids()] == ["top"] * 4

    page.press("x", "f", "x", "z")
    assert (page.cards(".reject"), page.cards(".flip"), page.bow_end(second)) == ([first], [second], "bottom")
    ActionChains(page.driver).move_to_element(page.find(f"#{fourth} button.keep")).click().perform()
    page.driver.refresh()
    assert [page.cards(f".{verdict}") for verdict in ("reject", "flip", "keep")] == [[first], [second], [fourth]]

    shown_heading = page.find(f"#{second} .heading").text
    page.apply(downloads)
    assert ids() == [second, third, fourth] and page.find("#count").text == "3 ships"
    assert f"{float(table()[0]['true_heading_deg']):.0f}°" == shown_heading == "110°"

    page.driver.refresh()
    assert page.cards(".reject") == [first] and page.find("#pending").text == ""
    page.press("c")
    page.apply(downloads)
    assert ids() == [first, second, third, fourth]


def test_changes_between_an_apply_and_a_reload_are_not_lost(page, downloads):
    first, second, *rest = ids()
    page.open().press("x", "x")
    page.apply(downloads)
    page.press("z")
    page.apply(downloads)
    assert ids() == [second, *rest]
    page.press(Keys.HOME, "k")
    page.driver.refresh()
    assert page.cards(".keep") == [first]
    page.apply(downloads)
    assert ids() == [first, second, *rest]


def test_keeping_the_rest_leaves_flips_and_rejections(page):
    page.open().press("f", "x", Keys.HOME, "k", "a", "k")
    assert page.find("#verdict-counts").text.startswith("2 kept · 1 flipped · 1 rejected")


def test_filters_count_live_and_many_ships_are_judged_at_once(page):
    all_ids = ids()
    page.open().find("#threshold").send_keys(*[Keys.RIGHT] * 5)
    assert page.find("#above").text in ("0.79: 2 ships", "0.80: 2 ships") and page.cards() == all_ids[2:]
    page.find("#reject-below").click()
    page.find("#threshold").send_keys(Keys.HOME)
    assert page.cards(".reject") == all_ids[:2]
    page.find("#undo").click()
    page.find("#shortest").send_keys("50")
    page.find("#select-all").click()
    page.press("k")
    page.find("#shortest").send_keys(Keys.BACKSPACE, Keys.BACKSPACE)
    Select(page.find("#verdict")).select_by_value("undecided")
    assert page.cards() == all_ids[3:] and page.find("#verdict-counts").text.startswith("3 kept")
    assert len(page.driver.find_elements("css selector", "#histogram .mark, #rose .mark")) == 2


def test_the_map_and_the_gallery_are_linked_both_ways(page):
    first_ids = ids()
    main(["detect", str(write_tiff("b.tif", paint_ships((200, 100), [box(90, 50, 30, 10, 0)]))), "--out", "out"])
    canvas = page.open().find("#map canvas")
    scale = min(canvas.rect["width"] / 800, canvas.rect["height"] / 700)
    ActionChains(page.driver).move_to_element_with_offset(canvas, 300 * scale, -180 * scale).click().perform()
    assert page.cards("[aria-selected=true]") == [first_ids[2]]
    page.find(f"#{ids()[-1]}").click()
    assert page.find("#scene-name").text == "b.tif" and page.find("#unit").text == "px"


def test_names_stay_text(page, monkeypatch):
    name, label = "<img src=x onerror=alert(1)>&amp;$data.png", "</script><b id=bold>"
    monkeypatch.setattr(api, "load_onnx", lambda *_: (painted_predict, replace(painted_card(), classes=[label])))
    Image.fromarray(paint_ships((200, 200), [box(100, 100, 150, 20, 0)])).save(name)
    main(["detect", name, "--out", "out"])
    assert page.open().find("#scene-name").text == name and page.find("#details").text.startswith(label)
    assert page.driver.find_elements("css selector", "img, #bold") == []


def test_unapplied_verdicts_move_with_the_folder_and_reach_no_other(page, tmp_path):
    page.open().press("x")
    os.rename("out", "moved")
    main(["detect", "a.tif", "--out", "out"])
    assert page.open().cards(".reject") == []
    page.driver.get((tmp_path / "moved/review.html").as_uri())
    assert page.cards(".reject") == ids()[:1] and page.bow_end(ids()[1]) == "top"


def test_the_pyramid_holds_the_scene_and_a_large_level_only_round_its_ships(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "WHOLE_LEVEL_PIXELS", 1 << 20)
    ships = np.array([box(1300, 750, 60, 30, 0)])
    pixels = paint_ships((1601, 1100), ships)
    tiles.write_tiles(ArrayScene(pixels), tiles.tiles_near(ships, (1601, 1100)), tmp_path)
    held = {path.name.split(".")[0]: np.asarray(Image.open(path)) for path in tmp_path.iterdir()}
    assert sorted(held) == ["0-2-1", "1-0-0", "1-0-1", "1-1-0", "1-1-1", "2-0-0"]
    assert np.abs(held["0-2-1"] - pixels[512:1024, 1024:1536].astype(int)).mean() < 1.5
    assert held["2-0-0"].shape == (275, 401, 3)
    assert np.argwhere(held["2-0-0"][..., 1] > 130).mean(axis=0) + 0.5 == pytest.approx((187.5, 325), abs=0.6)
