"""The web page in Chromium: what it downloads, how soon it redraws, and how soon it shows a large manifest."""

import gzip
import statistics
import subprocess
import time
from pathlib import Path

from playwright.sync_api import Browser

from .. import shapes
from ..browser import chromium, served
from ..frame import BINARY, Bench, remember
from ..table import Figure
from .commands import READERS
from .manifests import references

KIB = 1024
TYPED = {
    "ERA5": "time:8760,lat:721,lon:1440",
    "Five axes, in shards": "member:51,time:87600,level:37,lat:721,lon:1440",
}
# From the input event until the page is changed and laid out.
KEYSTROKE = """async (text) => {
    const field = document.getElementById("dims"), headline = document.querySelector(".headline");
    await new Promise((next) => setTimeout(next, 150));
    const changed = new Promise((done) => {
        const watcher = new MutationObserver(() => done(watcher.disconnect()));
        watcher.observe(document.querySelector(".axes"), { subtree: true, childList: true, characterData: true });
    });
    const start = performance.now();
    field.value = text;
    field.dispatchEvent(new InputEvent("input", { bubbles: true }));
    await changed;
    headline.getBoundingClientRect();
    return performance.now() - start;
}"""
# From picking the file until its chunk map is in the page, and the longest that the page's thread was busy meanwhile.
WATCH_OPENING = """() => { window.opened = new Promise((done) => addEventListener("change", () => {
    const start = performance.now();
    let [tick, longest] = [start, 0];
    setInterval(() => [tick, longest] = [performance.now(), Math.max(longest, performance.now() - tick)], 4);
    new MutationObserver(() => {
        if (document.querySelector("canvas, main .notice.error")) done([performance.now() - start, longest]);
    }).observe(document.body, { subtree: true, childList: true });
}, true)) }"""
JSON_PARSE = """async (input) => {
    const text = await input.files[0].text(), start = performance.now();
    JSON.parse(text);
    return performance.now() - start;
}"""


def run(bench: Bench) -> None:
    with served() as site, chromium() as browser:
        if bench.wants("Download"):
            download(bench, browser, site)
        table = bench.table("A keystroke in the calculator")
        for name, dims in TYPED.items():
            if bench.wants(f"Keystroke, {name}"):
                times = keystrokes(browser, site, dims)
                median, slowest = Figure(statistics.median(times), "ms", at_most=16), Figure(max(times), "ms")
                table.add(name, {"Median": median, f"Slowest of {len(times)}": slowest})
        table = bench.table("From picking a file to its plan in the calculator")
        for name, write in READERS.items():
            if bench.wants(f"Picking {name}"):
                files = {size.capitalize(): shapes.file_of(write, size) for size in shapes.SIZES}
                table.add(name.capitalize(), {size: picking(browser, site, path) for size, path in files.items()})
        table = bench.table("Showing a manifest in the inspector")
        if bench.wants("A thousand references"):
            table.add("A thousand references", shown(*opening(browser, site, references(1000), 1000)))
        if bench.wants("A million references"):
            path = references(10**6)
            runs = [(*opening(browser, site, path, 10**6), json_parse(browser, path)) for _ in range(bench.repeats)]
            ours, pause, theirs = (statistics.median(figures) for figures in zip(*runs, strict=True))
            against = {"JSON.parse alone": Figure(theirs, "s"), "Speed-up": Figure(theirs / ours, "x", at_least=1)}
            table.add("A million references", shown(ours, pause) | against)
        if bench.wants("Ten million references"):
            table.add("Ten million references", shown(*opening(browser, site, references(10**7), 10**7)))


def shown(seconds: float, pause: float) -> dict[str, Figure | str]:
    return {"Shown after": Figure(seconds, "s"), "Longest pause of the page": Figure(pause, "ms", at_most=100)}


def download(bench: Bench, browser: Browser, site: str) -> None:
    folder = bench.scratch / "site"
    subprocess.run([BINARY, "serve", "--export", folder], check=True, capture_output=True)
    # The browser asks for its icon by itself, unseen.
    loaded = {folder / "icon.svg"}
    with browser.new_context() as context:
        context.on("request", lambda request: loaded.add(folder / (request.url.removeprefix(site) or "index.html")))
        page = context.new_page()
        page.goto(site)
        page.get_by_text("Scratch disk").wait_for()
    table = bench.table("The page's download, gzipped")
    everything = {path for path in folder.rglob("*") if path.is_file()}
    for row, files, limit in (("The calculator", loaded, 500), ("The whole site", everything, 1500)):
        size = sum(len(gzip.compress(path.read_bytes(), 6)) for path in files)
        table.add(row, {"Files": Figure(len(files)), "Size": Figure(size / KIB, "KiB", at_most=limit)})


def keystrokes(browser: Browser, site: str, dims: str) -> list[float]:
    """Milliseconds for each of 40 changes to the last digits of `dims`, every one of which needs a new plan."""
    with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        page.goto(f"{site}#/plan?dims={dims}")
        page.get_by_text("Scratch disk").or_(page.locator(".needs .notice")).wait_for()
        return [page.evaluate(KEYSTROKE, f"{dims[:-2]}{digits}") for digits in range(50, 90)]


def picking(browser: Browser, site: str, path: Path) -> Figure:
    remember(path)
    with browser.new_page() as page:
        page.goto(site)
        page.get_by_text("Scratch disk").wait_for()
        before, start = page.get_by_label("Dimensions").input_value(), time.perf_counter()
        page.get_by_label("Choose files").set_input_files(path)
        page.wait_for_function("(before) => document.getElementById('dims').value !== before", arg=before)
        return Figure(time.perf_counter() - start, "s")


def opening(browser: Browser, site: str, path: Path, count: int) -> tuple[float, float]:
    with browser.new_page() as page:
        page.goto(f"{site}#/inspect")
        page.evaluate(WATCH_OPENING)
        page.get_by_label("Choose files").set_input_files(path)
        milliseconds, pause = page.evaluate("window.opened")
        if not page.locator(f"[data-references='{count}']").count():
            raise RuntimeError(f"{path} did not open: {page.locator('main').inner_text()}")
        return milliseconds / 1000, pause


def json_parse(browser: Browser, path: Path) -> float:
    with browser.new_page() as page:
        page.set_content("<input type=file>")
        page.locator("input").set_input_files(path)
        return float(page.locator("input").evaluate(JSON_PARSE)) / 1000
