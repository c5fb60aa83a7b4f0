"""However an archive is split into appends or regions, the store holds the values of one conversion."""

import itertools
import random

import numpy as np
import pytest
import xarray as xr

from conftest import open_store, write_netcdf, zarrplan
from convert.samples import OUT, maps, noise


def archive(draw):
    """Files of random lengths, each with its own epoch, packing and chunks; and flags for a random layout."""
    steps, rows, columns = draw.randint(6, 30), draw.randint(1, 6), draw.randint(1, 6)
    cuts = [0, *sorted(draw.sample(range(1, steps), draw.randint(2, 5))), steps]
    files = []
    for first, end in itertools.pairwise(cuts):
        hours, shape = 6 * np.arange(end - first, dtype="f8"), (end - first, rows, columns)
        time = {"units": f"hours since 2000-01-{1 + first // 4} {first % 4 * 6}:00", "bounds": "bounds"}
        packing = {"scale_factor": draw.uniform(0.1, 2), "add_offset": draw.uniform(-9, 9), "_FillValue": np.int16(7)}
        variables = {
            "time": ("time", hours, time),
            "bounds": ("time ends", np.stack([hours - 6, hours], axis=1)),
            "lat": ("lat", np.arange(rows, 0.0, -1)),
            "packed": ("time lat lon", noise(*shape, seed=first, dtype="i2"), packing),
            "turned": ("lon time", noise(columns, end - first, seed=end), {"_FillValue": np.float32(-first)}),
            "count": ("time", np.arange(first, end, dtype="i4") % 3),
            "height": ("lat lon", noise(rows, columns)),
        }
        storage = {"packed": {"chunksizes": [draw.randint(1, length) for length in shape], "zlib": True}}
        files.append(write_netcdf(f"{draw.random()}.nc", variables, storage=storage))
    chunks = {"time": draw.randint(1, 9), "lat": draw.randint(1, rows), "lon": draw.randint(1, columns)}
    shards = {dim: length * draw.randint(1, 3) for dim, length in chunks.items()}
    spelled = [",".join(f"{dim}:{length}" for dim, length in lengths.items()) for lengths in (chunks, shards)]
    layout = draw.choice([[], ["--zarr-format", 2], ["--shards", spelled[1]]])
    return files, ["--chunking", spelled[0], *layout]


def batches(draw, files):
    cuts = [0, *sorted(draw.sample(range(1, len(files)), draw.randrange(len(files)))), len(files)]
    return [files[first:end] for first, end in itertools.pairwise(cuts)]


@pytest.mark.parametrize("seed", range(12))
def test_any_split_gives_the_values_of_one_conversion(seed):
    draw = random.Random(seed)
    files, layout = archive(draw)
    zarrplan("convert", *files, "whole.zarr", "--unpack")
    whole = open_store("whole.zarr")

    zarrplan("convert", files[0], "appended.zarr", "--expect", "time:40", *layout)
    for batch in batches(draw, files[1:]):
        again = draw.sample(files[: files.index(batch[0])], draw.randint(0, 1))
        zarrplan("append", *draw.sample(batch + again, len(batch + again)), "appended.zarr")
    xr.testing.assert_equal(open_store("appended.zarr"), whole)

    start, end = (str(time)[:16] for time in whole.time.values[[0, -1]])
    span = ("--global-start", start, "--global-end", end, "--freq", "6h")
    zarrplan("create-template", draw.choice(files), "filled.zarr", *span, *layout)
    for batch in batches(draw, draw.sample(files, len(files))):
        zarrplan("write-region", *batch, "filled.zarr")
    xr.testing.assert_equal(open_store("filled.zarr"), whole)


def test_a_long_row_is_compared_and_rewritten_through_spill():
    values = noise(120, 300, 400)
    files = sorted(maps("in", values, 12).iterdir())
    zarrplan("convert", *files[:6], OUT, "--chunking", "time:200,lat:30,lon:40", "--expect", "time:1000")
    zarrplan("append", "in", OUT, "--memory", "64MiB", "--temp-dir", ".")
    np.testing.assert_array_equal(open_store(OUT).v, values)
