"""Appends with xarray: xarray_append.py INPUT STORE

The day is loaded first. With dask, a day that ends mid-chunk is refused, or else tasks race for that chunk.
"""

import sys

import xarray as xr

source, store = sys.argv[1:]
xr.load_dataset(source).drop_encoding().to_zarr(store, append_dim="time")
