"""What a person or a program sees when running `convert`."""

import contextlib
import os
import pty
import re
import subprocess
import termios
from pathlib import Path

import pytest

from conftest import BINARY, contents, open_store, write_netcdf, zarrplan, zarrplan_json

from .samples import OUT, converted, maps, noise, not_converted, series, stored


@pytest.fixture
def archive():
    return maps("in", noise(12, 40, 50), 3)


def test_help_shows_examples():
    assert re.search(r"zarrplan convert .*\.nc.* \S+\.zarr", zarrplan("convert", "--help").stdout)


@pytest.mark.parametrize("source", ["in", "in/*.nc", "**/0*.nc", "@list.txt"])
def test_ways_of_naming_inputs(archive, source):
    Path("list.txt").write_text("".join(f"{path}\n" for path in archive.iterdir()))
    (archive / "README.txt").write_text("Downloaded in May.")
    assert converted(source).sizes["time"] == 12


@pytest.mark.parametrize("source", ["absent.nc", "absent/*.nc", "@absent.txt"])
def test_an_input_that_is_not_there_is_named(source):
    not_converted(source, naming=[source.removeprefix("@")])


@pytest.mark.parametrize(
    "flags",
    [
        ["--no-such-flag"],
        ["--zarr-format", "4"],
        ["--compression", "zstd:99"],
        ["--compression", "rar"],
        ["--chunking", "time"],
        ["--chunking", "time:0"],
        ["--memory", "plenty"],
        ["--threads", "0"],
        ["--attrs", "{"],
        ["--on-overlap", "mean"],
    ],
    ids=" ".join,
)
def test_wrong_usage_exits_2_and_names_the_fault(flags):
    message = zarrplan("convert", series("a.nc", [0]), OUT, *flags, code=2).stderr
    assert any(word in message for word in flags)
    assert not OUT.exists()


def test_a_forgotten_output_is_wrong_usage():
    zarrplan("convert", series("a.nc", [0]), code=2)


def test_an_unknown_dimension_is_refused_with_the_nearest(archive):
    not_converted(archive, "--chunking", "tiem:4", naming=["tiem", "time"])


def test_shards_in_format_2_are_refused(archive):
    done = zarrplan("convert", archive, OUT, "--zarr-format", 2, "--shards", "time:12", code=None)
    assert done.returncode
    assert "shard" in done.stderr


def test_chunking_takes_either_sign_and_whole_axes(archive):
    converted(archive, "--chunking", "time=5,lat:-1,lon:999")
    assert stored("v").chunks == (5, 40, 50)


@pytest.mark.parametrize("pattern", ["temporal", "spatial", "balanced"])
def test_the_store_has_the_layout_that_plan_prints(pattern):
    maps("in", noise(100, 120, 150), 2)
    flags = ["--access-pattern", pattern, "--target-chunk-size", "1MiB"]
    converted("in", *flags)
    assert list(stored("v").chunks) == zarrplan_json("plan", "in", *flags)["variables"]["v"]["chunks"]


def test_a_dry_run_writes_nothing_and_foretells_the_run(archive):
    command = ["convert", archive, OUT, "--chunking", "time:5,lat:20,lon:50"]
    before = contents(".")
    text, plan = zarrplan(*command, "--dry-run").stdout.lower(), zarrplan_json(*command, "--dry-run")
    assert contents(".") == before
    assert not OUT.exists()
    assert all(word in text for word in ("pass", "memory", "objects"))
    assert (plan["passes"], plan["spill_bytes"], plan["objects"]) == (1, 0, 3 * 2 + 3)

    summary = zarrplan_json(*command)
    chunks = [data for key, data in contents(OUT).items() if not key.endswith("zarr.json")]
    assert (summary["objects"], summary["stored_bytes"]) == (len(chunks), sum(map(len, chunks)))
    assert summary["bytes"] == open_store(OUT, decode_times=False).nbytes
    assert summary["seconds"] > 0
    assert (summary["resumed_objects"], summary["notes"]) == (0, [])


def test_off_a_terminal_there_is_a_summary_and_no_bar(archive):
    done = zarrplan("convert", archive, OUT)
    assert done.stderr == ""
    assert all(word in done.stdout.lower() for word in ("b/s", "objects", "memory"))


def on_a_terminal(*args):
    """What the command draws on stderr when that is a terminal."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 120))
    drawn, env = b"", os.environ | {"TERM": "xterm"}
    with subprocess.Popen([BINARY, *args], stdout=subprocess.DEVNULL, stderr=theirs, env=env) as process:
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:  # Linux ends with an error
            while piece := terminal.read(4096):
                drawn += piece
    assert process.returncode == 0, drawn
    return drawn.decode()


def test_on_a_terminal_there_is_a_bar_with_rate_and_time_left_unless_quiet():
    maps("in", noise(100, 200, 300).round(), 2)
    slowly = ["--compression", "gzip:6", "--threads", "1", "--chunking", "time:2"]
    drawn = on_a_terminal("convert", "in", OUT, *slowly)
    assert "\r" in drawn
    assert "B/s" in drawn
    assert "left" in drawn
    assert on_a_terminal("convert", "in", "quiet.zarr", *slowly, "--quiet") == ""


def test_a_closed_pipe_is_no_panic(archive):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([BINARY, "convert", archive, OUT], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.stderr == ""
    assert open_store(OUT).sizes["time"] == 12


@pytest.mark.parametrize("command", ["convert", "append", "inspect"])
def test_a_closed_pipe_never_passes_for_success(command):
    first, second = (maps(name, noise(steps, 3, 4), 1) for name, steps in (("first", 2), ("second", 5)))
    Path("second/notes.txt").write_text("passed over, with a note")
    if command == "append":
        zarrplan("convert", first, OUT)
    elif command == "inspect":
        Path("second/bad.nc").write_text("no data")
    outlet, inlet = os.pipe()
    os.close(outlet)
    with open(inlet) as closed:
        rest = {"convert": [OUT], "append": [OUT, "--on-overlap=last"], "inspect": []}[command]
        code = subprocess.call([BINARY, command, second, *rest], stdout=closed, stderr=closed)
    assert code == (command == "inspect")
    assert command == "inspect" or open_store(OUT).sizes["time"] == 5


def test_a_tilde_that_the_shell_left_is_the_home_folder():
    home = Path("home").absolute()
    home.mkdir()
    series(home / "a.nc", [0])
    (home / "list.txt").write_text("~/a.nc\n")
    (home / "recipe.yaml").write_text("outputs: {~/3.zarr: {}}\n")
    for args in (["~/*.nc", "~/1.zarr"], ["@~/list.txt", "--output=~/2.zarr"], ["~/a.nc", "--config=~/recipe.yaml"]):
        zarrplan("convert", *args, env={"HOME": home})
    assert [open_store(home / f"{number}.zarr").v.shape for number in (1, 2, 3)] == [(1, 2)] * 3
    assert not Path("~").exists()


def test_strings_are_planned_by_their_text():
    write_netcdf("a.nc", {"flag": ("entry", ["a"] * 4000), "log": ("entry", [f"{at:>2000}" for at in range(4000)])})
    planned = zarrplan_json("convert", "a.nc", OUT, "--target-chunk-size", "1MiB")["variables"]["log"]
    assert 250 <= planned["chunks"][0] <= 1000
