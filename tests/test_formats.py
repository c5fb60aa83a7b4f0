"""Every trait of NetCDF and HDF5 that the scan reads, in files from netCDF4, h5py and hdf5plugin."""

import ctypes
import struct

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import zarr

from conftest import refused, write_netcdf, zarrplan, zarrplan_json


def field(shape, dtype="f4"):
    """Values that differ in every cell, and still compress."""
    return (np.arange(np.prod(shape, dtype=int)).reshape(shape) % 97 + 1).astype(dtype)


def converted(path, *flags):
    store = path.with_suffix(".zarr")
    zarrplan("convert", path, store, *flags)
    return zarr.open_group(store, mode="r")


def assert_as_h5py(path):
    store, compared = converted(path), []

    def compare(name, node):
        if isinstance(node, h5py.Dataset):
            np.testing.assert_array_equal(store[name][...], node[...], err_msg=name)
            compared.append(name)

    with h5py.File(path) as file:
        file.visititems(compare)
    assert compared
    return store


def assert_as_netcdf4(path):
    store = converted(path)
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        groups = [file]
        for group in groups:
            groups.extend(group.groups.values())
            for name, variable in group.variables.items():
                array = store[f"{group.path}/{name}".lstrip("/")]
                assert (array.metadata.dimension_names or ()) == variable.dimensions, name
                assert array.shape == variable.shape, name
                assert np.asarray(array[...]).tolist() == np.asarray(variable[...]).tolist(), name
    return store


def libhdf5():
    """The library inside h5py, for the settings that h5py does not wrap."""
    return ctypes.CDLL(h5py.h5p.__file__)


def create_raw(file, name, values, settings, stored_type=None):
    space = h5py.h5s.create_simple(values.shape)
    stored_type = stored_type or h5py.h5t.py_create(values.dtype)
    h5py.Dataset(h5py.h5d.create(file.id, name.encode(), stored_type, space, settings))[...] = values


@pytest.mark.parametrize("version", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("records", [["i2"], ["i2", "i1", "f8"], []])
def test_classic(tmp_path, version, records):
    wide = ["u1", "u2", "u4", "i8", "u8"] if version.endswith("DATA") else []
    variables = {f"r_{dtype}": ("time x", field((5, 3), dtype)) for dtype in records}
    variables |= {f"v_{dtype}": ("x", field((3,), dtype), {"a": field((2,), dtype)}) for dtype in ["i1", "f4", *wide]}
    variables |= {"scalar": ((), 2.5), "letters": ("x", np.array([b"a", b"", b"c"]))}
    store = assert_as_netcdf4(write_netcdf(tmp_path / "a.nc", variables, format=version, unlimited=["time"]))
    assert store["v_f4"].attrs["a"] == [1.0, 2.0]


def test_a_streamed_classic_file_counts_its_records_from_its_length(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", {"v": ("t x", field((5, 3)))}, format="NETCDF3_CLASSIC", unlimited=["t"])
    data, records = path.read_bytes(), field((5, 3), ">f4").tobytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8 : data.index(records)] + records)
    np.testing.assert_array_equal(converted(path)["v"][...], field((5, 3)))


@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_every_chunk_index(tmp_path, libver, compression):
    limits = {
        "fixed": None,
        "fixed_below_its_limit": (60, 90),
        "growing": (None, 70),
        "growing_last": (50, None),
        "growing_both": (None, None),
    }
    with h5py.File(tmp_path / "a.h5", "w", libver=libver, userblock_size=1024) as file:
        for name, maxshape in limits.items():
            options = {"maxshape": maxshape, "compression": compression, "fillvalue": -1}
            file.create_dataset(name, data=field((41, 67), "i2"), chunks=(1, 2), **options)
            sparse = file.create_dataset(f"sparse_{name}", (41, 67), "f8", chunks=(4, 5), **options)
            sparse[9:30, 60:] = 3
            if maxshape:
                sparse.resize((20, 63))
        file.create_dataset("single", data=field((5, 6)), chunks=(5, 6), compression=compression)
        file["contiguous"] = field((5, 6), ">f8")
        early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        early.set_chunk((2, 4))
        early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        create_raw(file, "implicit", field((5, 6)), early)
    assert_as_h5py(tmp_path / "a.h5")


FILTERS = {
    "deflate": {"compression": "gzip", "shuffle": True},
    "fletcher32": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "szip": {"compression": "szip"},
    "szip_ec": {"compression": "szip", "compression_opts": ("ec", 16)},
    "zstd": hdf5plugin.Zstd(),
    "lz4": hdf5plugin.LZ4(nbytes=300),
    "bzip2": hdf5plugin.BZip2(),
    **{f"bitshuffle_{name}": hdf5plugin.Bitshuffle(nelems=64, cname=name) for name in ["none", "lz4", "zstd"]},
    "bitshuffle_default": hdf5plugin.Bitshuffle(cname="none"),
    **{f"blosc_{name}": hdf5plugin.Blosc(cname=name) for name in ["blosclz", "lz4", "snappy", "zlib", "zstd"]},
    "blosc_bits": hdf5plugin.Blosc(shuffle=hdf5plugin.Blosc.BITSHUFFLE),
}


@pytest.mark.parametrize("dtype", ["u1", ">i2", "<f4", ">f8"])
def test_every_filter(tmp_path, dtype):
    # Importing netCDF4 points HDF5 at that package's plugins, which are built for another copy of the library.
    assert hdf5plugin.register(force=True)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, options in FILTERS.items():
            file.create_dataset(name, data=field((50, 230), dtype), chunks=(43, 101), **options)
        file.create_dataset("scaleoffset", data=field((50, 230), "i4"), chunks=(43, 101), scaleoffset=0)
    assert_as_h5py(tmp_path / "a.h5")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fletcher32_before_shuffle_as_libnetcdf_orders_them(tmp_path, dtype):
    storage = {"v": {"fletcher32": True, "shuffle": True, "zlib": True, "chunksizes": (3, 5)}}
    assert_as_netcdf4(write_netcdf(tmp_path / "a.nc", {"v": ("y x", field((7, 9), dtype))}, storage=storage))


def test_chunks_that_skip_filters(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        masked = file.create_dataset("masked", data=field((8,)), chunks=(4,), compression="gzip", shuffle=True)
        planes = field((4,)).view("u1").reshape(4, 4).T
        masked.id.write_direct_chunk((4,), planes.tobytes(), filter_mask=2)
        plain_edges = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        plain_edges.set_chunk((4, 4))
        plain_edges.set_deflate(4)
        assert libhdf5().H5Pset_chunk_opts(ctypes.c_int64(plain_edges.id), 2) == 0
        create_raw(file, "plain_edges", field((9, 10)), plain_edges)
    assert_as_h5py(tmp_path / "a.h5")


def test_an_unknown_filter_is_named_and_can_be_left_out(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("lossy", data=field((20, 20)), **hdf5plugin.Zfp(rate=8))
        file["plain"] = field((3,))
    refused("convert", tmp_path / "a.h5", tmp_path / "a.zarr", naming=["lossy", "32013", "--drop-variables"])
    assert list(converted(tmp_path / "a.h5", "--drop-variables", "lossy")) == ["plain"]


def test_the_layout_message_of_hdf5_1_6(tmp_path):
    path = tmp_path / "a.h5"
    with h5py.File(path, "w", libver="earliest") as file:
        address = file.create_dataset("v", data=field((5,))).id.get_offset()
    # Both versions of the message fill 24 bytes.
    new, old = struct.pack("<BBQQ6x", 3, 1, address, 20), struct.pack("<BBB5xQII", 2, 2, 1, address, 5, 4)
    assert path.read_bytes().count(new) == 1
    path.write_bytes(path.read_bytes().replace(new, old))
    np.testing.assert_array_equal(assert_as_h5py(path)["v"][...], field((5,)))


def test_netcdf4_dimensions_groups_and_unwritten_cells(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        for name, length in {"time": None, "x": 3, "y": 3, "station": 2, "empty": None}.items():
            file.createDimension(name, length)
        file.createVariable("long", "f4", ("time", "y", "x"))[:7] = field((7, 3, 3))
        file.createVariable("short", "i2", ("time", "x"), chunksizes=(4, 2))[:2] = field((2, 3))
        file.createVariable("short_fill", "i2", ("time",), fill_value=-5, chunksizes=(4,))[:1] = 1
        file.createVariable("short_unfilled", "i4", ("time",), fill_value=False, chunksizes=(4,))[:1] = 1
        file.createVariable("names", str, ("time",), fill_value="n/a")[1] = "Ærø"
        file.createVariable("never", "f8", ("y", "x"))
        file.createVariable("nothing", "f4", ("empty", "x"))
        file.createVariable("x", "i4", ("y",))[:] = [7, 8, 9]
        file.createVariable("station", "S1", ("station", "y"))[:] = np.full((2, 3), b"q")
        inner = file.createGroup("a/b")
        inner.createDimension("z", 3)
        inner.createVariable("deep", "u8", ("time", "z", "x"))[:9] = field((9, 3, 3))
    assert assert_as_netcdf4(tmp_path / "a.nc")["long"].shape == (9, 3, 3)


@pytest.mark.parametrize("track_order", [False, True])
def test_plain_hdf5_gets_libnetcdfs_dimensions(tmp_path, track_order):
    with h5py.File(tmp_path / "a.h5", "w", track_order=track_order) as file:
        file["square"], file["other"], file["g/inner"] = field((4, 4)), field((5, 4)), field((6, 4))
        file["lat"], file["mapped"] = field((7,)), field((7, 7))
        file["lat"].make_scale()
        for axis in file["mapped"].dims:
            axis.attach_scale(file["lat"])
    shown = zarrplan_json("inspect", tmp_path / "a.h5")["variables"]
    with netCDF4.Dataset(tmp_path / "a.h5") as file:
        assert {name: tuple(shown[name]["dims"]) for name in shown} == {name: file[name].dimensions for name in shown}
    assert len(shown) == 5


def test_many_members_and_attributes_keep_their_order(tmp_path):
    attrs = {f"a{n * 37 % 300}": f"text {n}" for n in range(300)} | {"huge": "x" * 70_000, "list": ["a", "bc"]}
    variables = {f"v{n * 7 % 100}": ((), n) for n in range(100)}
    shown = zarrplan_json("inspect", write_netcdf(tmp_path / "a.nc", variables, attrs=attrs))
    assert list(shown["groups"][""].items()) == list(attrs.items())
    assert list(shown["variables"]) == list(variables)


def test_attributes_that_fill_nested_tables_of_their_heap(tmp_path):
    attrs = {f"a{n}": f"{n:.<4000}" for n in range(1500)}
    with h5py.File(tmp_path / "a.h5", "w", libver="latest") as file:
        file.attrs.update({name: np.bytes_(text) for name, text in attrs.items()})
    assert zarrplan_json("inspect", tmp_path / "a.h5")["groups"][""] == attrs


def test_enums_and_attributes_of_named_types(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        file.createDimension("x", 3)
        kind = file.createEnumType("u1", "cloud_t", {"clear sky": 0, "missing": 255, "cumulus": 1})
        file.createVariable("cloud", kind, ("x",), fill_value=255)[:2] = [1, 0]
    attrs = assert_as_netcdf4(tmp_path / "a.nc")["cloud"].attrs
    assert dict(attrs) == {"_FillValue": 255, "flag_values": [0, 1, 255], "flag_meanings": "clear_sky cumulus missing"}


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("chunks", [None, (2,)])
def test_a_compound_becomes_an_array_per_field(tmp_path, libver, chunks):
    fields = [("t", ">f8"), ("ok", "?"), ("wind", "i2", (2, 3)), ("name", "S5"), ("at", [("x", "u1"), ("y", "f4")])]
    records = np.zeros(5, fields)
    records["t"], records["ok"], records["wind"] = field((5,)), [1, 0, 0, 1, 1], field((5, 2, 3))
    records["name"], records["at"]["y"] = ["a", "bcdef", "", "g", "h"], field((5,)) / 3
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        file.create_dataset("obs", data=records, chunks=chunks, compression=chunks and "gzip", shuffle=bool(chunks))
    store = converted(tmp_path / "a.h5")
    expected = {name: records[name] for name in ["t", "ok", "wind"]} | {"name": records["name"].astype("U")}
    expected |= {f"at.{name}": records["at"][name] for name in "xy"}
    assert {name: array[...].tolist() for name, array in store.arrays()} == {
        f"obs.{name}": values.tolist() for name, values in expected.items()
    }


@pytest.mark.parametrize("width", [4, 8])
def test_deep_chunk_trees_and_strings_in_many_heaps(tmp_path, width):
    sizes = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    sizes.set_sizes(width, width)
    texts = [f"{number}é" * (number % 9) for number in range(9000)]
    with h5py.File(h5py.h5f.create(bytes(tmp_path / "a.h5"), fcpl=sizes)) as file:
        file.create_dataset("deep", data=field((90, 100), "u1"), chunks=(1, 1))
        strings = file.create_dataset("strings", (3, 3000), h5py.string_dtype())
        # Written across the rows, so that reading comes back to each heap.
        for start in range(0, 3000, 100):
            strings[:, start : start + 100] = np.array(texts, object).reshape(3, -1)[:, start : start + 100]
    store = converted(tmp_path / "a.h5")
    np.testing.assert_array_equal(store["deep"][:], field((90, 100), "u1"))
    assert store["strings"][:].ravel().tolist() == texts


def test_bools_halves_strings_and_compact_data(tmp_path):
    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    halves = np.arange(2**16, dtype="u2").view("f2")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["mask"], file["halves"] = field((4, 5)) > 6, np.tile(halves, (15, 1))
        file.create_dataset("packed_halves", data=halves.astype(">f2"), chunks=(999,), shuffle=True, compression="gzip")
        create_raw(file, "compact", field((3, 4), ">i4"), compact)
        file.attrs.update(yes=True, half=np.float16(0.5), none=h5py.Empty("S1"), pair=np.array((1, 2.5), "i2,f4"))
    store = assert_as_h5py(tmp_path / "a.h5")
    assert (store["mask"].dtype, store["halves"].dtype) == (bool, np.float32)
    assert dict(store.attrs) == {"yes": True, "half": 0.5, "none": "", "pair": {"f0": 1, "f1": 2.5}}

    with h5py.File(tmp_path / "b.h5", "w") as file:
        file["one"], file["fixed"] = "Zoë", np.array([[b"ab", b""], [b"cdef", b"g"]])
        file.create_dataset("many", data=[f"s{n}" for n in range(5000)], chunks=(700,), compression="gzip")
        file.create_dataset("sparse", (5,), "S3", chunks=(2,), fillvalue=b"n/a")[0] = b"x"
        create_raw(file, "compact", np.array([b"pq", b"r"]), compact)
    assert {name: np.asarray(array[...]).tolist() for name, array in converted(tmp_path / "b.h5").arrays()} == {
        "one": "Zoë",
        "fixed": [["ab", ""], ["cdef", "g"]],
        "many": [f"s{n}" for n in range(5000)],
        "sparse": ["x", "n/a", "n/a", "n/a", "n/a"],
        "compact": ["pq", "r"],
    }


@pytest.mark.parametrize(
    ("dtype", "word"), [(h5py.vlen_dtype("i4"), "ragged"), ("V7", "opaque"), (h5py.ref_dtype, "references")]
)
def test_what_zarr_cannot_hold_is_refused_by_name(tmp_path, dtype, word):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("odd", (2,), dtype)
    refused("convert", tmp_path / "a.h5", tmp_path / "a.zarr", naming=["a.h5", word, "--drop-variables odd"])


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_links(tmp_path, libver):
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        file["g/v"] = field((3,))
        file["soft"], file["g/near"], file["hard"] = h5py.SoftLink("/g/v"), h5py.SoftLink("v"), file["g/v"]
        file["g/up"], file["loop"], file["dangling"] = file["/"], h5py.SoftLink("/loop"), h5py.SoftLink("/no")
        file["away"] = h5py.ExternalLink("b.h5", "/v")
    refused("convert", tmp_path / "a.h5", tmp_path / "a.zarr", naming=["away", "b.h5"])
    notes = zarrplan("convert", tmp_path / "a.h5", tmp_path / "a.zarr", "--drop-variables", "away").stderr
    assert all(f"`{name}`" in notes for name in ["g/up", "loop", "dangling"])
    store = zarr.open_group(tmp_path / "a.zarr", mode="r")
    assert all(store[name][...].tolist() == [1, 2, 3] for name in ["g/v", "g/near", "soft", "hard"])


def test_external_storage_is_read_only_from_the_files_own_folder(tmp_path):
    folder, values = tmp_path / "data", field((6, 10))
    folder.mkdir()
    (folder / "one.bin").write_bytes(b"skip" + values[:2].tobytes())
    (folder / "two.bin").write_bytes(values[2:].tobytes())
    (tmp_path / "private").write_bytes(values.tobytes())
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("v", (6, 10), "f4", external=[("one.bin", 4, 80), ("two.bin", 0, h5py.h5f.UNLIMITED)])
    np.testing.assert_array_equal(converted(folder / "a.h5")["v"][...], values)
    for name in ["../private", str(tmp_path / "private")]:
        with h5py.File(folder / "b.h5", "w") as file:
            file.create_dataset("v", (6, 10), "f4", external=[(name, 0, 240)])
        refused("convert", folder / "b.h5", folder / "b.zarr", naming=[name, "outside"])


@pytest.mark.parametrize("libver", ["v110", "latest"])
def test_a_virtual_dataset_needs_all_its_sources(tmp_path, libver):
    layout = h5py.VirtualLayout((4, 5), "f4")
    for row, source in enumerate(["even.h5", "odd.h5"] * 2):
        with h5py.File(tmp_path / source, "a") as file:
            file[f"row{row}"] = field((5,)) + row
        layout[row] = h5py.VirtualSource(source, f"row{row}", (5,))
    with h5py.File(tmp_path / "a.h5", "w", libver=libver) as file:
        file.create_group("g").create_virtual_dataset("v", layout)
        file["v"] = np.zeros((4, 5), "f4")
    expected = field((5,)) + np.arange(4)[:, None]
    np.testing.assert_array_equal(converted(tmp_path / "a.h5", "--group", "g")["v"][...], expected)
    (tmp_path / "odd.h5").unlink()
    refused("convert", tmp_path / "a.h5", tmp_path / "b.zarr", naming=["a.h5", "odd.h5"])


def test_integers_of_twelve_bits_are_read_through_libnetcdf(tmp_path):
    narrow, settings = h5py.h5t.STD_I16LE.copy(), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    narrow.set_precision(12)
    narrow.set_offset(2)
    settings.set_chunk((2, 3))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        create_raw(file, "v", field((5, 7), "i2") - 20, settings, narrow)
    assert_as_h5py(tmp_path / "a.h5")


def test_a_file_with_shared_messages_is_described_by_libnetcdf(tmp_path):
    settings = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    assert libhdf5().H5Pset_shared_mesg_nindexes(ctypes.c_int64(settings.id), 1) == 0
    assert libhdf5().H5Pset_shared_mesg_index(ctypes.c_int64(settings.id), 0, 0x182A, 1) == 0
    with h5py.File(h5py.h5f.create(bytes(tmp_path / "a.h5"), fcpl=settings)) as file:
        for name, dtype in {"a": "f4", "b": "f4", "g/c": ">i2"}.items():
            file.create_dataset(name, data=field((5, 7), dtype), chunks=(2, 3)).attrs.update(units="K", range=[1, 2])
        file["names"], file["scalar"] = ["x", "yz"], 4
    assert "libnetcdf" in zarrplan("inspect", tmp_path / "a.h5").stdout
    assert dict(assert_as_netcdf4(tmp_path / "a.h5")["b"].attrs) == {"units": "K", "range": [1, 2]}


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>Log in</html>", "HTML"),
        (b"PK\x03\x04" + bytes(40), "zip"),
        (b"GRIB\0\0\0\x02" + bytes(40), "GRIB"),
        (b"II*\0" + bytes(40), "TIFF"),
        (b"\x0e\x03\x13\x01" + bytes(40), "HDF4"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (bytes(5000), "zeros"),
        (b"\x89HDF\r\n\x1a\n\x02", "cut off"),
        (b"CDF\x01\0\0", "cut off"),
    ],
)
def test_other_files_are_refused_as_what_they_are(tmp_path, content, word):
    (tmp_path / "a.nc").write_bytes(content)
    refused("inspect", tmp_path / "a.nc", naming=["a.nc", word])


def test_a_small_file_cannot_claim_all_memory(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**12,), "f8", chunks=(1000,)).make_scale()
        file.create_dataset("names", (10**12,), h5py.string_dtype(), chunks=(1000,))
    found = zarrplan_json("inspect", tmp_path / "a.h5")["findings"]
    assert {finding["variable"] for finding in found if finding["kind"] == "unsupported"} == {"x", "names"}
