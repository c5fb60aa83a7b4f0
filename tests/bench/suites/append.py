"""Appending a day, beside xarray's `append_dim`, and to an archive ten times as long."""

import math
import os
import shutil
import subprocess
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import xarray as xr
import zarr

from .. import inputs
from ..converting import check_values
from ..frame import BINARY, Bench, Command, peer, remove
from ..table import Figure

# The last file is appended to the others. In the second and third row, the store ends mid-chunk.
ROWS: dict[str, tuple[Callable[[], list[Path]], str]] = {
    "ERA5-like, a day to a chunk": (inputs.era5, "24x181x360"),
    "ERA5-like, time series": (inputs.era5, "192x64x64"),
    "Small daily files": (lambda: inputs.many()[:350], "100x90x180"),
}


def run(bench: Bench) -> None:
    table = bench.table("Appending a day, beside xarray's append_dim")
    short, long, theirs = (bench.scratch / f"{name}.zarr" for name in ("short", "long", "xarray"))
    for row, (archive, chunks) in ROWS.items():
        if not bench.wants(row):
            continue
        files = archive()
        chunking = ",".join(f"{dim}:{n}" for dim, n in zip(("time", "lat", "lon"), chunks.split("x"), strict=True))
        for store, codec in ((short, "auto"), (theirs, "zstd:3")):
            flags = ["--chunking", chunking, "--expect", "time:87600", "--compression", codec, "--overwrite", "--quiet"]
            subprocess.run([BINARY, "convert", *files[:-1], store, *flags], check=True)
        lengthen(short, long)
        ours, ours_long, xarray = bench.compare(
            on_a_copy([BINARY, "append", files[-1]], short, os.link),
            on_a_copy([BINARY, "append", files[-1]], long, os.link),
            on_a_copy(peer("xarray_append", files[-1]), theirs, shutil.copy),
        )
        check_values(files, chunks, *(store.with_suffix(".copy") for store in (short, theirs)), every=4)
        with xr.open_zarr(short.with_suffix(".copy")) as one, xr.open_zarr(long.with_suffix(".copy")) as other:
            xr.testing.assert_equal(one.isel(time=-1), other.isel(time=-1))
        table.add(
            row,
            {
                "zarrplan": ours.time,
                "xarray": xarray.time,
                "Speed-up": ours.speed_up(xarray, at_least=10),
                "Ten times as long": ours_long.time,
                # The margin is the spread between runs of one command.
                "Against the short one": Figure(ours_long.seconds / ours.seconds, "x", at_most=1.15),
                "Peak": ours.peak(),
            },
        )


def on_a_copy(args: Sequence[object], store: Path, copy_file: Callable[[str, str], object]) -> Command:
    copy = store.with_suffix(".copy")
    return Command([*args, copy], copy, lambda: shutil.copytree(store, copy, copy_function=copy_file))


def lengthen(short: Path, long: Path) -> None:
    """Makes an archive at least ten times as long that ends as `short` does. Its objects are links, to save disk."""
    remove(long)
    shutil.copytree(short, long, ignore=shutil.ignore_patterns("c"))
    old, new = zarr.open_group(short, mode="r"), zarr.open_group(long, mode="r+", use_consolidated=False)
    fields = {name: array for name, array in new.arrays() if array.ndim == 3}
    steps, chunk = next((array.shape[0], array.chunks[0]) for array in fields.values())
    rows = math.ceil(9 * steps / chunk)
    for name, array in new.arrays():
        values = np.asarray(dict(old.arrays())[name][:]) if name not in fields else None
        if values is None:
            array.resize((steps + rows * chunk, *array.shape[1:]))
            for row in range(rows + math.ceil(steps / chunk)):
                source = short / name / "c" / str(max(row - rows, 0))
                shutil.copytree(source, long / name / "c" / str(row), copy_function=os.link)
        elif name == "time":
            array.resize((steps + rows * chunk,))
            array[:] = values[0] + (values[1] - values[0]) * np.arange(-rows * chunk, steps)
        else:
            array[:] = values
    with warnings.catch_warnings(action="ignore"):
        zarr.consolidate_metadata(long)
