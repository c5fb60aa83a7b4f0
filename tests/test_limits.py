"""Just past each stated limit, an input is refused in little memory and time, by name and with a cure."""

import gzip
import json
import resource
import zlib
from base64 import b64encode

import h5py
import netCDF4
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from conftest import refused, write_netcdf, zarrplan
from servers import web_server

MIB = 1 << 20
GROUP = {".zgroup": {"zarr_format": 2}}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (900 * MIB, 900 * MIB))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))


def past(source, *naming, flags=()):
    refused("plan", source, "--threads", 1, *flags, naming=naming, preexec_fn=cap)


def within(source, *flags):
    zarrplan("plan", source, "--threads", 1, *flags, preexec_fn=cap)


def array(name, shape, dtype="|u1", dims=None, **more):
    document = {"zarr_format": 2, "shape": shape, "chunks": shape, "dtype": dtype, "fill_value": None} | more
    dims = dims or [f"d{axis}" for axis in range(len(shape))]
    return {f"{name}/.zarray": document, f"{name}/.zattrs": {"_ARRAY_DIMENSIONS": dims}}


def manifest(folder, document):
    (folder / "refs.json").write_text(document if isinstance(document, str) else json.dumps(document))
    return folder / "refs.json"


def generated(count, url="a.nc"):
    rule = {"key": "v/{{i}}", "url": url, "offset": 0, "length": 1, "dimensions": {"i": {"stop": count}}}
    return {"version": 1, "refs": array("v", [count], chunks=[1]), "gen": [rule]}


def nested(depth):
    return '{".zgroup": {}, ".zattrs": {"a": ' + "[" * depth + "0" + "]" * depth + "}}"


# For each: what makes a manifest of a size, the limit, and words of the refusal.
MANIFESTS = {
    "nesting": (lambda size: nested(size - 1), 100, "100 levels"),
    "key": (lambda size: GROUP | {"k" * size: ""}, 16384, "16.0 KiB"),
    "url": (lambda size: array("v", [1]) | {"v/0": ["u" * size, 0, 1]}, 16384, "16.0 KiB"),
    "rendered url": (lambda size: generated(1, f"{{{{'%{size}d' % i}}}}"), 16384, "16384 bytes"),
    "terms": (lambda size: generated(1, "{{i}}" * size), 200, "200 terms"),
    "axes": (lambda size: array("v", [1] * size), 64, "64 axes"),
    "groups": (lambda size: array("g/" * size + "v", [1]), 100, "100 deep"),
}


@pytest.mark.parametrize("limit", MANIFESTS)
def test_either_side_of_a_manifests_limit(tmp_path, limit):
    make, most, words = MANIFESTS[limit]
    within(manifest(tmp_path, make(most)))
    past(manifest(tmp_path, make(most + 1)), "refs.json", words, "; ")


def test_references(tmp_path):
    past(manifest(tmp_path, generated(200_000_001)), "refs.json", "200 million", "split it")
    past(manifest(tmp_path, [generated(2), generated(199_999_999)]), "refs.json", "200 million", "split it")


def test_files_in_a_parquet_folder(tmp_path):
    (tmp_path / ".zmetadata").write_text(
        json.dumps({"metadata": array("v", [1_000_001], chunks=[1]), "record_size": 1})
    )
    past(tmp_path, tmp_path, "1000000 Parquet files", "split it")


def test_columns_of_a_parquet_file_cannot_nest_without_end(tmp_path):
    (tmp_path / ".zmetadata").write_text(json.dumps({"metadata": array("v", [1]), "record_size": 1}))
    # In Thrift's compact form: version 1, and a schema of 2**20 optional groups that each hold the next.
    footer = b"\x15\x02\x19\xfc\x80\x80\x40" + b"\x35\x02\x18\x01g\x15\x02\0" * 2**20 + b"\0"
    (tmp_path / "v").mkdir()
    (tmp_path / "v/refs.0.parq").write_bytes(b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1")
    past(tmp_path, "v/refs.0.parq", "13 columns")


def test_a_parquet_dictionary_cannot_repeat_a_chunk_without_end(tmp_path):
    (tmp_path / ".zmetadata").write_text(json.dumps({"metadata": array("v", [257], chunks=[1]), "record_size": 257}))
    (tmp_path / "v").mkdir()
    raw = pa.DictionaryArray.from_arrays([0] * 257, [bytes(MIB)])
    pq.write_table(pa.table({"raw": raw}), tmp_path / "v/refs.0.parq", dictionary_pagesize_limit=2 * MIB)
    past(tmp_path, tmp_path, "256 MiB", "split it")


def test_a_gzip_bomb(tmp_path):
    (tmp_path / "refs.json.gz").write_bytes(gzip.compress(b"{") + gzip.compress(b" " * MIB) * 256)
    past(tmp_path / "refs.json.gz", "refs.json.gz", "256 MiB", "split it")


def test_what_a_few_bytes_of_metadata_can_declare(tmp_path):
    text = {"dtype": "|O", "filters": [{"id": "vlen-utf8"}]}
    chunk = {"v/0": "base64:" + b64encode(zlib.compress(b"1")).decode(), "compressor": {"id": "zlib"}}
    for document, words in [
        (array("v", [2048 * MIB + 1], dims=["v"]), "2.0 GiB"),
        (array("v", [1], dims=["v"], chunks=[2048 * MIB + 1], compressor=chunk.pop("compressor")) | chunk, "`v`"),
        (array("v", [2**26 + 1], **text), "67,108,864 strings"),
        (array("v", [1], chunks=[2**26 + 1], **text), "67,108,864 strings"),
        (array("u", [1], **text) | array("v", [2**26], **text), "67,108,864 strings"),
    ]:
        past(manifest(tmp_path, document), "refs.json", words, "--drop-variables v")
    past(manifest(tmp_path, array("v", [2**30 + 1, 2**30], chunks=[1, 1])), "refs.json", "2^60 elements")


def test_what_a_few_bytes_can_make_a_join_do(tmp_path):
    def pair(steps, more):
        time = array("t", [2], dims=["t"]) | {"t/0": steps}
        units = ({"_ARRAY_DIMENSIONS": ["t"], "units": f"days since 2000-01-0{day}"} for day in (1, 3))
        return manifest(tmp_path, [time | {"t/.zattrs": attrs} | more for attrs in units])

    past(pair("\0\1", array("v", [2048 * MIB + 1], chunks=[1])), "refs.json", "never written", "--drop-variables v")
    within(pair("\1\0", array("v", [2] * 9, dims=["t"] * 9)))
    past(pair("\1\0", array("v", [2] * 10, dims=["t"] * 10)), "refs.json", "too many pieces", "sort")


def test_strings_that_gain_a_dimension(tmp_path):
    def item(day):
        time = array("t", [4097], "<u2", dims=["t"]) | {"t/.zattrs": {"_ARRAY_DIMENSIONS": ["t"], "axis": "T"}}
        steps = b64encode((np.arange(4097) + 4097 * day).astype("<u2").tobytes()).decode()
        return time | array("s", [8192], "|S2", chunks=[1]) | {"t/0": f"base64:{steps}", "s/0": f"a{day}"}

    past(manifest(tmp_path, [item(0), item(1)]), "67125248 strings", "--identical-dims s")


def deep_groups(path, depth):
    with h5py.File(path, "w") as file:
        file["g/" * depth + "v"] = [1]


def deep_type(path, depth):
    dtype = np.dtype("i1")
    for _ in range(depth):
        dtype = np.dtype([("f", dtype)])
    with h5py.File(path, "w") as file:
        file["v"] = np.zeros(1, dtype)


def many_axes(path, count):
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        file.createVariable("v", "i1", [file.createDimension(f"d{axis}", 1) for axis in range(count)])


@pytest.mark.parametrize(("write", "most"), [(deep_groups, 100), (deep_type, 16), (many_axes, 64)])
def test_either_side_of_a_headers_limit(tmp_path, write, most):
    write(tmp_path / "in.nc", most)
    within(tmp_path / "in.nc")
    write(tmp_path / "in.nc", most + 1)
    past(tmp_path / "in.nc", "in.nc", f"more than {most}", "another file")


@pytest.mark.parametrize("variables", [1, 300])
def test_what_a_manifest_inlines_below_the_threshold(tmp_path, variables):
    source, records = tmp_path / "in.nc", 4096 * MIB // (400 * variables) + 1
    with netCDF4.Dataset(source, "w", format="NETCDF3_64BIT_OFFSET") as file:
        dims = [file.createDimension("t", None), file.createDimension("n", 100)]
        for number in range(variables):
            file.createVariable(f"v{number}", "f4", dims)
    with source.open("r+b") as file:
        file.truncate(source.stat().st_size + records * variables * 400)
        file.seek(4)
        file.write(records.to_bytes(4))
    refused("manifest", source, tmp_path / "refs.json", naming=["4.0 GiB", "--inline-threshold"], preexec_fn=cap)


def test_a_store_without_consolidated_metadata(tmp_path):
    for depth in range(34):
        (tmp_path / ("g/" * depth)).mkdir(exist_ok=True)
        (tmp_path / ("g/" * depth) / ".zgroup").write_text('{"zarr_format": 2}')
    past(tmp_path, tmp_path, "32 deep", "loop of links")


def test_objects_to_look_for_on_a_web_server(tmp_path):
    (tmp_path / "a.zarr").mkdir()
    documents = GROUP | array("v", [1_000_001], chunks=[1])
    (tmp_path / "a.zarr/.zmetadata").write_text(json.dumps({"metadata": documents}))
    with web_server(tmp_path) as (address, _):
        past(f"{address}/a.zarr", "a.zarr", "1000000 objects", "bucket")


def test_a_list_of_inputs(tmp_path):
    with (tmp_path / "list.txt").open("wb") as file:
        file.truncate(256 * MIB + 1)
    past(f"@{tmp_path}/list.txt", "list.txt", "256 MiB", "several")


@pytest.fixture
def source(tmp_path):
    time = ("time", [0, 1], {"units": "seconds since 2000-01-01"})
    return write_netcdf(tmp_path / "in.nc", {"time": time, "v": ("time", [1.0, 2.0])})


@pytest.mark.parametrize(
    ("make", "most", "words"),
    [
        (lambda size: "#" * size, MIB, "1.0 MiB"),
        (lambda size: json.dumps({"reads": ["time:1"] * size}), 64, "64 reads"),
        (lambda size: json.dumps({"outputs": {f"{at}.zarr": {} for at in range(size)}}), 16, "16 stores"),
    ],
)
def test_either_side_of_a_recipes_limit(tmp_path, source, make, most, words):
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(make(most))
    within(source, "--config", recipe)
    recipe.write_text(make(most + 1))
    past(source, "recipe.yaml", words, flags=["--config", recipe])


def test_aliases_in_a_recipe_cannot_multiply(tmp_path, source):
    levels = [f"  a{at + 1}: &a{at + 1} [{', '.join([f'*a{at}'] * 9)}]" for at in range(12)]
    (tmp_path / "recipe.yaml").write_text("\n".join(["attrs:", "  a0: &a0 x", *levels]))
    past(source, "recipe.yaml", flags=["--config", tmp_path / "recipe.yaml"])


def test_the_steps_of_a_template_and_the_parts_of_a_job(tmp_path, source):
    store = tmp_path / "out.zarr"
    span = ["--global-start", "2000-01-01", "--global-end", "2000-04-25 17:46:40", "--freq", "1s"]
    refused("create-template", source, store, *span, naming=["steps", "--freq"], preexec_fn=cap)
    assert "10000" in zarrplan("convert", source, store, "--part", "1/10001", code=2).stderr.replace(",", "")
    assert not store.exists()


def test_a_chunk_over_2_gib():
    refused(
        "plan", "--dims", f"x:{2**31}", "--dtype", "uint8", "--chunking", "x:-1", naming=["2.0 GiB"], preexec_fn=cap
    )
