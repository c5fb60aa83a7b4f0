"""Converts with a netCDF4 and tensorstore loop: tensorstore_convert.py CHUNKS OUT INPUT...

It reads a band of whole output chunks while tensorstore's threads compress the band before, with blosc zstd 1,
byte shuffle and 512 KiB blocks. It checks nothing, writes no coordinates and does not flush.
"""

import sys
from typing import Any

import netCDF4
import numpy as np
import tensorstore as ts

shape, out, *inputs = sys.argv[1:]
chunks = [int(length) for length in shape.split("x")]
blosc = {"cname": "zstd", "clevel": 1, "shuffle": "shuffle", "typesize": 4, "blocksize": 512 * 1024}


def create(name: str, variable: Any) -> Any:
    metadata = {
        "shape": [variable.shape[0] * len(inputs), *variable.shape[1:]],
        "data_type": "float32",
        "dimension_names": variable.dimensions,
        "fill_value": "NaN",
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "codecs": [{"name": "bytes"}, {"name": "blosc", "configuration": blosc}],
    }
    spec = {"driver": "zarr3", "kvstore": f"file://{out}/{name}", "metadata": metadata}
    return ts.open(spec | {"context": {"file_io_sync": False}}, create=True).result()


def read(variable: Any) -> Any:
    values = variable[:]
    if "scale_factor" in variable.ncattrs():
        missing = values == variable._FillValue
        values = values * np.float32(variable.scale_factor)
        values += np.float32(variable.add_offset)
        values[missing] = np.nan
    return values


arrays: dict[str, Any] = {}
bands: dict[str, Any] = {}
writing: list[Any] = []
for index, path in enumerate(inputs):
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        fields = {name: read(variable) for name, variable in file.variables.items() if variable.ndim == 3}
        arrays = arrays or {name: create(name, file[name]) for name in fields}
    steps = len(next(iter(fields.values())))
    band, at = divmod(index * steps, chunks[0])
    for name, values in fields.items():
        if steps == chunks[0]:
            bands[name] = values
            continue
        if at == 0:
            bands[name] = np.empty((chunks[0], *values.shape[1:]), np.float32)
        bands[name][at : at + steps] = values
    if at + steps == chunks[0]:
        for write in writing:
            write.result()
        region = slice(band * chunks[0], (band + 1) * chunks[0])
        writing = [
            arrays[name][region].write(bands[name], can_reference_source_data_indefinitely=True) for name in bands
        ]
for write in writing:
    write.result()
