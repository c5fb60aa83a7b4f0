"""Where `manifest` writes, what it never replaces, and manifests as its inputs."""

import shutil

import pytest
import xarray as xr

from conftest import contents, open_store, refused, zarrplan, zarrplan_json
from servers import CREDENTIALS, s3_client, s3_server, web_server

from .helpers import array, document, findings, from_sources, make, piece, refs, save, through_kerchunk


@pytest.fixture
def files(tmp_path):
    (tmp_path / "data").mkdir()
    return [piece(tmp_path / f"data/{start}.nc", range(start, start + 2)) for start in (0, 2, 4)]


@pytest.mark.parametrize("name", ["old.json.gz", "old.parq"])
def test_a_manifest_is_extended_without_its_old_files(tmp_path, files, name):
    old = make(*files[:2], out=tmp_path / name)
    hidden = [file.rename(file.with_suffix(".hidden")) for file in files[:2]]
    new = make(files[2], old, out=tmp_path / "new.json")
    for file in hidden:
        file.rename(file.with_suffix(".nc"))
    assert document(new) == document(make(*files, out=tmp_path / "fresh.json"))


def test_the_summary_for_programs(tmp_path, files):
    report = zarrplan_json("manifest", *files, tmp_path / "refs.json", "--inline-threshold", 0)
    pointers = [ref for ref in refs(tmp_path / "refs.json").values() if isinstance(ref, list)]
    assert (report["references"], report["files"]) == (len(pointers), 3)


def test_a_manifest_is_relocated(tmp_path, files):
    old, want = make(*files, out=tmp_path / "old.json"), from_sources(files)
    shutil.copytree(tmp_path / "data", tmp_path / "year=2000", copy_function=shutil.copyfile)
    shutil.rmtree(tmp_path / "data")
    zarrplan("manifest", old, "new.json", "--url-prefix", f"data/={tmp_path}/year=2000", cwd=tmp_path)
    xr.testing.assert_identical(through_kerchunk(tmp_path / "new.json"), want)
    assert findings(tmp_path / "new.json", "--check") == {}
    refused("manifest", old, tmp_path / "x.json", "--url-prefix", "/elsewhere=/new", naming=["/elsewhere", files[0]])


def test_paths_are_absolute_and_the_output_is_reproducible(tmp_path, files):
    zarrplan("manifest", "data", "one.json", "--threads", 1, cwd=tmp_path)
    assert refs(tmp_path / "one.json")["v/1.0.0"][0] == str(files[1])
    assert make(*files, out=tmp_path / "two.json").read_bytes() == (tmp_path / "one.json").read_bytes()


@pytest.mark.parametrize("name", ["refs.json", "refs.json.gz", "refs.parq"])
def test_only_overwrite_replaces_a_manifest(tmp_path, files, name):
    out = make(*files[:2], out=tmp_path / name)
    refused("manifest", *files, out, naming=[out, "--overwrite"])
    zarrplan("manifest", *files, out, "--overwrite", "--dry-run")
    refused("manifest", out, files[2], "-o", out, "--overwrite", naming=[out, "input"])
    assert through_kerchunk(out).sizes["time"] == 4
    zarrplan("manifest", *files, out, "--overwrite")
    assert through_kerchunk(out).sizes["time"] == 6
    assert {path.name for path in tmp_path.iterdir()} == {"data", name}


def test_what_is_not_a_manifest_is_never_replaced(tmp_path, files):
    save(tmp_path / "settings.json", {"colour": "red"})
    shutil.copytree(tmp_path / "data", tmp_path / "folder.parq")
    (make(*files, out=tmp_path / "mixed.parq") / "v/notes.txt").write_text("mine")
    (tmp_path / "table.parq").write_bytes(b"PAR1")
    before = contents(tmp_path)
    for name in ("settings.json", "folder.parq", "mixed.parq", "table.parq"):
        refused("manifest", *files, tmp_path / name, "--overwrite", naming=[name, "not a manifest"])
    assert "must end in" in zarrplan("manifest", *files, "--overwrite", code=2).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("count", [2, 3])
def test_the_last_of_a_glob_is_not_taken_for_the_output(tmp_path, files, count):
    parts = [make(file, out=tmp_path / f"part{n}.json") for n, file in enumerate(files[:count])]
    before = parts[-1].read_bytes()
    refused("manifest", "--overwrite", *parts, naming=[parts[-1], "-o"])
    assert parts[-1].read_bytes() == before
    zarrplan("manifest", "--overwrite", *parts[:-1], "-o", parts[-1])
    assert through_kerchunk(parts[-1]).sizes["time"] == 2 * (count - 1)


@pytest.mark.parametrize("flags", [["--unpack"], ["--url-prefix", "a"], ["--url-prefix", "/=https://h/?sig=1"]])
def test_flags_that_cannot_work_are_wrong_usage(tmp_path, files, flags):
    zarrplan("manifest", *files, tmp_path / "refs.json", *flags, code=2)


def test_signed_urls_work_and_stay_out_of_manifests_and_messages(tmp_path, files):
    with web_server(tmp_path / "data", query="sig=hush") as (address, _):
        done = zarrplan("manifest", *(f"{address}/{file.name}?sig=hush" for file in files), tmp_path / "ours.json")
        assert "hush" not in done.stdout + done.stderr + (tmp_path / "ours.json").read_text()
        assert refs(tmp_path / "ours.json")["v/0.0.0"][0] == f"{address}/0.nc"

        signed = {
            key: [f"{value[0]}?sig=hush", *value[1:]] if isinstance(value, list) else value
            for key, value in refs(tmp_path / "ours.json").items()
        }
        theirs = save(tmp_path / "theirs.json", signed)
        runs = [["inspect", theirs, "--check", "--json"], ["convert", theirs, tmp_path / "out.zarr"]]
        for done in (zarrplan(*args) for args in [*runs, ["manifest", theirs, tmp_path / "again.json"]]):
            assert "hush" not in done.stdout + done.stderr
    assert "hush" not in (tmp_path / "again.json").read_text()
    xr.testing.assert_identical(open_store(tmp_path / "out.zarr"), from_sources(files))


def test_urls_that_differ_only_in_their_query_are_refused(tmp_path):
    chunks = {f"v/{n}": [f"http://127.0.0.1:9/get?file={n}", 0, 4] for n in range(2)}
    refused("manifest", save(tmp_path / "a.json", array([4], [2]) | chunks), tmp_path / "b.json", naming=["query"])


def test_only_check_touches_the_sources_and_it_sends_no_credentials(tmp_path, files):
    with web_server(tmp_path / "data") as (address, seen):
        out = make(*files, "--url-prefix", f"{tmp_path}/data={address}", out=tmp_path / "refs.json")
        zarrplan("inspect", out)
        zarrplan("inspect", out, out.with_name(make(out, out=tmp_path / "copy.parq").name))
        assert seen == []
        zarrplan("inspect", out, "--check", env=CREDENTIALS)
        assert seen
        assert not any("authorization" in request.lower() for request in seen)


@pytest.mark.parametrize("name", ["refs.json", "refs.parq"])
def test_buckets(tmp_path, files, name):
    with s3_server(tmp_path / "s3") as endpoint:
        client, out = s3_client(endpoint), f"s3://archive/{name}"
        client.mkdir("archive")
        client.pipe({f"archive/data/{file.name}": file.read_bytes() for file in files})

        def run(*args, code=0):
            return zarrplan(*args, "--endpoint", endpoint, env=CREDENTIALS, code=code)

        run("manifest", "s3://archive/data/0.nc", out)
        assert "--overwrite" in run("manifest", "s3://archive/data/", out, code=1).stderr
        run("manifest", "s3://archive/data/", out, "--overwrite")
        run("inspect", out, "--check")
        run("convert", out, tmp_path / "out.zarr")
        client.pipe("archive/data/2.nc", files[1].read_bytes()[:-1] + b"!")
        assert "s3://archive/data/2.nc has another ETag" in run("inspect", out, "--check", code=1).stdout
    xr.testing.assert_identical(open_store(tmp_path / "out.zarr"), from_sources(files))
