"""`zarrplan plan`, `zarrplan bench` and recipes, through the binary."""

import json
import shlex
import subprocess

import jsonschema
import numpy as np
import pytest
import xarray as xr
import yaml
import zarr

from conftest import BINARY, refused, write_netcdf, zarrplan, zarrplan_json

ERA5 = ("--dims", "time:8760,lat:721,lon:1440")
MIB = 2**20
ZARRIO_RECIPE = """\
chunking: {time: 15, lat: 6, depth: null}
compression: {method: "blosc:zstd:2", clevel: 2}
packing: {enabled: false, bits: 16, manual_ranges: null}
variables: {include: [tas], exclude: null}
attrs: {title: Example, version: 1.0}
time: {dim: time, append_dim: time}
access_pattern: balanced
"""


@pytest.fixture
def source(tmp_path):
    """120 days on a 2-degree grid: 7.4 MiB of float32, with bounds and a mask."""
    days = np.arange(120.0)
    field = np.random.default_rng(0).integers(0, 9, (120, 90, 180)).astype("f4")
    variables = {
        "time": ("time", days, {"units": "days since 2000-01-01", "bounds": "edges"}),
        "edges": ("time side", np.stack([days, days + 1], 1)),
        "lat": ("lat", np.arange(-89.0, 90, 2), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(0.0, 360, 2), {"units": "degrees_east"}),
        "tas": ("time lat lon", field),
        "mask": ("lat lon", np.ones((90, 180), "i1")),
    }
    return write_netcdf(tmp_path / "in.nc", variables, storage={"tas": {"chunksizes": (1, 90, 180), "zlib": True}})


def data(*flags, **options):
    return zarrplan_json("plan", *flags, **options)["variables"]["data"]


def layouts(store):
    arrays = zarr.open_group(store, mode="r").arrays()
    return {name: (list(array.chunks), array.shards and list(array.shards)) for name, array in arrays}


def planned(*args):
    return {name: (it["chunks"], it["shards"]) for name, it in zarrplan_json("plan", *args)["variables"].items()}


def test_coordinates_give_units_and_stay_whole(source):
    variables = zarrplan_json("plan", source, "--read", "time:30d,lat:10deg,lon:10deg", "--chunking", "time:30")
    variables = variables["variables"]
    assert [variables[name]["chunks"] for name in ("time", "edges", "mask")] == [[120], [120, 2], [90, 180]]
    tas = variables["tas"]
    assert tas["reads"][0]["shape"] == [30, 5, 5]
    assert tas["chunk_extents"] == ["30 days", f"{2 * tas['chunks'][1]}°", f"{2 * tas['chunks'][2]}°"]
    assert [read["requests"] for read in tas["source"]["reads"]] == [30, 120, 1]


def test_the_table_shows_the_plan_beside_the_source(source):
    lines = zarrplan("plan", source, "--chunking", "time:60,lat:45,lon:180").stdout.splitlines()
    rows = [line.split() for line in lines]
    assert ["chunk", "60", "45", "180", "4", "chunks", "of", "1.9", "MiB"] in rows
    assert ["60", "days", "90°", "360°"] in rows
    series = next(at for at, row in enumerate(rows) if row[:1] == ["series"])
    assert rows[series][2:5] == ["2", "3.7", "MiB"]
    assert rows[series + 1][:6] == ["in", "the", "source", "120", "7.4", "MiB"]


def test_roles_come_from_attributes_before_names(tmp_path):
    variables = {
        "x": ("x", np.arange(400.0), {"units": "hours since 2000-01-01"}),
        "day": ("day", [1000.0, 850], {"units": "hPa"}),
        "where": ("site", np.linspace(0, 50, 7), {"standard_name": "latitude"}),
        "flux": ("x day platform site", np.zeros((400, 2, 9, 7), "f4"), {"coordinates": "where"}),
    }
    flux = zarrplan_json("plan", write_netcdf(tmp_path / "in.nc", variables))["variables"]["flux"]
    assert flux["roles"] == ["time", "vertical", "other", "horizontal"]


@pytest.mark.parametrize(
    "flags",
    [
        ("--access-pattern", "temporal"),
        ("--chunking", "time:10", "--shards", "time:40", "--attrs", """{"note": "it's $(false) `x`"}"""),
        ("--packing", "8", "--target-chunk-size", "300kB", "--zarr-format", "2"),
    ],
)
def test_the_printed_command_and_recipe_write_the_plan(source, tmp_path, flags):
    expected = planned(source, *flags)
    command = zarrplan("plan", source, *flags, "--print", "command").stdout
    subprocess.run(command.replace("zarrplan", shlex.quote(str(BINARY)), 1), shell=True, check=True, cwd=tmp_path)
    assert layouts(tmp_path / "out.zarr") == expected
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(zarrplan("plan", source, *flags, "--print", "recipe").stdout)
    assert planned(source, "--config", recipe) == expected
    if "--attrs" in flags:
        attrs = json.loads(flags[-1])
        assert yaml.safe_load(recipe.read_text())["attrs"] == attrs
        assert zarr.open_group(tmp_path / "out.zarr").attrs["note"] == attrs["note"]


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_xarray_writes_the_plan_from_the_printed_encoding(source, tmp_path):
    flags, names = ("--chunking", "time:10", "--shards", "time:40"), {}
    exec(zarrplan("plan", source, *flags, "--print", "encoding").stdout, names)
    with xr.open_dataset(source) as dataset:
        dataset.to_zarr(tmp_path / "out.zarr", encoding=names["encoding"])
    assert layouts(tmp_path / "out.zarr") == planned(source, *flags)
    assert zarrplan_json("plan", tmp_path / "out.zarr")["variables"]["tas"]["source"]["chunks"][0] == 10


def test_zarrios_recipe_loads_and_fits_the_schema(source, tmp_path):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_bytes(ZARRIO_RECIPE.replace("\n", "\r\n").encode("utf-8-sig"))
    assert planned(source, "--config", recipe)["tas"][0] == [15, 6, 180]
    schema = jsonschema.Draft202012Validator(json.loads(zarrplan("plan", "--print", "schema").stdout))
    ours = "reads: ['time:1@2']\nshards: auto\ntarget_chunk_size: 5MB\ncompression: none\npacking: null\nconcat_dims: a"
    assert [schema.is_valid(yaml.safe_load(text)) for text in (ZARRIO_RECIPE, ours)] == [True, True]
    for wrong in ("chunkng: {}", "chunking: {time: 0}", "access_pattern: fast", "packing: {bitz: 8}"):
        assert not schema.is_valid(yaml.safe_load(wrong)), wrong


def test_flags_outrank_the_file_which_outranks_the_environment(tmp_path):
    (recipe := tmp_path / "recipe.yaml").write_text("target_chunk_size_mb: 16")
    env = {"ZARRIFY_TARGET_CHUNK_SIZE_MB": 64}
    for flags, target in [
        ((), 64),
        (("--config", recipe), 16),
        (("--config", recipe, "--target-chunk-size", "4 MiB"), 4),
    ]:
        assert 0.8 * target * MIB <= data(*ERA5, *flags, env=env)["chunk_bytes"] <= target * MIB


def test_mistakes_name_the_nearest_word(tmp_path):
    (recipe := tmp_path / "recipe.yaml").write_text("rule: cost\nacess_pattern: spatial")
    refused("plan", *ERA5, "--config", recipe, naming=[recipe, "line 2", "`access_pattern`"])
    refused("plan", *ERA5, "--chunking", "tme:5", naming=["`tme`", "did you mean `time`"])
    usage = {
        ("--storage", "clod"): "did you mean `cloud`",
        ("--dtype", "flaot32"): "did you mean `float32`",
        ("--variables", "tas"): "--dims has none",
        ("--keep-bits", "7"): "--dims has none",
        ("--threads", "2"): "cannot be used with",
        ("--anonymous",): "cannot be used with",
        ("--memory", "1GiB"): "unexpected argument",
        ("--packing-exclude", "tas"): "add --packing",
        ("--target-chunk-size", "50"): "50MiB",
    }
    for flags, expected in usage.items():
        assert expected in zarrplan("plan", *ERA5, *flags, code=2).stderr


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("shards", [None, (60, 90, 180)])
def test_bench_fetches_what_the_reads_touch(source, tmp_path, shards):
    store = tmp_path / "out.zarr"
    with xr.open_dataset(source) as dataset:
        dataset.to_zarr(store, encoding={"tas": {"chunks": (30, 45, 60), "shards": shards}})
    report = zarrplan_json("bench", store, "--read", "time:-1")
    reads = {read["name"]: read for read in report["reads"]}
    assert {name: read["measured"]["chunks"] for name, read in reads.items()} == {"time:-1": 24, "series": 4, "map": 6}
    assert all(
        read["chunks"] == read["measured"]["chunks"] and read["measured"]["seconds"] > 0 for read in reads.values()
    )
    objects = [path for path in (store / "tas/c").rglob("*") if path.is_file()]
    indexes = 2 * (12 * 16 + 4) if shards else 0
    assert reads["time:-1"]["measured"]["stored_bytes"] == sum(path.stat().st_size for path in objects) - indexes

    refused("bench", store, "--variable", "tass", naming=["did you mean `tas`"])
    objects[0].write_bytes(b"damaged" + objects[0].read_bytes()[7:])
    refused("bench", store, "--read", "time:-1", naming=[objects[0]])
