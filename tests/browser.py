"""Opens a page in headless Chromium."""

import shutil
from pathlib import Path
from typing import NamedTuple

from playwright.sync_api import sync_playwright

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


class Page(NamedTuple):
    text: str
    figures: int


def chromium(playwright, *arguments):
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    return playwright.chromium.launch(executable_path=found, args=[*_OFFLINE, *arguments])


def inspect_page(path, screenshot=None):
    """Fails on a console error, a request, a script or a figure that is not drawn."""
    with sync_playwright() as playwright:
        page, faults = chromium(playwright).new_page(), []
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("request", lambda request: faults.append(request.url))
        page.goto(address := Path(path).as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert faults == [address]
        assert min(widths) > 100
        assert page.locator("script").count() == 0
        if screenshot:
            page.screenshot(path=screenshot, full_page=True)
        return Page(page.inner_text("body"), len(widths))
