"""Chromium through Playwright, for the tests that need a server: JupyterLab and the playground."""

from contextlib import contextmanager

from browsing import OFFLINE
from playwright.sync_api import expect, sync_playwright
from showing import require


@contextmanager
def chromium():
    path = require("chromium")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@contextmanager
def watched(browser, home, width, height):
    """A page that must raise no error, and ask for nothing that does not start with `home`."""
    context, faults = browser.new_context(viewport={"width": width, "height": height}), []
    context.set_default_timeout(90_000)
    context.on("weberror", lambda raised: faults.append(raised.error))
    context.on("request", lambda r: r.url.startswith((home, "data:", "blob:")) or faults.append(r))
    yield context.new_page()
    context.close()
    assert faults == []


def box(player, name):
    return player.locator(f'.box > [aria-label^="{name} = "]')


def drag(page, target, right):
    """Drag a box sideways, and leave the button down."""
    target.hover()
    place = target.bounding_box()
    page.mouse.down()
    middle = place["x"] + place["width"] / 2, place["y"] + place["height"] / 2
    page.mouse.move(middle[0] + right, middle[1], steps=2)
