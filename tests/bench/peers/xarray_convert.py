"""Converts with xarray and dask, with their default codec: xarray_convert.py CHUNKS OUT INPUT...

It opens the files in the way that xarray's manual gives for speed, and reads in whole output chunks along time.
If OUT is in a bucket, INPUT is a glob there, and the environment names the endpoint and the keys.
"""

import os
import sys
from typing import Any

import xarray as xr

shape, out, *inputs = sys.argv[1:]
chunks = dict(zip(("time", "lat", "lon"), map(int, shape.split("x")), strict=True))
files: list[Any] = inputs
opening: dict[str, Any] = {}
reach = None
if out.startswith("s3://"):
    import s3fs

    names = {"endpoint_url": "AWS_ENDPOINT_URL", "key": "AWS_ACCESS_KEY_ID", "secret": "AWS_SECRET_ACCESS_KEY"}
    reach = {option: os.environ[name] for option, name in names.items()}
    bucket = s3fs.S3FileSystem(**reach)
    files = [bucket.open(path) for path in sorted(bucket.glob(*inputs))]
    # Only h5netcdf reads from file objects.
    opening = {"engine": "h5netcdf", "parallel": True}

dataset = xr.open_mfdataset(
    files,
    **opening,
    chunks={"time": chunks["time"], "lat": -1, "lon": -1},
    combine="nested",
    concat_dim="time",
    data_vars="minimal",
    coords="minimal",
    compat="override",
    join="override",
)
# The first file's packing would wrap the other files' values.
dataset.drop_encoding().astype("float32").chunk(chunks).to_zarr(out, storage_options=reach)
