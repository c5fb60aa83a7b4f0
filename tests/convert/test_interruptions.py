"""Whatever stops a run, no reader sees holes, and the same command then gives the bytes of an unbroken run."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import netCDF4
import pytest
import xarray as xr
import zarr

from conftest import BINARY, contents, open_store, refused, zarrplan, zarrplan_json

from .samples import OUT, assert_same_bits, damage_chunk, is_published, maps, noise, series, stored
from .stepping import let_finish, paused_when, pauses, started

SPILL = Path("spill")
# A slow codec leaves time to stop the run between two chunks.
COMMON = ["--compression", "gzip:1", "--threads", "2", "--temp-dir", SPILL]
LAYOUTS = {
    "direct": ["--chunking", "time:10,lat:125,lon:100"],
    "v2": ["--chunking", "time:10,lat:125,lon:100", "--zarr-format", "2"],
    "sharded": ["--chunking", "time:10,lat:25,lon:100", "--shards", "time:10,lat:250,lon:100"],
    "spilled": ["--chunking", "time:-1,lat:25,lon:25", "--memory", "64MiB"],
}
layouts = pytest.mark.parametrize("job", LAYOUTS, indirect=True)
both_paths = pytest.mark.parametrize("job", ["direct", "spilled"], indirect=True)


@dataclass
class Job:
    command: list
    unbroken: dict
    objects: int

    def at(self, fraction, *flags):
        """The run, frozen once that fraction of its objects is on disk."""
        return paused_when(lambda: objects_written() >= max(1, fraction * self.objects), *self.command, *flags)

    def finish(self, *flags):
        summary = zarrplan_json(*self.command, *flags)
        assert contents(OUT) == self.unbroken
        assert not (OUT / ".zarrplan").exists()
        assert not list(SPILL.iterdir())
        return summary


def objects_written(store=OUT):
    return sum(name[-1].isdigit() for _, _, names in os.walk(store / "v") for name in names)


def assert_unreadable():
    assert not is_published(OUT)
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(OUT)
    with pytest.raises(FileNotFoundError):
        zarr.open_array(OUT / "v", mode="r")


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    values = noise(240, 250, 300).round()
    return maps(tmp_path_factory.mktemp("archive"), values, 4, chunksizes=(1, 250, 300), fletcher32=True), values


@pytest.fixture(scope="module")
def unbroken_runs():
    return {}


@pytest.fixture
def job(request, archive, unbroken_runs):
    """A conversion of this test's own copy of the archive."""
    folder, values = archive
    shutil.copytree(folder, "in")
    SPILL.mkdir()
    layout = getattr(request, "param", "direct")
    command = ["convert", "in", OUT, *COMMON, *LAYOUTS[layout]]
    if layout not in unbroken_runs:
        assert (zarrplan_json(*command, "--dry-run")["passes"] > 1) == (layout == "spilled")
        assert zarrplan_json(*command)["resumed_objects"] == 0
        assert_same_bits(stored("v")[:], values)
        unbroken_runs[layout] = Job(command, contents(OUT), objects_written())
        shutil.rmtree(OUT)
    yield unbroken_runs[layout]
    shutil.rmtree("in")


@layouts
def test_one_run_killed_again_and_again(job):
    with paused_when(OUT.exists, *job.command):
        pass
    for fraction in (0, 0.1, 0.25, 0.4, 0.55, 0.7):
        assert_unreadable()
        with job.at(fraction):
            pass
    assert_unreadable()
    assert (OUT / ".zarrplan").is_dir()
    job.finish()


@both_paths
def test_a_kill_that_tears_the_newest_chunks(job):
    """As after a power cut: what was not flushed may hold anything."""
    with job.at(0.5):
        pass
    chunks = sorted((path for path in (OUT / "v").rglob("*") if path.is_file()), key=lambda p: p.stat().st_mtime_ns)
    journalled = max(path.stat().st_mtime_ns for path in (OUT / ".zarrplan").rglob("*"))
    for path in chunks:
        if path.stat().st_mtime_ns > journalled:
            os.truncate(path, path.stat().st_size // 2)
    job.finish()


@layouts
def test_whatever_opens_at_any_moment_is_complete(job):
    chunks = {key: data for key, data in job.unbroken.items() if key[-1].isdigit()}
    with started(*job.command) as process:
        for _ in pauses(process):
            if is_published(OUT) or any(OUT.glob("*/zarr.json")) or any(OUT.glob("*/.zarray")):
                assert all((OUT / key).read_bytes() == data for key, data in chunks.items())
        assert process.wait() == 0, process.stderr.read()
    assert contents(OUT) == job.unbroken


@both_paths
@pytest.mark.parametrize("sending", [signal.SIGINT, signal.SIGTERM], ids=["ctrl-c", "terminate"])
def test_a_signal_stops_cleanly_and_keeps_finished_work(job, sending):
    with job.at(0.5) as process:
        code, stderr = let_finish(process, sending)
    assert code != 0
    assert "again" in stderr
    assert not list(SPILL.iterdir())
    assert_unreadable()
    assert "unfinished" in zarrplan("status", OUT, code=None).stdout.lower()
    assert job.finish()["resumed_objects"] > 0
    assert "unfinished" not in zarrplan("status", OUT).stdout.lower()


def test_resuming_on_another_machine(job):
    with job.at(0.5) as process:
        let_finish(process, signal.SIGINT)
    zarrplan(*("5" if arg == "2" else arg for arg in job.command), "--memory", "64MiB")
    assert contents(OUT) == job.unbroken


@pytest.mark.parametrize("flags", [[], ["--overwrite"]], ids=["plain", "overwrite"])
def test_a_second_run_on_one_output_is_refused(job, flags):
    with job.at(0.3) as first:
        refused(*job.command, *flags, naming=[OUT, "another"])
        assert let_finish(first)[0] == 0
    assert contents(OUT) == job.unbroken


@pytest.mark.parametrize("job", ["spilled"], indirect=True)
def test_a_run_leaves_the_spill_of_another_alone(job):
    with job.at(0) as first:
        zarrplan(*("other.zarr" if arg == OUT else arg for arg in job.command))
        assert let_finish(first)[0] == 0
    assert contents(OUT) == contents("other.zarr") == job.unbroken


def change_an_input(job):
    with netCDF4.Dataset("in/00000.nc", "a") as file:
        file["v"][0] = 0.5
    return job.command


def remove_an_input(job):
    os.remove("in/00000.nc")
    return job.command


def change_the_chunks(job):
    return [str(arg).replace("time:10", "time:20") for arg in job.command]


def change_the_precision(job):
    return [*job.command, "--keep-bits", "2"]


@pytest.mark.parametrize("change", [change_an_input, remove_an_input, change_the_chunks, change_the_precision])
def test_a_changed_job_is_never_mixed_with_finished_work(job, change):
    with job.at(0.5) as process:
        let_finish(process, signal.SIGINT)
    command = change(job)
    if zarrplan(*command, code=None).returncode:
        assert_unreadable()
        zarrplan(*command, "--overwrite")
    zarrplan(*("fresh.zarr" if arg == str(OUT) else arg for arg in map(str, command)))
    assert contents(OUT) == contents("fresh.zarr") != job.unbroken


def test_chunks_deleted_from_an_unfinished_store_are_written_again(job):
    with job.at(0.5) as process:
        let_finish(process, signal.SIGINT)
    shutil.rmtree(OUT / "v")
    job.finish()


def test_an_input_rewritten_during_the_run_is_not_published(job):
    with job.at(0.5) as process:
        change_an_input(job)
        code, stderr = let_finish(process)
    assert code == 1
    assert "00000.nc" in stderr
    assert_unreadable()


def test_the_old_store_stays_until_its_killed_replacement_is_finished(job):
    zarrplan("convert", series("old.nc", [0, 1]), OUT)
    old = open_store(OUT)
    before = sum(len(names) for _, _, names in os.walk("."))
    with paused_when(lambda: sum(len(n) for _, _, n in os.walk(".")) > before + 40, *job.command, "--overwrite"):
        pass
    assert open_store(OUT).identical(old)
    job.finish("--overwrite")
    assert {path.name for path in Path().iterdir()} == {"in", "spill", "old.nc", "out.zarr"}


@both_paths
def test_a_corrupt_source_chunk(job, archive):
    damage_chunk("in/00003.nc", "v", (30, 0, 0))
    refused(*job.command, naming=["00003.nc", "`v`", "chunk"])
    assert_unreadable()
    assert not list(SPILL.iterdir())
    shutil.copy(archive[0] / "00003.nc", "in")
    job.finish("--overwrite")


@layouts
def test_a_write_that_fails(job):
    def small_quota():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))

    refused(*job.command, naming=["File too large"], preexec_fn=small_quota)
    assert_unreadable()
    assert not list(SPILL.iterdir())
    job.finish()


def on_a_small_disk(folder, size, script, command):
    """Runs a shell script, in which "$@" is the command, with a private file system of `size` on `folder`."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t tmpfs -o size={size} tmpfs {folder}"
    if sys.platform != "linux" or subprocess.run([*private, mount]).returncode:
        pytest.skip("this system lets no user mount a tmpfs")
    return subprocess.run([*private, f"{mount}; {script}", "sh", BINARY, *command], capture_output=True, text=True)


def test_a_disk_that_fills_and_is_then_enlarged(job):
    Path("disk").mkdir()
    command = [Path("disk", OUT) if arg == OUT else arg for arg in job.command]
    script = f"""
        "$@" || echo "exit $?"
        test ! -e disk/{OUT}/zarr.json
        mount -o remount,size=500m disk
        "$@" >/dev/null
        cp -R disk/{OUT} ."""
    done = on_a_small_disk("disk", "8m", script, command)
    assert (done.returncode, done.stdout) == (0, "exit 1\n"), done.stderr
    assert "space" in done.stderr
    assert contents(OUT) == job.unbroken


@pytest.mark.parametrize("job", ["spilled"], indirect=True)
def test_too_little_room_for_the_spill_is_refused_at_the_start(job):
    done = on_a_small_disk(SPILL, "1m", '"$@"', job.command)
    assert done.returncode == 1
    assert "--temp-dir" in done.stderr
    assert "MiB" in done.stderr
    assert not OUT.exists()
