"""The benchmark's archives. Each function generates its files once and returns them in time order.

The spectral slopes are those at which zstd and blosc reach the ratios that they reach on the real products.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
from numpy.typing import NDArray

from .fields import Map, rainfall, temperatures, with_16_bits
from .frame import cached

ERA5_MAP = (721, 1440)
CMIP_STEPS = 3650


def era5() -> list[Path]:
    """8 days of 24x721x1440 float32 with 16-bit precision, shuffle + deflate 1, in chunks of 12x361x720."""
    return archive("era5", 8, write_era5)


def packed() -> list[Path]:
    """The same days as CDF-2 int16, each with its own scale and offset."""
    return archive("packed", 8, write_packed)


def cmip() -> list[Path]:
    """One file of 3650x192x288 float32, a map to a chunk, shuffle + deflate 4."""
    return archive("cmip", 1, write_cmip)


def cmip_century() -> list[Path]:
    """Ten such decades, 8 GB decoded."""
    return archive("cmip-century", 10, write_cmip)


def contiguous() -> list[Path]:
    """One such decade, neither chunked nor compressed."""
    return archive("contiguous", 1, write_contiguous)


def imerg() -> list[Path]:
    """32 files of 1x1800x3600, 92% zeros, deflate 6, in chunks of 1x1800x145."""
    return archive("imerg", 32, write_imerg)


def many(count: int = 1000) -> list[Path]:
    """Daily files with four variables of 1x90x180, shuffle + deflate 1."""
    return archive("many" if count == 1000 else f"many-{count}", count, write_day)


def archive(name: str, count: int, write: Callable[[Path, int], None]) -> list[Path]:
    def make(folder: Path) -> None:
        paths = [folder / f"{name}_{index:05}.nc" for index in range(count)]
        with ProcessPoolExecutor() as pool:
            list(pool.map(write, paths, range(count), chunksize=1 + count // 100))

    return sorted(cached(name, make).glob("*.nc"))


def stack(maps: Iterable[Map], steps: int) -> Map:
    return np.stack(list(islice(maps, steps)))


def write_file(
    path: Path,
    index: int,
    variables: Mapping[str, NDArray[Any]],
    *,
    step: str,
    attributes: Mapping[str, object],
    format: Any = "NETCDF4",
    **storage: Any,
) -> None:
    """Writes the file numbered `index` of an archive on a global grid."""
    steps, rows, columns = next(iter(variables.values())).shape
    coordinates = {
        "time": (np.arange(steps, dtype="i4") + index * steps, f"{step} since 2000-01-01"),
        "lat": (np.linspace(90, -90, rows), "degrees_north"),
        "lon": (np.linspace(0, 360, columns, endpoint=False), "degrees_east"),
    }
    with netCDF4.Dataset(path, "w", format=format) as file:
        for name, (values, units) in coordinates.items():
            file.createDimension(name, len(values))
            coordinate = file.createVariable(name, values.dtype, (name,))
            coordinate.units = units
            coordinate[:] = values
        for name, field in variables.items():
            variable = file.createVariable(name, field.dtype, tuple(coordinates), **storage)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            variable[:] = field


write_kelvin = partial(write_file, attributes={"units": "K"})


def era5_day(index: int) -> Map:
    return stack(map(with_16_bits, temperatures(index, ERA5_MAP, slope=1.55, memory=0.97)), 24)


def cmip_decade(index: int) -> Map:
    return stack(temperatures(100 + index, (192, 288), slope=1.5, memory=0.8), CMIP_STEPS)


def write_era5(path: Path, index: int) -> None:
    day = {"t2m": era5_day(index)}
    write_kelvin(path, index, day, step="hours", zlib=True, complevel=1, chunksizes=(12, 361, 720), fill_value=np.nan)


def write_packed(path: Path, index: int) -> None:
    day = era5_day(index)
    low, high = float(day.min()), float(day.max())
    scale, offset = (high - low) / 65532, (high + low) / 2
    counts = {"t2m": np.round((day - offset) / scale).astype("i2")}
    attributes = {"units": "K", "scale_factor": scale, "add_offset": offset}
    write_file(
        path, index, counts, step="hours", attributes=attributes, format="NETCDF3_64BIT_OFFSET", fill_value=-32767
    )


def write_cmip(path: Path, index: int) -> None:
    decade = {"tas": cmip_decade(index)}
    write_kelvin(path, index, decade, step="days", zlib=True, complevel=4, chunksizes=(1, 192, 288), fill_value=1e20)


def write_contiguous(path: Path, index: int) -> None:
    write_kelvin(path, index, {"tas": cmip_decade(index)}, step="days", contiguous=True, fill_value=1e20)


def write_imerg(path: Path, index: int) -> None:
    write_file(
        path,
        index,
        {"precipitation": stack(rainfall(200 + index, (1800, 3600), slope=1.4), 1)},
        step="hours",
        attributes={"units": "mm/hr"},
        zlib=True,
        complevel=6,
        shuffle=False,
        chunksizes=(1, 1800, 145),
        fill_value=-9999.9,
    )


def write_day(path: Path, index: int) -> None:
    maps = temperatures(1000 + index, (90, 180), slope=1.5, memory=0.8)
    day = {name: stack(maps, 1) for name in ("tas", "tasmin", "tasmax", "ts")}
    write_kelvin(path, index, day, step="days", zlib=True, complevel=1, chunksizes=(1, 90, 180), fill_value=1e20)
