"""Files are ordered by their decoded times, and every instant survives, in every CF calendar."""

import cftime
import numpy as np
import pytest

from conftest import open_store, write_netcdf, zarrplan

from .samples import DAYS, OUT, assert_same_bits, converted, noise, not_converted, series, stored

CALENDARS = ["standard", "proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
RAW = {"decode_times": False}


def dates(name="time"):
    """The stored instants as cftime reads them. Bounds inherit from `time`."""
    attrs = dict(stored("time").attrs) | dict(stored(name).attrs)
    return cftime.num2date(stored(name)[:], attrs["units"], attrs.get("calendar", "standard")).tolist()


def test_order_comes_from_times_and_agreeing_units_are_untouched():
    time = {"units": "days since 1850-1-1", "calendar": "noleap"}
    for name, day in [("a", 10.5), ("b", 0.1), ("c", 2.25)]:
        series(f"{name}.nc", np.float32([day]), time=time)
    actual = converted("a.nc", "b.nc", "c.nc", **RAW)
    assert_same_bits(actual.time, np.float32([0.1, 2.25, 10.5]))
    assert actual.time.attrs == time
    np.testing.assert_allclose(actual.v[:, 0], [10, 225, 1050])


def test_each_file_has_its_own_epoch_and_so_have_its_bounds():
    for month in (1, 2, 3):
        time = {"units": f"days since 2001-{month:02}-01", "bounds": "time_bnds"}
        series(f"{month}.nc", [0], [[month]], time=time, more={"time_bnds": ("time nv", [[0, 0.5]])})
    actual = converted("3.nc", "1.nc", "2.nc")
    starts = np.array(["2001-01", "2001-02", "2001-03"], "M8[M]").astype("M8[h]")
    np.testing.assert_array_equal(actual.time, starts)
    np.testing.assert_array_equal(actual.time_bnds, np.stack([starts, starts + 12], axis=1))
    assert actual.v.values.tolist() == [[1], [2], [3]]
    assert stored("time").dtype == stored("time_bnds").dtype == "i8"


@pytest.mark.parametrize("calendar", CALENDARS)
@pytest.mark.parametrize("year", [100, 1582, 1900, 2000])
def test_random_epochs_and_units_match_cftime(calendar, year):
    """The years are those in which calendars part ways; 1582 holds the Gregorian reform."""
    random = np.random.default_rng([CALENDARS.index(calendar), year])
    quarters = np.sort(random.choice(4 * 400, 24, replace=False))
    expected = cftime.num2date(quarters * 6, f"hours since {year:04}-01-01", calendar)
    for name, steps in zip(random.permutation(8), np.split(np.arange(24), 8), strict=True):
        unit = random.choice(["days", "hours", "minutes", "seconds"])
        epoch = f"{random.integers(1, 2200):04}-{random.integers(1, 10)}-{random.integers(1, 29)} 06:00:00"
        time = {"units": f"{unit} since {epoch}", "calendar": calendar}
        counts = np.float64(cftime.date2num(expected[steps], **time))
        series(f"{name}.nc", counts, steps[:, None], time=time)
    zarrplan("convert", "*.nc", OUT)
    assert dates() == expected.tolist()
    assert stored("v")[:, 0].tolist() == list(range(24))


@pytest.mark.parametrize(
    ("seconds", "unit"),
    [(86400, "days"), (3600, "hours"), (60, "minutes"), (1, "seconds"), (0.5, "milliseconds"), (2e-6, "microseconds")],
)
def test_times_are_stored_in_the_coarsest_exact_unit(seconds, unit):
    series("a.nc", [0])
    series("b.nc", np.float64([seconds]), time={"units": "seconds since 2000-01-02"})
    actual = converted("a.nc", "b.nc")
    assert stored("time").attrs["units"].split()[0] == unit
    assert np.diff(actual.time) == np.timedelta64(round((86400 + seconds) * 1e6), "us")


@pytest.mark.parametrize(
    "epoch",
    ["2000-1-2", "2000-01-02T00:00:00Z", "2000-01-02 00:00:0.0", "2000-01-02 06:00 +06:00", "2000-1-2 0:0:0 UTC"],
)
def test_ways_of_writing_an_epoch(epoch):
    series("a.nc", [0])
    series("b.nc", [24], time={"units": f"hours since {epoch}"})
    assert converted("a.nc", "b.nc").time.dt.strftime("%d %H").values.tolist() == ["01 00", "03 00"]


@pytest.mark.parametrize(
    "names", [("standard", "gregorian"), ("noleap", "365_day"), ("all_leap", "366_day"), ("Gregorian", None)]
)
def test_aliases_of_a_calendar_join(names):
    for day, name in enumerate(names):
        series(f"{day}.nc", [day], time=DAYS | ({"calendar": name} if name else {}))
    assert converted("0.nc", "1.nc").time.dt.day.values.tolist() == [1, 2]


def test_another_calendar_is_refused():
    series("a.nc", [0], time=DAYS | {"calendar": "noleap"})
    series("b.nc", [1], time=DAYS | {"calendar": "360_day"})
    not_converted("a.nc", "b.nc", naming=["a.nc", "b.nc", "noleap", "360_day"])


def test_a_common_and_a_leap_year_chunked_by_month():
    values = noise(731, 3)
    for year, days in [(2003, values[:365]), (2004, values[365:])]:
        time = {"units": f"days since {year}-01-01"}
        series(f"{year}.nc", range(len(days)), days, time=time, storage={"v": {"chunksizes": (31, 3), "zlib": True}})
    actual = converted("2003.nc", "2004.nc", "--chunking", "time:31")
    np.testing.assert_array_equal(actual.time, np.arange("2003", "2005", dtype="M8[D]"))
    assert_same_bits(actual.v, values)


def test_a_packed_time_variable():
    series("a.nc", np.int16([0, 1]), time=DAYS | {"scale_factor": 0.5, "add_offset": 10.0})
    series("b.nc", np.int16([0, 1]), time=DAYS | {"scale_factor": 0.25, "add_offset": 2.0})
    days = converted("a.nc", "b.nc").time.dt.strftime("%d %H")
    assert days.values.tolist() == ["03 00", "03 06", "11 00", "11 12"]


@pytest.mark.parametrize(("keep", "expected"), [("first", [1, 2, 4]), ("last", [1, 3, 4])])
def test_overlapping_files_are_refused_until_told_which_to_keep(keep, expected):
    series("early.nc", [0, 1], [[1], [2]])
    series("late.nc", [1, 2], [[3], [4]])
    not_converted("late.nc", "early.nc", naming=["early.nc", "late.nc", "2000-01-02", "--on-overlap"])
    actual = converted("late.nc", "early.nc", "--on-overlap", keep, **RAW)
    assert (actual.time.values.tolist(), actual.v[:, 0].values.tolist()) == ([0, 1, 2], expected)


def test_instants_compare_within_the_precision_of_their_type():
    series("a.nc", np.float32([0, 100 + 1 / 24]))
    series("b.nc", [2401, 2402], time={"units": "hours since 2000-01-01"})
    not_converted("a.nc", "b.nc", naming=["a.nc", "b.nc", "--on-overlap"])


def test_files_whose_steps_interleave():
    series("midnight.nc", [0, 2, 4])
    series("noon.nc", [1, 3, 5])
    assert converted("midnight.nc", "noon.nc").v[:, 0].values.tolist() == [0, 100, 200, 300, 400, 500]


@pytest.mark.parametrize(
    "times", [[2, 2], [2, -1], [2, np.nan], [2, 9.969209968386869e36]], ids=["repeated", "fill", "nan", "unwritten"]
)
def test_unusable_steps_are_refused(times):
    series("good.nc", [0.0, 1.0])
    series("bad.nc", np.float64(times), noise(2, 2), time=DAYS | ({"_FillValue": -1.0} if -1 in times else {}))
    not_converted("good.nc", "bad.nc", naming=["bad.nc", "time"])


def test_a_time_variable_orders_a_dimension_with_no_coordinate():
    for name, hour in [("a", 6), ("b", 0)]:
        xtime = ("Time", [hour * 60.0], {"units": "minutes since 2020-05-01"})
        write_netcdf(f"{name}.nc", {"XTIME": xtime, "T2": ("Time x", [[hour, hour]])}, unlimited=["Time"])
    assert converted("a.nc", "b.nc").T2.values.tolist() == [[0, 0], [6, 6]]


def test_being_unlimited_does_not_select_a_dimension():
    for name, value in [("a", 1.0), ("b", 2.0)]:
        write_netcdf(f"{name}.nc", {"v": ("row", [value])}, unlimited=["row"])
    not_converted("a.nc", "b.nc", naming=["--concat-dim"])


def test_a_gap_gets_a_note():
    series("a.nc", [0, 1, 2])
    series("b.nc", [10, 11, 12])
    assert "gap" in zarrplan("convert", "a.nc", "b.nc", OUT).stderr
    assert open_store(OUT, **RAW).time.values.tolist() == [0, 1, 2, 10, 11, 12]
