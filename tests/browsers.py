"""What the tests in Chromium share."""

import os
from itertools import product
from pathlib import Path

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

ATTACK = '<script>window.hit=1</script><img src=x onerror="window.hit=1">\'"'


def press(page, key):
    expect(page.locator("[inert]")).to_have_count(0)
    with page.expect_navigation():
        page.keyboard.press(key)


def click(page, selector):
    with page.expect_navigation():
        page.click(selector)


def inspect(page, name):
    """Light and dark, wide and on a phone. With SCREENSHOTS set to a folder, it saves each."""
    expect(page.locator("[data-load] a", has_text="Looking")).to_have_count(0)
    if not page.evaluate("!!window.axe"):
        page.evaluate(AXE_SCRIPT)
    assert page.locator("main script, main img").count() == 0 and not page.evaluate("window.hit")
    for scheme, width in product(["dark", "light"], [390, 1280]):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{scheme}-{width}.png"), full_page=True)
        assert page.evaluate(OFF_SCREEN) == [], (name, width)
        if (scheme, width) in [("dark", 390), ("light", 1280)] or folder:
            found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
            serious = [x for x in found if x["impact"] in ("serious", "critical")]
            assert [(x["id"], x["nodes"][0]["html"]) for x in serious] == [], (name, scheme, width)


OFF_SCREEN = """() => [
    ...document.documentElement.scrollWidth > innerWidth ? ["the page"] : [],
    ...[...document.querySelectorAll("button, select, input")]
        .filter((each) => each.getBoundingClientRect().right > innerWidth)
        .map((each) => each.outerHTML.slice(0, 200)),
]"""
