"""Headless Chromium, for the report pages."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


def _executable():
    """Debian's package; or None for the one that `playwright install chromium` downloads.

    Ubuntu's package is a snap, which cannot read the tests' temporary files.
    """
    found = shutil.which("chromium")
    usable = found if found and not found.startswith("/snap/") else None
    return os.environ.get("ONNXPROBE_TEST_CHROMIUM", usable)


@contextmanager
def chromium():
    # No host name resolves, so neither a page nor the browser itself can reach one.
    flags = ["--disable-gpu", "--disable-lcd-text", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_executable(), args=flags)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, path, **settings):
    """The page in `path`, which must neither log, fail, open a dialog nor fetch anything."""
    page = browser.new_page(**{"viewport": {"width": 1200, "height": 900}, **settings})
    page.set_default_timeout(30_000)
    address, complaints, requests = path.as_uri(), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.stack))
    page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    try:
        page.goto(address)
        page.locator("h1, pre, iframe").first.wait_for()
        yield page
    finally:
        page.close()
    assert not complaints, complaints
    assert requests == [address], requests
