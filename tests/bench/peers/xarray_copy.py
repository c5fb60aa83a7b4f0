"""Converts one file with xarray and no dask, which is faster for one: xarray_copy.py PLAN FORMAT INPUT OUT

PLAN is what `zarrplan plan --json` printed.
"""

import json
import sys
from pathlib import Path

import xarray as xr

plan, zarr_format, source, out = sys.argv[1:]
layouts = json.loads(Path(plan).read_text())["variables"]
encoding = {name: {key: tuple(it[key]) for key in ("chunks", "shards") if it[key]} for name, it in layouts.items()}
dataset = xr.open_dataset(source, decode_cf=False, create_default_indexes=False).drop_encoding()
dataset.to_zarr(out, encoding=encoding, zarr_format=int(zarr_format))
