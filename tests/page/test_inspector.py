"""The inspector, in Chromium, and the server that delivers the page."""

import contextlib
import functools
import gzip
import http.server
import json
import threading
import urllib.error
import urllib.request

import numpy as np
import pytest
import xarray as xr
from kerchunk.df import refs_to_dataframe
from kerchunk.hdf import SingleHdf5ToZarr
from playwright.sync_api import expect

from bench.browser import drop
from conftest import ROOT, refused, write_netcdf, zarrplan, zarrplan_json

from .checks import MARKUP, assert_usable, downloaded


class Handler(http.server.SimpleHTTPRequestHandler):
    def end_headers(self):
        if "private" not in self.path:
            self.send_header("Access-Control-Allow-Origin", "*")
        super().end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def hosting(folder, page):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.allowed.append(f"http://127.0.0.1:{server.server_port}/")
        yield page.allowed[-1]
        server.shutdown()


def day(path, first):
    values = np.random.default_rng(first).integers(0, 200, (4, 60, 80)).astype("f4")
    variables = {
        "time": ("time", np.arange(first, first + 4.0), {"units": "hours since 2020-01-01"}),
        "rain": ("time y x", values, {"comment": MARKUP}),
    }
    return write_netcdf(path, variables, storage={"rain": {"chunksizes": (1, 30, 20), "zlib": True}})


@pytest.fixture
def refs(tmp_path):
    """References that kerchunk made."""
    return SingleHdf5ToZarr(str(day(tmp_path / "a.nc", 0))).translate()


def array(shape, chunks):
    codecs = {"compressor": {"id": "zlib", "level": 1}, "filters": None, "fill_value": None, "order": "C"}
    return json.dumps({"zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": "<f4", **codecs})


def start(page, query=""):
    page.goto(f"#/inspect{query}")
    page.get_by_role("button", name="Open the sample").wait_for()


def paste(page, text):
    page.get_by_label("Manifest as JSON").fill(text)
    page.get_by_role("button", name="Inspect").click()


def lives_at(page, key, reference):
    page.locator("#key").fill(key)
    file, offset, length = reference
    expect(page.locator(".whereabouts")).to_contain_text(f"File{file}Offset{offset:,}Length{length:,} bytes")


def test_every_form_of_manifest_opens(page, tmp_path, refs):
    (tmp_path / "refs.json").write_text(json.dumps(refs))
    (tmp_path / "refs.json.gz").write_bytes(gzip.compress(json.dumps(refs).encode()))
    refs_to_dataframe(refs, str(tmp_path / "refs.parq"), record_size=10)
    with hosting(tmp_path, page) as host:

        def fetch(name):
            page.get_by_label("Address of a manifest").fill(host + name)
            page.get_by_role("button", name="Fetch").click()

        start(page)
        for way in [
            lambda: drop(page, tmp_path / "refs.json"),
            lambda: drop(page, tmp_path / "refs.parq"),
            lambda: page.get_by_label("Choose files").set_input_files(tmp_path / "refs.json.gz"),
            lambda: page.get_by_label("Choose a folder").set_input_files(tmp_path / "refs.parq"),
            lambda: paste(page, json.dumps(refs)),
            lambda: fetch("refs.json.gz"),
            lambda: fetch("refs.parq"),
        ]:
            way()
            expect(page.get_by_label("Manifest", exact=True)).to_have_attribute("data-references", "33")
            lives_at(page, "rain/2.1.3", refs["refs"]["rain/2.1.3"])
            page.get_by_role("button", name="Close").click()


def test_a_failed_download_in_a_folder_is_not_passed_over(page, tmp_path):
    write_netcdf(tmp_path / "a.nc", {"v": ("x", [1.0])})
    (tmp_path / "b.nc").write_text("<html>Please log in</html>")
    start(page)
    page.get_by_label("Choose a folder").set_input_files(tmp_path)
    expect(page.get_by_role("alert")).to_contain_text("b.nc: it is an HTML")


def test_a_link_fetches_nothing_until_asked_and_failures_say_why(page, tmp_path):
    (tmp_path / "private.json").write_text("{}")
    with hosting(tmp_path, page) as host:
        start(page, f"?url={host}private.json")
        expect(page.get_by_label("Address of a manifest")).to_have_value(f"{host}private.json")
        assert not [request for request in page.requests if request.url.startswith(host) or "reader" in request.url]
        for address, message in [(f"{host}private.json", "CORS"), (f"{host}no.json", "404"), ("s3://b/k", "https://")]:
            page.get_by_label("Address of a manifest").fill(address)
            page.keyboard.press("Enter")
            expect(page.get_by_role("alert")).to_contain_text(message)


def test_bad_input_loses_neither_the_text_nor_what_is_open(page, tmp_path, refs):
    start(page)
    paste(page, '{"version": 1, "refs": {')
    expect(page.get_by_role("alert")).to_contain_text("cut off")
    expect(page.get_by_label("Manifest as JSON")).to_have_value('{"version": 1, "refs": {')
    paste(page, json.dumps(refs))
    expect(page.locator(".attributes")).to_contain_text(MARKUP)
    (tmp_path / "notes.txt").write_text("hello")
    drop(page, tmp_path / "notes.txt")
    expect(page.get_by_role("alert")).to_contain_text("notes.txt")
    lives_at(page, "0,1,2", refs["refs"]["rain/0.1.2"])
    page.locator("#key").fill("rain/9.9.9")
    expect(page.locator("#key-note")).to_contain_text("not a chunk")


def test_holes_faults_and_markup_show(page):
    name = MARKUP
    refs = {".zgroup": '{"zarr_format": 2}', f"{name}/.zarray": array([20, 20], [10, 10])}
    refs |= {f"{name}/0.0": [MARKUP, 0, 100], f"{name}/0.1": [MARKUP, 50, 200], f"{name}/1.0": ["b.nc", 0, 300]}
    start(page)
    paste(page, json.dumps(refs))
    canvas = page.locator("canvas")
    expect(page.get_by_label("Variable", exact=True)).to_contain_text("1 missing")
    opacity = "(it, [x, y]) => it.getContext('2d').getImageData(it.width * x, it.height * y, 1, 1).data[3]"
    assert [canvas.evaluate(opacity, [x, 0.75]) for x in (0.25, 0.75)] == [255, 0]
    canvas.click(position={"x": 10, "y": canvas.bounding_box()["height"] - 10})
    expect(page.locator("#key")).to_have_value(f"{name}/1.0")
    expect(page.locator(".marked")).to_be_visible()
    canvas.press("ArrowRight")
    expect(page.locator(".whereabouts")).to_contain_text("missing")
    assert page.locator(".bars span:not([style='height: 0.0%'])").count() == 3

    page.get_by_role("radio", name="Findings (2)").check()
    expect(page.get_by_role("alert")).to_contain_text("overlapping")
    for view, rows in (("Files", 2), ("References", 3)):
        page.get_by_role("radio", name=view).check()
        expect(page.locator(".long-list tbody tr")).to_have_count(rows)
        expect(page.locator(".long-list")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_the_table_reaches_more_references_than_a_browser_can_lay_out(page):
    rule = {"key": "v/{{i}}.{{j}}", "url": "file_{{i}}.nc", "offset": "{{j * 100}}", "length": "100"}
    rule["dimensions"] = {"i": {"stop": 200}, "j": {"stop": 1000}}
    refs = {".zgroup": '{"zarr_format": 2}', "v/.zarray": array([200, 100_000], [1, 100])}
    start(page)
    paste(page, json.dumps({"version": 1, "gen": [rule], "refs": refs}))
    page.get_by_role("radio", name="References").check()
    table, keys = page.get_by_label("Table of references"), page.locator(".long-list tbody button")
    expect(keys.first).to_have_text("v/0.0")
    table.press("ArrowDown")
    expect(keys.first).to_have_text("v/0.1")
    table.evaluate("it => it.scrollTop = it.scrollHeight")
    expect(keys.last).to_have_text("v/199.999")
    page.get_by_label("Search keys and files").fill("file_123.")
    expect(keys.first).to_have_text("v/123.0")
    expect(page.get_by_text("1 to 16 of 1,000")).to_be_visible()
    keys.nth(5).click()
    expect(page.locator(".whereabouts")).to_contain_text("Filefile_123.ncOffset500")


def test_dropped_netcdf_gives_a_manifest_that_xarray_reads(page, tmp_path):
    files = [day(tmp_path / "b.nc", 0), day(tmp_path / "a.nc", 4)]
    start(page)
    drop(page, *files)
    page.get_by_label("Where readers will find the files").fill(str(tmp_path))
    manifest = downloaded(page, "Download the manifest", tmp_path / "made.json")
    expected = xr.concat([xr.load_dataset(file) for file in files], "time")
    xr.testing.assert_equal(xr.load_dataset(str(manifest), engine="kerchunk"), expected)

    page.get_by_role("link", name="Plan in the calculator").click()
    expect(page.get_by_label("Dimensions")).to_have_value("time:8,y:60,x:80")
    expect(page.get_by_label("Chunks of the source")).to_have_value("time:1,y:30,x:20")
    stored = sum(it[2] for key, it in json.loads(manifest.read_text())["refs"].items() if isinstance(it, list))
    assert float(page.get_by_label("Compression ratio").input_value()) == round(expected.rain.nbytes / stored, 2)
    page.go_back()
    expect(page.get_by_role("button", name="Download the manifest")).to_be_visible()


def test_an_exported_site_works_under_a_path_and_on_a_phone(page, tmp_path):
    for _ in range(2):
        zarrplan("serve", "--export", tmp_path / "deep/down")
    sample = zarrplan_json("inspect", ROOT / "www/samples/ocean.json.gz")
    page.set_viewport_size({"width": 360, "height": 740})
    with hosting(tmp_path, page) as host:
        page.goto(f"{host}deep/down/#/inspect")
        page.get_by_role("button", name="Open the sample").click()
        page.locator("canvas").wait_for()
        page.reload()
        expect(page.locator(".tree li")).to_have_count(len(sample["variables"]) + 1)
        for view, sign in [
            ("Chunks", "canvas"),
            ("Files", ".layout"),
            ("References", ".link"),
            ("Findings", ".notice"),
        ]:
            page.get_by_role("radio", name=view).check()
            page.locator(f".inspector {sign}").first.wait_for()
            assert_usable(page)
        assert all(request.url.startswith(f"{host}deep/down/") for request in page.requests)


def test_export_leaves_another_site_alone(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    refused("serve", "--export", tmp_path, naming=["index.html"])
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("index.html", "mine")]


def test_the_server_gives_only_the_page(site):
    assert site.startswith("http://127.0.0.1:")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{site}wasm/page_bg.wasm") as answer:
        assert answer.headers["Content-Type"] == "application/wasm"
    for path in ("Cargo.toml", "../Cargo.toml"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            opener.open(site + path)
    refused("serve", "--port", site.split(":")[2].strip("/"), naming=["--port 0"])
