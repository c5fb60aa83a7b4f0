"""Copies any numeric file with netCDF4 and tensorstore: tensorstore_copy.py PLAN FORMAT INPUT OUT

PLAN is what `zarrplan plan --json` printed. It reads a band of whole output objects while tensorstore's threads
compress the bands before, with blosc zstd 1 and byte shuffle. It writes no attributes and does not flush.
"""

import json
import math
import sys
from collections import deque
from pathlib import Path
from typing import Any

import netCDF4
import tensorstore as ts

BAND_BYTES = 32 << 20
HELD_BYTES = 512 << 20
BLOSC = {"cname": "zstd", "clevel": 1, "blocksize": 512 * 1024}

plan, zarr_format, source, out = sys.argv[1:]
layouts = json.loads(Path(plan).read_text())["variables"]
context = ts.Context({"file_io_sync": False})


def create(name: str, variable: Any, chunks: list[int], shards: list[int] | None) -> Any:
    dtype = variable.dtype.newbyteorder("<")
    metadata: dict[str, Any]
    if zarr_format == "2":
        metadata = {"dtype": dtype.str, "chunks": chunks, "compressor": {"id": "blosc", "shuffle": 1, **BLOSC}}
    else:
        blosc = {"shuffle": "shuffle", "typesize": dtype.itemsize, **BLOSC}
        codecs: list[Any] = [{"name": "bytes"}, {"name": "blosc", "configuration": blosc}]
        if shards:
            codecs = [{"name": "sharding_indexed", "configuration": {"chunk_shape": chunks, "codecs": codecs}}]
        grid = {"name": "regular", "configuration": {"chunk_shape": shards or chunks}}
        metadata = {"data_type": dtype.name, "chunk_grid": grid, "codecs": codecs}
    driver = {"2": "zarr", "3": "zarr3"}[zarr_format]
    spec = {"driver": driver, "kvstore": f"file://{out}/{name}", "metadata": {"shape": variable.shape, **metadata}}
    return ts.open(spec, create=True, context=context).result()


writing: deque[tuple[Any, int]] = deque()
with netCDF4.Dataset(source) as file:
    file.set_auto_maskandscale(False)
    for name, variable in file.variables.items():
        chunks, shards = layouts[name]["chunks"], layouts[name]["shards"]
        array, steps = create(name, variable, chunks, shards), (shards or chunks)[0]
        stored = variable.chunking()
        # A source chunk that is cut by a band would be inflated twice.
        least = max(stored[0] if isinstance(stored, list) else 1, BAND_BYTES // 4 // math.prod(variable.shape[1:]), 1)
        steps *= math.ceil(least / steps)
        for start in range(0, variable.shape[0], steps):
            band = variable[start : start + steps]
            write = array[start : start + len(band)].write(band, can_reference_source_data_indefinitely=True)
            writing.append((write, band.nbytes))
            while len(writing) > 1 and sum(size for _, size in writing) > HELD_BYTES:
                writing.popleft()[0].result()
for write, _ in writing:
    write.result()
