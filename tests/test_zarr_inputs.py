"""Stores that xarray, zarr-python and tensorstore wrote, as inputs."""

import json

import numcodecs
import numpy as np
import pytest
import tensorstore
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, TransposeCodec

from conftest import open_store, refused, zarrplan, zarrplan_json

pytestmark = pytest.mark.filterwarnings("ignore:.*(Zarr V3|Zarr format 3|Zarr version 3|[Cc]onsolidated)")


def sample(start=0):
    field = np.random.default_rng(start).normal(280, 5, (7, 5, 6)).astype("f4")
    field[:4, :2] = np.nan  # whole chunks, which zarr-python leaves out
    variables = {
        "t": (("time", "lat", "lon"), field, {"units": "K"}),
        "count": (("lat", "lon"), np.arange(30, dtype="i2").reshape(5, 6) // 13),
        "land": ("lat", [True, False, True, True, False]),
        "height": ((), 0.0),
    }
    coords = {
        "time": xr.date_range("2000-01-01", periods=start + 7)[start:],
        "lat": np.linspace(-40, 40, 5),
        "lon": np.arange(6.0),
        "fixed": ("lat", np.array(["a", "", "ccc", "é", "e"])),
        "free": ("lon", np.array(["one", "two", "", "fünf", "5", "6"], dtype=object)),
    }
    return xr.Dataset(variables, coords, {"title": "sample", "nested": {"a": [1, None]}})


INDEX_FIRST = ShardingCodec(chunk_shape=(2, 2, 3), index_location="start", index_codecs=[BytesCodec()])
NESTED = ShardingCodec(chunk_shape=(2, 2, 3), codecs=[ShardingCodec(chunk_shape=(1, 2, 3))])
LAYOUTS = {
    "v3": (3, {}),
    "v2": (2, {}),
    "v2 filters": (2, {"filters": [numcodecs.Shuffle(4)], "compressors": [numcodecs.Zlib(1)]}),
    "v2 slashes": (2, {"chunk_key_encoding": {"name": "v2", "separator": "/"}}),
    "v2 packed": (2, {"dtype": "i2", "scale_factor": 0.01, "add_offset": 280.0, "_FillValue": -999}),
    "v3 gzip and checksum": (3, {"compressors": [GzipCodec(), Crc32cCodec()], "_FillValue": -9999.9}),
    "v3 big-endian": (3, {"serializer": BytesCodec(endian="big"), "compressors": [BloscCodec(shuffle="bitshuffle")]}),
    "v3 shards": (3, {"shards": (4, 4, 6)}),
    "v3 index first": (3, {"chunks": (4, 4, 6), "serializer": INDEX_FIRST, "compressors": None}),
    "v3 nested shards": (3, {"chunks": (4, 4, 6), "serializer": NESTED, "compressors": None}),
    "v3 transposed": (3, {"filters": [TransposeCodec(order=(2, 0, 1))]}),
}


@pytest.mark.parametrize(("layout", "consolidated"), [*((it, True) for it in LAYOUTS), ("v2", False), ("v3", False)])
def test_a_store_from_xarray_is_rechunked_and_verified(tmp_path, layout, consolidated):
    source, out = tmp_path / "in.zarr", tmp_path / "out.zarr"
    version, encoding = LAYOUTS[layout]
    encoding = {"t": {"chunks": (2, 2, 3)} | encoding}
    sample().to_zarr(source, zarr_format=version, consolidated=consolidated, encoding=encoding)
    zarrplan("convert", source, out, "--chunking", "time:7,lat:3,lon:2")
    xr.testing.assert_identical(open_store(out), open_store(source, consolidated=consolidated))
    zarrplan("verify", source, out)
    zarrplan("verify", out, source)


def test_stores_are_joined_by_their_coordinates(tmp_path):
    sample(7).to_zarr(tmp_path / "a.zarr", zarr_format=2)
    sample(0).to_zarr(tmp_path / "b.zarr")
    zarrplan("convert", tmp_path / "?.zarr", tmp_path / "joined.zarr")
    xr.testing.assert_equal(open_store(tmp_path / "joined.zarr").t, xr.concat([sample(0).t, sample(7).t], "time"))


@pytest.mark.parametrize("version", [2, 3])
def test_groups_are_found_without_consolidated_metadata(tmp_path, version):
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"a": 1}), "/g/h": sample()[["count"]]})
    tree.to_zarr(tmp_path / "in.zarr", zarr_format=version, consolidated=False)
    zarrplan("convert", tmp_path / "in.zarr", tmp_path / "out.zarr")
    xr.testing.assert_identical(xr.open_datatree(tmp_path / "out.zarr", engine="zarr").load(), tree)


@pytest.mark.parametrize(("driver", "extra"), [("zarr3", {}), ("zarr", {"metadata": {"order": "F"}})])
def test_a_bare_array_from_tensorstore(tmp_path, driver, extra):
    values = np.arange(35, dtype="u2").reshape(5, 7)
    spec = {"driver": driver, "kvstore": f"file://{tmp_path}/in/"} | extra
    layout = tensorstore.ChunkLayout(chunk_shape=[2, 3])
    tensorstore.open(spec, create=True, dtype="uint16", shape=[5, 7], chunk_layout=layout).result()[...] = values
    zarrplan("convert", tmp_path / "in", tmp_path / "out.zarr")
    np.testing.assert_array_equal(open_store(tmp_path / "out.zarr").data, values)


def test_numpy_dates_become_cf_times(tmp_path):
    dates = np.array(["1969-12-31", "2000-02-29"], "M8[s]")
    zarr.open_group(tmp_path / "in.zarr").create_array("time", data=dates, dimension_names=["time"])
    zarrplan("convert", tmp_path / "in.zarr", tmp_path / "out.zarr")
    np.testing.assert_array_equal(open_store(tmp_path / "out.zarr").time, dates)


def test_inspect_shows_a_store(tmp_path):
    sample().to_zarr(tmp_path / "in.zarr", encoding={"t": {"chunks": (2, 2, 3), "shards": (4, 4, 6)}})
    shown = zarrplan_json("inspect", tmp_path / "in.zarr")["variables"]["t"]
    assert (shown["dims"], shown["shape"], shown["chunks"]) == (["time", "lat", "lon"], [7, 5, 6], [2, 2, 3])


def test_what_cannot_be_read_is_named(tmp_path):
    source, out = tmp_path / "in.zarr", tmp_path / "out.zarr"
    (source / ".zarrplan").mkdir(parents=True)
    refused("convert", source, out, naming=[source, "unfinished"])

    dataset = sample().assign(wave=("lat", np.ones(5, "c8")))
    dataset.to_zarr(source, mode="w", encoding={"t": {"chunks": (2, 2, 3), "shards": (4, 4, 6)}})
    refused("convert", source, out, naming=["wave", "complex64", "--drop-variables"])

    shard = source / "t/c/1/0/0"
    shard.write_bytes(shard.read_bytes()[:-1])
    refused("convert", source, out, "--drop-variables", "wave", naming=[shard, "corrupt"])
    zarrplan("convert", source, tmp_path / "rest.zarr", "--variables", "count")
    np.testing.assert_array_equal(open_store(tmp_path / "rest.zarr")["count"], dataset["count"])

    (source / "zarr.json").write_text(json.dumps({"node_type": "group"})[:-1])
    refused("convert", source, out, naming=[source / "zarr.json", "JSON"])
    assert not (out / "zarr.json").exists()
