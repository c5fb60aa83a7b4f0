"""Small files under the names that the manual's examples use."""

from pathlib import Path

import numpy as np

from conftest import write_netcdf


def write_day(path, date, *, names=("t2m", "tp"), scale=None):
    """One day of hourly maps. With `scale` they are packed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    hours = (np.datetime64(date, "h") - np.datetime64("2019-01-01", "h")).astype("i4") + np.arange(24, dtype="i4")
    variables = {
        "time": ("time", hours, {"units": "hours since 2019-01-01"}),
        "lat": ("lat", np.linspace(90, -90, 19, dtype="f4"), {"units": "degrees_north"}),
        "lon": ("lon", np.linspace(0, 350, 36, dtype="f4"), {"units": "degrees_east"}),
    }
    counts = np.random.default_rng(int(hours[0])).integers(-3, 4, (24, 19, 36)).cumsum(axis=2)
    field = (counts.astype("i2"), {"scale_factor": scale}) if scale else ((280 + counts / 8).astype("f4"), {})
    variables |= {name: ("time lat lon", field[0], field[1] | {"units": "K"}) for name in names}
    write_netcdf(path, variables, storage={name: {"zlib": True, "chunksizes": (12, 19, 36)} for name in names})


def write_all(folder: Path):
    for day in np.arange("2019-12-28", "2020-01-05", dtype="M8[D]"):
        write_day(folder / f"era5/{day}.nc", day)
    for name in ("incoming/2020-01-05.nc", "2025-01.nc"):
        write_day(folder / name, "2020-01-05")
    write_day(folder / "2020-01.nc", "2020-01-01")
    for year in (2020, 2021):
        write_day(folder / f"tas_{year - 20}.nc", f"{year}-01-01", names=["tas"])
    # These disagree, for `inspect` to find.
    for day, scale in {1: 0.001, 2: 0.001, 3: 0.002, 5: 0.001}.items():
        write_day(folder / f"day{day}.nc", f"2020-01-0{day}", names=["t2m"], scale=scale)
