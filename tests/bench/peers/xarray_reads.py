"""Times reads through xarray: xarray_reads.py REPEATS plain|dask SHAPES_AS_JSON STORE...

Prints the seconds of each read as JSON, by store and shape. Each store is opened once, off the clock, and all
are read at the same places, in turns.
"""

import json
import sys
import time

import numpy as np
import xarray as xr


def main(repeats: str, mode: str, shapes_as_json: str, *stores: str) -> None:
    datasets = [xr.open_zarr(store, chunks={} if mode == "dask" else None) for store in stores]
    fields = [next(iter(dataset.data_vars.values())) for dataset in datasets]
    shapes, random = json.loads(shapes_as_json), np.random.default_rng(0)
    times: list[list[list[float]]] = [[[] for _ in shapes] for _ in fields]
    for number, shape in enumerate(shapes):
        for _ in range(int(repeats) + 1):
            starts = random.integers(np.subtract(fields[0].shape, shape), endpoint=True)
            box = tuple(slice(start, start + length) for start, length in zip(starts, shape, strict=True))
            for field, seconds in zip(fields, times, strict=True):
                started = time.perf_counter()
                values = field[box].to_numpy()
                seconds[number].append(time.perf_counter() - started)
                if list(values.shape) != shape:
                    raise RuntimeError(f"read {values.shape} for {shape}")
    # The first read of each kind warms up the reader.
    print(json.dumps([[runs[1:] for runs in store] for store in times]))


if __name__ == "__main__":
    main(*sys.argv[1:])
