"""One file keeps its types, bits, masks and attributes, and nothing in it is dropped silently."""

from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import xarray as xr

from conftest import open_store, refused, strict_json, write_netcdf, zarrplan

from .samples import (
    OUT,
    assert_same_as_source,
    assert_same_bits,
    converted,
    damage_chunk,
    is_published,
    noise,
    not_converted,
    series,
    stored,
)

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


@pytest.fixture(params=[3, 2], ids=["v3", "v2"])
def zarr_format(request):
    return f"--zarr-format={request.param}"


def extremes(dtype):
    if np.dtype(dtype).kind == "f":
        limits = np.finfo(dtype)
        return np.array([limits.min, limits.max, limits.smallest_subnormal, -0.0, np.nan, np.inf], dtype)
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 2, 3], dtype)


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF4_CLASSIC", *CLASSIC])
def test_every_type_keeps_its_bits(format, zarr_format):
    types = ["i1", "i2", "i4", "f4", "f8"]
    if format in ("NETCDF4", "NETCDF3_64BIT_DATA"):
        types += ["u1", "u2", "u4", "i8", "u8"]
    source = write_netcdf("a.nc", {name: ("x", extremes(name)) for name in types}, format=format)
    assert_same_as_source(source, zarr_format)


def test_big_endian_chunks(zarr_format):
    storage = {"v": {"endian": "big", "zlib": True, "chunksizes": (2, 3)}}
    assert_same_as_source(series("a.nc", range(5), noise(5, 7, dtype=">f8"), storage=storage), zarr_format)


@pytest.mark.parametrize("fill", [-9999.9, 1e37, np.nan, 0])
def test_exactly_the_filled_cells_are_masked(fill, zarr_format):
    fill = np.float32(fill)
    values = noise(4, 3)
    values[0, 1] = values[2:] = fill
    values[1, 1] = np.nextafter(np.nan_to_num(fill), np.float32(np.inf))
    source = series("a.nc", range(4), values, {"_FillValue": fill})
    masked = assert_same_as_source(source, zarr_format, "--chunking", "time:2").v.isnull()
    assert masked.values.tolist() == [[False, True, False], [False] * 3, [True] * 3, [True] * 3]


def test_missing_value_alone_masks(zarr_format):
    source = series("a.nc", [0], np.float32([[1e20, 5]]), {"missing_value": np.float32(1e20)})
    np.testing.assert_array_equal(assert_same_as_source(source, zarr_format).v, [[np.nan, 5]])


def test_unsigned_bytes(zarr_format):
    attrs = {"_Unsigned": "true", "_FillValue": np.int8(-1)}
    source = series("a.nc", [0], np.int8([[-56, -1, 7]]), attrs, format="NETCDF3_CLASSIC")
    np.testing.assert_array_equal(assert_same_as_source(source, zarr_format).v, [[200, np.nan, 7]])


def test_a_fill_that_the_type_cannot_hold_masks_nothing(zarr_format):
    values = np.int16([[0, -1, 32767, -32768]])
    with h5py.File(series("a.nc", [0], values), "a") as file:
        file["v"].attrs["_FillValue"] = np.float32([1e37])
    assert "_FillValue" in zarrplan("convert", "a.nc", OUT, zarr_format).stderr
    assert_same_bits(open_store(OUT).v, values)


def test_attributes_are_kept_as_strict_json(zarr_format):
    plain = {"text": "NaN", "quoted": 'a "b"\\\n°C', "large": 2**62 + 1, "list": [1.5, 2.5], "words": ["a", "bc"]}
    attrs = plain | {"nan": np.nan, "mixed": [1, np.nan], "infinite": -np.inf, "single": np.float32(0.1)}
    actual = converted(series("a.nc", [0], attrs=attrs), zarr_format).v.attrs
    documents = [*OUT.rglob("zarr.json"), *OUT.rglob(".z[agm]*")]
    assert len([strict_json(path.read_text()) for path in documents]) >= 4
    assert {name: actual[name] for name in plain} == plain
    assert actual["single"] == float(np.float32(0.1))
    np.testing.assert_array_equal(np.float64([actual["nan"], *actual["mixed"]]), [np.nan, 1, np.nan])
    assert float(actual["infinite"]) == -np.inf


def test_a_whole_scale_factor_stays_a_float(zarr_format):
    attrs = {"scale_factor": 2.0, "_FillValue": np.int16(-1)}
    source = series("a.nc", [0], np.int16([[3, -1]]), attrs, format="NETCDF3_CLASSIC")
    np.testing.assert_array_equal(assert_same_as_source(source, zarr_format).v, [[6, np.nan]])
    assert repr(stored("v").attrs["scale_factor"]) == "2.0"


@pytest.mark.parametrize("format", CLASSIC)
@pytest.mark.parametrize("lone", [False, True], ids=["padded", "lone"])
def test_classic_records_of_three_shorts(format, lone):
    variables = {"a": ("record x", noise(5, 3, dtype="i2"))}
    if not lone:
        variables["b"] = ("record", noise(5))
    assert_same_as_source(write_netcdf("a.nc", variables, format=format, unlimited=["record"]))


@pytest.mark.parametrize("deflate", [True, False])
def test_checksums_are_checked(deflate):
    storage = {"v": {"fletcher32": True, "shuffle": True, "zlib": deflate, "chunksizes": (2, 50)}}
    source = series("a.nc", range(8), noise(8, 50, dtype="f8"), storage=storage)
    assert_same_as_source(source)
    damage_chunk(source, "v", (4, 0))
    refused("convert", source, "damaged.zarr", naming=["a.nc", "chunk"])
    assert not is_published(Path("damaged.zarr"))


@pytest.mark.parametrize(
    "filters",
    [
        {"compression": "lzf", "shuffle": True},
        {"compression": "szip"},
        {"compression": "gzip", "fletcher32": True},
        {"scaleoffset": 0},
        dict(hdf5plugin.Zstd()),
        dict(hdf5plugin.Blosc("lz4")),
    ],
    ids=["lzf", "szip", "gzip", "scale-offset", "zstd", "blosc"],
)
def test_plain_hdf5_with_each_filter(filters):
    hdf5plugin.register(force=True)  # or h5py finds the plugins that netCDF4 ships for its own HDF5
    values = noise(30, 50, dtype="i4")
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("v", data=values, chunks=(8, 32), **filters)
    assert_same_bits(converted("a.h5").v, values)


def test_text_scalars_and_empty_variables(zarr_format):
    variables = {
        "name": ("station", ["Tromsø", "", "a rather longer name"]),
        "code": ("station letters", np.frombuffer(b"abc\0de\0\0fghi", "S1").reshape(3, 4)),
        "height": ("", 2.0),
        "label": ("", "one"),
        "empty": ("record station", np.zeros((0, 3), "f4")),
    }
    actual = converted(write_netcdf("a.nc", variables, unlimited=["record"]), zarr_format)
    assert actual["name"].values.tolist() == ["Tromsø", "", "a rather longer name"]
    assert actual.code.values.tolist() == [b"abc", b"de", b"fghi"]
    assert (actual.height.item(), actual.label.item(), actual["empty"].shape) == (2.0, "one", (0, 3))


def test_unwritten_values_read_as_they_do_in_netcdf(zarr_format):
    with netCDF4.Dataset(series("a.nc", range(6), unlimited=["time"]), "a") as file:
        file.createVariable("never", "f4", ("time", "x"), fill_value=-5)
        file.createVariable("never_and_no_fill", "i2", ("x",))
        file.createVariable("short", "f4", ("time", "x"), chunksizes=(2, 2))[:3] = noise(3, 2)
    assert assert_same_as_source("a.nc", zarr_format).never.isnull().all()


def test_groups(zarr_format):
    variables = {"x": ("x", [1, 2, 3]), "a/v": ("x", noise(3)), "a/deep/v": ("x y", noise(3, 2)), "b/w": ("", 1.0)}
    with netCDF4.Dataset(write_netcdf("a.nc", variables), "a") as file:
        file.createGroup("bare").title = "attributes alone"
    zarrplan("convert", "a.nc", OUT, zarr_format)
    with xr.open_datatree("a.nc") as expected, xr.open_datatree(OUT, engine="zarr") as actual:
        xr.testing.assert_identical(actual.load(), expected.load())


def test_one_group_becomes_the_root():
    source = write_netcdf("a.nc", {"x": ("x", [1, 2, 3]), "a/v": ("x", noise(3)), "b/w": ("x", noise(3))})
    actual = converted(source, "--group", "a")
    assert list(actual.data_vars) == ["v"]
    assert_same_bits(actual.v, noise(3))
    assert actual.x.values.tolist() == [1, 2, 3]


def test_enums_keep_their_labels_and_compounds_become_fields(zarr_format):
    winds = np.array([(1.5, 90), (2.5, 270)], np.dtype([("speed", "f4"), ("direction", "i2")], align=True))
    with netCDF4.Dataset(series("a.nc", [0]), "a") as file:
        sky = file.createEnumType("u1", "sky_t", {"clear": 0, "cloudy": 3})
        file.createVariable("sky", sky, ("x",))[:] = np.uint8([3, 0])
        file.createVariable("wind", file.createCompoundType(winds.dtype, "wind_t"), ("x",))[:] = winds
    actual = converted("a.nc", zarr_format)
    labels = dict(zip(actual.sky.flag_values, actual.sky.flag_meanings.split(), strict=True))
    assert [labels[code] for code in actual.sky.values] == ["cloudy", "clear"]
    for field in winds.dtype.names:
        assert_same_bits(actual[f"wind.{field}"], winds[field])


def test_a_ragged_variable_stops_the_run_until_it_is_dropped():
    with netCDF4.Dataset(series("a.nc", [0]), "a") as file:
        file.createVariable("casts", file.createVLType("i4", "cast_t"), ("x",))[0] = np.int32([1, 2])
    not_converted("a.nc", naming=["casts", "--drop-variables"])
    assert list(converted("a.nc", "--drop-variables", "casts").data_vars) == ["v"]


def test_chosen_variables_bring_their_coordinates():
    more = {"other": ("x", noise(2)), "height": ("", 2.0)}
    source = series("a.nc", [0], attrs={"coordinates": "height"}, more=more)
    not_converted(source, "--variables", "othre", naming=["othre"])
    actual = converted(source, "--variables", "v", "--attrs", '{"title": "Mine", "version": 2}')
    assert (list(actual.data_vars), set(actual.coords)) == (["v"], {"time", "x", "height"})
    assert actual.attrs == {"title": "Mine", "version": 2}
