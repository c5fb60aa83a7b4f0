"""Writes the inputs that the fuzzers start from: `seeds.py FOLDER` makes a folder in FOLDER for each target."""

import base64
import gzip
import io
import json
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import netCDF4
import numcodecs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xarray as xr

# As in core/tests/fuzzed/drive/files.rs.
NEXT_FILE = b"\n--next file--\n"
DAYS = "days since 2000-01-01"
Seeds = Iterator[bytes | str]


def netcdf(format: Any, day: int, scale: float = 0.5) -> bytes:
    with tempfile.NamedTemporaryFile() as scratch:
        with netCDF4.Dataset(scratch.name, "w", format=format) as file:
            file.title = "t"
            for name, length in {"time": None, "x": 3, "nv": 2}.items():
                file.createDimension(name, length)
            time = file.createVariable("time", "f8", "time")
            time.setncatts({"units": f"days since 2000-01-0{day}", "calendar": "noleap", "bounds": "b"})
            time[:] = [0, 1]
            file.createVariable("b", "f4", ("time", "nv"))[:] = [[0, 1], [1, 2]]
            file.createVariable("x", "i4", "x")[:] = [1, 2, 3]
            file.createVariable("c", "S1", ("x", "nv"))[:] = b"a"
            file.createVariable("z", "f4")[...] = 2
            packed = file.createVariable("v", "i2", ("time", "x"), zlib=True, fletcher32=True, fill_value=-1)
            packed.setncatts({"scale_factor": scale, "coordinates": "z", "valid_range": np.int16([0, 9])})
            packed[:] = np.ones((2, 3))
        return Path(scratch.name).read_bytes()


def classic() -> Seeds:
    for format in ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"):
        yield netcdf(format, 1)
        yield netcdf(format, 1) + NEXT_FILE + netcdf(format, 3, 0.25)


def chunk_indexes(file: h5py.File) -> None:
    for at, maxshape in enumerate([None, (None, 4), (None, None)]):
        options = {"chunks": (1, 2), "maxshape": maxshape, "shuffle": at == 1}
        file.create_dataset(f"t{at}", data=np.ones((5, 4), "i2"), **options).attrs["units"] = DAYS
    file.create_dataset("single", data=np.ones(3), chunks=3, compression="gzip")
    file["t0"].make_scale()
    file["t1"].dims[0].attach_scale(file["t0"])


def types(file: h5py.File) -> None:
    file["names"], file["half"], file["type"] = ["a", "bc"], np.ones(3, ">f2"), np.dtype("i2")
    file["records"] = np.zeros(2, [("a", "i2", (2,)), ("b", "S3"), ("c", "?"), ("d", "c8")])
    file.create_dataset("enum", (2,), h5py.enum_dtype({"a": 0, "b": 1}, "u1"))
    file.create_dataset("typed", (2,), file["type"], fillvalue=3)
    file.attrs.update({"record": file["records"][0], "texts": ["a", "b"]})


def links(file: h5py.File) -> None:
    file["g/v"], file["soft"], file["far"] = [1], h5py.SoftLink("g/v"), h5py.ExternalLink("b.h5", "v")
    for number in range(10):
        file[f"g/{number}"], file["g"].attrs[f"a{number}"] = file["g/v"], number
    file.create_dataset("outside", (4,), "f4", external=[("raw", 0, 16)])
    layout = h5py.VirtualLayout((2,), "i8")
    layout[:1] = h5py.VirtualSource("b.h5", "v", (1,))
    file.create_virtual_dataset("virtual", layout)


def hdf5() -> Seeds:
    yield netcdf("NETCDF4", 1)
    for libver in ("earliest", "latest"):
        for write in (chunk_indexes, types, links):
            with tempfile.NamedTemporaryFile() as scratch:
                with h5py.File(scratch.name, "w", libver=libver) as file:
                    write(file)
                yield Path(scratch.name).read_bytes()
    plugins = [hdf5plugin.Blosc(name) for name in ("blosclz", "lz4", "zstd")]
    plugins += [hdf5plugin.Zstd(), hdf5plugin.LZ4(), hdf5plugin.BZip2(), hdf5plugin.Bitshuffle()]
    built_in: list[dict[str, object]] = [{"compression": "lzf"}, {"compression": "szip"}, {"scaleoffset": 0}]
    for options in built_in + [dict(plugin) for plugin in plugins]:
        with h5py.File(memory := io.BytesIO(), "w", libver="latest", meta_block_size=1) as file:
            file.create_dataset("v", data=np.arange(200, dtype="i4") // 9, chunks=200, **options)
        yield memory.getvalue()


def inlined(data: bytes) -> str:
    return "base64:" + base64.b64encode(data).decode()


def array(name: str, shape: list[int], dtype: str, attrs: dict[str, Any], **more: Any) -> dict[str, Any]:
    """The two documents of a format 2 array in one chunk. The letters of its `dims` attribute are its dimensions."""
    document = {"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": dtype, "fill_value": None} | more
    return {f"{name}/.zarray": document, f"{name}/.zattrs": {"_ARRAY_DIMENSIONS": list(attrs.pop("dims"))} | attrs}


def piece(day: int) -> dict[str, Any]:
    time = {"dims": "t", "units": f"days since 2000-01-0{day}", "bounds": "b"}
    return {
        **array("t", [2], "<i2", time),
        **array("b", [2, 1], "|i1", {"dims": "tn"}),
        **array("x", [2], "|S2", {"dims": "x"}),
        **array("v", [2, 2], "<i2", {"dims": "tx", "scale_factor": day}, chunks=[1, 2], fill_value=day),
        **{"t/0": inlined(b"\0\0\1\0"), "b/0.0": "ab", "x/0": "abcd", "v/0.0": ["a.nc", 8, 4], "v/1.0": "abcd"},
    }


def manifests() -> Seeds:
    yield json.dumps(piece(1))
    yield json.dumps([piece(1), piece(3)])
    yield gzip.compress(json.dumps({"version": 1, "refs": piece(1)}).encode())
    url = "{{f(n='%03d' % (i + 1))}}{{'{:02d}'.format(i // 2) ~ (i|string).zfill(2)}}"
    generator = {"key": "v/{{i}}", "url": url, "offset": "{{i * 8}}", "length": 8, "dimensions": {"i": {"stop": 3}}}
    refs = array("v", [4], "<f8", {"dims": "t", "a": float("nan")}, chunks=[1]) | {"v/3": ["{{u}}"]}
    sources = {"a": {"size": 9, "modified_ns": 1, "etag": "e"}}
    templates = {"u": "a", "f": "b{{n}}"}
    yield json.dumps(
        {"version": 1, "templates": templates, "gen": [generator], "refs": refs, "zarrplan_sources": sources}
    )
    strings = numcodecs.VLenUTF8().encode(np.array(["a" * 200, "b"], object))
    for codec in (numcodecs.Zlib(), numcodecs.Zstd(), numcodecs.Blosc()):
        refs = array("s", [2], "|O", {"dims": "s"}, filters=[{"id": "vlen-utf8"}], compressor=codec.get_config())
        yield json.dumps({".zmetadata": {"metadata": refs}, "s/0": inlined(codec.encode(strings))})

    def named(name: str, **configuration: Any) -> dict[str, Any]:
        return {"name": name, "configuration": configuration}

    plain = [named("transpose", order=[0]), named("bytes", endian="big"), named("numcodecs.zlib", level=1)]
    sharded = [named("sharding_indexed", chunk_shape=[1], codecs=plain, index_codecs=["bytes", "crc32c"])]
    date, text = named("numpy.datetime64", unit="s", scale_factor=1), named("fixed_length_utf32", length_bytes=8)
    for data_type, codecs, fill in [("float64", sharded, "0x7f"), (date, plain, "NaT"), (text, plain, "")]:
        node = {"node_type": "array", "shape": [2], "data_type": data_type, "codecs": codecs, "fill_value": fill}
        node |= {"chunk_grid": named("regular", chunk_shape=[2]), "chunk_key_encoding": "default"}
        root = {"node_type": "group", "consolidated_metadata": {"metadata": {"g/v": node | {"dimension_names": ["v"]}}}}
        yield json.dumps({"zarr.json": root, "g/v/c/0": inlined(zlib.compress(bytes(16)))})


def parquet() -> Seeds:
    metadata = {"metadata": {"v/.zarray": {"shape": [3], "chunks": [1], "dtype": "<i2"}}, "record_size": 9}
    table = pa.table({"path": ["a", "a", None], "offset": [0, 2, 0], "size": [2, 2, 0], "raw": [None, None, b"ab"]})
    for codec, version, dictionary in [("none", 1, True), ("none", 2, False), ("snappy", 1, True), ("zstd", 2, True)]:
        options = {"data_page_version": f"{version}.0", "use_dictionary": dictionary, "write_statistics": dictionary}
        pq.write_table(table, file := io.BytesIO(), compression=codec, store_schema=False, **options)
        yield json.dumps(metadata).encode() + NEXT_FILE + file.getvalue()


def recipes() -> Seeds:
    yield "variables: {include: [t, p], exclude: 'a,b'}\nattrs: &a {title: \"E\\u00e9\", n: [1, 2.5, null]}\ngroup: g"
    yield "reads:\n  - time:-1,lat:1\n  - time:30d,lat:10deg@0.2\nstorage: cloud\ncompression: blosc:zstd:1:bitshuffle"
    yield "chunking: &a {time: 100, lon: -1}\nshards: *a\nexpect: time=1e4 x=2\ntarget_chunk_size: 2GB\nrule: zarrio"
    yield "packing:\n  bits: 16\n  manual_ranges: {t: {min: 1, max: 2}}\nkeep_bits: 7\nstats_until: 2019\nunpack: true"
    yield "outputs:\n  a.zarr: {access_pattern: training}\n  b.zarr: {zarr_format: 2}\ntime: {dim: t, freq: 1D}"
    yield '{"compression": {"method": "blosc", "clevel": 2}, "cluster": {"scheduler": "pbs", "setup": ["a"]}}'


def times() -> Seeds:
    yield "hours since 1900-01-01 00:00:0.0\nstandard\n1051896\nh"
    yield "months since -4712-1-15T06:30+05:30\njulian\n13\nmonths"
    yield "days since 1/1/1 12 -0600 UTC\n360_day\n0.0416666\nd"
    yield "ns since 1582-10-04_23:59:59.5Z\nnoleap\n-9e18\n"
    yield "kg m**-2 s^-1\n\n\nkg/m2/sec"


def headers() -> Seeds:
    data = xr.Dataset({"v": (("time", "lat"), np.ones((4, 2), "f4"), {"units": "K"})}, {"lat": [1.5, 2.5]})
    data.info(info := io.StringIO())
    yield from (info.getvalue(), repr(data.chunk(time=1)), repr(data.v.chunk()))
    yield repr(xr.DataTree.from_dict({"a/b": data}))
    yield (
        "netcdf a {\ntypes:\n ubyte enum e {a = 0} ;\ndimensions:\n time = UNLIMITED ; // (744 currently)\n x = 721 ;\n"
        "variables:\n short \\2m(time, x) ;\n \\2m:scale_factor = 0.25f ;\n \\2m:_ChunkSizes = 1, 361 ;\n e x(x) ;\n"
        ' x:units = "m" ;\ngroup: g {\n variables:\n double a(time), b(/x) ;\n}\n}'
    )


def addresses() -> Seeds:
    yield "#/plan?dims=time:876@1h,lat:72@0.25deg,lon:144&dtype=int16&variable=t%202&source-chunks=time:1&ratio=2.5x"
    yield "#/plan?dims=time:99@1d,x:50@3km&read=time:30d,x:9km@0.2&read=x:1&storage=cloud&shards=time:720&lit=1"
    yield "#/plan?dims=t:9,depth:7,y:12,x:14&roles=t:other&rule=zarrio&access-pattern=temporal&target-chunk-size=5MB"
    yield "#/plan?dims=time:10,x:3&chunking=x:-1&expect=time:1e6&chunk-domain=spatial&zarr-format=2&compression=zstd:3"
    yield "#/plan?dims=a:5,x:3&access-pattern=training&time-dim=a&memory=4GiB&threads=8&target-chunk-size-mb=1"
    yield "#/inspect?url=a.json&variable=v"


TARGETS = {
    "classic": classic,
    "hdf5": hdf5,
    "json": manifests,
    "parquet": parquet,
    "recipe": recipes,
    "time": times,
    "pasted": headers,
    "address": addresses,
}

if __name__ == "__main__":
    for target, seeds in TARGETS.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / f"seed-{number}").write_bytes(seed.encode() if isinstance(seed, str) else seed)
