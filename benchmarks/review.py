"""Times finding 20,000 ships, building their review page, and using it in Chromium. It needs `[dev]`."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import CHPDET, DATA, measure
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from helpers import headless_chromium, write_tiff

# Milliseconds from a key until every chip in sight is drawn.
UNTIL_DRAWN = """
const [key, done] = arguments, start = key ? performance.now() : 0;
if (key) document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const poll = () => {
  const cards = [...document.querySelectorAll(".card")];
  cards.length && cards.every(card => card.look) ? done(performance.now() - start) : requestAnimationFrame(poll);
};
requestAnimationFrame(() => requestAnimationFrame(poll));
"""
STEPS = {
    "open": "",
    "reject one": "x",
    "jump to the end": "End",
    "the whole scene": "0",
    "select all": "a",
    "keep all": "k",
}


def main() -> None:
    marina = np.asarray(Image.open(DATA / "DOTA/images/P0706.png").convert("RGB"))
    with tempfile.TemporaryDirectory() as name:
        folder, out = Path(name), Path(name, "out")
        scene = write_tiff(folder / "marinas.tif", np.tile(marina, (6, 7, 1)), tiled=True)
        print(f"detect: {measure([*CHPDET, 'detect', scene, '--out', out, '--no-draw'])[0]:.1f} s")
        print(f"review: {measure([*CHPDET, 'review', out])[0]:.1f} s")
        with headless_chromium(folder) as browser:
            browser.get((out / "review.html").as_uri())
            for step, key in STEPS.items():
                print(f"{step}: {browser.execute_async_script(UNTIL_DRAWN, key):.0f} ms")
            print(browser.find_element("id", "count").text)
            browser.find_element("id", "save").click()
            while not (folder / "verdicts.csv").exists():
                time.sleep(0.1)
        print(f"--apply: {measure([*CHPDET, 'review', out, '--apply', folder / 'verdicts.csv'])[0]:.1f} s")


if __name__ == "__main__":
    main()
