"""`inspect` of manifests: what it shows, what it finds, and what it refuses."""

import gzip
import json
import os

import pytest

from conftest import refused, zarrplan, zarrplan_json

from .helpers import array, findings, make, piece, refs, save

SOUND = array([6], [2]) | {f"v/{n}": ["a.bin", 4 * n, 4] for n in range(3)}


@pytest.fixture
def files(tmp_path):
    return [piece(tmp_path / f"{start}.nc", range(start, start + 4)) for start in (0, 4)]


@pytest.fixture
def out(tmp_path, files):
    return make(*files, out=tmp_path / "refs.json")


def test_variables_files_and_sizes(files, out):
    chunks = [value for key, value in refs(out).items() if key.startswith("v/") and isinstance(value, list)]
    stored, shown = sum(chunk[2] for chunk in chunks), zarrplan_json("inspect", out)
    v = shown["variables"]["v"]
    assert (v["dims"], v["shape"], v["chunks"]) == (["time", "y", "x"], [8, 12, 30], [2, 12, 30])
    assert (v["chunks_written"], v["stored_bytes"], v["ratio"]) == (4, stored, pytest.approx(8 * 12 * 30 * 4 / stored))
    assert [(file["location"], file["references"]) for file in shown["files"]] == [(str(file), 2) for file in files]
    text = zarrplan("inspect", out).stdout
    assert all(part in text for part in ["4 references into 2 files", "2000-01-08", str(files[1])])


def test_where_a_chunk_lives(out):
    url, offset, length = refs(out)["v/2.0.0"]
    line = zarrplan("inspect", out, "--chunk", "v/2,0,0").stdout
    assert line == f"v/2.0.0: {length} bytes at offset {offset} in {url}\n"
    chunks = zarrplan_json("inspect", out, "--chunk", "v/2.0.0", "--chunk", "time/0")["chunks"]
    assert [(chunk["stored"], chunk["offset"]) for chunk in chunks] == [("range", offset), ("inline", None)]
    refused("inspect", out, "--chunk", "v/4.0.0", naming=["[4, 1, 1]"])


@pytest.mark.parametrize(
    ("change", "kind", "naming"),
    [
        ({"v/1": None}, "missing-chunks", "1 of 3, the first `v/1`"),
        ({"v/3": ["a.bin", 12, 4]}, "off-grid", "`v/3`"),
        ({"v/0.0": ["a.bin", 12, 4]}, "off-grid", "`v/0.0`"),
        ({"w/0": ["a.bin", 12, 4]}, "stray-key", "`w/0`"),
        ({"v/1": ["a.bin", 6, 4]}, "overlap", "`v/1` and `v/2`"),
        ({"v/1": ["a.bin", 0, 4]}, "shared-range", "`v/0` and `v/1`"),
        ({"v/2": ["a.bin", 8, 5]}, "wrong-length", "takes 4"),
        ({"v/2": "base64:AAAA"}, "wrong-length", "takes 4"),
        (array([6], [2], compressor={"id": "zlib"}), "wrong-length", "at least"),
        ({"w/.zarray": "{"}, "invalid-metadata", "w/.zarray"),
        ({"w/.zarray": '{"zarr_format":2,"shape":[2],"chunks":[0],"dtype":"<f4"}'}, "invalid-metadata", "chunks"),
        ({"w/.zarray": ["elsewhere"]}, "invalid-metadata", "inlined"),
        ({"w": ["a.bin", -1, 4]}, "invalid-reference", "`w`"),
        ({"w": "base64:!"}, "invalid-reference", "`w`"),
        ({"v/1": [None, 4, 4]}, "null-url", "`v/1`"),
        ({".zmetadata": {"metadata": {"v/.zarray": {"shape": [4]}}}}, "stale-metadata", "v/.zarray"),
    ],
)
def test_findings(tmp_path, change, kind, naming):
    assert findings(save(tmp_path / "sound.json", SOUND)) == {}
    content = {key: value for key, value in (SOUND | change).items() if value is not None}
    found = findings(save(tmp_path / "refs.json", {"version": 1, "refs": content}))
    assert list(found) == [kind]
    assert naming in found[kind]


def test_check_names_a_source_that_is_missing_short_or_changed(files, out):
    original, times = files[1].read_bytes(), files[1].stat()
    piece(files[1], range(14, 18), storage={"contiguous": True}, extra={"more": ("n", range(9000))})
    assert findings(out) == {}
    assert str(files[1]) in findings(out, "--check", code=1)["changed-source"]
    files[1].write_bytes(original)
    os.utime(files[1], ns=(times.st_atime_ns, times.st_mtime_ns + 1000))
    assert f"{files[1]} has another modification time" in findings(out, "--check", code=1)["changed-source"]
    files[1].write_bytes(original[:2000])
    assert str(files[1]) in findings(out, "--check", code=1)["short-source"]
    files[1].unlink()
    assert list(found := findings(out, "--check", code=1)) == ["missing-source"]
    assert str(files[1]) in found["missing-source"]


def test_check_decodes_a_sample(files, out):
    times, offset = files[1].stat(), refs(out)["v/3.0.0"][1]
    with files[1].open("r+b") as file:
        file.seek(offset + 20)
        file.write(bytes(50))
    os.utime(files[1], ns=(times.st_atime_ns, times.st_mtime_ns))
    assert f"{files[1]}: chunk [3, 0, 0]" in findings(out, "--check", code=1)["undecodable-chunk"]
    assert f"{files[1]}: chunk [1, 0, 0]" in findings(files[1], "--check", code=1)["undecodable-chunk"]


def generating(**changes):
    generator = {"key": "v/{{i}}", "url": "a.bin", "dimensions": {"i": {"stop": 3}}} | changes
    return json.dumps({"version": 1, "refs": array([6], [2]), "gen": [generator]}).encode()


@pytest.mark.parametrize(
    ("content", "naming"),
    [
        pytest.param(json.dumps(SOUND).encode()[:-9], "cut off", id="cut"),
        pytest.param(gzip.compress(json.dumps(SOUND).encode())[:-30], "whole", id="cut gzip"),
        pytest.param(b'{"error": "access denied"}', "not a kerchunk manifest", id="other JSON"),
        pytest.param(b'{"version": 2, "refs": {}}', "`version` is 2", id="version"),
        pytest.param(b'{"a": "b",}', "byte 10", id="syntax"),
        pytest.param(b'{".zattrs": ' + b'{"a":' * 10**5, "100 levels", id="nesting"),
        pytest.param(gzip.compress(b"{" + b" " * 2**24) + gzip.compress(b" " * 2**24) * 999, "250 times", id="bomb"),
        pytest.param(generating(dimensions={name: {"stop": 10**9} for name in "ijk"}), "200 million", id="gen"),
        pytest.param(generating(url="{{ cycler.__init__.__globals__ }}"), "not supported", id="attribute"),
        pytest.param(generating(url="{{ HOME }}"), "`HOME` is not defined", id="environment"),
        pytest.param(generating(offset="0"), "both", id="offset alone"),
    ],
)
def test_bad_manifests_are_refused(tmp_path, content, naming):
    (tmp_path / "refs.json").write_bytes(content)
    refused("inspect", tmp_path / "refs.json", naming=["refs.json", naming])
