"""Small archives, and the judgements that the tests of `convert` share."""

import warnings
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import xarray as xr
import zarr

from conftest import open_store, refused, write_netcdf, zarrplan

OUT = Path("out.zarr")
DAYS = {"units": "days since 2000-01-01"}
ROOT_DOCUMENTS = ("zarr.json", ".zmetadata", ".zgroup")


def noise(*shape, seed=0, dtype="f4"):
    """Values that all differ, near enough, so that a misplaced one shows."""
    return np.random.default_rng(seed).uniform(1, 100, shape).astype(dtype)


def series(path, times, values=None, attrs=None, *, time=DAYS, x=None, more=None, **options):
    """A file with `v(time, x)`. By default a value is 100 times its time plus its column."""
    times = np.asarray(times)
    values = (100 * times[:, None] + np.arange(2)).astype("f4") if values is None else np.asarray(values)
    variables = {
        "time": ("time", times.astype("i4") if times.dtype == "i8" and abs(times).max() < 2**31 else times, time),
        "x": ("x", np.arange(values.shape[1], dtype="f8") if x is None else x),
        "v": ("time x", values, attrs or {}),
    }
    return write_netcdf(path, variables | (more or {}), **options)


def maps(folder, values, files, **storage):
    """Splits `v(time, lat, lon)` evenly over files in `folder`, by default with a map to a chunk."""
    Path(folder).mkdir(exist_ok=True)
    _, rows, columns = values.shape
    for index, steps in enumerate(np.array_split(np.arange(len(values), dtype="i4"), files)):
        variables = {
            "time": ("time", steps, DAYS),
            "lat": ("lat", np.linspace(-90, 90, rows), {"units": "degrees_north"}),
            "lon": ("lon", np.linspace(0, 359, columns), {"units": "degrees_east"}),
            "v": ("time lat lon", values[steps], {"_FillValue": values.dtype.type(-99)}),
        }
        options = storage or {"chunksizes": (1, rows, columns)}
        write_netcdf(Path(folder, f"{index:05}.nc"), variables, storage={"v": options})
    return Path(folder)


def converted(*args, **options):
    """Converts to OUT and loads that in xarray, with `options`."""
    zarrplan("convert", *args, "-o", OUT)
    return open_store(OUT, **options)


def not_converted(*args, naming):
    """Asserts a refusal that names everything in `naming` and comes before the first write."""
    message = refused("convert", *args, OUT, naming=naming)
    assert not OUT.exists()
    return message


def stored(name, store=OUT):
    """The array as zarr-python sees it, with no CF decoding."""
    return zarr.open_array(store / name, mode="r")


def is_published(store):
    """Whether a reader could take any part of the folder for a group."""
    return any((store / name).exists() for name in ROOT_DOCUMENTS)


def assert_same_as_source(source, *flags):
    """Converts one file and compares what xarray shows of both, and the stored types and bits."""
    actual = converted(source, *flags)
    with warnings.catch_warnings(action="ignore"), xr.open_dataset(source) as expected:
        xr.testing.assert_allclose(actual, expected, rtol=1e-6)
    with netCDF4.Dataset(source) as file:
        file.set_auto_maskandscale(False)
        for name, variable in file.variables.items():
            if variable.dtype is not str and variable.dtype.kind in "fiu":
                assert_same_bits(stored(name)[...], variable[...])
    return actual


def assert_same_bits(actual, expected):
    actual, expected = (np.asarray(a, np.asarray(a).dtype.newbyteorder("=")) for a in (actual, expected))
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


def damage_chunk(path, name, offsets):
    """Flips bits in the middle of one stored chunk of a NetCDF-4 file."""
    with h5py.File(path) as file:
        chunk = file[name].id.get_chunk_info_by_coord(offsets)
    data = bytearray(Path(path).read_bytes())
    data[chunk.byte_offset + chunk.size // 2] ^= 0x55
    Path(path).write_bytes(data)
