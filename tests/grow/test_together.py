"""Runs that are killed, that fail half-way or that meet one another, in folders and in buckets."""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import netCDF4
import numpy as np
import pytest

from conftest import contents, open_store, refused, zarrplan, zarrplan_json
from convert.samples import OUT, damage_chunk, maps, noise, series
from convert.stepping import let_finish, paused_when, pauses, started
from servers import CREDENTIALS, Proxy, s3_client, s3_server

from .test_append import assert_steps

SHARED = {"chunks": ["--chunking", "time:100"], "shards": ["--chunking", "time:10", "--shards", "time:100"]}
YEAR = ("--global-start", "2000-01-01", "--global-end", "2000-12-31")


def months():
    edges = np.cumsum([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
    return [series(f"{first:03}.nc", range(first, end)) for first, end in itertools.pairwise(edges)]


def at_once(run, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(run, items))


def is_writing():
    """Whether a run has staged an object, and so holds its claim."""
    return any(OUT.glob("v/.zarrplan-*"))


@pytest.fixture
def halves():
    """Values, and two files of them, of which the first is in a store that ends mid-chunk."""
    values = noise(20, 200, 300)
    first, second = sorted(maps("in", values, 2).iterdir())
    zarrplan("convert", first, OUT, "--chunking", "time:4,lat:50,lon:50", "--compression", "zstd:15")
    return values, first, second


@pytest.mark.parametrize("layout", SHARED)
def test_twelve_processes_write_months_into_shared_objects(layout):
    files = months()
    for _ in range(3):
        zarrplan("create-template", files[0], OUT, *YEAR, *SHARED[layout], "--overwrite")
        at_once(lambda path: zarrplan("write-region", path, OUT), files)
        assert_steps(range(366))
        assert zarrplan_json("status", OUT)["steps_missing"] == 0


def test_only_jobs_that_share_an_object_wait_and_a_dead_one_blocks_nobody():
    values = noise(16, 200, 300)
    files = sorted(maps("in", values, 4).iterdir())
    span = ("--global-start", "2000-01-01", "--global-end", "2000-01-16")
    zarrplan("create-template", files[0], OUT, *span, "--chunking", "time:8,lat:50", "--compression", "zstd:15")
    with paused_when(is_writing, "write-region", files[0], OUT) as first:
        zarrplan("write-region", files[2], OUT)
        with started("write-region", files[1], OUT) as second:
            assert "waiting" in second.stderr.readline()
            first.kill()
            assert let_finish(second)[0] == 0
    assert [gap["index"] for gap in zarrplan_json("status", OUT)["missing"]] == [0, 12]
    zarrplan("write-region", files[0], files[3], OUT)
    np.testing.assert_array_equal(open_store(OUT).v, values)
    assert not is_writing()


def test_an_append_killed_at_any_point_leaves_the_old_store_or_the_new(halves):
    values, _, second = halves
    shutil.copytree(OUT, "clean.zarr")
    zarrplan("append", second, "clean.zarr")
    # A copy of a frozen run's store is what a kill at that moment would leave.
    stages = {}
    with started("append", second, OUT) as process:
        for _ in pauses(process):
            names = [path.relative_to(OUT) for path in OUT.rglob("*") if path.is_file()]
            staged = sum(name.parts[1].startswith(".zarrplan-") for name in names if len(name.parts) > 1)
            stage = (staged // 30, (len(names) - staged) // 2, (OUT / "v/zarr.json").read_bytes())
            if stage not in stages:
                stages[stage] = shutil.copytree(OUT, f"{len(stages)}.zarr")
    assert len(stages) > 2
    for store in stages.values():
        seen = open_store(store).v
        assert len(seen) in (10, 20)
        np.testing.assert_array_equal(seen, values[: len(seen)])
        zarrplan("append", second, store)
        assert contents(Path(store, "v/c")) == contents("clean.zarr/v/c")
        np.testing.assert_array_equal(open_store(store, consolidated=False).v, values)


@pytest.mark.parametrize("documents", [["v/zarr.json"], ["v/zarr.json", "time/zarr.json"]])
def test_after_a_kill_among_the_documents_another_append_may_follow(documents):
    zarrplan("convert", series("a.nc", [0, 1, 2]), OUT, "--chunking", "time:2")
    old = {key: (OUT / key).read_bytes() for key in {"zarr.json", "time/zarr.json"} - set(documents)}
    zarrplan("append", series("b.nc", [4, 5, 6]), OUT)
    for key, data in old.items():
        (OUT / key).write_bytes(data)
    zarrplan("append", series("c.nc", [3]), OUT)
    assert_steps(range(4))
    zarrplan("append", "b.nc", "c.nc", OUT)
    assert_steps(range(7))


def test_a_second_append_is_turned_away(halves):
    values, _, second = halves
    with paused_when(is_writing, "append", second, OUT) as process:
        refused("append", second, OUT, naming=["another zarrplan"])
        assert let_finish(process)[0] == 0
    np.testing.assert_array_equal(open_store(OUT).v, values)


def test_a_region_that_waited_for_an_append_keeps_what_that_added(halves):
    values, _, second = halves
    corrected = maps("corrected", -values[:10], 1)
    with (
        paused_when(is_writing, "append", second, OUT) as append,
        started("write-region", corrected, OUT, "--on-overlap", "last") as region,
    ):
        assert "waiting" in region.stderr.readline()
        assert (let_finish(append)[0], let_finish(region)[0]) == (0, 0)
    np.testing.assert_array_equal(open_store(OUT).v, np.concatenate([-values[:10], values[10:]]))


def test_overwriting_waits_for_a_region_write_whose_objects_would_land_in_the_new_store(halves):
    values, _, second = halves
    corrected = maps("corrected", -values[:10], 1)
    zarrplan("convert", second, "alone.zarr")
    with (
        paused_when(is_writing, "write-region", corrected, OUT, "--on-overlap", "last") as region,
        started("convert", second, OUT, "--overwrite") as convert,
    ):
        assert "waiting" in convert.stderr.readline()
        # The region goes on with its light arrays, by when the store may be the new one, which lacks its steps.
        assert let_finish(region)[0] in (0, 1)
        assert let_finish(convert)[0] == 0
    assert contents(OUT) == contents("alone.zarr")


def test_a_region_that_waited_finds_its_place_anew_in_a_store_that_was_replaced(halves):
    values, first, _ = halves
    with netCDF4.Dataset(shutil.copy(first, "earlier.nc"), "r+") as file:
        file["time"][:] -= 3
    zarrplan("convert", "earlier.nc", "new.zarr", "--chunking", "time:4,lat:50,lon:50", "--compression", "zstd:15")
    corrected = maps("corrected", -values[:4], 1)
    with (
        paused_when(is_writing, "write-region", corrected, OUT, "--on-overlap", "last") as holder,
        started("write-region", corrected, OUT, "--on-overlap", "last") as region,
    ):
        assert "waiting" in region.stderr.readline()
        # Frozen, it cannot look between the two renames, as it cannot into the one swap of `--overwrite`.
        next(pauses(region))
        OUT.rename("old.zarr")
        Path("new.zarr").rename(OUT)
        holder.kill()
        code, stderr = let_finish(region)
        assert code == 0, stderr
    np.testing.assert_array_equal(open_store(OUT).v, np.concatenate([values[:3], -values[:4], values[7:10]]))


def test_a_corrupt_input_changes_nothing():
    first, second = sorted(maps("in", noise(12, 20, 30), 2, chunksizes=(1, 20, 30), zlib=True).iterdir())
    zarrplan("convert", first, OUT, "--chunking", "time:4")
    damage_chunk(second, "v", (5, 0, 0))
    before = contents(OUT)
    refused("append", second, OUT, naming=[second, "corrupt"])
    assert contents(OUT) == before


@pytest.fixture(scope="module")
def endpoint(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as address:
        s3_client(address).mkdir("growing")
        yield address


@pytest.fixture
def _no_settings_of_the_user(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)


@pytest.mark.usefixtures("_no_settings_of_the_user")
@pytest.mark.parametrize("layout", SHARED)
def test_processes_fill_a_template_in_a_bucket(endpoint, layout):
    def run(*args):
        return zarrplan(*args, "--endpoint", endpoint, env=CREDENTIALS)

    files, store = months(), f"s3://growing/{layout}.zarr"
    run("create-template", files[0], store, *YEAR, *SHARED[layout])
    at_once(lambda path: run("write-region", path, store), files[1:])
    assert "31 of 366" in run("status", store).stdout
    run("write-region", files[0], store)
    s3_client(endpoint).get(f"growing/{layout}.zarr/", str(OUT), recursive=True)
    assert_steps(range(366))


@pytest.mark.usefixtures("_no_settings_of_the_user")
@pytest.mark.parametrize("faults", [0, 0.15])
def test_a_bucket_grows_from_a_folder_in_a_bucket(endpoint, faults):
    files, root = s3_client(endpoint), f"growing/{faults}"
    with Proxy(endpoint, faults=faults).running() as via:

        def run(command, *flags):
            return zarrplan_json(
                command, f"s3://{root}/in", f"s3://{root}/out", *flags, "--endpoint", via, env=CREDENTIALS
            )

        # Without faults, there come to be enough inputs for them to be listed and not asked for one by one.
        last = 9 if faults else 70
        for command, times in (("convert", [0, 1]), ("append", [2, 3, 4]), ("append", range(5, last))):
            files.pipe({f"{root}/in/{time}.nc": series("a.nc", [time]).read_bytes() for time in times})
            report = run(command, *(("--chunking", "time:4", "--expect", "time:99") if command == "convert" else ()))
    assert (report["known_inputs"], report["stores"][0]["steps"]) == (5, last)
    files.get(f"{root}/out/", str(OUT), recursive=True)
    assert_steps(range(last))
