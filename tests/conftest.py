"""What every test needs: the binary, small NetCDF inputs, and a strict reader for the output."""

import json
import os
import re
import subprocess
import warnings
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("ZARRPLAN", ROOT / "target/release/zarrplan")).resolve()
TOOLS = Path(os.environ.get("ZARRPLAN_TOOLS", ROOT / ".tools")).resolve()


def zarrplan(*args, code=0, env=None, timeout=120, **options):
    """Runs the binary, and asserts that it did not panic and its exit code, unless that is None.

    `env` adds to the environment.
    """
    command = [str(arg) for arg in (BINARY, *args)]
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=timeout, **options)
    assert "panicked" not in done.stderr, f"{' '.join(command)}\n{done.stderr}"
    assert code in (None, done.returncode), f"{' '.join(command)}\nexited {done.returncode}, not {code}\n{done.stderr}"
    return done


def zarrplan_json(*args, **options):
    """Runs the binary with `--json` and returns what it printed."""
    return strict_json(zarrplan(*args, "--json", **options).stdout)


def refused(*args, naming, **options):
    """Asserts that the command exits 1 with a message that holds every text in `naming`."""
    message = zarrplan(*args, code=1, **options).stderr
    missing = [text for text in map(str, naming) if text not in message]
    assert not missing, f"{missing} not named in: {message}"
    return message


def commands():
    """The names of the binary's commands."""
    return set(re.findall(r"(?m)^  ([a-z-]+)  ", zarrplan("--help").stdout)) - {"help"}


def strict_json(text):
    """Parses JSON as a browser would: bare NaN and Infinity are errors."""

    def reject(token):
        raise AssertionError(f"bare {token} in JSON")

    return json.loads(text, parse_constant=reject)


def write_netcdf(path, variables, *, attrs=None, format="NETCDF4", unlimited=(), storage=None):
    """Writes `{name: (dims, values[, attributes])}` exactly as given: nothing is packed, masked or cast.

    `dims` is a tuple or names separated by spaces. A name such as `group/x` makes the group.
    `storage` maps a variable to options of netCDF4's `createVariable`, such as `chunksizes` and `zlib`.
    """
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts(attrs or {})
        for name, (dims, values, *rest) in variables.items():
            dims = dims.split() if isinstance(dims, str) else dims
            values, attributes = np.asarray(values), dict(*rest)
            for dim, length in zip(dims, values.shape, strict=True):
                if dim not in file.dimensions:
                    file.createDimension(dim, None if dim in unlimited else length)
            is_text = values.dtype.kind in "UO"
            variable = file.createVariable(
                name,
                str if is_text else values.dtype,
                dims,
                fill_value=attributes.pop("_FillValue", None),
                **(storage or {}).get(name, {}),
            )
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            if values.size:
                variable[...] = values.astype(object) if is_text else values
    return Path(path)


def open_store(store, **options):
    """Loads a Zarr store in xarray. Any warning that a user would see is an error."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", DeprecationWarning)
        with xr.open_dataset(store, engine="zarr", **options) as dataset:
            return dataset.load()


def contents(folder):
    """Every file under `folder` with its bytes, to compare stores or to show that nothing changed."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
