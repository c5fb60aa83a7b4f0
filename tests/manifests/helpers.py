"""Small archives, hand-made manifests, and other people's readers of manifests."""

import gzip
import json
import warnings

import numpy as np
import xarray as xr
from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import LocalStore
from virtualizarr.parsers import KerchunkJSONParser, KerchunkParquetParser

from conftest import strict_json, write_netcdf, zarrplan, zarrplan_json

REGISTRY = ObjectStoreRegistry({"file://": LocalStore()})
DAYS = {"units": "days since 2000-01-01"}
DEFLATED = {"zlib": True, "shuffle": True}


def field(steps, dtype="f4"):
    """Values that differ in every cell of every step, and that compress to more than the inline threshold."""
    return np.stack([np.random.default_rng(step).uniform(1, 30000, (12, 30)) for step in steps]).astype(dtype)


def piece(path, steps, *, chunk=2, dtype="f4", attrs=None, extra=None, storage=None, **options):
    """A file with `v(time, y, x)` for these days."""
    variables = {
        "time": ("time", np.array(steps, "i4"), DAYS),
        "x": ("x", np.arange(30.0)),
        "v": ("time y x", field(steps, dtype), attrs or {}),
    }
    storage = {"chunksizes": (chunk, 12, 30), **DEFLATED} if storage is None else storage
    return write_netcdf(path, variables | (extra or {}), storage={"v": storage}, **options)


def make(*args, out):
    zarrplan("manifest", *args, out)
    return out


def document(path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return strict_json(text)


def refs(path):
    return document(path)["refs"]


def zarray(path, name):
    return strict_json(refs(path)[f"{name}/.zarray"])


def through_kerchunk(path, storage_options=None, **options):
    """Loads a manifest in xarray. Any warning that a user would see is an error."""
    storage_options = {"target_options": {"compression": "infer"}} if path.suffix == ".gz" else storage_options
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DeprecationWarning)
        return xr.load_dataset(str(path), engine="kerchunk", storage_options=storage_options, **options)


def through_virtualizarr(path):
    parser = KerchunkParquetParser() if path.is_dir() else KerchunkJSONParser()
    return xr.load_dataset(parser(path.as_uri(), REGISTRY), engine="zarr", consolidated=False, zarr_format=3)


def from_sources(files, **options):
    parts = [xr.load_dataset(file, **options) for file in files]
    return xr.concat(parts, "time", data_vars="minimal", coords="minimal", compat="equals", join="exact")


def array(shape, chunks, **changes):
    """The documents of an uncompressed int16 array `v`, and of its group."""
    meta = {"zarr_format": 2, "shape": shape, "chunks": chunks, "dtype": "<i2", "order": "C", "fill_value": None}
    meta |= {"compressor": None, "filters": None} | changes
    attrs = {"_ARRAY_DIMENSIONS": [f"d{axis}" for axis in range(len(shape))]}
    return {".zgroup": '{"zarr_format":2}', "v/.zarray": json.dumps(meta), "v/.zattrs": json.dumps(attrs)}


def save(path, content):
    path.write_text(json.dumps(content))
    return path


def findings(path, *flags, code=0):
    """The message of each finding, by its kind."""
    return {found["kind"]: found["message"] for found in zarrplan_json("inspect", path, *flags, code=code)["findings"]}
