import os
import shutil

import pytest
from playwright.sync_api import Error, sync_playwright

from support.cli import unavailable


def _installed_browser():
    """None where scripts/setup has installed Playwright's own."""
    has_snap = os.path.exists("/snap/bin/chromium")  # noqa: PTH110
    return shutil.which("google-chrome") or (None if has_snap else shutil.which("chromium"))


@pytest.fixture(scope="module")
def browser():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAYWRIGHT_BROWSERS_PATH", "0")
        with sync_playwright() as playwright:
            try:
                chromium = playwright.chromium.launch(
                    executable_path=_installed_browser(), args=["--disable-gpu", "--disable-quic"]
                )
            except Error as error:
                unavailable(f"cannot start Chromium; scripts/setup --test installs it: {error}")
            yield chromium
            chromium.close()


@pytest.fixture
def visit(browser):
    """Opens a file. The test fails if the page asks for anything else, complains or alerts."""
    contexts, incidents = [], []

    def open_page(path, **options):
        def on_request(request):
            if request.url != path.as_uri() and not request.url.startswith(("data:", "blob:")):
                incidents.append(request.url)

        # A small window is quicker to paint, and this one is still wider than a phone.
        options = {"viewport": {"width": 700, "height": 400}} | options
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("request", on_request)
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda incident: incidents.append(incident))
        page.goto(path.as_uri())
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert incidents == []
