"""Every codec and layout that we write opens in xarray, zarr-python 3 and 2, and tensorstore."""

import json
import subprocess

import numpy as np
import pytest
import tensorstore as ts

from conftest import TOOLS, write_netcdf, zarrplan

from .samples import OUT, assert_same_bits, converted, maps, noise, stored

# Each choice, and the settings that its codec must then declare in format 3.
CODECS = {
    "auto": {},
    "none": {},
    "zstd:3": {"level": 3},
    "gzip:5": {"level": 5},
    "blosc:zstd:1": {"cname": "zstd", "clevel": 1},
    "blosc:zstd:1:shuffle": {"shuffle": "shuffle", "typesize": 4},
    "blosc:zstd:2:bitshuffle": {"shuffle": "bitshuffle", "clevel": 2},
    "blosc:lz4:5:noshuffle": {"shuffle": "noshuffle", "cname": "lz4"},
}
LAYOUTS = {"v3": [], "v2": ["--zarr-format", 2], "sharded": ["--shards", "time:8,lat:33,lon:26"]}

ZARR_2 = """
import sys, numpy, xarray, zarr
assert zarr.__version__.startswith("2.")
store, out = sys.argv[1:]
arrays = {name: array[...] for name, array in zarr.open_consolidated(store, mode="r").arrays()}
decoded = xarray.open_zarr(store, chunks=None)
numpy.savez(out, **arrays, **{f"decoded {name}": variable.values for name, variable in decoded.items()})
"""


def read_with_zarr_2(store):
    subprocess.run([TOOLS / "zarr2/bin/python", "-c", ZARR_2, store, "zarr2.npz"], check=True)
    return np.load("zarr2.npz")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("codec", CODECS)
def test_readers_agree_with_the_source(codec, layout):
    values = np.round(noise(10, 40, 50))
    values[4:8, :20] = -99  # whole chunks of fill, and parts of others
    values[:4, :11, :13] = 0
    flags = ["--compression", codec, "--chunking", "time:4,lat:11,lon:13", *LAYOUTS[layout]]
    masked = np.where(values == -99, np.nan, values)

    np.testing.assert_array_equal(converted(maps("in", values, 3), *flags).v, masked, strict=True)
    array = stored("v")
    assert (array.chunks, array.shards) == ((4, 11, 13), (8, 33, 26) if layout == "sharded" else None)
    assert_same_bits(array[:], values)
    spec = {"driver": "zarr" if layout == "v2" else "zarr3", "kvstore": f"file://{OUT.resolve()}/v"}
    assert_same_bits(ts.open(spec).result().read().result(), values)

    if layout == "v2":
        old = read_with_zarr_2(OUT)
        assert_same_bits(old["v"], values)
        np.testing.assert_array_equal(old["decoded v"], masked)
    elif layout == "v3" and codec != "auto":
        last = json.loads((OUT / "v/zarr.json").read_text())["codecs"][-1]
        assert last["name"] == codec.split(":")[0].replace("none", "bytes")
        assert CODECS[codec].items() <= last["configuration"].items()


def test_zeros_stay_zeros_in_format_2():
    arrays = {"counts": np.arange(5, dtype="i2"), "calm": np.zeros(5, "f4"), "level": np.float64(0)}
    source = write_netcdf("a.nc", {name: ("x" * values.ndim, values) for name, values in arrays.items()})
    new, old = converted(source, "--zarr-format", 2), read_with_zarr_2(OUT)
    for name, values in arrays.items():
        for actual in (new[name], stored(name)[...], old[name], old[f"decoded {name}"]):
            assert_same_bits(actual, values)
    # With no fill value, zarr-python 2 reads an absent chunk as whatever was in memory.
    assert (OUT / "calm/0").exists()
    assert (OUT / "level/0").exists()


@pytest.mark.parametrize("kind", ["smooth", "sparse"])
def test_automatic_compression_is_as_small_as_xarrays_default(kind):
    walk = np.random.default_rng(0).standard_normal((8, 200, 300)).cumsum(2).astype("f4")
    values = 280 + walk if kind == "smooth" else np.round(np.maximum(walk - 20, 0), 1)
    source, sizes = maps("in", values, 1), {}
    for codec in ("auto", "zstd:3"):
        zarrplan("convert", source, f"{codec[:4]}.zarr", "--compression", codec)
        sizes[codec] = stored("v", OUT.with_stem(codec[:4])).nbytes_stored()
    assert sizes["auto"] <= 1.02 * sizes["zstd:3"]
