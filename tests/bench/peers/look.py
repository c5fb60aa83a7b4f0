"""What Python users run in place of zarrplan's lesser commands: look.py COMMAND INPUT [STORE]"""

import sys
from collections.abc import Callable
from typing import Any

# Each command imports only what it needs, as that is much of its time.


def inspect(source: str) -> None:
    import netCDF4

    with netCDF4.Dataset(source) as file:
        print(file, *file.variables.values())


def plan(source: str) -> None:
    import xarray as xr

    print(xr.open_dataset(source, decode_cf=False, create_default_indexes=False).chunk("auto").variables)


def manifest(source: str, out: str) -> None:
    import ujson

    with open(source, "rb") as file:
        is_classic = file.read(3) == b"CDF"
    if is_classic:
        from kerchunk.netCDF3 import NetCDF3ToZarr as Translator
    else:
        from kerchunk.hdf import SingleHdf5ToZarr as Translator
    with open(out, "w") as text:
        ujson.dump(Translator(source).translate(), text)


def verify(source: str, store: str) -> None:
    import xarray as xr

    options: dict[str, Any] = {"decode_cf": False, "create_default_indexes": False}
    if not xr.open_dataset(source, **options).equals(xr.open_dataset(store, engine="zarr", **options)):
        sys.exit("they differ")


def create_template(source: str, store: str) -> None:
    import xarray as xr

    xr.open_dataset(source, chunks={"time": 12}).drop_encoding().to_zarr(store, compute=False)


def write_region(source: str, store: str) -> None:
    import xarray as xr

    xr.load_dataset(source).drop_encoding().drop_vars(["lat", "lon"]).to_zarr(store, region="auto")


command, *arguments = sys.argv[1:]
commands: list[Callable[..., None]] = [inspect, plan, manifest, verify, create_template, write_region]
{it.__name__: it for it in commands}[command.replace("-", "_")](*arguments)
