"""Every command but `convert` on a tiny, a usual and a large input, beside what Python users run in its place."""

import shutil
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path

import netCDF4

from .. import shapes
from ..frame import BINARY, Bench, Command, peer, remember, remove
from ..table import Figure

READERS = {
    "maps": shapes.maps,
    "500 variables": shapes.many_variables,
    "a million tiny chunks": shapes.tiny_chunks,
    "a long series": shapes.long_series,
    "strings": shapes.strings,
    "classic records": shapes.profile_records,
}

# Our command, and its peer if it has one.
type Pair = tuple[Command, Command | None]


def zarrplan(*args: object) -> None:
    subprocess.run([BINARY, *map(str, args)], check=True, capture_output=True)


def run(bench: Bench) -> None:
    reading = bench.table("Commands that read a file, beside netCDF4, xarray or kerchunk")
    writing = bench.table("Other commands on maps, beside xarray where it has the like")
    rows = [(reading, f"`{it.__name__}`, {name}", it, write) for it in READING for name, write in READERS.items()]
    rows += [(writing, f"`{it.__name__.replace('_', '-')}`", it, shapes.maps) for it in OTHERS]
    for table, row, commands, write in rows:
        cells: dict[str, Figure | str] = {}
        for size in (size for size in shapes.SIZES if bench.wants(f"{row}, {size}")):
            ours, theirs = commands(shapes.file_of(write, size), bench.scratch)
            remember(shapes.file_of(write, size))
            (measured,) = bench.compare(ours, repeats=1 if size == "large" else None)
            cells[size.capitalize()] = Figure(1000 * measured.seconds, "ms")
            if theirs:
                (other,) = bench.compare(theirs, repeats=1)
                cells[f"{size.capitalize()}, speed-up"] = measured.speed_up(other, at_least=3)
            for path in bench.scratch.iterdir():
                remove(path)
        if cells:
            table.add(row, cells)


def inspect(source: Path, _: Path) -> Pair:
    return Command([BINARY, "inspect", source]), Command(peer("look", "inspect", source))


def plan(source: Path, _: Path) -> Pair:
    return Command([BINARY, "plan", source]), Command(peer("look", "plan", source))


def manifest(source: Path, scratch: Path) -> Pair:
    out = scratch / "refs.json"
    return Command([BINARY, "manifest", source, out], out), Command(peer("look", "manifest", source, out), out)


def verify(source: Path, scratch: Path) -> Pair:
    zarrplan("convert", source, store := scratch / "store.zarr")
    return Command([BINARY, "verify", source, store]), Command(peer("look", "verify", source, store))


def append(source: Path, scratch: Path) -> Pair:
    """Adds the file to a store of as many steps."""
    earlier, base, store = scratch / "earlier.nc", scratch / "base.zarr", scratch / "store.zarr"
    shutil.copy(source, earlier)
    with netCDF4.Dataset(earlier, "r+") as file:
        file["time"][:] -= 60 * len(file["time"])
    zarrplan("convert", earlier, base, "--expect", "time:10000", "--chunking", "time:12")
    fresh = partial(shutil.copytree, base, store)
    ours, theirs = [BINARY, "append", source, store], peer("xarray_append", source, store)
    return Command(ours, store, fresh), Command(theirs, store, fresh)


def create_template(source: Path, scratch: Path) -> Pair:
    store = scratch / "store.zarr"
    span = ["--global-start", "2000-01-01", "--global-end", "2000-01-02", "--freq", "1min", "--chunking", "time:12"]
    ours, theirs = [BINARY, "create-template", source, store, *span], peer("look", "create-template", source, store)
    return Command(ours, store), Command(theirs, store)


def write_region(source: Path, scratch: Path) -> Pair:
    store = scratch / "store.zarr"
    fresh = partial(zarrplan, *create_template(source, scratch)[0].args[1:])
    ours, theirs = [BINARY, "write-region", source, store], peer("look", "write-region", source, store)
    return Command(ours, store, fresh), Command(theirs, store, fresh)


def status(source: Path, scratch: Path) -> Pair:
    zarrplan("convert", source, store := scratch / "store.zarr", "--part", "0/1")
    return Command([BINARY, "status", store]), None


def finish(source: Path, scratch: Path) -> Pair:
    store = scratch / "store.zarr"
    return Command([BINARY, "finish", store], store, partial(zarrplan, "convert", source, store, "--part", "0/1")), None


def submit(source: Path, scratch: Path) -> Pair:
    flags = ["--scheduler", "slurm", "--parts", "4", "--dry-run"]
    return Command([BINARY, "submit", source, scratch / "store.zarr", *flags]), None


def bench(source: Path, scratch: Path) -> Pair:
    zarrplan("convert", source, store := scratch / "store.zarr")
    return Command([BINARY, "bench", store]), None


def resources(_source: Path, _scratch: Path) -> Pair:
    return Command([BINARY, "resources"]), None


READING: list[Callable[[Path, Path], Pair]] = [inspect, plan, manifest, verify]
OTHERS: list[Callable[[Path, Path], Pair]] = [
    append,
    create_template,
    write_region,
    status,
    finish,
    submit,
    bench,
    resources,
]
