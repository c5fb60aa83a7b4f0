"""Makes one manifest of many files with kerchunk, as its manual does: kerchunk_combine.py OUT INPUT..."""

import sys

import ujson
from kerchunk.combine import MultiZarrToZarr
from kerchunk.hdf import SingleHdf5ToZarr

out, *inputs = sys.argv[1:]
singles = [SingleHdf5ToZarr(path).translate() for path in inputs]
combined = MultiZarrToZarr(singles, concat_dims=["time"], identical_dims=["lat", "lon"]).translate()
with open(out, "w") as file:
    ujson.dump(combined, file)
