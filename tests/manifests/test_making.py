"""Our manifests, read by kerchunk, fsspec and VirtualiZarr."""

import base64
import json
import zlib

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import xarray as xr

from conftest import refused, write_netcdf, zarrplan

from .helpers import (
    DAYS,
    DEFLATED,
    field,
    findings,
    from_sources,
    make,
    piece,
    refs,
    through_kerchunk,
    through_virtualizarr,
    zarray,
)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "refs.json"


def is_pointed_to(out, name):
    return any(isinstance(value, list) for key, value in refs(out).items() if key.startswith(f"{name}/"))


@pytest.mark.parametrize("name", ["refs.json", "refs.json.gz", "refs.parq"])
def test_readers_get_the_values_of_the_sources(tmp_path, name):
    extra = {"mask": ("y x", field([99])[0]), "label": ("y", np.array(list("abcdefghijkl"))), "height": ((), 2.0)}
    files = [
        piece(tmp_path / f"a b {start}.nc", range(start, start + 4), extra=extra, unlimited=["time"])
        for start in (0, 4, 8)
    ]
    out = make(*reversed(files), out=tmp_path / name)
    xr.testing.assert_identical(through_kerchunk(out), from_sources(files))
    assert findings(out, "--check") == {}


@pytest.mark.parametrize("name", ["refs.json", "refs.parq"])
@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_64BIT_OFFSET"])
def test_virtualizarr_gets_the_values_of_the_sources(tmp_path, name, format):
    extra = {"height": ((), 2.0)}
    storage = None if format == "NETCDF4" else {}
    files = [piece(tmp_path / f"{n}.nc", [n, n + 1], format=format, storage=storage, extra=extra) for n in (0, 2)]
    xr.testing.assert_equal(through_virtualizarr(make(*files, out=tmp_path / name)), from_sources(files))


def test_absent_chunks_read_as_missing_from_parquet(tmp_path):
    extra = {"w": ("time y x", field([5, 6]))}
    files = [piece(tmp_path / "a.nc", [0, 1]), piece(tmp_path / "b.nc", [2, 3], extra=extra)]
    got = through_kerchunk(make(*files, out=tmp_path / "refs.parq"))
    assert got.w[:2].isnull().all()
    np.testing.assert_array_equal(got.w[2:], field([5, 6]))


def test_parquet_of_several_records(tmp_path):
    values = np.arange(100_003, dtype="i4")
    source = write_netcdf(tmp_path / "a.nc", {"v": ("n", values)}, format="NETCDF3_CLASSIC", unlimited=["n"])
    out = make(source, "--inline-threshold", 0, out=tmp_path / "refs.parq")
    assert sorted(path.name for path in (out / "v").iterdir()) == ["refs.0.parq", "refs.1.parq"]
    with xr.open_dataset(str(out), engine="kerchunk") as got:
        np.testing.assert_array_equal(got.v[99_998:], values[99_998:])
    (out / "v/refs.1.parq").unlink()
    assert "refs.1.parq" in findings(out)["missing-record"]


def test_different_packing_is_refused(tmp_path, out):
    files = [
        piece(tmp_path / f"{n}.nc", [n, n + 1], dtype="i2", attrs={"scale_factor": scale, "add_offset": offset})
        for n, scale, offset in [(0, 0.25, 275.0), (2, 0.125, 295.0)]
    ]
    refused("manifest", *files, out, naming=[*files, "`v`", "0.25", "0.125", "zarrplan convert"])
    assert not out.exists()


@pytest.mark.parametrize(
    ("second", "naming"),
    [
        ({"attrs": {"_FillValue": np.float32(-1)}}, "-1"),
        ({"dtype": "f8"}, "float64"),
        ({"chunk": 1}, "[1, 12, 30]"),
        ({"storage": {"chunksizes": (2, 12, 30)}}, "uncompressed"),
        ({"storage": {"chunksizes": (2, 12, 30), "zlib": True, "shuffle": False}}, "shuffle"),
        ({"storage": {"chunksizes": (2, 12, 30), "endian": "big", **DEFLATED}, "dtype": ">f4"}, "big-endian"),
    ],
)
def test_files_that_one_zarray_cannot_describe_are_refused(tmp_path, out, second, naming):
    files = [piece(tmp_path / "a.nc", range(4)), piece(tmp_path / "b.nc", range(4, 8), **second)]
    refused("manifest", *files, out, naming=[*files, naming, "zarrplan convert"])


def test_compression_levels_may_differ(tmp_path, out):
    stronger = {"chunksizes": (2, 12, 30), "complevel": 9, **DEFLATED}
    files = [piece(tmp_path / "a.nc", range(4)), piece(tmp_path / "b.nc", range(4, 8), storage=stronger)]
    xr.testing.assert_identical(through_kerchunk(make(*files, out=out)), from_sources(files))


def test_a_file_that_ends_in_the_middle_of_a_chunk_is_refused(tmp_path, out):
    def year(name, days):
        variables = {"time": ("time", np.array(days), DAYS), "v": ("time", np.array(days, "f4"))}
        return write_netcdf(tmp_path / name, variables, storage={"v": {"chunksizes": (31,)}})

    first, second = year("2003.nc", range(365)), year("2004.nc", range(365, 731))
    assert str(second) not in refused("manifest", second, first, out, naming=[first, "365", "31", "zarrplan convert"])


def test_the_last_file_may_end_in_the_middle_of_a_chunk(tmp_path, out):
    files = [piece(tmp_path / "a.nc", range(4)), piece(tmp_path / "b.nc", range(4, 7))]
    xr.testing.assert_identical(through_kerchunk(make(*files, out=out)), from_sources(files))
    assert refs(out)["v/3.0.0"][0] == str(files[1])


def test_a_small_variable_in_one_oversized_chunk_is_inlined(tmp_path, out):
    # netCDF-C chunks `date(time)` by 1024 when time is unlimited.
    files = [
        piece(tmp_path / f"{n}.nc", [n], chunk=1, unlimited=["time"], extra={"date": ("time", np.int32([n + 100]))})
        for n in range(3)
    ]
    xr.testing.assert_identical(through_kerchunk(make(*files, out=out)), from_sources(files))
    assert is_pointed_to(out, "v")


def test_times_on_different_epochs_give_their_dates(tmp_path, out):
    def month(number):
        attrs = {"units": f"days since 2000-{number:02}-01", "bounds": "time_bnds"}
        extra = {"time": ("time", [0.0], attrs), "time_bnds": ("time nv", [[0.0, 1.0]])}
        return piece(tmp_path / f"{9 - number}.nc", [number], chunk=1, extra=extra)

    files = [month(number) for number in (1, 2, 3)]
    got = through_kerchunk(make(*sorted(files), out=out))
    np.testing.assert_array_equal(got.time, np.array(["2000-01-01", "2000-02-01", "2000-03-01"], "M8[ns]"))
    xr.testing.assert_equal(got, from_sources(files))


@pytest.mark.parametrize("fill", [-9999.9, 1e37, np.nan])
def test_xarray_masks_exactly_the_filled_cells(tmp_path, out, fill):
    values = field([0, 1])
    values[0, 0, :2] = fill, 0
    source = piece(tmp_path / "a.nc", [0, 1], extra={"v": ("time y x", values, {"_FillValue": np.float32(fill)})})
    assert np.flatnonzero(through_kerchunk(make(source, out=out)).v.isnull()).tolist() == [0]


def test_attributes_are_strict_json(tmp_path, out):
    attrs = {"a": np.nan, "b": np.array([1, np.nan]), "c": "NaN", "scale_factor": 2.0}
    make(piece(tmp_path / "a.nc", [0, 1], dtype="i2", attrs=attrs, format="NETCDF3_CLASSIC", storage={}), out=out)
    assert '"a":"NaN","b":[1.0,"NaN"],"c":"NaN","scale_factor":2.0' in refs(out)["v/.zattrs"]
    np.testing.assert_array_equal(through_kerchunk(out).v, field([0, 1], "i2") * 2.0)


@pytest.mark.parametrize(("others", "stride"), [({"b": ("t", np.arange(4, dtype="i4"))}, 12), ({}, 6)])
def test_record_variables_are_padded_only_in_company(tmp_path, out, others, stride):
    variables = {"a": ("t n", np.arange(12, dtype="i2").reshape(4, 3))} | others
    source = write_netcdf(tmp_path / "a.nc", variables, format="NETCDF3_CLASSIC", unlimited=["t"])
    make(source, "--inline-threshold", 0, out=out)
    offsets, lengths = zip(*(refs(out)[f"a/{record}.0"][1:] for record in range(4)), strict=True)
    assert (set(np.diff(offsets)), set(lengths), zarray(out, "a")["dtype"]) == ({stride}, {6}, ">i2")
    xr.testing.assert_identical(through_kerchunk(out), xr.load_dataset(source))


def test_short_records_are_inlined_whole_however_many_variables_have_them(tmp_path, out):
    random = np.random.default_rng(0)
    variables = {f"v{at}": ("t n", random.integers(-(2**31), 2**31, (30_000, 100), "i4")) for at in range(6)}
    source = write_netcdf(tmp_path / "a.nc", variables, format="NETCDF3_64BIT_OFFSET", unlimited=["t"])
    np.testing.assert_array_equal(through_kerchunk(make(source, out=out)).v5, variables["v5"][1])
    assert zarray(out, "v5")["chunks"] == [15_000, 100]


def test_contiguous_files_of_different_lengths_are_cut_to_fit(tmp_path, out):
    spans = [range(6), range(6, 10), range(10, 14)]
    files = [piece(tmp_path / f"{span[0]}.nc", span, storage={"contiguous": True}) for span in spans]
    xr.testing.assert_identical(through_kerchunk(make(*files, out=out)), from_sources(files))
    assert zarray(out, "v")["chunks"] == [2, 12, 30]
    later = piece(tmp_path / "later.nc", range(14, 17), storage={"contiguous": True})
    longer = make(out, later, out=tmp_path / "longer.json")
    xr.testing.assert_identical(through_kerchunk(longer), from_sources([*files, later]))


@pytest.mark.parametrize("seed", range(12))
def test_tiles_are_right_or_refused(tmp_path, out, seed):
    """Files that split two dimensions, with random lengths and chunks."""
    rng = np.random.default_rng(seed)
    edges = [np.cumsum([0, *rng.choice([2, 4, 4, 6, 3], 2)]) for _ in range(2)]
    whole = rng.random((edges[0][-1], edges[1][-1], 40))
    storage = [{"contiguous": True}, {"chunksizes": (2, 2, 25), "zlib": True}, {"chunksizes": (1, 1, 40)}][seed % 3]
    for i, j in np.ndindex(2, 2):
        days, levels = np.arange(*edges[0][i : i + 2]), np.arange(*edges[1][j : j + 2])
        variables = {"time": ("time", days, DAYS), "z": ("z", levels), "v": ("time z x", whole[np.ix_(days, levels)])}
        write_netcdf(tmp_path / f"{i}{j}.nc", variables, storage={"v": storage})
    fits = seed % 3 != 1 or all(edge[1] % 2 == 0 for edge in edges)
    zarrplan("manifest", tmp_path, out, "--inline-threshold", 0, code=0 if fits else 1)
    if fits:
        np.testing.assert_array_equal(through_kerchunk(out).v, whole)
        assert is_pointed_to(out, "v")


def test_a_new_dimension_and_identical_variables(tmp_path, out):
    files = [
        write_netcdf(tmp_path / f"{n}.nc", {"v": ("y x", field([n])[0]), "area": ("y x", field([n + 5])[0])})
        for n in range(3)
    ]
    got = through_kerchunk(make(*files, "--concat-dim", "member", "--identical-dims", "area", out=out))
    np.testing.assert_array_equal(got.v, field(range(3)))
    np.testing.assert_array_equal(got.area, field([5])[0])


@pytest.mark.parametrize(("threshold", "pointed"), [(0, True), (500, True), ("1MiB", False)])
def test_the_inline_threshold(tmp_path, out, threshold, pointed):
    source = piece(tmp_path / "a.nc", range(4), extra={"small": ("y", np.arange(12.0))})
    make(source, "--inline-threshold", threshold, out=out)
    assert (is_pointed_to(out, "v"), is_pointed_to(out, "small")) == (pointed, threshold == 0)
    xr.testing.assert_identical(through_kerchunk(out), xr.load_dataset(source))


@pytest.mark.parametrize(
    "options",
    [{}, {"compression": "gzip", "shuffle": True, "fletcher32": True}, hdf5plugin.Zstd(), hdf5plugin.Blosc("zstd")],
    ids=["raw", "deflate", "zstd", "blosc"],
)
def test_unwritten_and_unfiltered_chunks_are_re_encoded(tmp_path, out, options):
    hdf5plugin.register(force=True)  # netCDF4 points HDF5 at plugins built for its own copy of the library
    values = field(range(4), ">f4")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("v", values.shape, ">f4", chunks=(1, 12, 30), fillvalue=7, **options)
        data[0] = values[0]
        data.id.write_direct_chunk((2, 0, 0), values[2].tobytes(), filter_mask=0b111 if options else 0)
    values[[1, 3]] = 7
    np.testing.assert_array_equal(through_kerchunk(make(tmp_path / "a.h5", out=out)).v, values)
    assert isinstance(refs(out)["v/0.0.0"], list)


def test_variables_that_were_never_or_partly_written(tmp_path, out):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for name, length in {"t": None, "x": 300}.items():
            file.createDimension(name, length)
        file.createVariable("long", "f4", ("t", "x"))[:5] = 1
        file.createVariable("short", "i2", ("t", "x"), chunksizes=(2, 300))[:3] = 2
        file.createVariable("never", "f4", ("t", "x"))
        file.createVariable("masked", "f4", ("t", "x"), fill_value=-1)
    xr.testing.assert_identical(through_kerchunk(make(tmp_path / "a.nc", out=out)), xr.load_dataset(tmp_path / "a.nc"))
    assert not any(key.startswith("masked/0") for key in refs(out))


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_the_checksum_of_netcdf_c(tmp_path, out, dtype):
    source = piece(tmp_path / "a.nc", [0, 1], dtype=dtype, storage={"fletcher32": True, **DEFLATED})
    xr.testing.assert_identical(through_kerchunk(make(source, out=out)), xr.load_dataset(source))
    assert is_pointed_to(out, "v") == (dtype != "f8")


def test_a_filter_that_zarr_lacks_is_inlined_up_to_the_limit(tmp_path, out):
    with h5py.File(tmp_path / "small.h5", "w") as file:
        file.create_dataset("v", data=field([0]), compression="lzf")
    np.testing.assert_array_equal(through_kerchunk(make(tmp_path / "small.h5", out=out)).v, field([0]))
    with h5py.File(tmp_path / "large.h5", "w") as file:
        file.create_dataset("v", (1000, 1000, 1000), "f4", chunks=(1, 10, 10), compression="lzf")[0, 0, 0] = 1
    naming = ["large.h5", "lzf", "64.0 MiB", "zarrplan convert"]
    refused("manifest", tmp_path / "large.h5", tmp_path / "large.json", naming=naming)


def test_strings_are_embedded(tmp_path, out):
    names = [np.array(["abc"] * 200), np.array(["größer"] * 200)]
    files = [piece(tmp_path / f"{n}.nc", [n], chunk=1, extra={"s": ("time n", names[n][None])}) for n in range(2)]
    np.testing.assert_array_equal(through_kerchunk(make(*files, out=out)).s, names)
    assert b"abc" in zlib.decompress(base64.b64decode(refs(out)["s/0.0"].removeprefix("base64:")))


def test_groups_and_selection(tmp_path, out):
    source = write_netcdf(tmp_path / "a.nc", {"top": ("y x", field([0])[0]), "g/h/deep": ("y x", field([1])[0])})
    np.testing.assert_array_equal(through_kerchunk(make(source, out=out), group="g/h").deep, field([1])[0])
    chosen = make(source, "--group", "g/h", "--attrs", '{"title": "t"}', out=tmp_path / "chosen.json")
    np.testing.assert_array_equal(through_kerchunk(chosen).deep, field([1])[0])
    assert json.loads(refs(chosen)[".zattrs"]) == {"title": "t"}
