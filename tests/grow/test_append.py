"""`zarrplan append`: what it adds, what it skips and what it refuses."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr

from conftest import contents, open_store, refused, write_netcdf, zarrplan, zarrplan_json
from convert.samples import DAYS, OUT, maps, noise, series, stored

LAYOUTS = {
    "v3": ("--chunking", "time:4"),
    "v2": ("--chunking", "time:4", "--zarr-format", 2),
    "sharded": ("--chunking", "time:2,x:1", "--shards", "time:4,x:2"),
}


def begun(*args):
    zarrplan("convert", *args, "-o", OUT)


def appended(*args):
    """Appends to OUT, and returns the report on it."""
    report = zarrplan_json("append", *args, "-o", OUT)
    return report | report["stores"][0]


def not_appended(*args, naming):
    before = contents(OUT)
    refused("append", *args, "-o", OUT, naming=naming)
    assert contents(OUT) == before


def assert_steps(times):
    """Asserts that OUT holds what `series` makes of these times, for every way of opening it."""
    for options in ({}, {"consolidated": False}):
        store = open_store(OUT, decode_times=False, **options)
        np.testing.assert_array_equal(store.time, times)
        np.testing.assert_array_equal(store.v, 100 * np.asarray(times)[:, None] + np.arange(2))


def packed(path, times, values, low, high):
    scale, offset = (high - low) / 65000, (high + low) / 2
    attrs = {"scale_factor": scale, "add_offset": offset, "_FillValue": np.int16(-32767)}
    return series(path, times, np.round((np.asarray(values) - offset) / scale).astype("i2"), attrs)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_steps_are_added_and_the_same_append_again_changes_nothing(layout):
    begun(series("a.nc", range(6)), *LAYOUTS[layout])
    report = appended(series("c.nc", range(9, 13)), series("b.nc", range(6, 9)))
    assert (report["steps"], report["steps_added"]) == (13, 7)
    assert_steps(range(13))

    before = contents(OUT)
    assert appended("b.nc", "c.nc")["known_inputs"] == 2
    assert appended("a.nc")["steps_skipped"] == 6
    assert appended("b.nc", "--recheck")["steps_skipped"] == 3
    assert contents(OUT) == before


def test_a_folder_passed_again_costs_only_its_new_files():
    Path("in").mkdir()
    begun(series("in/0.nc", [0, 1]), "--expect", "time:100")
    series("in/1.nc", [2, 3])
    assert appended("in")["steps_added"] == 2

    # A file that is known is not opened, so nobody finds that it is no longer NetCDF.
    known = Path("in/1.nc").stat()
    Path("in/1.nc").write_bytes(bytes(known.st_size))
    os.utime("in/1.nc", ns=(known.st_atime_ns, known.st_mtime_ns))
    series("in/2.nc", [4])
    report = appended("in")
    assert (report["inputs"], report["known_inputs"]) == (1, 2)
    assert_steps(range(5))

    series("in/1.nc", [2, 3], noise(2, 2))
    not_appended("in", naming=["in/1.nc", "2000-01-03", "--on-overlap"])


def test_only_the_last_row_of_objects_is_read_and_rewritten():
    values = noise(26, 8, 8)
    files = sorted(maps("in", values, 13).iterdir())
    begun(*files[:-2], "--chunking", "time:5,lat:4,lon:4", "--expect", "time:1000")
    old = {key: data for key, data in contents(OUT / "v/c").items() if not key.startswith("4/")}
    for key in old:
        (OUT / "v/c" / key).write_bytes(b"not a chunk")

    before = contents(OUT)
    planned = appended(*files[-2:], "--dry-run")
    assert contents(OUT) == before
    said = zarrplan("append", *files[-2:], OUT)
    assert (planned["objects"], planned["rewritten_objects"]) == (8 + 1, 4 + 1)
    assert "rewriting 5 of them" in said.stderr
    for key, data in old.items():
        assert (OUT / "v/c" / key).read_bytes() == b"not a chunk"
        (OUT / "v/c" / key).write_bytes(data)
    np.testing.assert_array_equal(open_store(OUT).v, values)


@pytest.mark.parametrize(("choice", "kept"), [("first", 200), ("last", -1)])
def test_a_step_with_other_values_follows_on_overlap(choice, kept):
    begun(series("a.nc", [0, 1, 2]))
    series("b.nc", [1, 2, 3], np.array([[100, 101], [-1, 201], [300, 301]], "f4"))
    not_appended("b.nc", naming=["b.nc", "2000-01-03", "`v`", "--on-overlap first", "--on-overlap last"])
    appended("b.nc", "--on-overlap", choice)
    np.testing.assert_array_equal(open_store(OUT).v[:, 0], [0, 100, kept, 300])


def test_a_value_that_replaces_a_missing_one_is_an_overlap_too():
    begun(series("a.nc", [0], np.array([[np.nan, 1]], "f4")))
    not_appended(series("b.nc", [0]), naming=["--on-overlap"])


def test_each_file_has_its_own_epoch_and_so_have_its_bounds():
    def month(path, epoch, length):
        time = {"units": f"days since {epoch}", "calendar": "noleap", "bounds": "bounds"}
        more = {"bounds": ("time ends", [[0.0, length]])}
        return series(path, [length / 2], noise(1, 2), time=time, more=more)

    begun(month("a.nc", "2000-01-01", 31))
    appended(month("b.nc", "2000-02-01", 28))
    appended(month("c.nc", "2000-03-01", 31), month("d.nc", "2000-04-01", 30))
    store = open_store(OUT, decode_times=False)
    np.testing.assert_array_equal(store.time, [15.5, 45, 74.5, 105])
    np.testing.assert_array_equal(store.bounds, [[0, 31], [31, 59], [59, 90], [90, 120]])


def test_an_instant_that_whole_days_cannot_hold_is_refused():
    begun(series("a.nc", [0, 1]))
    hours = {"units": "hours since 2000-01-03"}
    not_appended(series("b.nc", [6], time=hours), naming=["b.nc", "2000-01-03 06:00", "days since"])
    not_appended(series("c.nc", [2.25]), naming=["c.nc", "2000-01-03 06:00"])
    appended(series("d.nc", [0, 24], time=hours))
    np.testing.assert_array_equal(stored("time")[:], [0, 1, 2, 3])


@pytest.mark.parametrize(
    ("other", "naming"),
    [
        ({"x": [1.0, 2.0]}, ["`x`", "[1.0, 2.0]", "[0.0, 1.0]"]),
        ({"x": [1.0, 0.0]}, ["`x`", "reorder"]),
        ({"values": noise(1, 1)}, ["`x`"]),
        ({"attrs": {"units": "degC"}}, ["`v`", "degC", "K"]),
        ({"time": DAYS | {"calendar": "noleap"}}, ["calendar", "noleap"]),
        ({"values": noise(1, 2, dtype="f8")}, ["`v`", "float64", "--round"]),
        ({"more": {"height": ("x", [5.0, 7.0])}}, ["`height`", "--identical-dims height"]),
    ],
)
def test_a_file_that_does_not_fit_is_refused_before_any_write(other, naming):
    begun(series("a.nc", [0], attrs={"units": "K"}, more={"height": ("x", [5.0, 6.0])}))
    not_appended(series("b.nc", [1], **other), naming=["b.nc", *naming])


@pytest.mark.parametrize("flags", [["--unpack"], ["--expect", "time:100"]])
def test_a_store_made_to_grow_takes_any_packing(flags):
    begun(packed("a.nc", [0], [[271, 279]], 270, 280), *flags)
    appended(packed("b.nc", [1], [[291, 299]], 290, 300))
    np.testing.assert_allclose(open_store(OUT).v, [[271, 279], [291, 299]], atol=1e-3)


def test_a_packed_store_takes_its_own_packing_and_no_other():
    begun(packed("a.nc", [0], [[271, 279]], 270, 280))
    appended(packed("b.nc", [1], [[272, 278]], 270, 280))
    not_appended(packed("c.nc", [2], [[273, 274]], 273, 274), naming=["c.nc", "`v`", "--unpack"])
    not_appended(packed("d.nc", [2], [[291, 299]], 290, 300), "--round", naming=["d.nc", "291"])
    appended("c.nc", "--round")
    np.testing.assert_allclose(open_store(OUT).v, [[271, 279], [272, 278], [273, 274]], atol=1e-3)


@pytest.mark.parametrize("flags", [["--packing"], ["--keep-bits", 7]])
def test_a_store_that_was_rounded_on_request_rounds_new_steps_alike(flags):
    values = noise(4, 2)
    values[0] = 1, 100
    begun(series("a.nc", [0, 1], values[:2]), *flags)
    appended("a.nc", series("b.nc", [2, 3], values[2:]))
    zarrplan("convert", "a.nc", "b.nc", "whole.zarr", *flags)
    xr.testing.assert_identical(open_store(OUT), open_store("whole.zarr"))


def test_a_late_step_is_refused_with_a_cure_that_works():
    begun(series("a.nc", range(40)), series("c.nc", [41]))
    not_appended(series("b.nc", [40]), naming=["b.nc", "2000-02-10", "create-template", "write-region"])
    not_appended(series("early.nc", [-1]), naming=["early.nc", "1999-12-31"])
    shutil.move(OUT, "old.zarr")
    zarrplan("create-template", "old.zarr", OUT, "--global-start", "2000-01-01", "--global-end", "2000-02-11")
    zarrplan("write-region", "old.zarr", "b.nc", OUT)
    assert_steps(range(42))


def test_a_variable_that_arrives_later_reads_as_missing_until_then():
    def one(name, time):
        return write_netcdf(f"{name}{time}.nc", {"time": ("time", [time], DAYS), name: ("time", [time + 1.0])})

    begun(one("t", 0), one("q", 0))
    assert any("`q`" in note for note in appended(one("t", 1))["notes"])
    np.testing.assert_array_equal(open_store(OUT).q, [1, np.nan])
    assert appended(one("q", 1))["steps_written"] == 1
    np.testing.assert_array_equal(open_store(OUT).q, [1, 2])
    not_appended(one("other", 2), naming=["`other`"])


def test_integers_with_no_fill_are_never_made_up():
    begun(series("a.nc", [0], more={"count": ("time", np.array([3], "i2"))}))
    not_appended(series("b.nc", [1]), naming=["`count`", "fill"])


def test_text_groups_and_steps_that_are_not_the_first_axis():
    def file(path, times, word):
        letters = np.array([list(word)] * len(times), "S1")
        more = {
            "word": ("time", [word] * len(times)),
            "letters": (("time", f"string{len(word)}"), letters),
            "inner/w": ("x time", np.add.outer([0.0, 0.5], times)),
        }
        return series(path, times, more=more)

    begun(file("a.nc", [0, 1, 2], "three"), "--chunking", "time:2")
    appended("a.nc", file("b.nc", [3, 4], "two"))
    store = open_store(OUT)
    assert list(store.word.values) == ["three"] * 3 + ["two"] * 2
    assert list(store.letters.values) == [b"three"] * 3 + [b"two"] * 2
    np.testing.assert_array_equal(stored("inner/w")[:], np.add.outer([0.0, 0.5], range(5)))
    not_appended(file("c.nc", [4], "owt"), naming=["different values"])
    not_appended(file("d.nc", [5], "longer"), naming=["`letters`"])


def test_files_whose_time_is_a_scalar():
    def file(time):
        attrs = {"coordinates": "time"}
        return write_netcdf(
            f"{time}.nc", {"time": ((), float(time), DAYS), "v": ("x", 100.0 * time + np.arange(2), attrs)}
        )

    begun(file(0), "--concat-dim", "time")
    appended(file(1))
    appended(file(2), file(3), file(4))
    assert_steps(range(5))


def test_other_dimensions_can_grow():
    def member(number):
        return write_netcdf(f"m{number}.nc", {"member": ("member", [number]), "v": ("member x", [[number, 0.5]])})

    begun(member(1))
    not_appended(member(2), naming=["--append-dim", "member"])
    appended(member(2), "--append-dim", "member")
    np.testing.assert_array_equal(open_store(OUT).v[:, 0], [1, 2])


def test_records_with_no_coordinate_follow_in_argument_order_and_only_once():
    files = [write_netcdf(f"{at}.nc", {"v": ("obs", [float(at)] * 2)}) for at in (7, 9, 8)]
    begun(files[0])
    for _ in range(2):
        appended(*files[1:], "--append-dim", "obs")
    np.testing.assert_array_equal(open_store(OUT).v, [7, 7, 9, 9, 8, 8])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("consolidated", [True, False])
@pytest.mark.parametrize("zarr_format", [2, 3])
def test_stores_that_xarray_wrote(zarr_format, consolidated):
    def file(path, times, low):
        attrs = {"scale_factor": np.float32(0.01), "add_offset": np.float32(low), "_FillValue": np.int16(-1)}
        more = {
            "p": ("time x", np.array([[time * 37, -1] for time in times], "i2"), attrs),
            "count": ("time", np.zeros(len(times), "i4")),
            "kind": ("strlen", np.array(list("sea ice"), "S1")),
            "spherical": ("string1", np.array(["T"], "S1")),
            "expver": ("time", [f"000{low % 7}"] * len(times)),
        }
        time = {"units": f"hours since 2000-01-0{times[0] + 1}"}
        return series(path, 24 * np.arange(len(times)), noise(len(times), 2, seed=low), time=time, more=more)

    files = [file("a.nc", [0, 1, 2], 270), file("b.nc", [3, 4], 280), file("c.nc", [5, 6], 290)]
    first = xr.load_dataset(files[0]).drop_encoding().assign_attrs(undefined=np.nan)
    first["expver"] = first.expver.astype("U4")
    encoding = {"v": {"chunks": (2, 1)} | ({"shards": (4, 2)} if zarr_format == 3 else {"dtype": ">f4"})}
    first.to_zarr(OUT, zarr_format=zarr_format, consolidated=consolidated, encoding=encoding)
    appended(*files[:2])
    xr.load_dataset(files[2]).drop_encoding().to_zarr(OUT, append_dim="time", consolidated=consolidated)
    assert appended(*files, "--recheck")["objects"] == 0

    expected = xr.concat([xr.load_dataset(path) for path in files], "time", data_vars="minimal")
    for options in ({"consolidated": consolidated}, {"consolidated": False}):
        actual = xr.load_dataset(OUT, engine="zarr", **options)
        xr.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_stale_consolidated_metadata_is_refused_and_not_obeyed():
    xr.load_dataset(series("a.nc", [0, 1])).to_zarr(OUT, zarr_format=2)
    stale = (OUT / ".zmetadata").read_bytes()
    xr.load_dataset(series("b.nc", [2])).to_zarr(OUT, append_dim="time")
    (OUT / ".zmetadata").write_bytes(stale)
    not_appended(series("c.nc", [3]), naming=["consolidate_metadata"])
    zarr.consolidate_metadata(OUT)
    appended("c.nc")
    assert_steps(range(4))


def test_what_is_no_store_is_left_alone():
    series("a.nc", [0])
    refused("append", "a.nc", OUT, naming=["out.zarr", "convert"])
    refused("append", "a.nc", series("b.nc", [1]), naming=["b.nc"])
    assert not OUT.exists()
    begun("a.nc")
    not_appended(OUT, naming=["holds the input"])
    zarrplan("append", "b.nc", OUT, "--unpack", code=2)
