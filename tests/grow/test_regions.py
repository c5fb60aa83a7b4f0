"""`zarrplan create-template` and `write-region`, and what `status` says of them."""

import numpy as np
import pytest
import tensorstore as ts
import xarray as xr

from conftest import contents, open_store, refused, write_netcdf, zarrplan, zarrplan_json
from convert.samples import DAYS, OUT, noise, series, stored
from convert.test_readers import read_with_zarr_2

from .test_append import assert_steps, not_appended, packed

CFTIME = xr.coders.CFDatetimeCoder(use_cftime=True)


def template(sample, start, end, *flags):
    return zarrplan_json("create-template", sample, OUT, "--global-start", start, "--global-end", end, *flags)


def missing():
    return [(gap["first"][:10], gap["steps"], gap["variables"]) for gap in zarrplan_json("status", OUT)["missing"]]


def not_written(*args, naming):
    before = contents(OUT)
    refused("write-region", *args, OUT, naming=naming)
    assert contents(OUT) == before


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day"])
@pytest.mark.parametrize("freq", ["1D", "6h", "30min", "1MS", "1ME"])
def test_a_template_has_the_steps_that_xarray_counts(freq, calendar):
    sample = series("a.nc", [0], time={"units": "days since 1990-01-01", "calendar": calendar})
    template(sample, "2000-01-01", "2000-04-01T06:00", "--freq", freq)
    expected = xr.date_range("2000-01-01", "2000-04-01T06:00", freq=freq, calendar=calendar, use_cftime=True)
    np.testing.assert_array_equal(open_store(OUT, decode_times=CFTIME).time, expected)


def test_monthly_means_stamped_in_mid_month_find_their_steps():
    def months(path, edges):
        time = DAYS | {"calendar": "noleap", "bounds": "bounds"}
        bounds = np.stack([edges[:-1], edges[1:]], axis=1).astype("f8")
        return series(path, bounds.mean(axis=1), time=time, more={"bounds": ("time ends", bounds)})

    template(months("a.nc", [0, 31, 59]), "2000-01", "2000-04")
    assert open_store(OUT).bounds[3, 1].item().month == 5
    zarrplan("write-region", "a.nc", months("b.nc", [59, 90, 120]), OUT)
    assert_steps([15.5, 45, 74.5, 105])


def test_a_template_is_planned_for_the_whole_archive_and_stores_none_of_it():
    sample = {"time": ("time", [0], DAYS), "v": ("time lat lon", noise(1, 180, 360))}
    made = template(write_netcdf("a.nc", sample), "1980-01-01", "2019-12-31", "--freq", "1D")
    planned = zarrplan_json("plan", "--dims", "time:14610,lat:180,lon:360")
    assert made["variables"]["v"]["chunks"] == planned["variables"]["data"]["chunks"]
    assert list(contents(OUT / "v")) == ["zarr.json"]


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_unwritten_steps_are_missing_in_every_reader(zarr_format):
    more = {
        "count": ("time", np.array([0, -32767], "i2")),
        "flag": ("time", np.array([0, 1], "i1"), {"missing_value": np.int8(9)}),
        "word": ("time", ["a", "b"]),
        "height": ("x", [5, 6]),
    }
    sample = series("a.nc", [1, 2], more=more)
    template(sample, "2000-01-01", "2000-01-06", "--zarr-format", zarr_format, "--chunking", "time:2")
    zarrplan("write-region", sample, OUT)
    nan = np.nan
    expected = {"count": [nan, 0, -32767, nan, nan, nan], "flag": [nan, 0, 1, nan, nan, nan], "height": [5, 6]}
    for options in ({}, {"consolidated": False}):
        store = open_store(OUT, **options)
        assert list(store.word.values) == ["", "a", "b", "", "", ""]
        for name, values in expected.items():
            np.testing.assert_array_equal(store[name], values)
    spec = {"driver": "zarr3" if zarr_format == 3 else "zarr", "kvstore": f"file://{(OUT / 'v').resolve()}"}
    np.testing.assert_array_equal(ts.open(spec).result().read().result()[:, 0], [nan, 100, 200, nan, nan, nan])
    if zarr_format == 2:
        old_reader = read_with_zarr_2(OUT)
        for name, values in expected.items():
            np.testing.assert_array_equal(old_reader[f"decoded {name}"], values)


def test_the_month_that_was_missing_arrives_late():
    january, february, march = series("1.nc", range(31)), series("2.nc", range(31, 60)), series("3.nc", range(60, 91))
    template(january, "2000-01-01", "2000-03-31", "--chunking", "time:50")
    assert missing() == [("2000-01-01", 91, ["v"])]
    zarrplan("write-region", march, january, OUT)
    assert "2000-02-01 00:00:00 to 2000-02-29 00:00:00 (29 steps)" in zarrplan("status", OUT).stdout

    not_appended(february, naming=["2.nc", "2000-02-01", "write-region"])
    zarrplan("write-region", february, OUT)
    assert zarrplan_json("status", OUT)["state"] == "complete"
    before = contents(OUT)
    zarrplan("write-region", february, OUT)
    assert contents(OUT) == before

    not_written(series("4.nc", [91]), naming=["4.nc", "2000-04-01", "append"])
    zarrplan("append", march, "4.nc", OUT)
    assert_steps(range(92))
    assert missing() == []


def test_files_split_by_level_and_by_variable():
    def file(name, level, time):
        variables = {
            "time": ("time", [time], DAYS),
            "level": ("level", level, {"units": "hPa"}),
            name: ("time level", [np.add(level, time + 0.5)]),
        }
        return write_netcdf(f"{name}-{level[0]}-{time}.nc", variables)

    samples = [file("t", [850, 500], 0), file("q", [850, 500], 0)]
    zarrplan(
        "create-template", *samples, OUT, "--global-start", "2000-01-01", "--global-end", "2000-01-02", "--freq", "D"
    )
    for path in (*samples, file("t", [500], 1), file("q", [500], 1), file("q", [850], 1)):
        zarrplan("write-region", path, OUT)
    assert missing() == [("2000-01-02", 1, ["t"])]
    np.testing.assert_array_equal(open_store(OUT).t, [[850.5, 500.5], [np.nan, 501.5]])
    not_written(file("t", [700], 1), naming=["`level`", "700"])


def test_each_file_is_unpacked_with_its_own_scale():
    template(packed("a.nc", [0], [[271, 279]], 200, 320), "2000-01-01", "2000-01-02", "--freq", "1D")
    zarrplan("write-region", "a.nc", packed("b.nc", [1], [[291, 291.5]], 291, 292), OUT)
    np.testing.assert_allclose(open_store(OUT).v, [[271, 279], [291, 291.5]], atol=1e-3)


def test_written_steps_are_replaced_only_on_request():
    template(series("a.nc", [0, 1]), "2000-01-01", "2000-01-03")
    zarrplan("write-region", "a.nc", OUT)
    not_written(series("b.nc", [1, 2], np.zeros((2, 2), "f4")), naming=["b.nc", "2000-01-02", "--on-overlap last"])
    not_written(series("c.nc", [0.5]), naming=["c.nc", "12:00", "--freq"])
    zarrplan("write-region", "b.nc", OUT, "--on-overlap", "last")
    np.testing.assert_array_equal(stored("v")[:, 1], [1, 0, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_template_that_xarray_made(zarr_format):
    whole = xr.load_dataset(series("whole.nc", range(7))).drop_encoding()
    whole.chunk(time=3).to_zarr(OUT, compute=False, zarr_format=zarr_format)
    for part in (series("b.nc", [2, 3]), series("a.nc", [0, 1]), series("c.nc", [3, 4, 5, 6])):
        zarrplan("write-region", part, OUT)
    assert_steps(range(7))


def test_a_sample_whose_time_is_a_scalar():
    sample = write_netcdf("a.nc", {"time": ((), 1.0, DAYS), "v": ("x", [7.0, 8.0], {"coordinates": "time"})})
    template(sample, "2000-01-01", "2000-01-02", "--freq", "1D")
    zarrplan("write-region", sample, OUT)
    np.testing.assert_array_equal(open_store(OUT).v, [[np.nan, np.nan], [7, 8]])


@pytest.mark.parametrize(
    ("span", "naming"),
    [
        (("2000-01-01T06:00", "2000-02-01", "--freq", "1D"), ["a.nc", "2000-01-02", "--global-start"]),
        (("2000-02-30", "2000-03-01", "--freq", "1D"), ["2000-02-30", "standard calendar"]),
        (("2000-03-01", "2000-02-01", "--freq", "1D"), ["--global-end"]),
        (("2000-01-01", "2000-02-01"), ["--freq"]),
        (("2000-01-01", "9000-01-01", "--freq", "1s"), ["--freq"]),
    ],
)
def test_a_span_that_cannot_be_is_refused(span, naming):
    start, end, *flags = span
    sample = series("a.nc", [1])
    refused("create-template", sample, OUT, "--global-start", start, "--global-end", end, *flags, naming=naming)
    assert not OUT.exists()


def test_a_template_replaces_a_store_only_on_request():
    sample = series("a.nc", [0, 1])
    span = ("--global-start", "2000-01-01", "--global-end", "2000-01-03")
    zarrplan("create-template", sample, OUT, code=2)
    zarrplan("create-template", sample, OUT, *span, "--freq", "fortnightly", code=2)
    zarrplan("create-template", sample, OUT, *span)
    zarrplan("write-region", sample, OUT)
    refused("create-template", sample, OUT, *span, naming=["--overwrite"])
    zarrplan("create-template", sample, OUT, *span, "--overwrite")
    assert missing() == [("2000-01-01", 3, ["v"])]
