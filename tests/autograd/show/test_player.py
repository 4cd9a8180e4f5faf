"""The player in Chromium: as a saved file, and inside JupyterLab."""

import json
import os
import re
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright
from showing import AWKWARD_LABELS, batch_loss, require, trained_xor, xor_loss, xor_net

from gradwalk import autograd as ag
from gradwalk import nn
from gradwalk.autograd import Value, draw, explain
from gradwalk.nn.plot.replay import replay

pytestmark = pytest.mark.browser

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    path = require("chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@contextmanager
def watched(browser, home, width, height):
    """A page that must log no error, and ask for nothing that does not start with `home`."""
    page, faults = browser.new_page(viewport={"width": width, "height": height}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "console", lambda line: line.type == "error" and faults.append((line.text, line.location))
    )
    page.on("request", lambda r: r.url.startswith((home, "data:", "blob:")) or faults.append(r.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def play(browser, tmp_path):
    path = tmp_path / "player.html"
    with watched(browser, path.as_uri(), 848, 650) as page:

        def play(story):
            page.goto(story.save(path).as_uri())
            return page

        yield play


def press(page, key, times=1):
    for _ in range(times):
        page.keyboard.press(key)


def box(page, name):
    return page.get_by_role("button", name=re.compile(f"^{re.escape(name)} = "))


def said(page, name):
    return box(page, name).get_attribute("aria-label")


def caption(page):
    return " ".join(page.locator("#caption").inner_text().split())


def answer(page, text):
    page.locator("#answer").fill(text)
    press(page, "Enter")
    return page.locator("#verdict").inner_text()


def shared():
    a = Value(3, "x") * 2
    a.label = "a"
    return a * Value(5, "b") + a


def test_numbers_appear_only_once_computed_for_screen_readers_too(play):
    page = play(explain(xor_loss()))

    def is_told(number):
        seen, heard = page.locator("#graph").text_content(), page.locator("body").aria_snapshot()
        assert (number in seen) == (number in heard)
        return number in seen

    assert is_told("−0.731") and not is_told("0.667")
    press(page, "ArrowRight", 2)
    assert is_told("0.667") and not is_told("0.509")
    press(page, "ArrowRight", 11)
    assert is_told("0.509") and not is_told("−0.245")
    press(page, "ArrowRight")
    assert is_told("−0.245")
    assert "−0.982 incoming gradient × 0.250 slope = −0.245 ∂L/∂u" in caption(page)
    assert "σ·(1−σ) = 0.509·(1−0.509) = 0.250" in caption(page)
    press(page, "ArrowLeft")
    assert not is_told("−0.245")


def test_buttons_slider_and_play_all_step(play):
    page = play(explain(xor_loss()))
    page.get_by_label("Next step").click(click_count=2)
    page.get_by_label("Previous step").click()
    assert "Compute z₁" in caption(page)
    page.get_by_label("Step", exact=True).fill("9")
    page.clock.install()
    page.get_by_role("button", name="Play", exact=True).click()
    page.clock.run_for(60_000)
    assert said(page, "w₃₂") == "w₃₂ = −0.101, gradient 0.0497"
    expect(page.locator("#play")).to_have_text("Play")


def test_a_node_used_twice_collects_both_contributions_before_it_passes_on(play):
    page = play(explain(shared()))
    seen = []
    for _ in range(11):
        press(page, "ArrowRight")
        seen.append((said(page, "a").removeprefix("a = x×2, 6"), said(page, "x")))
    assert list(dict.fromkeys(seen)) == [
        ("", "x = 3"),
        (", gradient 1, contributions: 1 of 2", "x = 3"),
        (", gradient 6, contributions: 2 of 2", "x = 3"),
        (", gradient 6", "x = 3"),
        (", gradient 6", "x = 3, gradient 12"),
    ]


def test_a_click_lights_the_paths_and_shows_their_sum_and_the_update(play):
    page = play(explain(shared()))
    box(page, "x").click()
    assert page.locator(".box.on").count() == 4
    for part in ("∂out/∂x = 12, the sum over 2 paths", "2 × 5 × 1 = 10", "2 × 1 = 2"):
        assert part in caption(page)
    page.get_by_label("Learning rate").fill("0.5")
    assert "x ← 3 − 0.5 × 12 = −3" in caption(page)
    press(page, "Escape")
    assert said(page, "x") == "x = 3"


def test_a_frozen_weight_is_shown_no_update(play):
    model = nn.MLP(2, [2, 1], activation="tanh", seed=1)
    model.layers[0].freeze()
    page = play(explain(xor_loss(model)))
    box(page, "w₁₂").click()
    assert "w₁₂ is frozen" in caption(page) and not page.get_by_label("Learning rate").is_visible()
    box(page, "v₁").click()
    assert "v₁ ←" in caption(page) and "frozen" not in caption(page)


def test_the_keyboard_alone_reaches_a_box_zooms_and_pans(play):
    page = play(explain(xor_loss()))
    press(page, "ArrowDown")
    press(page, "Enter")
    assert "∂L/∂v₁ = −0.164" in caption(page)
    before = box(page, "u").bounding_box()
    press(page, "+")
    zoomed = box(page, "u").bounding_box()
    assert zoomed["width"] == pytest.approx(1.3 * before["width"], rel=0.01)
    press(page, "Shift+ArrowRight")
    assert box(page, "u").bounding_box()["x"] == pytest.approx(zoomed["x"] - 60, abs=0.1)
    press(page, "0")
    assert box(page, "u").bounding_box() == pytest.approx(before)
    press(page, "f")
    page.wait_for_function("() => document.fullscreenElement !== null")


def test_dragging_a_box_pans_and_does_not_choose_it(play):
    page = play(explain(xor_loss()))
    before = box(page, "u").bounding_box()
    page.mouse.move(before["x"] + 9, before["y"] + 9)
    page.mouse.down()
    page.mouse.move(before["x"] - 91, before["y"] + 9, steps=3)
    page.mouse.up()
    assert box(page, "u").bounding_box()["x"] == pytest.approx(before["x"] - 100, abs=1)
    assert page.locator("#why").is_hidden()


def test_a_graph_too_wide_for_the_cell_is_followed_at_a_readable_size(play):
    page = play(explain(xor_loss(), products=True))
    press(page, "ArrowRight")
    place = box(page, "w₁₁×x₁").bounding_box()
    assert place["height"] > 0.9 * 38  # a box of two lines is 38 points tall
    assert 0 < place["x"] < 848 - place["width"]


def test_an_exercise_hides_each_gradient_and_names_the_factor_at_fault(play):
    page = play(explain(xor_loss(), exercise=True))
    press(page, "End")
    box(page, "u").click()
    assert "−0.982" not in page.locator("body").aria_snapshot()
    assert "Right" in answer(page, "-0.982")
    press(page, "Enter")
    page.get_by_role("button", name="Show me").click()
    press(page, "Enter")
    assert "What is ∂L/∂u?" in caption(page)
    assert "Look at the slope, ∂y/∂u = σ·(1−σ)" in answer(page, "-0.982")
    assert "the sign of the incoming gradient" in answer(page, "0.245")
    assert "Look at the slope" in answer(page, "7")
    assert "Type a number" in answer(page, "a lot")
    assert "gradient" not in said(page, "u")
    assert "Right" in answer(page, "−0,2454")
    assert "gradient −0.245" in said(page, "u")


def test_an_exercise_asks_for_each_contribution_and_then_their_sum(play):
    page = play(explain(shared(), exercise=True))
    for right in ("1", "1", "5"):
        assert "Right" in answer(page, right)
        press(page, "Enter")
    assert "6" not in said(page, "a").removeprefix("a = x×2, 6")
    assert "add them all: 1 + 5" in answer(page, "5")
    for _ in ("a", "b"):
        assert "Right" in answer(page, "6")
        press(page, "Enter")
    assert "Look at the incoming gradient" in answer(page, "2")
    assert "last one" in answer(page, "12")


def test_markup_in_a_label_stays_text(play):
    page = play(explain(ag.total(Value(2, label) for label in AWKWARD_LABELS)))
    press(page, "End")
    for label in AWKWARD_LABELS:
        assert label in page.locator("#graph").text_content()
    page.locator(".box", has_text="onerror").click()
    assert AWKWARD_LABELS[-1] in caption(page)
    assert page.locator("img, b").count() == 0


def recurrent():
    layer, state = nn.Layer(2, 2, activation="tanh", seed=0), [1, 2]
    for _ in range(3):
        state = [2 * h for h in layer(state)]
    return ag.total(state)


@pytest.mark.parametrize(
    "loss, level",
    [
        (lambda: Value(1), "auto"),
        (lambda: Value(0).sqrt() + Value(-1).relu().sqrt(), "auto"),
        (lambda: ag.grad(lambda x: (x**x).tanh())(Value(1.5)), "auto"),
        (lambda: batch_loss(xor_net()), "neuron"),
        (lambda: batch_loss(xor_net()), "layer"),
        (lambda: xor_loss(nn.MLP(2, [8, 8, 1], seed=1)), "auto"),
        (lambda: nn.MLP(2, [2, 1], seed=1)([Value(1), Value(2)]), "layer"),
        (recurrent, "layer"),
    ],
)
def test_every_kind_of_graph_ends_with_the_numbers_of_its_picture(play, loss, level):
    value = loss()
    value.backward()
    page = play(explain(value, level=level))
    page.evaluate("() => { for (let i = 0; i < 200; i++) document.getElementById('next').click() }")
    shown = page.locator(".box tspan").all_text_contents()
    source = draw(value, level=level).source
    assert sorted(shown) == sorted(
        re.findall(r">([^<]+)</(?:font|b)>", "".join(re.findall(r"\tn\d+ \[.*", source)))
    )
    page.evaluate("() => document.querySelectorAll('.box').forEach((box) => box.onclick())")
    assert "∂" in caption(page)


def test_one_slider_moves_the_graph_the_curve_and_the_boundary(play):
    model, X, y, history = trained_xor(snapshots=[0, 100, 300])
    page = play(replay(model, X, y, history, example=1))
    slider = page.get_by_label("Epoch", exact=True)
    expect(slider).to_have_attribute("max", "2")

    def views():
        marker = page.locator("#curve circle").get_attribute("cx")
        return said(page, "y"), marker, page.locator("#boundary").evaluate("c => c.toDataURL()")

    start = views()
    assert "0.509" in start[0]
    slider.fill("2")
    assert all(before != after for before, after in zip(start, views(), strict=True))
    assert f"{model([0, 1]):.3f}" in said(page, "y")
    loss = sum((model(x).data - t) ** 2 for x, t in zip(X, y, strict=True)) / 4
    assert page.locator("#moment").inner_text() == f"epoch 300, loss {loss:#.3g}"
    press(page, "[", 2)
    assert views() == start


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    """A JupyterLab on this machine that contacts nothing: its folder, address and token."""
    root, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    environment = os.environ | {name: str(root / name) for name in folders}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--LanguageServerManager.autodetect=False",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with (root / "log").open("w") as log:
        environment["JUPYTER_TOKEN"] = token
        server = subprocess.Popen(command, cwd=root, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while "is running at" not in (root / "log").read_text():
            assert server.poll() is None and time.monotonic() < deadline, (root / "log").read_text()
            time.sleep(0.1)
        (record,) = (root / "JUPYTER_RUNTIME_DIR").glob("jpserver-*.json")
        yield root, json.loads(record.read_text())["url"], token
    finally:
        server.terminate()
        server.wait()


@contextmanager
def notebook_page(browser, lab, name, cells):
    root, address, token = lab
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), root / name)
    with watched(browser, address, 1280, 2000) as page:
        page.set_default_timeout(120_000)
        page.goto(f"{address}lab/workspaces/{name[:-6]}/tree/{name}?token={token}")
        page.get_by_text("| Idle").wait_for()
        yield page


def test_two_players_share_a_notebook_and_keep_their_keys(browser, lab):
    sources = [
        "from gradwalk.autograd import Value, explain\nx = Value(3, '<b>x')\nexplain(x * x)",
        "explain(x + 4)",
    ]
    cells = list(map(nbformat.v4.new_code_cell, sources))
    with notebook_page(browser, lab, "live.ipynb", cells) as page:
        page.locator(".jp-Cell .jp-InputPrompt").first.click()
        press(page, "Shift+Enter", 2)
        first, second = (
            page.locator(".gradwalk-player iframe").nth(i).content_frame for i in (0, 1)
        )
        expect(second.locator("#position")).to_contain_text("start")
        first.locator("#words").click()
        press(page, "ArrowRight")
        press(page, "a")  # JupyterLab's key for a new cell
        expect(first.locator("#math")).to_have_text("out = 3×3 = 9")
        expect(first.locator("#words")).to_contain_text("<b>x×<b>x")
        expect(second.locator("#position")).to_contain_text("start")
        expect(page.locator(".gradwalk-player img").first).to_be_hidden()
        assert page.locator(".jp-Cell").count() == 3
        first.get_by_role("button", name="Full screen").click()
        page.wait_for_function("() => document.fullscreenElement?.tagName === 'IFRAME'")


def test_an_untrusted_notebook_shows_pictures_that_fit_the_cell(browser, lab):
    bundles = [
        {"text/html": explain(xor_loss())._repr_html_()},
        draw(xor_loss())._repr_mimebundle_(),
    ]
    outputs = [nbformat.v4.new_output("display_data", bundle) for bundle in bundles]
    cells = [nbformat.v4.new_code_cell("", outputs=outputs)]
    with notebook_page(browser, lab, "untrusted.ipynb", cells) as page:
        images = page.locator(".jp-OutputArea img")
        expect(images).to_have_count(2)
        assert page.locator(".jp-OutputArea iframe").count() == 0
        cell = page.locator(".jp-OutputArea-output").first.bounding_box()
        for image in images.all():
            expect(image).to_be_visible()
            assert image.evaluate("image => image.naturalWidth") > cell["width"]
            assert 0.9 * cell["width"] < image.bounding_box()["width"] <= cell["width"]


def test_a_saved_exercise_takes_an_answer_as_soon_as_it_opens(play):
    page = play(explain(Value(2, "a") * Value(-0.5, "b"), exercise=True))
    page.keyboard.type("-0.5\n")
    assert "Right" in caption(page)


def test_a_constant_says_why_it_has_no_gradient(play):
    page = play(explain(xor_loss()))
    page.locator(".box", has_text="t = 1").click()
    assert "A constant is given" in caption(page)


def test_on_a_laptop_the_training_player_leaves_most_of_the_height_to_the_graph(play):
    page = play(replay(*trained_xor(snapshots=1, epochs=2)))
    page.set_viewport_size({"width": 1366, "height": 650})
    assert page.locator("#graph").bounding_box()["height"] > 650 / 2
    assert page.evaluate("document.documentElement.scrollHeight") <= 650


def test_a_replay_shows_no_update_that_the_run_did_not_make(play):
    page = play(replay(*trained_xor(snapshots=1, epochs=2)))
    page.evaluate("() => { for (let i = 0; i < 200; i++) document.getElementById('next').click() }")
    page.locator(".box", has_text="w").first.click()
    expect(page.locator("#why")).to_be_visible()
    expect(page.locator("#update")).to_be_hidden()
