"""A real Chromium, the size of a tablet, that may talk to loopback alone."""

import contextlib
import os

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import tool

_QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)


@contextlib.contextmanager
def tablet(url):
    """Fails if a script fails, or a page asks for anything that is not on loopback."""
    if not (program := os.environ.get("CHROMIUM") or tool("chromium") or tool("chromium-browser")):
        pytest.skip("needs Chromium, which `make test` installs with apt; or set CHROMIUM to its path")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET.split())
        # The fleet's certificate is from an authority that only the test knows.
        page = browser.new_page(
            viewport={"width": 800, "height": 1100}, base_url=url, ignore_https_errors=True
        )
        faults, local = [], ("http://127.0.0.1:", "https://127.0.0.1:", "http://localhost:", "blob:", "data:")
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        yield page
        browser.close()
    assert not faults


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()
