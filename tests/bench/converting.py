"""What the suites that convert archives share: the command, and the check of what it wrote."""

from collections.abc import Sequence
from pathlib import Path

import netCDF4
import numpy as np
import zarr

from .frame import BINARY, Command

SAME_CODEC = ("--compression", "blosc:zstd:1:shuffle")


def convert(files: Sequence[Path], out: Path, chunks: str, *flags: object) -> Command:
    """`zarrplan convert` of the folder that holds `files`, to chunks such as `24x181x360`."""
    chunking = ",".join(f"{dim}:{n}" for dim, n in zip(("time", "lat", "lon"), chunks.split("x"), strict=True))
    return Command([BINARY, "convert", files[0].parent, out, "--chunking", chunking, *flags], out)


def check_values(files: Sequence[Path], chunks: str, *stores: Path, every: int = 1) -> None:
    """Compares the stores' fields with netCDF4's reading: every value, or those of one band of rows in `every`."""
    chunk_shape = tuple(int(length) for length in chunks.split("x"))
    with netCDF4.Dataset(files[0]) as first:
        fields = {name: variable.shape for name, variable in first.variables.items() if variable.ndim == 3}
        # Float32 arithmetic on a packed value is within two units in the last place.
        tolerance = 2.0**-22 if any("scale_factor" in first[name].ncattrs() for name in fields) else 0

    rows = np.flatnonzero(np.arange(next(iter(fields.values()))[1]) // chunk_shape[1] % every == 0)
    parts: dict[str, list[np.ndarray]] = {name: [] for name in fields}
    for path in files:
        with netCDF4.Dataset(path) as file:
            file.set_auto_mask(False)
            for name in fields:
                parts[name].append(file[name][:].take(rows, axis=1).astype(np.float32, copy=False))

    for name in fields:
        expected = np.concatenate(parts.pop(name))
        for store in stores:
            array = zarr.open_array(store / name, mode="r")
            if array.chunks != chunk_shape or array.dtype != np.float32:
                raise ValueError(f"{store / name} is {array.dtype} in chunks of {array.chunks}")
            actual = np.asarray(array[:] if every == 1 else array.oindex[:, rows])
            if not np.array_equal(actual, expected):
                np.testing.assert_allclose(actual, expected, rtol=tolerance, err_msg=str(store / name))
