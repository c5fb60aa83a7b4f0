"""One step of a training store from Python, beside the store of one array per variable that xarray writes."""

from pathlib import Path

import numpy as np
import xarray as xr

from .. import inputs
from ..fields import temperatures, with_16_bits
from ..frame import BINARY, Bench, Command, cached, peer, size_of
from ..table import Figure

VARIABLES, LEVELS = 11, 32
ROW = f"{VARIABLES} variables x {LEVELS} levels x 721 x 1440"


def write_step(folder: Path) -> None:
    """A file for each variable, and what `to_zarr` makes of them with no options.

    With one step in it, xarray's chunks hold nothing else. In a longer store they span steps and load more slowly.
    """
    coordinates = {
        "time": np.array(["2020-01-01"], "M8[ns]"),
        "level": 30 * np.arange(1, LEVELS + 1),
        "lat": np.linspace(90, -90, inputs.ERA5_MAP[0]),
        "lon": np.arange(inputs.ERA5_MAP[1]) / 4,
    }
    for index in range(VARIABLES):
        maps = inputs.stack(map(with_16_bits, temperatures(index, inputs.ERA5_MAP, slope=1.55, memory=0.97)), LEVELS)
        variable = xr.Dataset({f"v{index:02}": (tuple(coordinates), maps[None])}, coordinates)
        variable.to_netcdf(folder / f"v{index:02}.nc")
        variable.to_zarr(folder / "xarray.zarr", mode="a")


def run(bench: Bench) -> None:
    table = bench.table("Loading one step of 1.4 GiB from Python, with the store in the page cache")
    if not bench.wants(ROW):
        return
    folder, ours = cached("one-step", write_step), bench.scratch / "train.zarr"
    convert = [BINARY, "convert", *sorted(folder.glob("*.nc")), ours, "--access-pattern", "training", "--quiet"]
    bench.compare(Command(convert, ours), repeats=1)
    readers = {"docs": ours, "training": ours} | dict.fromkeys(("xarray", "dask", "zarr"), folder / "xarray.zarr")
    runs = bench.compare(*(Command(peer("load_step", how, store)) for how, store in readers.items()), repeats=1)
    printed = [run.stdout.split() for run in runs]
    if len({checksum for _, checksum in printed}) != 1:
        raise RuntimeError(f"the readers loaded different values: {printed}")
    training, plain, *others = (float(seconds) for seconds, _ in printed)
    names = ("xarray's store: xarray", "with dask", "with zarr alone")
    table.add(
        ROW,
        {
            "Training store: the docs' class": Figure(training, "s"),
            "with `data[step]`": Figure(plain, "s"),
            **{name: Figure(seconds, "s") for name, seconds in zip(names, others, strict=True)},
            "Speed-up on the fastest": Figure(min(others) / training, "x", at_least=2),
            "Size against xarray's": Figure(size_of(ours) / size_of(folder / "xarray.zarr"), "x"),
        },
    )
