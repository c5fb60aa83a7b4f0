"""What the tests of both tools share."""

MARKUP = "<img src=x onerror=alert(1)><b>"


def downloaded(page, button, path):
    """Clicks a button and keeps what it downloads."""
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    download.value.save_as(path)
    return path


def assert_usable(page):
    """Every control has a name, no id is used twice, and nothing is wider than the window."""
    unnamed = """() => [...document.querySelectorAll("input, select, textarea, button, a, [tabindex]:not(pre)")]
        .filter(it => !it.labels?.length && !it.getAttribute("aria-label") && !it.matches(":is(a, button):not(:empty)"))
        .map(it => it.outerHTML)"""
    assert page.evaluate(unnamed) == []
    ids = page.evaluate("[...document.querySelectorAll('[id]')].map(it => it.id)")
    assert len(ids) == len(set(ids))
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
