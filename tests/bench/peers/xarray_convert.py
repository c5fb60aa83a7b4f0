"""Converts with xarray and dask, with their default codec: xarray_convert.py CHUNKS OUT INPUT...

It opens the files in the way that xarray's manual gives for speed, and reads in whole output chunks along time.
"""

import sys

import xarray as xr

shape, out, *inputs = sys.argv[1:]
chunks = dict(zip(("time", "lat", "lon"), map(int, shape.split("x")), strict=True))

dataset = xr.open_mfdataset(
    inputs,
    chunks={"time": chunks["time"], "lat": -1, "lon": -1},
    combine="nested",
    concat_dim="time",
    data_vars="minimal",
    coords="minimal",
    compat="override",
    join="override",
)
# The first file's packing would wrap the other files' values.
dataset.drop_encoding().astype("float32").chunk(chunks).to_zarr(out)
