"""Converts in a bucket with xarray, dask and s3fs: xarray_s3_convert.py CHUNKS ENDPOINT OUT GLOB

It is xarray_convert.py with h5netcdf, which reads from file objects, and with files opened in parallel.
"""

import os
import sys

import s3fs
import xarray as xr

shape, endpoint, out, pattern = sys.argv[1:]
chunks = dict(zip(("time", "lat", "lon"), map(int, shape.split("x")), strict=True))
options = {"endpoint_url": endpoint, "key": os.environ["AWS_ACCESS_KEY_ID"]}
options["secret"] = os.environ["AWS_SECRET_ACCESS_KEY"]

bucket = s3fs.S3FileSystem(**options)
dataset = xr.open_mfdataset(
    [bucket.open(path) for path in sorted(bucket.glob(pattern))],
    engine="h5netcdf",
    parallel=True,
    chunks={"time": chunks["time"], "lat": -1, "lon": -1},
    combine="nested",
    concat_dim="time",
    data_vars="minimal",
    coords="minimal",
    compat="override",
    join="override",
)
dataset.drop_encoding().astype("float32").chunk(chunks).to_zarr(f"s3://{out}", storage_options=options)
