"""Files join by their coordinates, and what cannot be right is refused before the first write."""

import itertools
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from conftest import open_store, write_netcdf, zarrplan, zarrplan_json

from .samples import DAYS, OUT, assert_same_bits, converted, noise, not_converted, series, stored


@pytest.mark.parametrize("levels", [[200, 500, 850, 1000], [1000, 850, 500, 200]], ids=["rising", "falling"])
def test_files_split_by_time_level_and_variable_at_once(levels):
    fields = {"t": noise(6, 4, 3, seed=1), "q": noise(6, 4, 3, seed=2)}
    pieces = list(itertools.product(fields, [slice(0, 1), slice(1, 4), slice(4, 6)], [slice(0, 2), slice(2, 4)]))
    for number, (name, steps, layers) in zip(np.random.default_rng(0).permutation(12), pieces, strict=True):
        variables = {
            "time": ("time", np.arange(6)[steps] - steps.start, {"units": f"days since 2000-01-{steps.start + 1}"}),
            "level": ("level", levels[layers], {"units": "hPa"}),
            "x": ("x", [0, 1, 2]),
            name: ("time level x", fields[name][steps, layers]),
        }
        write_netcdf(f"{number}.nc", variables)
    actual = converted("*.nc", "--chunking", "time:4,level:3")
    assert (actual.time.dt.day.values.tolist(), actual.level.values.tolist()) == ([1, 2, 3, 4, 5, 6], levels)
    for name, values in fields.items():
        assert_same_bits(actual[name], values)


@pytest.mark.parametrize("zarr_format", [3, 2])
@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_steps_for_which_a_variable_has_no_file_read_as_missing(dtype, zarr_format):
    series("a.nc", [0, 1], more={"w": ("time", np.array([0, 8], dtype))})
    series("b.nc", [2, 3, 4])
    actual = converted("a.nc", "b.nc", "--chunking", "time:3", "--zarr-format", zarr_format)
    np.testing.assert_array_equal(actual.w, [0, 8, np.nan, np.nan, np.nan])


def test_a_dimension_with_no_coordinate_joins_in_argument_order():
    write_netcdf("a.nc", {"v": ("row", [1, 2])})
    write_netcdf("b.nc", {"v": ("row", [3])})
    assert converted("b.nc", "a.nc", "--concat-dim", "row").v.values.tolist() == [3, 1, 2]


def test_a_new_dimension_is_created():
    series("a.nc", [0], [[1, 2]])
    series("b.nc", [0], [[3, 4]])
    actual = converted("b.nc", "a.nc", "--concat-dim", "member")
    assert (actual.v.dims, actual.v.values.tolist()) == (("member", "time", "x"), [[[3, 4]], [[1, 2]]])


@pytest.fixture
def moving_ice():
    for day in range(2):
        series(f"{day}.nc", [2 * day, 2 * day + 1], more={"land": ("x", [1, 0]), "ice": ("x", [0, day])})
    return ["1.nc", "0.nc"]


def test_a_static_variable_that_differs_gains_the_joined_dimension(moving_ice):
    assert "ice" in zarrplan("convert", *moving_ice, OUT).stderr
    actual = open_store(OUT)
    assert (actual.land.dims, actual.ice.dims) == (("x",), ("time", "x"))
    assert actual.ice.values.tolist() == [[0, 0], [0, 0], [0, 1], [0, 1]]


def test_identical_dims_takes_the_first_files(moving_ice):
    assert converted(*sorted(moving_ice), "--identical-dims", "ice").ice.values.tolist() == [0, 0]


def test_large_static_variables_that_differ_in_one_cell():
    mask = noise(300, 400)
    for day in range(2):
        mask[150, 200] = day
        series(f"{day}.nc", [day], more={"mask": ("j i", mask)})
    assert converted("0.nc", "1.nc").mask[:, 150, 200].values.tolist() == [0, 1]


def test_descriptions_come_from_the_earliest_file_and_aliases_of_units_agree():
    for name, day, units in [("a", 1, "kelvin"), ("b", 0, "K")]:
        variables = {"time": ("time", [day], DAYS), "v": ("time", [1.0], {"units": units, "comment": name})}
        write_netcdf(f"{name}.nc", variables, attrs={"history": name})
    actual = converted("a.nc", "b.nc")
    assert (actual.attrs, actual.v.attrs) == ({"history": "b"}, {"units": "K", "comment": "b"})


def test_longer_strings_in_a_later_file_stay_whole():
    for day, word in enumerate(["abc", "abcdef"]):
        letters = np.frombuffer(word.encode(), "S1")[None]
        series(f"{day}.nc", [day], more={"text": ("time", [word]), "chars": ("time letters", letters)})
    actual = converted("0.nc", "1.nc")
    assert (actual.text.values.tolist(), actual.chars.values.tolist()) == (["abc", "abcdef"], [b"abc", b"abcdef"])


def test_formats_chunks_and_filters_may_differ_between_files():
    values = noise(9, 7)
    series("a.nc", range(3), values[:3], format="NETCDF3_CLASSIC", unlimited=["time"])
    series("b.nc", range(3, 6), values[3:6], storage={"v": {"chunksizes": (2, 4), "zlib": True}})
    series("c.nc", range(6, 9), values[6:].astype(">f4"), storage={"v": {"contiguous": True, "endian": "big"}})
    converted("*.nc", "--chunking", "time:4,x:3")
    assert_same_bits(stored("v")[:], values)


@pytest.mark.parametrize("lat", [[1.0, 2.0], [1.0, 0.0], [0.0, 1.0, 2.0]], ids=["shifted", "flipped", "longer"])
def test_another_grid_is_refused(lat):
    for day, values in enumerate([[0.0, 1.0], lat]):
        variables = {"time": ("time", [day], DAYS), "lat": ("lat", values), "v": ("time lat", noise(1, len(values)))}
        write_netcdf(f"day{day}.nc", variables)
    not_converted("day0.nc", "day1.nc", naming=["day0.nc", "day1.nc", "lat"])


def test_other_units_are_refused():
    series("a.nc", [0], attrs={"units": "kelvin"})
    series("b.nc", [1], attrs={"units": "degC"})
    not_converted("a.nc", "b.nc", naming=["a.nc", "b.nc", "`v`", "kelvin", "degC"])


def test_swapped_dimensions_are_refused():
    for day, dims in enumerate(["time y x", "time x y"]):
        write_netcdf(f"day{day}.nc", {"time": ("time", [day], DAYS), "v": (dims, noise(1, 2, 2))})
    not_converted("day0.nc", "day1.nc", naming=["day0.nc", "day1.nc", "`v`"])


def test_a_second_download_of_the_same_file_is_refused():
    shutil.copy(series("a.nc", [0, 1]), "a (1).nc")
    not_converted("a.nc", "a (1).nc", naming=["a.nc", "a (1).nc"])


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("unlimited", [[], ["time"]], ids=["fixed", "records"])
def test_a_cut_off_download_is_refused(format, unlimited):
    series("a.nc", [0], noise(1, 5000))
    cut = series("cut.nc", range(1, 21), noise(20, 5000), format=format, unlimited=unlimited)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 9 // 10])
    not_converted("a.nc", cut, naming=["cut.nc", "cut off"])


@pytest.mark.parametrize(
    ("kind", "start"),
    [
        ("HTML", b"<!DOCTYPE html>\n<html><body>401 Unauthorized</body></html>"),
        ("GRIB", b"GRIB\0\0\0\2" + bytes(200)),
        ("TIFF", b"II*\0" + bytes(200)),
        ("empty", b""),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_another_kind_of_file_is_refused_by_name(kind, start):
    Path("b.nc").write_bytes(start)
    not_converted(series("a.nc", [0]), "b.nc", naming=["b.nc", kind])


def test_a_zip_is_refused_by_name():
    with zipfile.ZipFile("b.nc", "w") as archive:
        archive.write(series("a.nc", [0]))
    not_converted("b.nc", naming=["b.nc", "zip"])


def test_a_failed_download_in_a_folder_is_not_passed_over():
    Path("archive").mkdir()
    series("archive/a.nc", [0])
    Path("archive/b.nc").write_text("<html><body>503</body></html>")
    not_converted("archive", naming=["b.nc", "HTML"])


def test_variables_on_staggered_grids_are_refused():
    for name, k in ("a", [0.0, 1.0]), ("b", [0.5, 1.5]):
        write_netcdf(f"{name}.nc", {"k": ("k", np.array(k)), name: ("k", noise(2))})
    not_converted("a.nc", "b.nc", naming=["a.nc", "b.nc", "`k`"])


def test_a_mistyped_concat_dim_does_not_become_a_dimension():
    series("a.nc", [0]), series("b.nc", [1])
    not_converted("a.nc", "b.nc", "--concat-dim", "tme", naming=["`tme`", "`time`"])


def test_naming_time_does_not_excuse_repeated_steps():
    series("a.nc", [0]), series("b.nc", [0])
    not_converted("a.nc", "b.nc", "--concat-dim", "time", naming=["a.nc", "b.nc", "--on-overlap"])


def overlapping(values, second):
    """Two files that share the middle of `v`. They hold other variables too, so neither merely repeats the other."""
    steps, layouts = len(values) * 2 // 3, [(1, 50), (7, 9)]
    for name, part, start, chunks in zip("ab", (values, second), (0, len(values) - steps), layouts, strict=True):
        more = {name: ("x", np.zeros(values.shape[1]))}
        storage = {"v": {"chunksizes": np.minimum(np.multiply(chunks, 1 + len(values) // 99), steps).tolist()}}
        series(f"{name}.nc", range(start, start + steps), part[start : start + steps], more=more, storage=storage)


@pytest.mark.parametrize(("first", "second"), [("f4", "f4"), ("i2", "f8"), ("U8", "U8")])
def test_what_two_files_share_of_a_variable_must_agree(first, second):
    values = np.arange(90 * 50).reshape(90, 50)
    for cell in [(30, 0), (44, 17), (59, 49)]:
        other = values.copy()
        other[cell] += 1
        overlapping(values.astype(first), other.astype(second))
        not_converted("a.nc", "b.nc", naming=["a.nc", "b.nc", "`v`"])
    other = values.copy()
    other[[40, 41]] = other[[41, 40]]
    overlapping(values.astype(first), other.astype(second))
    not_converted("a.nc", "b.nc", naming=["a.nc", "b.nc", "`v`"])
    overlapping(values.astype(first), values.astype(second))
    assert converted("a.nc", "b.nc").v.values.tolist() == values.astype(second).tolist()


def test_comparing_what_files_share_stays_within_the_memory_limit():
    values = noise(3000, 8000)
    overlapping(values, values)
    assert zarrplan_json("convert", "a.nc", "b.nc", OUT, "--memory", "96MiB")["peak_memory_bytes"] <= 96 << 20
    assert_same_bits(stored("v"), values)


def test_joining_a_long_series_stays_within_the_memory_limit():
    times = np.arange(1_500_000, dtype="f8")
    for name, part in zip("cab", np.split(times, 3), strict=True):
        write_netcdf(f"{name}.nc", {"time": ("time", part, {"units": "seconds since 2000-01-01"})})
    assert zarrplan_json("convert", "a.nc", "b.nc", "c.nc", OUT, "--memory", "96MiB")["peak_memory_bytes"] <= 96 << 20
    assert_same_bits(stored("time"), times)


@pytest.mark.parametrize("seed", range(8))
def test_steps_in_any_order_and_with_repeats_are_sorted(seed):
    random, keep = np.random.default_rng(seed), ["first", "last"][seed % 2]
    files = [random.integers(start, 40, 25) for start in (1, 2, 3)]
    expected = {}
    for start, times in enumerate(files):
        times[random.integers(25)] = start
        values = 100.0 * start + np.arange(25)
        series(f"{start}.nc", times, np.stack([values, values], axis=1))
        for time, value in zip(times.tolist(), values, strict=True):
            expected[time] = value if keep == "last" else expected.get(time, value)
    zarrplan("convert", "2.nc", "0.nc", "1.nc", OUT, "--on-overlap", keep)
    assert list(zip(stored("time"), stored("v")[:, 0], strict=True)) == sorted(expected.items())
