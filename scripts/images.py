"""Makes the images in docs/images. The animation needs `chromium` on PATH.

Run it from the repository's root: python scripts/images.py
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from gradwalk import autograd as ag
from gradwalk import nn

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
import tiny_gpt

IMAGES = Path(__file__).parent.parent / "docs" / "images"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


def xor_net():
    return nn.MLP(2, [3, 1], activation="sigmoid", output="sigmoid", seed=1)


def picture(name, loss, **options):
    loss.backward()
    ag.draw(loss, **options).render(outfile=IMAGES / f"{name}.svg", cleanup=True)


def piled_up():
    a, b = ag.Value(4, "a"), ag.Value(-3, "b")
    c = a * b
    L = c**2
    c.label, L.label = "c", "L"
    L.backward()
    picture("piled", L)


def film(page):
    """Yields how many milliseconds to hold each view, once the page shows it."""
    yield 1200
    for milliseconds in [450] * 10 + [1500] * 5 + [300] * 18 + [1200]:
        page.keyboard.press("ArrowRight")
        yield milliseconds
    page.locator(".box", has_text="w₁₂").click()
    yield 4000


def animation(story):
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1100, "height": 690})
        page.goto(story.save(Path(folder) / "player.html").as_uri())
        views = [
            (Image.open(io.BytesIO(page.screenshot())).convert("RGB"), ms) for ms in film(page)
        ]
    # With one palette for all frames, each needs to store only what has changed.
    sample = Image.new("RGB", (1100, 3 * 690))
    for i, (image, _) in enumerate([views[14], views[-2], views[-1]]):
        sample.paste(image, (0, 690 * i))
    palette = sample.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=2)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image, _ in views)
    durations = [milliseconds for _, milliseconds in views]
    first.save(IMAGES / "player.gif", save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    picture("xor", nn.mse(xor_net()([0, 1]), 1), why="w12")
    model, (X, y) = xor_net(), nn.datasets.xor()
    picture("batch", ag.mean(nn.mse(model(x), t) for x, t in zip(X, y, strict=True)))
    piled_up()
    picture("gpt", tiny_gpt.with_modules(tiny_gpt.GPT()))
    animation(ag.explain(nn.mse(xor_net()([0, 1]), 1), lr=1))
