"""A recipe with several outputs."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest

from conftest import contents, open_store, refused, zarrplan, zarrplan_json
from convert.samples import maps, noise
from convert.stepping import let_finish, paused_when
from servers import web_server

from .weather import archive, check, weather

MAPS = {"chunking": "time:1,lat:-1,lon:-1"}
SERIES = {"chunking": "time:-1,lat:16,lon:16", "zarr_format": 2}
BOTH = {"maps.zarr": MAPS, "series.zarr": SERIES}


def config(name="recipe.yaml", **keys):
    Path(name).write_text(json.dumps(keys))
    return "--config", name


def assert_same_as_alone(outputs):
    for store, keys in outputs.items():
        zarrplan("convert", "in", f"alone-{store}", *config("alone.yaml", **keys))
        assert contents(store) == contents(f"alone-{store}")


def test_each_store_is_what_its_own_conversion_writes():
    archive(weather(8, 20, 40), 2)
    outputs = BOTH | {"packed.zarr": {"packing": {"enabled": True}}, "train.zarr": {"access_pattern": "training"}}
    planned = zarrplan_json("plan", "in", *config(outputs=outputs))["outputs"]
    written = zarrplan_json("convert", "in", *config(outputs=outputs), "--verify")["outputs"]
    assert_same_as_alone(outputs)
    assert [it["store"] for it in planned] == [it["store"] for it in written] == sorted(outputs)
    for plan, report in zip(planned, written, strict=True):
        assert report["verify"]["ok"]
        assert all(report["variables"][name]["chunks"] == it["chunks"] for name, it in plan["variables"].items())
    assert [any("read again" in note for note in it["notes"]) for it in written] == [False, True, False, True]


def test_two_stores_cost_the_requests_of_one():
    files = sorted(maps("in", noise(120, 96, 144), 2).iterdir())
    fixed = {"compression": "zstd:1"}

    def requests(command, file, *options):
        with web_server(Path.cwd()) as (address, seen):
            zarrplan(command, f"{address}/{file}", *options)
        return len(seen)

    outputs = {"maps.zarr": MAPS, "series.zarr": {"chunking": "time:60,lat:16,lon:16"}}
    for command, file in zip(("convert", "append"), files, strict=True):
        alone = [requests(command, file, f"alone-{it}", *config(**keys, **fixed)) for it, keys in outputs.items()]
        assert requests(command, file, *config(outputs=outputs, **fixed)) <= max(alone)


def test_maps_and_series_larger_than_memory_share_their_spill():
    values = noise(800, 192, 288)
    files = sorted(maps("in", values, 2).iterdir())
    reports = zarrplan_json("convert", files[0], *config(outputs=BOTH), "--memory", "80MiB")["outputs"]
    assert {(it["passes"], it["spill_bytes"]) for it in reports} == {(2, values.nbytes // 2)}
    assert all(it["peak_memory_bytes"] <= 80 * 2**20 for it in reports)
    zarrplan("append", files[1], *config(outputs=BOTH), "--memory", "80MiB")
    for store in BOTH:
        np.testing.assert_array_equal(open_store(store)["v"], values)


def test_a_stopped_run_goes_on_for_both():
    maps("in", noise(600, 32, 64), 3)
    outputs = {"maps.zarr": MAPS, "weeks.zarr": {"chunking": "time:7,lat:16,lon:-1"}}
    command = ("convert", "in", *config(outputs=outputs), "--threads", 1)
    with paused_when(lambda: Path("maps.zarr/v/c/30").exists(), *command) as process:
        assert let_finish(process, signal.SIGTERM)[0] != 0
    assert not any(Path(store, "zarr.json").exists() for store in outputs)
    assert all(it["resumed_objects"] > 0 for it in zarrplan_json(*command)["outputs"])
    assert_same_as_alone(outputs)


def test_one_append_extends_all_and_one_that_is_behind_catches_up():
    values = weather(9)
    files = archive(values, 3)
    outputs = BOTH | {"train.zarr": {"access_pattern": "training"}}
    recipe = config(outputs=outputs, expect="time:20")
    zarrplan("convert", files[0], *recipe)
    zarrplan("append", files[1], "maps.zarr")
    assert [it["steps_added"] for it in zarrplan_json("append", "in", *recipe)["stores"]] == [3, 6, 6]
    check("train.zarr", values)
    for store in BOTH:
        np.testing.assert_array_equal(open_store(store)["t"], values[:, :2])
        zarrplan("verify", "in", store)


def test_one_output_that_is_refused_leaves_all_unwritten():
    archive(weather(2), 1)
    outputs = {"a.zarr": {}, "b.zarr": {"chunking": "height:1"}}
    refused("convert", "in", *config(outputs=outputs), naming=["b.zarr", "height"])
    refused("convert", "in", *config(outputs={"a.zarr": {}, "./a.zarr/b": {}}), naming=["a.zarr/b", "inside"])
    refused("convert", "in", *config(outputs={"a.zarr": {"group": "g"}}), naming=["a.zarr", "`group`"])
    assert not list(Path().glob("*.zarr"))


@pytest.mark.parametrize(
    "command",
    [
        "convert in maps.zarr",
        "convert in -o other.zarr",
        "convert in --part 0/2",
        "submit in t.zarr --parts 2 --dry-run",
        "create-template in t.zarr --global-start 2020 --global-end 2021",
    ],
)
def test_the_key_is_never_ignored(command):
    archive(weather(2), 1)
    assert "`outputs`" in zarrplan(*command.split(), *config(outputs=BOTH), code=2).stderr
