import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from browsers import press
from consoles import PASSWORD


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("the browser tests need Chromium: apt-get install chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def enter(browser):
    """Signs in. The page must log no error, and a breach of the content policy is one."""
    pages, errors = [], []

    def enter(site, role="admin", **options):
        site.components.accounts.add_user(role, role, PASSWORD)
        pages.append(page := browser.new_page(base_url=site.address, **options))
        page.on("pageerror", lambda error: errors.append(error))
        page.on(
            "console", lambda said: "Content Security" in said.text and errors.append(said.text)
        )
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto("/")
        page.fill("[name=name]", role)
        page.fill("[name=password]", PASSWORD)
        press(page, "Enter")
        return page

    yield enter
    for page in pages:
        page.close()
    assert errors == []
