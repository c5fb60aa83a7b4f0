"""Damaged and hostile headers give errors: no panic, no hang and no large allocation."""

import os
import random
import re
import resource
import struct

import h5py
import numpy as np
import pytest

from conftest import refused, write_netcdf, zarrplan

# `ZARRPLAN_MUTANTS=20000 pytest tests/test_mutations.py` searches harder.
MUTANTS = int(os.environ.get("ZARRPLAN_MUTANTS", 400))
ADDRESS_SPACE = 1 << 30
MASK = 0xFFFFFFFF


def lookup3(data):
    """The checksum of HDF5's newer structures."""

    def rotate(word, bits):
        return (word << bits | word >> 32 - bits) & MASK

    state = [0xDEADBEEF + len(data) & MASK] * 3
    for start in range(0, len(data), 12):
        words = struct.unpack("<3I", data[start : start + 12].ljust(12, b"\0"))
        a, b, c = ((old + new) & MASK for old, new in zip(state, words, strict=True))
        if start + 12 < len(data):
            for bits in (4, 6, 8, 16, 19, 4):
                a, b, c = b, (c + b) & MASK, (a - c) & MASK ^ rotate(c, bits)
        state = [a, b, c]
    for bits in (14, 11, 25, 16, 4, 14, 24):
        a, b, c = b, (c ^ b) - rotate(b, bits) & MASK, a
    return b


def checksummed_blocks(data):
    """The start of each short block with a checksum, and where that lies."""
    for match in re.finditer(rb"OHDR|OCHK|FRHP|BTHD|BTLF|BTIN|FAHD|FADB|EAHD|EAIB|EASB|EADB", data):
        start = match.start()
        ends = (end for end in range(start + 8, start + 330) if data[end : end + 4] not in (bytes(4), b"\xff" * 4))
        end = next((end for end in ends if struct.pack("<I", lookup3(data[start:end])) == data[end : end + 4]), None)
        if end:
            yield start, end


def write_classic(path, format):
    variables = {
        "time": ("time", [0.0, 1.0], {"units": "days since 2000-01-01"}),
        "v": ("time x", np.ones((2, 3), "i2"), {"scale_factor": 0.5, "_FillValue": np.int16(-1)}),
        "x": ("x", np.arange(3, dtype="i4")),
    }
    storage = {name: {"zlib": True} for name in variables} if format == "NETCDF4" else {}
    write_netcdf(path, variables, attrs={"title": "t"}, format=format, unlimited=["time"], storage=storage)


def write_hdf5(path, libver):
    with h5py.File(path, "w", libver=libver) as file:
        for at, maxshape in enumerate([None, (None, 4), (None, None)]):
            time = file.create_dataset(f"t{at}", data=np.ones((3, 4)), chunks=(2, 2), maxshape=maxshape, shuffle=True)
            # Times are loaded, so their chunks are decoded too.
            time.attrs["units"] = "days since 2000-01-01"
        file["g/names"], file["half"], file["link"] = ["a", "bc"], np.ones(3, "f2"), h5py.SoftLink("g/names")
        file["records"] = np.zeros(2, [("a", "i2", (2,)), ("b", "S3"), ("c", "?")])
        file.create_dataset("outside", (4,), "f4", external=[(path.name, 0, 16)])
        file["g"].attrs.update({f"a{n}": n for n in range(10)})
        file["t0"].make_scale()
        file["t1"].dims[0].attach_scale(file["t0"])


@pytest.mark.parametrize(
    ("write", "form"),
    [
        (write_classic, "NETCDF3_CLASSIC"),
        (write_classic, "NETCDF3_64BIT_DATA"),
        (write_classic, "NETCDF4"),
        (write_hdf5, "earliest"),
        (write_hdf5, "latest"),
    ],
)
def test_mutants_never_crash_the_scan(tmp_path, write, form):
    write(tmp_path / "seed", form)
    seed, chance = (tmp_path / "seed").read_bytes(), random.Random(form)
    blocks = list(checksummed_blocks(seed))
    assert bool(blocks) == (b"OHDR" in seed)
    used = [at for at in range(len(seed)) if any(seed[max(at - 4, 0) : at + 4])]
    folder = tmp_path / "mutants"
    folder.mkdir()
    for number in range(MUTANTS):
        data = bytearray(seed)
        # An attacker mends the checksum, so most mutants do.
        start, end = chance.choice(blocks) if blocks and number % 4 else (None, None)
        for _ in range(chance.choice([1, 1, 2, 5])):
            at = chance.randrange(start + 4, end) if start else chance.choice(used)
            patch = chance.choice(
                [chance.randbytes(1), bytes([chance.randrange(9)]), b"\x7f", b"\xff" * 4, b"\xff" * 8]
            )
            data[at : at + len(patch)] = patch
        if start:
            data[end : end + 4] = struct.pack("<I", lookup3(bytes(data[start:end])))
        (folder / f"{number}.nc").write_bytes(data)
    (folder / "cut.nc").write_bytes(seed[:-9])

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))

    done = zarrplan("inspect", folder, "--threads", 1, code=1, preexec_fn=limit_memory)
    unreadable = int(re.search(r"(\d+) of the \d+ inputs cannot be read", done.stderr)[1])
    assert 1 < unreadable < MUTANTS


def test_a_chunk_index_with_entries_of_no_bytes(tmp_path):
    write_hdf5(tmp_path / "in.h5", "latest")
    data = bytearray((tmp_path / "in.h5").read_bytes())
    start, end = next(block for block in checksummed_blocks(bytes(data)) if data[block[0] :].startswith(b"EAHD"))
    data[start + 6] = 0
    data[end : end + 4] = struct.pack("<I", lookup3(bytes(data[start:end])))
    (tmp_path / "in.h5").write_bytes(data)
    refused("inspect", tmp_path / "in.h5", naming=["in.h5", "too short"])
