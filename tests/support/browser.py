"""A real browser. `pytest_plugins` in conftest.py makes its fixtures available."""

import os
import shutil
from pathlib import Path

import pytest

ARTIFACTS = Path(__file__).parents[1] / "artifacts"


@pytest.fixture(scope="module")
def browser():
    """For a module only: while Playwright runs, its thread cannot run another event loop, as jupyter_client does."""
    api = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "install Chromium, or name it in $CHROMIUM"
    api.expect.set_options(timeout=90_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A fresh page. A script's uncaught error fails the test."""
    page = new_page(browser)
    errors = []
    page.on("pageerror", lambda error: errors.append(error.stack))
    yield page
    page.context.close()
    assert not errors, errors[0]


def new_page(browser):
    context = browser.new_context(viewport={"width": 1280, "height": 900}, locale="en-US")
    context.set_default_timeout(90_000)
    return context.new_page()


def screenshot(page, name):
    page.screenshot(path=ARTIFACTS / f"{name}.png")
