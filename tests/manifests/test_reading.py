"""Other people's manifests, in every form, converted to the values that their own readers give."""

import gzip
import json

import fsspec
import kerchunk.df
import kerchunk.hdf
import numpy as np
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from kerchunk.combine import MultiZarrToZarr
from virtualizarr import open_virtual_mfdataset
from virtualizarr.parsers import HDFParser

from conftest import open_store, refused, zarrplan, zarrplan_json

from .helpers import REGISTRY, array, findings, from_sources, make, piece, save


@pytest.fixture
def files(tmp_path):
    attrs = {"_FillValue": np.float32(-1)}
    return [piece(tmp_path / f"{start}.nc", range(start, start + 4), attrs=attrs) for start in (0, 4)]


@pytest.fixture
def numbers(tmp_path):
    np.arange(100, dtype="<i2").tofile(tmp_path / "numbers.bin")
    return str(tmp_path / "numbers.bin")


def converted(manifest):
    store = manifest.with_name("out.zarr")
    zarrplan("convert", manifest, "-o", store, "--overwrite")
    return open_store(store)


def by_kerchunk(files):
    singles = [kerchunk.hdf.SingleHdf5ToZarr(str(file), inline_threshold=300).translate() for file in files]
    return singles, MultiZarrToZarr(singles, concat_dims=["time"], identical_dims=["x"]).translate()


def test_what_kerchunk_writes(tmp_path, files):
    singles, combined = by_kerchunk(files)
    kerchunk.df.refs_to_dataframe(combined, str(tmp_path / "refs.parq"), record_size=3)
    with gzip.open(tmp_path / "refs.json.gz", "wt") as file:
        json.dump(combined, file)
    save(tmp_path / "list.json", singles)
    for name in ("refs.parq", "refs.json.gz", "list.json"):
        got = converted(tmp_path / name)
        np.testing.assert_array_equal(got.v, from_sources(files).v)
        np.testing.assert_array_equal(got.x, np.arange(30))


@pytest.mark.parametrize(("name", "format"), [("refs.json", "json"), ("refs.parquet", "parquet")])
def test_what_virtualizarr_writes(tmp_path, files, name, format):
    urls = [file.as_uri() for file in files]
    joining = {"combine": "nested", "concat_dim": "time", "coords": "minimal", "compat": "override"}
    virtual = open_virtual_mfdataset(urls, registry=REGISTRY, parser=HDFParser(), **joining)
    virtual.vz.to_kerchunk(str(tmp_path / name), format=format)
    xr.testing.assert_equal(converted(tmp_path / name), from_sources(files))


@pytest.mark.parametrize("compression", ["zstd", "gzip", "snappy", "none"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_parquet_pages_as_pyarrow_writes_them(tmp_path, files, compression, version):
    out = make(*files, out=tmp_path / "refs.parq")
    for record in out.rglob("refs.*.parq"):
        table = pq.read_table(record)
        pq.write_table(table, record, compression=compression, data_page_version=version, row_group_size=3)
    xr.testing.assert_identical(converted(out), from_sources(files))


def test_every_form_of_value_reads_as_in_fsspec(tmp_path, numbers):
    (tmp_path / "whole.bin").write_bytes(b"\x01\x02\x03\x04")
    generated = {
        "key": "v/{{ 5 + 2 * i + j }}",
        "url": "{{file(name='numbers')}}",
        "offset": "{{ (i + 1) * 20 + j % 2 * 4 }}",
        "length": "4",
        "dimensions": {"i": {"stop": 2}, "j": [0, 1]},
    }
    chunks = {"v/0": ["{{u}}/numbers.bin", 8, 4], "v/1": [f"file://{tmp_path}/whole.bin"], "v/2": "base64:BQAGAA=="}
    metadata = {key: json.loads(text) for key, text in array([18], [2], fill_value=-1).items()}
    content = {
        "gen": [generated],
        "refs": chunks | {"v/3": "\x07\x00é"} | metadata,
        "templates": {"u": str(tmp_path), "file": f"{tmp_path}/{{{{name}}}}.bin"},
        "version": 1,
    }
    manifest = save(tmp_path / "refs.json", content)
    fs = fsspec.filesystem("reference", fo=str(manifest), simple_templates=False, remote_protocol="file")
    want = b"".join(b"\xff" * 4 if n == 4 else fs.cat_file(f"v/{n}") for n in range(9))
    np.testing.assert_array_equal(converted(manifest).v.fillna(-1), np.frombuffer(want, "<i2"))
    assert set(findings(manifest)) == {"generated", "missing-chunks"}


def test_version_0_with_bare_nan_and_nested_keys(tmp_path, numbers):
    content = array([2, 2], [1, 2], dimension_separator="/") | {f"v/{n}/0": [numbers, 4 * n, 4] for n in range(2)}
    content["v/.zattrs"] = {"_ARRAY_DIMENSIONS": ["y", "x"], "a": np.nan, "b": [1, np.nan], "c": "NaN"}
    got = converted(save(tmp_path / "refs.json", content)).v
    assert (got.values.tolist(), got.attrs) == ([[0, 1], [2, 3]], {"a": "NaN", "b": [1, "NaN"], "c": "NaN"})


def test_zarr_v3_keys(tmp_path):
    want = xr.Dataset({"v": (("y", "x"), np.arange(12.0).reshape(3, 4)), "s": ("y", np.array(["a", "bb", ""], "O"))})
    want.to_zarr(tmp_path / "in.zarr", zarr_format=3, encoding={"v": {"chunks": (2, 2)}})
    stored = {str(path.relative_to(tmp_path / "in.zarr")): path for path in (tmp_path / "in.zarr").rglob("*")}
    content = {
        key: path.read_text() if key.endswith("zarr.json") else [str(path)]
        for key, path in stored.items()
        if path.is_file()
    }
    assert zarr.open_array(tmp_path / "in.zarr/v").nchunks == sum(key.startswith("v/c/") for key in content)
    xr.testing.assert_equal(converted(save(tmp_path / "refs.json", {"version": 1, "refs": content})), want)


def test_a_codec_that_cannot_be_decoded_is_shown_and_not_converted(tmp_path, numbers):
    content = array([2], [2], filters=[{"id": "grib", "var": "u"}]) | {"v/0": [numbers, 0, 99]}
    manifest = save(tmp_path / "refs.json", content)
    assert zarrplan_json("inspect", manifest)["variables"]["v"]["filters"] == ["grib"]
    refused("convert", manifest, tmp_path / "out.zarr", naming=["grib", "--drop-variables"])


@pytest.mark.parametrize(
    ("chunks", "naming"),
    [({"v/0": ["a", 0]}, "`v/0`"), ({"v/0": ["a", 0, 3]}, "length"), ({"v/0.0": ["a", 0, 4]}, "off the chunk grid")],
)
def test_a_manifest_that_would_lose_data_is_not_converted(tmp_path, chunks, naming):
    manifest = save(tmp_path / "refs.json", array([2], [2]) | chunks)
    refused("convert", manifest, tmp_path / "out.zarr", naming=[manifest, naming])


def test_a_rewritten_source_is_not_converted(tmp_path, files):
    out = make(*files, out=tmp_path / "refs.json")
    piece(files[1], range(4, 8), extra={"more": ("y", np.arange(12))})
    refused("convert", out, tmp_path / "out.zarr", naming=[files[1], "make the manifest again"])
