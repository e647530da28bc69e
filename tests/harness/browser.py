import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
LOOPBACK_NAMES = {"127.0.0.1", "localhost"}


@pytest.fixture(scope="module")
def browser():
    """Per module, because Playwright occupies this thread's event loop for as long as it runs."""
    chromium = next(filter(None, map(shutil.which, CHROMIUM_NAMES)), None)
    assert chromium, "Chromium is not installed. `./run test` installs it."
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # That loop never runs during a query, but Django cannot know.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield playwright.chromium.launch(
            executable_path=Path(chromium),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"],
        )


@pytest.fixture
def page_problems():
    """What `page` has logged. A test that expects an error removes it from this list."""
    return []


@pytest.fixture
def page(browser, page_problems):
    """A page that fails the test on a console error, an uncaught exception or a request to another host."""

    def note_message(message):
        if message.type == "error":
            page_problems.append(f"{message.text} ({message.location['url']})")

    def note_request(request):
        url = urlsplit(request.url)
        if url.hostname and url.hostname not in LOOPBACK_NAMES:
            page_problems.append(f"Request to another host: {request.url}")

    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        context.on("console", note_message)
        context.on("request", note_request)
        context.on("weberror", lambda error: page_problems.append(str(error.error)))
        yield context.new_page()
    assert page_problems == []
