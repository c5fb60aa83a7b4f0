"""The calculator, in Chromium, against the command line."""

import json
import math
import os
import struct
import subprocess
from urllib.parse import parse_qsl, quote

import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from playwright.sync_api import expect

from bench.browser import drop
from conftest import BINARY, write_netcdf, zarrplan, zarrplan_json

from .checks import MARKUP, assert_usable, downloaded

ERA5 = "dims=time:8760,lat:721,lon:1440"
HOURS = "hours since 2000-01-01"
CASES = [
    ERA5,
    f"{ERA5}&access-pattern=temporal",
    f"{ERA5}&access-pattern=spatial&dtype=int16",
    f"{ERA5}&access-pattern=temporal&rule=zarrio",
    f"{ERA5}&storage=cloud&target-chunk-size=50 MB",
    f"{ERA5}&chunking=time:24,lon:-1",
    f"{ERA5}&chunking=time:24,lat:100,lon:100&shards=time:240,lat:800,lon:500",
    f"{ERA5}&chunk-domain=spatial",
    f"{ERA5}&chunk-domain=temporal&target-chunk-size-mb=20",
    "dims=time:24,lat:721,lon:1440&expect=time:87600",
    "dims=time:744000,level:37,lat:721,lon:1440&storage=hpc",
    "dims=time:744000,lat:721,lon:1440&zarr-format=2",
    "dims=time:54000,level:13,lat:181,lon:360&access-pattern=training",
    "dims=time:8760@1h,lat:721@0.25deg,lon:1440@0.25deg&read=time:30d,lat:10deg,lon:10deg@0.2&read=time:1",
    "dims=member:51,step:85,level:9,y:640,x:1280&dtype=float64",
    "dims=time:262968,station:12000&access-pattern=temporal",
    "dims=Time:3650,ncells:5242880&storage=cloud",
    "dims=y:432000,x:864000&dtype=uint8",
    "dims=time:1000000000",
    "dims=time:6000000000,lat:300,lon:500&dtype=int8",
    "dims=time:64,z:64,y:64,x:64&rule=zarrio&target-chunk-size=1MiB",
    "dims=time:3,lat:2,lon:5",
]


def listed(lengths):
    return ",".join(map(str, lengths or []))


def shows(page, planned):
    """Waits until the page shows this layout, as `plan --json` gives it."""
    shape = page.locator("[data-chunks]")
    expect(shape).to_have_attribute("data-chunks", listed(planned["chunks"]))
    assert (shape.get_attribute("data-shards") or "") == listed(planned["shards"])


def shown_chunks(page):
    return [int(length) for length in page.locator("[data-chunks]").get_attribute("data-chunks").split(",")]


def plan(query):
    return zarrplan_json("plan", *(f"--{key}={value}" for key, value in parse_qsl(query)))["variables"]["data"]


def month(path, first, *, scale=0.5, epoch="2020-01-01", x0=0, name="t2m", shape=(40, 90, 180)):
    """A packed file whose dimensions have roles that only their attributes tell."""
    steps, rows, columns = shape
    values = np.random.default_rng(first).integers(0, 999, shape, dtype="i2")
    variables = {
        "when": ("when", np.arange(first, first + steps, dtype="f8"), {"units": f"days since {epoch}"}),
        "row": ("row", np.arange(rows, dtype="f4"), {"units": "degrees_north"}),
        "column": ("column", np.arange(columns, dtype="f4") + x0, {"units": "degrees_east"}),
        name: ("when row column", values, {"scale_factor": np.float32(scale)}),
    }
    return write_netcdf(path, variables, storage={name: {"chunksizes": (1, rows, columns), "zlib": True}})


def run_the_command(page, folder):
    path = f"{BINARY.parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(["sh", "-c", page.locator("#exported").inner_text()], cwd=folder, env={"PATH": path}, check=True)


def test_the_page_and_the_command_line_agree(page):
    for query in CASES:
        planned = plan(query)
        page.goto(f"#/plan?{query}")
        expect(page.get_by_label("Dimensions")).to_have_value(dict(parse_qsl(query))["dims"])
        shows(page, planned)
        requests = page.locator("td[data-label=Requests]").all_inner_texts()
        expected = [read["requests"] for read in planned["reads"]]
        assert [float(text.replace(",", "")) for text in requests] == pytest.approx(expected, abs=0.5), query
        assert page.locator(".array").inner_html().count("M") < 1000, "the picture has a bounded number of lines"


def test_it_opens_on_an_example_and_loads_no_reader(page):
    page.goto("")
    shows(page, plan(ERA5))
    expect(page.locator(".needs")).to_contain_text("Scratch disk")
    for preset in ("GPM IMERG", "CMIP6", "Ocean model", "Stations", "ERA5"):
        page.get_by_role("button", name=preset).click()
        expect(page.get_by_role("button", name=preset)).to_have_attribute("aria-current", "true")
        shows(page, plan("dims=" + page.get_by_label("Dimensions").input_value()))
    assert not [request.url for request in page.requests if "reader" in request.url or "sample" in request.url]


def test_controls_work_by_keyboard_and_the_address_keeps_them(page):
    page.goto(f"#/plan?{ERA5}")
    page.get_by_role("radio", name="Balanced").press("ArrowLeft")
    page.get_by_role("radio", name="Local disk").press("ArrowLeft")
    page.get_by_label("Chunk length along lat").press_sequentially("120")
    query = f"{ERA5}&access-pattern=spatial&storage=cloud&chunking=lat:120"
    shows(page, plan(query))
    assert page.url.endswith(f"#/plan?{query}")
    page.reload()
    shows(page, plan(query))

    point = page.locator(".frontier[aria-busy=false] .point.best").nth(3)
    label = point.get_attribute("aria-label")
    point.press("Enter")
    expect(page.locator("[data-chunks]")).to_have_text(label.split(":")[0])
    page.locator(".point.zarrio").click()
    shows(page, {"chunks": plan(f"{ERA5}&access-pattern=spatial&rule=zarrio")["chunks"], "shards": None})

    page.get_by_role("button", name="Plan every axis").click()
    page.get_by_role("radio", name="Your own reads").check()
    page.get_by_label("Read 1", exact=True).first.fill("time:48,lat:200,lon:200")
    shows(page, plan(f"{ERA5}&storage=cloud&read=time:48,lat:200,lon:200"))


def test_bad_input_gets_a_message_in_place_and_loses_nothing(page):
    page.goto(f"#/plan?{ERA5}&storage=cloud")
    for field, typed, message in [
        ("dims", "time:8760,lat:-5", "not a length"),
        ("dims", "", "name and length"),
        ("dims", "a:1e15,b:1e15", "16 EiB"),
        ("dims", ",".join(f"d{axis}:2" for axis in range(33)), "at most 32"),
        ("target-chunk-size", "50 & 60 #%+", "50 & 60"),
        ("chunking", "tme:5", "time"),
        ("source-chunks", "lat:0", "lat"),
        ("ratio", "NaN", "such as"),
        ("threads", "0", "whole number"),
    ]:
        before = page.locator(f"#{field}").input_value()
        page.locator(f"#{field}").fill(typed)
        expect(page.locator(f"#{field}-note.fault")).to_contain_text(message)
        expect(page.locator("[data-chunks], #exported")).to_have_count(0)
        assert dict(parse_qsl(page.url.split("?")[1], keep_blank_values=True))[field] == typed
        page.locator(f"#{field}").fill(before)
        shows(page, plan(f"{ERA5}&storage=cloud"))
    page.goto(f"#/plan?{ERA5}&acess-pattern=temporal")
    expect(page.locator("#acess-pattern-note")).to_contain_text("access-pattern")


def test_the_command_for_typed_dimensions_gives_the_layout_shown(page, tmp_path):
    month(tmp_path / "it's $(here).nc", 0, shape=(300, 90, 180))
    page.goto("#/plan?dims=when:300,row:90,column:180&roles=when:time,row:horizontal&dtype=int16&chunking=when:7")
    page.get_by_label("Input").fill("it's $(here).nc")
    page.locator("#output").fill("-a b;.zarr")
    expect(page.locator("#exported")).to_contain_text("b;.zarr")
    run_the_command(page, tmp_path)
    assert list(zarr.open_array(tmp_path / "-a b;.zarr/t2m").chunks) == shown_chunks(page)


def test_dropped_files_show_their_cube_and_every_export_gives_its_layout(page, tmp_path):
    files = [month(tmp_path / "a.nc", 0), month(tmp_path / "b.nc", 9, scale=2, epoch="2020-02-01")]
    files.append(month(tmp_path / "c.nc", 100))
    page.goto("#/plan?access-pattern=temporal")
    page.locator("[data-chunks]").wait_for()
    drop(page, *files)
    joined = page.get_by_label("Your data")
    expect(joined).to_contain_text("3 files make one cube of 4 variables, joined along when")
    for disagreement in ("scale 2.0", "2020-02-01", "gap"):
        expect(joined).to_contain_text(disagreement)
    planned = zarrplan_json("plan", *files, "--access-pattern", "temporal")["variables"]["t2m"]
    shows(page, planned)
    expect(page.locator(".needs")).to_contain_text("Passes1")

    run_the_command(page, tmp_path)
    page.get_by_role("radio", name="Recipe").check()
    zarrplan("convert", *files, tmp_path / "recipe.zarr", "--config", downloaded(page, "Download", tmp_path / "r.yaml"))
    page.get_by_role("radio", name="xarray encoding").check()
    names = {}
    exec(downloaded(page, "Download", tmp_path / "encoding.py").read_text(), names)
    dataset = xr.open_zarr(tmp_path / "out.zarr").load().drop_encoding()
    dataset.to_zarr(tmp_path / "xarray.zarr", encoding=names["encoding"], consolidated=False)
    for store in ("out.zarr", "recipe.zarr", "xarray.zarr"):
        assert list(zarr.open_array(tmp_path / store / "t2m").chunks) == planned["chunks"]

    page.reload()
    shows(page, planned)


def test_files_that_do_not_join_or_are_not_data_are_named(page, tmp_path):
    page.goto("")
    picker = page.get_by_label("Choose files")
    picker.set_input_files([month(tmp_path / "a.nc", 0), month(tmp_path / "shifted.nc", 40, x0=0.5)])
    expect(page.get_by_label("Your data")).to_contain_text("do not join")
    expect(page.get_by_label("Your data").get_by_role("alert").first).to_contain_text("shifted.nc")
    (tmp_path / "login.nc").write_text("<!DOCTYPE html><html>Please log in</html>")
    picker.set_input_files(tmp_path / "login.nc")
    expect(page.get_by_label("Dataset", exact=True).get_by_role("alert")).to_contain_text("login.nc")
    expect(page.get_by_label("Dimensions")).to_have_value("when:40@1d,row:90@1deg,column:180@1deg")


def sparse_classic(path, shape):
    """A CDF-5 header written by hand, as netCDF4 moves all the data whenever a header grows."""

    def name(text):
        return struct.pack(">q", len(text)) + text.encode().ljust(-(-len(text) // 4) * 4, b"\0")

    size, steps = 4 * math.prod(shape), np.arange(0, shape[0] * 3, 3, dtype=">f8")
    header = b"CDF\x05" + struct.pack(">qiq", 0, 10, 3)
    header += b"".join(name(dim) + struct.pack(">q", n) for dim, n in zip(("when", "lat", "lon"), shape, strict=True))
    header += struct.pack(">iqiq", 0, 0, 11, 2)
    header += name("t2m") + struct.pack(">4qiqiqq", 3, 0, 1, 2, 0, 0, 5, size, 1024)
    header += name("when") + struct.pack(">2qiq", 1, 0, 12, 1) + name("units") + struct.pack(">i", 2) + name(HOURS)
    header += struct.pack(">iqq", 6, steps.nbytes, 1024 + size)
    with path.open("wb") as file:
        file.write(header)
        file.seek(1024 + size)
        file.write(steps.tobytes())


def sparse_hdf5(path, shape):
    with netCDF4.Dataset(path, "w") as file:
        file.set_fill_off()
        for name, length in zip(("when", "lat", "lon"), shape, strict=True):
            file.createDimension(name, length)
        file.createVariable("t2m", "f4", ("when", "lat", "lon"), contiguous=True)[-1, -1, -1] = 1
        file.createVariable("when", "f8", ("when",)).units = HOURS
        file["when"][:] = np.arange(shape[0]) * 3


@pytest.mark.parametrize("write", [sparse_classic, sparse_hdf5])
def test_a_sparse_file_of_50_gb_opens(page, tmp_path, write):
    """The time coordinate lies past the data, and only its values give the step."""
    path = tmp_path / "huge.nc"
    write(path, (12000, 721, 1440))
    with netCDF4.Dataset(path) as file:
        assert file["when"][-1] == 35997
    assert path.stat().st_size > 49e9
    page.goto("")
    page.locator("[data-chunks]").wait_for()
    drop(page, path)
    expect(page.get_by_label("Dimensions")).to_have_value("when:12000@3h,lat:721,lon:1440")
    path.unlink()


def test_pasted_headers_give_the_plan_of_the_file(page, tmp_path):
    variables = {"tas": ("time lat lon", np.zeros((400, 64, 128), "f4")), "orog": ("lat lon", np.zeros((64, 128)))}
    path = write_netcdf(tmp_path / "a.nc", variables)
    planned = zarrplan_json("plan", path)["variables"]
    with netCDF4.Dataset(path) as file, xr.open_dataset(path) as dataset:
        dims = "".join(f"\t{name} = {len(dim)} ;\n" for name, dim in file.dimensions.items())
        cdl = f"netcdf a {{\ndimensions:\n{dims}variables:\n\tfloat tas(time, lat, lon) ;\n}}"
        texts = [cdl, repr(dataset.tas), repr(dataset)]
    page.goto("")
    page.get_by_text("Paste a header").click()
    for text in texts:
        page.get_by_role("button", name="Stations").click()
        page.locator("#header").fill(text)
        shows(page, planned["tas"])
    page.locator("#variable").select_option("orog")
    shows(page, planned["orog"])
    page.locator("#header").fill("not a header")
    expect(page.locator("#header-note")).to_contain_text("ncdump -h")
    expect(page.locator("#header")).to_have_value("not a header")


def test_markup_in_names_stays_text(page):
    dim = "<b>bold"
    page.goto(f"#/plan?dims={quote(dim)}:5000,lat:400&variable={quote(MARKUP)}&export=encoding")
    expect(page.get_by_label("Layout", exact=True)).to_contain_text(f"Chunks for {MARKUP}")
    expect(page.locator(".axes")).to_contain_text(dim)
    expect(page.locator("#exported")).to_contain_text(json.dumps(MARKUP))
    page.locator("#storage").evaluate("(it, hash) => location.hash = hash", f"/plan?{ERA5}&storage={quote(MARKUP)}")
    expect(page.locator("#storage .fault")).to_contain_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_it_is_usable_on_a_phone_and_in_the_dark(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("#/plan?dims=member:51,time:744000,level:37,lat:721,lon:1440&read=time:1&expect=time:999999")
    page.locator("[data-chunks]").wait_for()
    assert_usable(page)
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    page.locator("[data-chunks]").wait_for()
    assert page.evaluate(background) == light
