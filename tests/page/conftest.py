"""Fixtures for driving the web page in Chromium."""

import pytest
from playwright.sync_api import expect

from bench.browser import chromium, served

# Waiting ends as soon as the page is right. The limit only has to outlast a busy machine.
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site():
    with served() as address:
        yield address


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, site):
    """A page that may raise no error, and may ask only the site and the addresses in `page.allowed` for anything."""
    context = browser.new_context(base_url=site, viewport={"width": 1400, "height": 900})
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.allowed, page.requests, faults = [site, f"blob:{site}"], [], []
    context.on("request", lambda request: page.requests.append(request))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    yield page
    context.close()
    assert not faults
    assert [it.url for it in page.requests if it.method != "GET" or not it.url.startswith(tuple(page.allowed))] == []
