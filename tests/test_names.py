"""No name in an input leads out of a store, onto its own files or onto another array, or reaches the terminal raw."""

import json
import re

import h5py
import numpy as np
import pytest
import zarr

from conftest import contents, open_store, refused, write_netcdf, zarrplan

DAYS = {"units": "days since 2000-01-01"}
# Each command that makes something new, with what it makes.
WRITERS = {
    "convert": ("convert", "out.zarr"),
    "version 2": ("convert", "out.zarr", "--zarr-format", 2),
    "part": ("convert", "out.zarr", "--part", "1/2"),
    "template": ("create-template", "out.zarr", "--global-start", "2000-01-01", "--global-end", "2000-01-09"),
    "parquet": ("manifest", "out.parq"),
}
RESERVED = ["zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata", "ZARR.JSON", ".zarrplan", ".zarrplan-a.tmp"]
UNUSABLE = ["...", "..\\up", "a" * 256, "/".join(["b" * 200] * 4), "new\nline"]


def write_hdf5(path, names, day=0):
    """A file whose `names` each hold their position in the list."""
    with h5py.File(path, "w") as file:
        file["time"] = [day, day + 1]
        file["time"].attrs.update(DAYS)
        file["time"].make_scale()
        for at, name in enumerate(names):
            file[name] = np.full(2, at, "f4")
            file[name].dims[0].attach_scale(file["time"])
    return path


def documents(names):
    array = {"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "|u1", "fill_value": None, "order": "C"}
    found = {".zgroup": {"zarr_format": 2}}
    for name in ["time", *names]:
        found[f"{name}/.zarray"] = array | {"compressor": None, "filters": None}
        found[f"{name}/.zattrs"] = {"_ARRAY_DIMENSIONS": ["time"]} | (DAYS if name == "time" else {})
    return found


def write_manifest(path, names):
    path.write_text(json.dumps(documents(names) | {f"{name}/0": "\0\1" for name in ["time", *names]}))
    return path


def write_store(path, names):
    """Consolidated metadata is believed, so it can name what no folder is called."""
    (path / "time").mkdir(parents=True)
    (path / "time/0").write_bytes(b"\0\1")
    for key, document in documents([]).items():
        (path / key).write_text(json.dumps(document))
    (path / ".zmetadata").write_text(json.dumps({"zarr_consolidated_format": 1, "metadata": documents(names)}))
    return path


@pytest.fixture
def place(tmp_path):
    """A folder some way down, so that `..` still lands in sight."""
    folder = tmp_path / "a/b"
    folder.mkdir(parents=True)
    return folder


def assert_refused(tmp_path, writer, source, naming):
    command, output, *flags = WRITERS[writer]
    before = contents(tmp_path)
    refused(command, source, source.parent / output, *flags, naming=naming)
    assert {key: data for key, data in contents(tmp_path).items() if "/.zarrplan/" not in key} == before


@pytest.mark.parametrize("writer", WRITERS)
def test_names_that_a_store_cannot_hold(tmp_path, place, writer):
    cases = [[name] for name in RESERVED + UNUSABLE] + [["zarr.json/v"], ["g/.zattrs"], ["_nc4_non_coord_.."]]
    for names in [*cases, ["caf\u00e9", "cafe\u0301"], ["g/v", "_nc4_non_coord_g"]]:
        source = write_hdf5(place / "in.h5", names)
        assert_refused(tmp_path, writer, source, ["cannot be a name", "--drop-variables"])


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("write", [write_manifest, write_store])
def test_paths_in_a_manifest_or_a_store(tmp_path, place, writer, write):
    outside = str(tmp_path / "outside")
    for at, names in enumerate([["../up"], ["g/../../up"], [outside], ["g//v"], ["./time"], ["time/0"], ["time/c/x"]]):
        source = write(place / f"in{at}.json", names)
        assert_refused(tmp_path, writer, source, [source.name])


@pytest.mark.parametrize("writer", WRITERS)
def test_names_patched_into_a_header(tmp_path, place, writer):
    for name in (b"../x", b"/tmp", b"..\0\0", b"time"):
        variables = {"time": ("time", [0.0, 1.0], DAYS), "wxyz": ("time", [1.0, 2.0])}
        classic = write_netcdf(place / "in.nc", variables, format="NETCDF3_CLASSIC")
        for source in (classic, write_hdf5(place / "in.h5", ["wxyz"])):
            source.write_bytes(source.read_bytes().replace(b"wxyz", name))
            assert_refused(tmp_path, writer, source, [source.name, "damaged"])


def test_a_field_cannot_take_the_name_of_a_variable_or_a_document(tmp_path, place):
    for record, field, naming in [("wind", "u", "two variables are called `wind.u`"), ("zarr", "json", "zarr.json")]:
        with h5py.File(write_hdf5(place / "in.h5", ["wind.u"]), "a") as file:
            file[record] = np.zeros(2, [(field, "f4"), ("v", "f4")])
        assert_refused(tmp_path, "convert", place / "in.h5", [naming])


@pytest.mark.parametrize("command", ["append", "write-region"])
def test_a_store_that_grows_is_not_trusted_either(tmp_path, place, command):
    for at, name in enumerate(["../up", "time/0", ".zarrplan", "zarr.json"]):
        store = write_store(place / f"{at}.zarr", [name])
        source = write_hdf5(place / "in.h5", [name.strip("./").replace("/", "_") if "/" in name else name], day=2)
        before = contents(tmp_path)
        refused(command, source, store, naming=[name.split("/")[0]])
        assert contents(tmp_path) == before


@pytest.mark.parametrize("format", [2, 3])
def test_names_that_only_look_dangerous_keep_their_own_values(place, format):
    names = ["c", "0", "T", "t", "lock", "plan.json", "journal", "refs.0.parq", "a%2Fb", "a b*?#", "-v", "x" * 255]
    first, second = (write_hdf5(place / f"{day}.h5", names, day) for day in (0, 2))
    zarrplan("convert", first, place / "out.zarr", "--zarr-format", format)
    zarrplan("append", second, place / "out.zarr")
    zarrplan("manifest", first, second, place / "out.parq")
    zarrplan("convert", place / "out.parq", place / "again.zarr")
    for store in ("out.zarr", "again.zarr"):
        found = open_store(place / store)
        assert {name: list(found[name].values) for name in found} == {name: [at] * 4 for at, name in enumerate(names)}


def test_dropping_a_variable_keeps_one_whose_name_starts_alike(place):
    zarrplan("convert", write_hdf5(place / "in.h5", ["pm2", "pm2.5"]), place / "out.zarr", "--drop-variables", "pm2")
    assert sorted(zarr.open_group(place / "out.zarr")) == ["pm2.5", "time"]


def test_other_flags_spare_a_variable_whose_name_starts_alike(place):
    files = [write_hdf5(place / f"{day}.h5", ["pm2", "pm2.5"], day) for day in (0, 2)]
    for day, path in enumerate(files):
        with h5py.File(path, "a") as file:
            file["site"], file["site.5"] = np.float32(day), np.float32(day)
    zarrplan("convert", *files, place / "out.zarr", "--identical-dims", "site", "--packing-exclude=pm2", "--packing=16")
    store = zarr.open_group(place / "out.zarr")
    assert (store["site"].shape, store["site.5"].shape) == ((), (4,))
    assert (store["pm2"].dtype.kind, store["pm2.5"].dtype.itemsize) == ("f", 2)


def test_control_characters_are_shown_and_not_obeyed(place):
    trick = "\x1b]0;title\x07\x9b2J\r"
    source = write_hdf5(place / "in.h5", ["v", f"w{trick}"])
    with h5py.File(source, "a") as file:
        file["v"].attrs["units"] = trick
        file[f"link{trick}"] = h5py.SoftLink("nowhere")
    store = place / "out.zarr"
    commands = [
        ("inspect", source, "--attributes"),
        ("inspect", source, "--json"),
        ("plan", source),
        ("convert", source, store),
        ("convert", source, store, "--variables", "v"),
        ("verify", source, store),
        ("manifest", source, place / "out.json", "--variables", "v"),
    ]
    for command in commands:
        done = zarrplan(*command, code=None)
        assert "title" in done.stdout + done.stderr, command
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", done.stdout + done.stderr), command
    assert json.loads(zarrplan(*commands[1]).stdout)["variables"]["v"]["attributes"]["units"] == trick
