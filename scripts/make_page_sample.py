"""Makes the inspector's sample: a manifest of six made-up monthly ocean maps, in which tiles of land are not stored.

From the top of the project, after `make build setup`: .tools/python/bin/python -m scripts.make_page_sample
"""

import os
import subprocess
import tempfile
from pathlib import Path

import netCDF4
import numpy as np
from tests.bench.fields import anomalies
from tests.bench.frame import BINARY, ROOT

SHAPE, TILE = (720, 1440), 30
LATITUDE = np.linspace(89.875, -89.875, SHAPE[0], dtype="f4")
LONGITUDE = np.linspace(-179.875, 179.875, SHAPE[1], dtype="f4")
LAND = next(anomalies(4, SHAPE, 2.3, 0)) > 0.35
# Eddies make the sea rough in places, and rough tiles compress less.
ROUGHNESS = 0.02 * np.exp(1.3 * next(anomalies(8, SHAPE, 2.4, 0)))


def write_tiles(file: netCDF4.Dataset, name: str, values: np.ma.MaskedArray, **attrs: object) -> None:
    chunks = (1, TILE, TILE)
    variable = file.createVariable(name, "i2", ("time", "lat", "lon"), zlib=True, chunksizes=chunks, fill_value=-32768)
    variable.setncatts(attrs)
    for row in range(0, SHAPE[0], TILE):
        for column in range(0, SHAPE[1], TILE):
            tile = values[row : row + TILE, column : column + TILE]
            if tile.count():
                variable[0, row : row + TILE, column : column + TILE] = tile


def write_month(path: Path, month: int) -> None:
    weather = next(anomalies(month, SHAPE, 1.0, 0))
    sea = np.maximum(34 * np.cos(np.radians(LATITUDE))[:, None] - 9 + ROUGHNESS * weather, -1.8)
    ice = np.clip((np.abs(LATITUDE)[:, None] - 74) / 12 + 0.1 * weather, 0, 1)
    with netCDF4.Dataset(path, "w") as file:
        file.setncatts({"title": "Made-up monthly ocean surface", "source": "zarrplan", "Conventions": "CF-1.11"})
        axes = [
            ("time", np.array([30.0 * month - 15]), {"units": "days since 2024-01-01", "calendar": "360_day"}),
            ("lat", LATITUDE, {"units": "degrees_north"}),
            ("lon", LONGITUDE, {"units": "degrees_east"}),
        ]
        for name, values, attrs in axes:
            file.createDimension(name, len(values))
            file.createVariable(name, values.dtype, (name,)).setncatts(attrs)
            file[name][:] = values
        about_sea = {"standard_name": "sea_surface_temperature", "units": "degC", "scale_factor": 0.01}
        write_tiles(file, "sst", np.ma.array(sea, mask=LAND), **about_sea)
        about_ice = {"standard_name": "sea_ice_area_fraction", "units": "1", "scale_factor": 0.001}
        write_tiles(file, "sea_ice", np.ma.array(ice, mask=LAND | (ice == 0)), **about_ice)
    os.utime(path, (1735689600, 1735689600))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for month in range(1, 7):
            write_month(Path(folder, f"ocean_2024-{month:02}.nc"), month)
        sample = ROOT / "www/samples/ocean.json.gz"
        sample.parent.mkdir(exist_ok=True)
        options = ["--overwrite", "--inline-threshold", "0", "--url-prefix", f"{folder}=s3://example/ocean/monthly"]
        subprocess.run([BINARY, "manifest", folder, sample, *options], check=True)


if __name__ == "__main__":
    main()
