"""The planner: what its layouts gain in xarray, how long it takes, and how true its estimates are."""

import json
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import inputs
from ..fields import temperatures
from ..frame import BINARY, Bench, peer, remove
from ..table import Figure

LARGE_PLANS = {
    "ERA5, a year": "time:8760,lat:721,lon:1440",
    "an ensemble, 6 axes": "time:14600,step:85,member:51,level:37,lat:721,lon:1440",
    "10^9 steps, 6 axes": "time:1000000000,run:10,member:10,level:100,y:500,x:500",
    "10^9 by 10^9": "time:1000000000,ncells:1000000000",
    "6 axes of 1,000": "time:1000,a:1000,b:1000,level:1000,y:1000,x:1000",
}
# Chunks of 54 KiB to 154 MiB, from best for series to best for maps, then some in shards.
LAYOUTS = [
    *((chunks, None) for chunks in [(730, 6, 6), (730, 12, 12), (730, 24, 24), (730, 48, 48), (730, 96, 144)]),
    *((chunks, None) for chunks in [(730, 192, 288), (146, 12, 12), (146, 32, 32), (146, 64, 72), (146, 192, 288)]),
    *((chunks, None) for chunks in [(24, 24, 24), (30, 48, 48), (30, 96, 96), (30, 192, 288), (365, 96, 96)]),
    *((chunks, None) for chunks in [(5, 64, 72), (5, 192, 288), (1, 96, 144), (1, 192, 288), (73, 96, 144)]),
    ((730, 12, 12), (730, 96, 144)),
    ((30, 48, 48), (390, 96, 144)),
    ((73, 64, 72), (146, 64, 72)),
    ((5, 192, 288), (365, 192, 288)),
]
BOX = "time:30,lat:20,lon:20"


def run(bench: Bench) -> None:
    gains = bench.table("Reading through xarray from a local disk: planned chunks against zarrio's rule")
    for name, files in {"CMIP-like": inputs.cmip, "ERA5-like": inputs.era5}.items():
        for pattern, at_least in {"temporal": 50, "spatial": 1, "balanced": 5}.items():
            if bench.wants(row := f"{name}, {pattern}"):
                gains.add(row, against_zarrio(bench, files(), pattern, at_least))
    speed = bench.table("Planning, less the time that the process takes to start")
    for name, dims in LARGE_PLANS.items():
        if bench.wants(row := f"planning {name}"):
            storages = ("local", "cloud")
            speed.add(row, {storage: Figure(planning_ms(dims, storage), "ms", at_most=5) for storage in storages})
    if bench.wants("estimates"):
        check_estimates(bench)


def output(*args: object) -> str:
    return subprocess.run([str(arg) for arg in args], check=True, stdout=subprocess.PIPE, text=True).stdout


def planned(files: list[Path], *flags: str) -> dict[str, Any]:
    report = json.loads(output(BINARY, "plan", *files, *flags, "--json"))
    variables: dict[str, dict[str, Any]] = report["variables"]
    return next(variable for variable in variables.values() if not variable["is_coordinate"])


def read_seconds(repeats: int, mode: str, reads: list[dict[str, Any]], *stores: Path) -> NDArray[np.float64]:
    """Times by store, read and repeat."""
    os.sync()  # so that no read competes with the writing of its store
    shapes = json.dumps([read["shape"] for read in reads])
    return np.array(json.loads(output(*peer("xarray_reads", repeats, mode, shapes, *stores))))


def against_zarrio(bench: Bench, files: list[Path], pattern: str, at_least: float) -> dict[str, Figure | str]:
    """The slowest of the pattern's reads under each rule. Both stores have the same codec and no shards."""
    stores, shapes = [bench.scratch / "cost.zarr", bench.scratch / "zarrio.zarr"], []
    for store in stores:
        flags = ("--access-pattern", pattern, "--rule", store.stem)
        output(BINARY, "convert", *files, store, *flags, "--quiet")
        plan = planned(files, *flags)
        shapes.append("x".join(map(str, plan["chunks"])))
    reads = [read for read in plan["reads"] if read["weight"]]
    (ours, theirs), (ours_dask, theirs_dask) = (
        np.median(read_seconds(bench.repeats, mode, reads, *stores), axis=2).max(axis=1).tolist()
        for mode in ("plain", "dask")
    )
    for store in stores:
        remove(store)
    return {
        "Chunks": shapes[0],
        "Read": Figure(ours * 1000, "ms"),
        "zarrio's chunks": shapes[1],
        "zarrio's read": Figure(theirs * 1000, "ms"),
        "Speed-up": Figure(theirs / ours, "x", at_least=at_least),
        "With dask": Figure(theirs_dask / ours_dask, "x"),
    }


def planning_ms(dims: str, storage: str) -> float:
    def seconds(dims: str) -> float:
        started = time.perf_counter()
        output(BINARY, "plan", "--dims", dims, "--storage", storage, "--json")
        return time.perf_counter() - started

    return 1000 * statistics.median(seconds(dims) - seconds("x:1") for _ in range(41))


def write_two_years(path: Path, index: int) -> None:
    field = inputs.stack(temperatures(100, (192, 288), slope=1.5, memory=0.8), 730)
    inputs.write_kelvin(path, index, {"tas": field}, step="days", contiguous=True, fill_value=1e20)


def check_estimates(bench: Bench) -> None:
    files, costs = inputs.archive("cmip-two-years", 1, write_two_years), []
    stores = [bench.scratch / f"{number}.zarr" for number in range(len(LAYOUTS))]
    for store, (chunks, shards) in zip(stores, LAYOUTS, strict=True):
        flags = ["--chunking", "time:{},lat:{},lon:{}".format(*chunks)]
        flags += ["--shards", "time:{},lat:{},lon:{}".format(*shards) if shards else "none"]
        output(BINARY, "convert", *files, store, *flags, "--quiet")
        costs.append(planned(files, *flags, "--read", BOX)["reads"])
    # What a box touches depends on where it lies, and its estimate is the mean over all places.
    box, *others = costs[0]
    boxes = read_seconds(8 * bench.repeats, "plain", [box], *stores).mean(axis=2)
    measured = np.hstack([boxes, np.median(read_seconds(bench.repeats, "plain", others, *stores), axis=2)])
    estimated = np.array([[read["seconds"] for read in reads] for reads in costs])

    table = bench.table(f"The local profile's estimates against xarray, over {len(LAYOUTS)} layouts")
    for column, read in enumerate(costs[0]):
        ranks = [rank(seconds[:, column]) for seconds in (estimated, measured)]
        factors = np.exp(np.abs(np.log(estimated[:, column] / measured[:, column])))
        cells: dict[str, Figure | str] = {
            "Rank correlation": Figure(float(np.asarray(np.corrcoef(ranks))[0, 1]), at_least=0.9),
            "Median error": Figure(float(np.median(factors)), "x"),
            "Largest error": Figure(float(factors.max()), "x"),
        }
        table.add(read["name"], cells)
    bench.table("The local profile, fitted again to those times").add("fit", fit(costs, measured.ravel()))


def rank(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Equal values share the mean of their ranks."""
    return np.array([(values < value).sum() + (values == value).sum() / 2 for value in values])


def fit(costs: list[list[dict[str, Any]]], seconds: NDArray[np.float64]) -> dict[str, Figure | str]:
    """Least squares on the relative error, for the constants of `Profile::LOCAL`."""
    reads = [read for layout in costs for read in layout]
    terms = np.array([[1, read["chunks"], read["requests"] - read["chunks"], read["bytes"]] for read in reads])
    scaled = terms / seconds[:, None]
    norms = np.linalg.norm(scaled, axis=0)
    per_read, per_chunk, per_shard, per_byte = np.linalg.lstsq(scaled / norms, np.ones(len(reads)))[0] / norms
    return {
        "Per read": Figure(per_read * 1000, "ms"),
        "Per chunk": Figure(per_chunk * 1000, "ms"),
        "Per shard": Figure(per_shard * 1000, "ms"),
        "Fetching and decoding": Figure(1e-6 / per_byte, "MB/s"),
    }
