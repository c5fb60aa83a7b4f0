"""`convert --part`, `status` and `finish`."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from conftest import BINARY, contents, refused, write_netcdf, zarrplan, zarrplan_json
from convert.samples import OUT, is_published, maps, noise, series
from convert.stepping import let_finish, paused_when
from servers import CREDENTIALS, s3_client, s3_server, web_server

from .parts import MAPS, SERIES, at_once, part

WORK = OUT / ".zarrplan"
LAYOUTS = {
    "maps": (MAPS, 1),
    "series": (SERIES, 2),
    "sharded series": ((*SERIES, "--shards", "time:-1,lat:16,lon:32"), 2),
    "packed series in format 2": ((*SERIES, "--packing", "--zarr-format", "2"), 2),
}


def finished():
    zarrplan("finish", OUT)
    return contents(OUT)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_parts_that_start_together_write_the_bytes_of_one_process(archive, one_process, layout):
    flags, stages = LAYOUTS[layout]
    assert part(0, 5, archive, *flags, "--dry-run")["stages"] == stages
    assert not OUT.exists()
    reports = at_once([0, 1, 2, 3, 4, 1, 3], 5, archive, *flags)
    assert not is_published(OUT)
    assert finished() == one_process(archive, *flags)
    # Though two parts ran twice at once, nothing was done twice.
    whole = zarrplan_json("convert", archive, "other.zarr", *flags, "--dry-run")
    assert sum(report["objects"] for report in reports) == whole["objects"]
    size = 161 * 70 * 110 * np.dtype(whole["variables"]["v"]["dtype"]).itemsize
    assert sum(report["spill_bytes"] for report in reports) == (stages - 1) * size


@pytest.mark.parametrize("flags", [MAPS, SERIES])
def test_finish_names_the_parts_that_are_not_done(archive, one_process, flags):
    refused("finish", OUT, naming=["no part has written"])
    for number in (4, 1):
        part(number, 6, archive, *flags)
    refused("finish", OUT, naming=["parts 0,2-3,5 of 6"])
    assert "not done: 0,2-3,5" in zarrplan("status", OUT).stdout
    assert zarrplan_json("status", OUT)["parts"]["done"] == [1, 4]
    for number in (0, 2, 3):
        part(number, 6, archive, *flags, "--threads", "1", "--memory", "100MiB")
    refused("finish", OUT, naming=["part 5 of 6"])
    assert not is_published(OUT)
    part(5, 6, archive, *flags)
    assert part(5, 6, archive, *flags)["objects"] == 0
    assert finished() == one_process(archive, *flags)
    assert "already" in zarrplan("finish", OUT).stdout
    refused("convert", archive, OUT, *flags, "--part", "0/6", naming=["exists already"])
    assert contents(OUT) == contents("whole.zarr")


def test_every_kind_of_variable_survives_the_frozen_plan(one_process):
    for index, units in enumerate(["days since 2000-01-01", "hours since 2000-02-01", "days since 2000-03-01"]):
        more = {
            "label": ("time", [f"é{index}", ""]),
            "crs": ((), np.int32(4326), {"names": ["a", "b"], "big": np.uint64(2**64 - 1), "odd": np.nan}),
            "empty": ("none", np.zeros(0, "f4")),
            "g/offset": ("x", np.array([index, 1.5])),
        }
        packing = {"scale_factor": 0.5 + index, "_FillValue": np.int16(-1)}
        series(f"{index}.nc", [0, 1], np.array([[1, -1], [index, 7]], "i2"), packing, time={"units": units}, more=more)
    args = ("*.nc", "--chunking", "time:1", "--attrs", '{"nested": {"a": [1, null]}}')
    at_once(range(20), 20, *args)
    assert finished() == one_process(*args)


def test_the_archive_is_scanned_once_and_no_signature_is_stored(archive, one_process):
    with web_server(archive, query="sig=secret") as (address, seen):
        Path("list.txt").write_text("".join(f"{address}/{path.name}?sig=secret\n" for path in archive.iterdir()))
        part(0, 4, "@list.txt", *MAPS, "--only", "plan")
        assert not any(b"secret" in data for data in contents(OUT).values())
        seen.clear()
        at_once(range(4), 4, "@list.txt", *MAPS)
    ranges = [request.lower().partition("range: bytes=")[2].split()[0] for request in seen]
    assert {asked for asked in ranges if asked.startswith("0-")} == {"0-0"}, "a header was read again"
    assert finished() == one_process(archive, *MAPS)


@pytest.mark.parametrize("source", ["store.zarr", "refs.json"])
def test_stores_and_manifests_are_inputs_from_any_folder(archive, one_process, source):
    zarrplan(
        *(("convert", "--chunking", "time:1,lat:-1,lon:-1") if "zarr" in source else ("manifest",)), archive, source
    )
    part(0, 4, source, *SERIES, "--only", "plan")
    for number in range(4):
        part(number, 4, Path(source).resolve(), *SERIES, out=OUT.resolve(), cwd="/")
    assert finished() == one_process(source, *SERIES)


def test_a_changed_input_is_never_mixed_with_finished_work(archive, one_process):
    def change(name):
        shutil.copy(maps("other", noise(161, 70, 110, seed=1), 8) / name, archive)

    part(0, 2, archive, *MAPS)
    change("00007.nc")
    refused("convert", archive, OUT, *MAPS, "--part", "1/2", naming=["00007.nc", "--only plan"])
    part(0, 2, archive, *MAPS, "--only", "plan")
    assert zarrplan_json("status", OUT)["objects_done"] == 0
    at_once(range(2), 2, archive, *MAPS)
    change("00000.nc")
    refused("finish", OUT, naming=["00000.nc", "--only plan"])
    part(0, 2, archive, *MAPS, "--only", "plan")
    at_once(range(2), 2, archive, *MAPS)
    expected = one_process(archive, *MAPS)
    write_netcdf(archive / "later.nc", {"x": ("x", [1.0])})
    assert "later.nc came after" in zarrplan("finish", OUT).stderr
    assert contents(OUT) == expected


def test_parts_of_another_conversion_are_refused_and_a_new_count_keeps_the_work(archive, one_process):
    done = part(1, 3, archive, *MAPS)["objects"]
    before = contents(OUT / "v")
    refused("convert", archive, OUT, *MAPS, "--part", "1/4", naming=["3 parts, not 4"])
    refused("convert", archive, OUT, *SERIES, "--part", "0/3", naming=["other inputs or options"])
    refused("convert", archive / "00000.nc", OUT, *MAPS, "--part", "0/3", naming=["other inputs or options"])
    assert contents(OUT / "v") == before
    part(0, 4, archive, *MAPS, "--only", "plan")
    assert sum(report["resumed_objects"] for report in at_once(range(4), 4, archive, *MAPS)) == done > 0
    assert finished() == one_process(archive, *MAPS)


def test_a_refused_plan_removes_only_a_folder_that_it_made(archive):
    (archive / "00003.nc").write_bytes(b"no data")
    Path("mine").mkdir()
    for out in (OUT, "mine"):
        refused("convert", archive, out, "--part", "0/2", naming=["00003.nc"])
    assert (OUT.exists(), os.listdir("mine")) == (False, [])


def test_a_part_reads_only_its_own_pages_of_the_plan(one_process):
    args = (maps("many", noise(300, 4, 5), 300), "--chunking", "time:10")
    part(0, 3, *args, "--only", "plan")
    whole = (WORK / "cube").read_bytes()
    (WORK / "cube").write_bytes(whole.replace(b"00299.nc", b"00000.nc"))
    part(0, 3, *args)
    refused("convert", *args, "-o", OUT, "--part", "2/3", naming=["damaged", "--only plan"])
    part(0, 3, *args, "--only", "plan")
    at_once(range(3), 3, *args)
    assert finished() == one_process(*args)


def test_one_process_completes_what_parts_began(archive, one_process):
    args = (archive, *SERIES)
    done = part(1, 4, *args, "--scratch", "shared")["objects"]
    assert zarrplan_json("convert", *args, OUT)["resumed_objects"] == done
    assert contents(OUT) == one_process(*args)
    assert not os.listdir("shared")


def test_scratch_is_checked_made_again_if_purged_and_freed(archive, one_process):
    args = (archive, *SERIES, "--scratch", "shared")
    assert part(2, 4, *args, "--only", "spill")["objects"] == 0
    assert zarrplan_json("status", OUT)["parts"]["spill_pending"] == [0, 1, 3]
    (cells,) = Path("shared").glob("*/*")
    cells.write_bytes(
        bytes(byte ^ (at % 999 == 99) for at, byte in enumerate(cells.read_bytes()[:-2000]))
        + cells.read_bytes()[-2000:]
    )
    refused("convert", *args, "-o", OUT, "--part", "0/4", naming=[cells.name, "corrupt"])
    shutil.rmtree("shared")
    at_once(range(4), 4, *args)
    Path("shared/mine.txt").write_text("kept")
    assert finished() == one_process(archive, *SERIES)
    assert os.listdir("shared") == ["mine.txt"]


@pytest.mark.parametrize(
    ("flags", "sign"), [(MAPS, "v/c/*/*/*"), (SERIES, ".zarrplan/scratch/.*"), (SERIES, "v/c/*/*/*")]
)
def test_a_killed_part_runs_again(archive, one_process, flags, sign):
    args = (archive, *flags, "--compression", "zstd:15")
    part(0, 3, *args, "--only", "plan")
    with paused_when(
        lambda: any(OUT.glob(sign)), "convert", *args, "-o", OUT, "--part", "1/3", "--threads", "1"
    ) as run:
        refused("convert", *args, "-o", OUT, naming=["part 1 is writing"])
        refused("convert", *args, "-o", OUT, "--part", "0/5", "--only", "plan", naming=["part 1 is writing"])
        assert let_finish(run, signal.SIGKILL)[0] == -signal.SIGKILL
    at_once([0, 2], 3, *args)
    refused("finish", OUT, naming=["part 1 of 3"])
    part(1, 3, *args)
    assert finished() == one_process(*args)


def test_a_part_waits_for_the_share_that_another_is_copying(archive, one_process):
    args = ("convert", archive, *SERIES, "-o", OUT, "--part")
    with paused_when(lambda: any(WORK.glob("scratch/.*")), *args, "0/4") as first:
        with subprocess.Popen([BINARY, *args, "1/4"], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as second:
            notes = second.stderr.readline()
            code, _ = let_finish(first)
        assert (code, second.returncode, b"waiting for other parts" in notes) == (0, 0, True)
    at_once([2, 3], 4, archive, *SERIES)
    assert finished() == one_process(archive, *SERIES)


def test_an_old_store_stays_whole_until_its_successor_is_finished(archive, one_process):
    zarrplan("convert", archive, OUT, *MAPS)
    old = contents(OUT)
    refused("convert", archive, OUT, *SERIES, "--part", "0/4", naming=["--overwrite"])
    at_once(range(3), 4, archive, *SERIES, "--overwrite")
    refused("finish", OUT, naming=["part 3 of 4"])
    part(3, 4, archive, *SERIES, "--overwrite")
    assert contents(OUT) == old
    assert finished() == one_process(archive, *SERIES)
    assert sorted(os.listdir()) == ["archive", "out.zarr", "whole.zarr"]


def test_parts_write_and_replace_a_store_in_a_bucket(archive, one_process, tmp_path):
    with s3_server(tmp_path / "s3") as endpoint:
        files, out, reach = s3_client(endpoint), "s3://bucket/out.zarr", ("--endpoint", endpoint)
        files.mkdir("bucket")
        for flags in (MAPS, SERIES):
            at_once(range(3), 4, archive, *flags, "--overwrite", *reach, out=out, env=CREDENTIALS)
            refused("finish", out, *reach, env=CREDENTIALS, naming=["part 3 of 4"])
            part(3, 4, archive, *flags, "--overwrite", *reach, out=out, env=CREDENTIALS)
            zarrplan("finish", out, *reach, env=CREDENTIALS)
            found = {path.removeprefix("bucket/out.zarr/"): files.cat_file(path) for path in files.find(out)}
            assert found == one_process(archive, *flags)


@pytest.mark.parametrize(
    "flags", ["--part 4/4", "--part 1", "--part 0/0", "--part /4", "--part 0/99999", "--only plan", "--scratch x"]
)
def test_wrong_usage(flags):
    zarrplan("convert", "in.nc", OUT, *flags.split(), code=2)
