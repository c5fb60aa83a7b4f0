"""Makes one manifest of many files with VirtualiZarr, as its manual does: virtualizarr_combine.py OUT INPUT..."""

import sys

from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import LocalStore
from virtualizarr import open_virtual_mfdataset
from virtualizarr.parsers import HDFParser

out, *inputs = sys.argv[1:]
dataset = open_virtual_mfdataset(
    [f"file://{path}" for path in inputs],
    registry=ObjectStoreRegistry({"file://": LocalStore()}),
    parser=HDFParser(),
    combine="nested",
    concat_dim="time",
    coords="minimal",
    compat="override",
    join="override",
)
dataset.vz.to_kerchunk(out, format="json")
