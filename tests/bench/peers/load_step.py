"""Loads one step of a store into a (channel, y, x) array, and prints the median seconds and a checksum.

usage: load_step.py docs|training|xarray|dask|zarr STORE
"""

import re
import statistics
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr


def loader(how: str, store: str) -> Callable[[], Any]:
    """What loads the step. Opening the store is not timed, as a data loader does that once."""
    if how == "docs":
        page = (Path(__file__).parents[3] / "docs/training.md").read_text()
        defined: dict[str, Any] = {}
        exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], defined)
        steps = defined["Steps"](store)
        return lambda: steps.read(0)
    if how == "training":
        data = zarr.open_array(f"{store}/data", mode="r")
        return lambda: data[0]
    dataset = xr.open_dataset(store, engine="zarr", chunks={} if how == "dask" else None, cache=False)
    names = sorted(map(str, dataset.data_vars))
    if how == "zarr":
        arrays = [zarr.open_array(f"{store}/{name}", mode="r") for name in names]
        return lambda: np.concatenate([array[0] for array in arrays])
    return lambda: dataset[names].isel(time=0).to_dataarray().to_numpy()


load, seconds = loader(*sys.argv[1:]), []
for _ in range(3):
    start = time.perf_counter()
    step = load()
    seconds.append(time.perf_counter() - start)
    checksum = zlib.crc32(step)
    del step
print(statistics.median(seconds), checksum)
