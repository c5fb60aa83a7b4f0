"""A small archive with levels, a surface field and missing values, and what numpy makes of it."""

from pathlib import Path

import numpy as np
import zarr

from conftest import contents, write_netcdf

TRAINING = ("--access-pattern", "training")
CHANNELS = ["t_500", "t_850", "t2m", "sst"]
STATISTICS = ("mean", "std", "min", "max", "nan_count")


def weather(steps, rows=5, columns=7, seed=0):
    """What `data` should hold. `t2m` has a spread of a millionth of its mean, and `sst` has land."""
    values = np.random.default_rng(seed).normal(size=(steps, 4, rows, columns))
    values = (values * np.reshape([9, 5, 1, 3], (4, 1, 1)) + np.reshape([250, 280, 1e6, 15], (4, 1, 1))).astype("f4")
    values[:, 3, :2, :3] = np.nan
    return values


def write(path, values, start, *, only=("t", "t2m", "sst"), units="K", more=None):
    """Six-hourly steps from `start`. `sst` is float64 with a fill, and has its axes swapped."""
    steps, _, rows, columns = values.shape
    sst = np.nan_to_num(values[:, 3], nan=-999).astype("f8").swapaxes(1, 2)
    fields = {
        "t": ("time level lat lon", values[:, :2], {"units": units, "long_name": "Temperature"}),
        "t2m": ("time lat lon", values[:, 2], {"units": "K"}),
        "sst": ("time lon lat", sst, {"units": "degC", "_FillValue": -999.0}),
    }
    coordinates = {
        "time": ("time", 6 * np.arange(start, start + steps, dtype="i4"), {"units": "hours since 2019-12-01"}),
        "level": ("level", [500.0, 850.0], {"units": "hPa"}),
        "lat": ("lat", np.linspace(-60, 60, rows), {"units": "degrees_north"}),
        "lon": ("lon", np.linspace(0, 300, columns), {"units": "degrees_east"}),
    }
    Path(path).parent.mkdir(exist_ok=True)
    return write_netcdf(path, coordinates | {name: fields[name] for name in only} | (more or {}))


def archive(values, files, folder="in"):
    parts = np.array_split(np.arange(len(values)), files)
    return [write(Path(folder, f"{part[0]:05}.nc"), values[part], part[0]) for part in parts]


def check(store, values, counted=None):
    """Asserts `data`, and the statistics of its first `counted` steps against numpy in float64."""
    group = zarr.open_group(store, mode="r")
    np.testing.assert_array_equal(group["data"][:], values, strict=True)
    by_channel = np.moveaxis(values[:counted], 1, 0).reshape(values.shape[1], -1).astype("f8")
    for name, function in {"mean": np.nanmean, "std": np.nanstd, "min": np.nanmin, "max": np.nanmax}.items():
        np.testing.assert_allclose(group[name][:], function(by_channel, axis=1), rtol=1e-9, err_msg=name)
    np.testing.assert_array_equal(group["nan_count"][:], np.isnan(by_channel).sum(axis=1))


def statistics_bytes(store):
    return {name: contents(Path(store, name)) for name in STATISTICS}
