"""However a training store comes to be, its statistics are those of one `convert`, to the byte."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from conftest import contents, refused, write_netcdf, zarrplan, zarrplan_json
from convert.stepping import let_finish, paused_when, pauses, started
from servers import CREDENTIALS, s3_client, s3_server

from .weather import TRAINING, archive, check, statistics_bytes, weather, write


def whole(*options, inputs="in"):
    zarrplan("convert", inputs, "whole.zarr", *TRAINING, "--threads", 1, *options)
    return Path("whole.zarr")


def test_threads_and_parts_give_the_same_store():
    values = weather(300)
    archive(values, 4)
    wanted = contents(whole())
    check("whole.zarr", values)
    zarrplan("convert", "in", "threads.zarr", *TRAINING, "--threads", 5)
    for part in (2, 0, 1):
        zarrplan("convert", "in", "parts.zarr", *TRAINING, "--part", f"{part}/3")
    zarrplan("finish", "parts.zarr")
    assert contents("threads.zarr") == wanted
    assert contents("parts.zarr") == wanted


def test_a_resumed_conversion_remembers_what_the_killed_one_measured():
    archive(weather(400, 30, 40), 4)
    command = ("convert", "in", "out.zarr", *TRAINING, "--threads", 1)
    with paused_when(lambda: Path("out.zarr/data/c/20").exists(), *command) as process:
        assert let_finish(process, signal.SIGTERM)[0] != 0
    assert 0 < zarrplan_json(*command)["resumed_objects"] < 400
    assert contents("out.zarr") == contents(whole())


@pytest.mark.parametrize("options", [[], ["--stats-until", "2020-02-05"], ["--zarr-format", 2]])
def test_appends_across_a_page_of_the_ledger(options):
    values = weather(300)
    files = archive(values, 6)
    zarrplan("convert", *files[:4], "out.zarr", *TRAINING, *options)
    zarrplan("append", files[4], "out.zarr")
    zarrplan("append", "in", "out.zarr")
    check("out.zarr", values, 268 if "--stats-until" in options else None)
    assert statistics_bytes("out.zarr") == statistics_bytes(whole(*options))
    zarrplan("verify", "in", "out.zarr")


def test_an_append_does_not_read_the_archive():
    values = weather(6)
    files = archive(values, 2)
    zarrplan("convert", files[0], "out.zarr", *TRAINING)
    Path("out.zarr/data/c/1/0/0/0").write_bytes(b"damaged")
    zarrplan("append", files[1], "out.zarr")
    assert statistics_bytes("out.zarr") == statistics_bytes(whole())


@pytest.mark.parametrize("options", [[], ["--shards", "none", "--chunking", "channel:1,lat:3"]])
def test_a_replaced_step_and_a_channel_that_comes_late(options):
    values = weather(6)
    wrong = values[:4].copy()
    wrong[1] += 1000
    zarrplan("convert", write("wrong.nc", wrong, 0), "out.zarr", *TRAINING, *options)
    zarrplan("append", write("right.nc", values[1:2], 1), "out.zarr", "--on-overlap", "last")
    check("out.zarr", values[:4])
    assert "`sst`" in zarrplan("append", write("air.nc", values[4:], 4, only=["t2m", "t"]), "out.zarr").stderr
    lacking = values.copy()
    lacking[4:, 3] = np.nan
    check("out.zarr", lacking)
    zarrplan("append", write("sea.nc", values[4:], 4, only=["sst"]), "out.zarr")
    check("out.zarr", values)


@pytest.mark.parametrize("mishap", ["ledger lost", "page damaged", "killed after adding", "killed after replacing"])
def test_the_next_append_mends_the_statistics(mishap):
    values = weather(6)
    files = archive(values, 3)
    ledger = Path("out.zarr/data/.zarrplan/statistics")
    zarrplan("convert", *files[:2], "out.zarr", *TRAINING)
    shutil.copytree("out.zarr", "before.zarr")
    if mishap == "ledger lost":
        shutil.rmtree(ledger)
    elif mishap == "page damaged":
        (ledger / "0").write_bytes((ledger / "0").read_bytes()[::-1])
    else:
        if mishap == "killed after adding":
            zarrplan("append", files[2], "out.zarr")
        else:
            values[1] += 50
            zarrplan("append", write("new.nc", values[1:2], 1), "out.zarr", "--on-overlap", "last")
            (ledger / "notices").mkdir(exist_ok=True)
            (ledger / "notices/dead.json").write_text('[{"start": 1, "end": 2}]')
        for folder in ("data/.zarrplan", "mean", "std", "min", "max", "nan_count"):
            shutil.copytree(f"before.zarr/{folder}", f"out.zarr/{folder}", dirs_exist_ok=True)
    zarrplan("append", files[2], "out.zarr")
    check("out.zarr", values)
    assert not list(ledger.glob("notices/*"))


def test_no_step_shows_before_its_statistics():
    files = archive(weather(6), 2)
    wanted = statistics_bytes(whole())
    zarrplan("convert", files[0], "out.zarr", *TRAINING)
    with started("append", files[1], "out.zarr") as run:
        for _ in pauses(run):
            arrays = json.loads(Path("out.zarr/zarr.json").read_text())["consolidated_metadata"]["metadata"]
            assert arrays["data"]["shape"][0] == 3 or wanted.items() <= statistics_bytes("out.zarr").items()
    assert statistics_bytes("out.zarr") == wanted


def test_statistics_that_are_ahead_of_a_killed_append_are_reported_and_cut_back():
    values = weather(6)
    files = archive(values, 2)
    zarrplan("convert", files[0], "out.zarr", *TRAINING)
    documents = {path: path.read_bytes() for path in Path("out.zarr").rglob("zarr.json")}
    zarrplan("append", files[1], "out.zarr")
    assert "statistics" not in zarrplan_json("status", "out.zarr")
    for path, text in documents.items():
        path.write_bytes(text)
    assert zarrplan_json("status", "out.zarr")["statistics"] == "stale"
    zarrplan("append", files[0], "out.zarr")
    check("out.zarr", values[:3])
    zarrplan("append", files[1], "out.zarr")
    check("out.zarr", values)


def test_regions_written_at_once():
    values = weather(8)
    files = archive(values, 4)
    span = ("--global-start", "2019-12-01", "--global-end", "2019-12-02T18:00")
    zarrplan("create-template", files[0], "out.zarr", *TRAINING, *span)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda file: zarrplan("write-region", file, "out.zarr"), files[1:]))
    check("out.zarr", np.concatenate([np.full_like(values[:2], np.nan), values[2:]]))
    zarrplan("write-region", files[0], "out.zarr")
    check("out.zarr", values)
    assert statistics_bytes("out.zarr") == statistics_bytes(whole())


def test_files_of_one_step_with_a_scalar_time():
    values = weather(3)[:, 2:3]
    for step, field in enumerate(values):
        time = ((), np.int32(step), {"units": "days since 2000-01-01"})
        write_netcdf(f"{step}.nc", {"time": time, "t2m": ("y x", field[0], {"coordinates": "time"})})
    zarrplan("convert", "0.nc", "1.nc", "out.zarr", *TRAINING)
    zarrplan("append", "2.nc", "out.zarr")
    check("out.zarr", values)


def test_in_a_bucket(tmp_path):
    values = weather(6)
    files = archive(values, 2)
    with s3_server(tmp_path / "server") as endpoint:
        bucket, options = s3_client(endpoint), ("s3://bucket/out.zarr", "--endpoint", endpoint)
        bucket.mkdir("bucket")
        zarrplan("convert", write("wrong.nc", values[:3] + 1, 0), *options, *TRAINING, env=CREDENTIALS)
        zarrplan("append", *files, *options, "--on-overlap", "last", env=CREDENTIALS)
        bucket.get("bucket/out.zarr", "out.zarr", recursive=True)
    check("out.zarr", values)


def test_an_append_in_other_units_or_of_other_variables_is_refused():
    values = weather(4)
    zarrplan("convert", write("a.nc", values[:2], 0), "out.zarr", *TRAINING)
    before = contents("out.zarr")
    refused("append", write("b.nc", values[2:], 2, units="degC"), "out.zarr", naming=["b.nc", "t_500", "`K`", "degC"])
    other = write("c.nc", values[2:], 2, only=[], more={"rain": ("time lat lon", values[2:, 0])})
    refused("append", other, "out.zarr", naming=["c.nc", "t2m"])
    assert contents("out.zarr") == before
