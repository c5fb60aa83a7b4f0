"""Transposes one array of a Zarr v2 store with rechunker: rechunker_convert.py CHUNKS MAX_MEM ARRAY OUT

It runs in the zarr-python 2 environment. Both of its stores use blosc zstd 1 with byte shuffle.
"""

import sys

import zarr
from numcodecs import Blosc
from rechunker import rechunk

shape, max_mem, source, out = sys.argv[1:]
options = {"compressor": Blosc("zstd", 1, Blosc.SHUFFLE, 512 * 1024)}
rechunk(
    zarr.open_array(source, mode="r"),
    tuple(int(length) for length in shape.split("x")),
    max_mem,
    f"{out}/{source.rsplit('/', 1)[-1]}",
    target_options=options,
    temp_store=f"{out}/intermediate",
    temp_options=options,
).execute()
