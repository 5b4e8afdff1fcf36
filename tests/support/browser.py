"""Chromium, driven by Playwright and held to loopback."""

import contextlib
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.support import programs

LOOPBACK = ("127.0.0.1", "localhost")
FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND,EXCLUDE 127.0.0.1,EXCLUDE localhost"]


@contextlib.contextmanager
def open_browser():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=programs.chromium(), args=FLAGS)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def open_page(browser):
    """It shares no cookie with any other.

    Fails on leaving if a page threw an error in a script, or asked another host for anything.
    """
    faults = []
    expect.set_options(timeout=30_000)

    def note_foreign(request):
        if request.url.startswith("http") and urlsplit(request.url).hostname not in LOOPBACK:
            faults.append(f"asked another host for {request.url}")

    with contextlib.closing(browser.new_context(viewport={"width": 1440, "height": 1000})) as context:
        page = context.new_page()
        page.on("request", note_foreign)
        page.on("pageerror", lambda error: faults.append(f"script error on {page.url}: {error}"))
        yield page
    assert not faults, faults


def sign_in(page, url, login):
    """Signs in afresh through the admin's form; `login` is a name and a password."""
    name, password = login
    page.context.clear_cookies()
    page.goto(f"{url}/admin/login/?next=/admin/")
    page.fill("[name=username]", name)
    page.fill("[name=password]", password)
    page.press("[name=password]", "Enter")
    page.wait_for_url(f"{url}/admin/")
