"""Headless Chromium. To use it, import the fixtures `browser` and `tab` into a test module."""

import shutil
from dataclasses import dataclass, field

import pytest

from negcal_assets_tests.servers import require_installed

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@dataclass
class Tab:
    """A Playwright page, with a log of its request URLs, error messages and dialog messages."""

    page: object
    requests: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    dialogs: list = field(default_factory=list)

    def __post_init__(self):
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._record_console_error)
        self.page.on("dialog", self._dismiss_dialog)

    def _record_console_error(self, message):
        if message.type == "error":
            self.errors.append(message.text)

    def _dismiss_dialog(self, dialog):
        self.dialogs.append(dialog.message)
        dialog.dismiss()


@pytest.fixture(scope="module")
def browser():
    path = require_installed(
        shutil.which("chromium") or shutil.which("chromium-browser"), "chromium"
    )
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


@pytest.fixture
def tab(browser):
    with browser.new_context(viewport=LAPTOP) as context:
        yield Tab(context.new_page())
