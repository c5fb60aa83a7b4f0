"""Installs zarrplan in each way that the manual names, outside the checkout, and converts a file with it.

`make test-install` runs these, after `make dist`. Those from git take the last commit. Each build is cold, but
for pip's if CARGO_TARGET_DIR is set.
"""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import pytest

from conftest import ROOT, contents, open_store, write_netcdf

VALUES = np.arange(24, dtype="f4").reshape(2, 3, 4)
NOTICES = ["The HDF Group", "Unidata", "Francesc Alted", "Eric Biggers", "Yann Collet", "Meta Platforms"]


def run(*command, **env):
    """What the command prints, on both streams. It must succeed."""
    environment = os.environ | {name: str(value) for name, value in env.items()}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout[-5000:]}"
    return done.stdout


def shipped(pattern):
    (path,) = (ROOT / "dist").glob(pattern)
    return path


def unpacked(pattern):
    with tarfile.open(shipped(pattern)) as archive:
        archive.extractall(filter="data")
        return Path(archive.getnames()[0].split("/")[0]).resolve()


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """The environment of a machine with Rust and a C compiler, and no other program."""
    folder = tmp_path_factory.mktemp("bare")
    rust = Path(run("rustc", "--print", "sysroot").strip(), "bin")
    for program in [rust / "cargo", rust / "rustc", *map(shutil.which, ["cc", "ar", "as", "ld"])]:
        (folder / Path(program).name).symlink_to(program)
    yield {"PATH": folder, "CC": "cc", "CXX": "no-c++", "CMAKE": "no-cmake", "CARGO_TARGET_DIR": folder / "target"}
    shutil.rmtree(folder)


def cargo_install(*source, **env):
    log = run("cargo", "install", "--verbose", "--root", "installed", *source, **env)
    (core,) = re.findall(r"--crate-name zarrplan_core .*", log)
    assert "-C overflow-checks=on" in core
    return Path("installed/bin/zarrplan")


def pip_install(source):
    run(sys.executable, "-m", "venv", "venv")
    path = os.pathsep.join(it for it in os.get_exec_path() if Path(it) != ROOT / ".tools/bin")
    run("venv/bin/pip", "install", "--no-cache-dir", source, PATH=path)
    return Path("venv/bin/zarrplan")


def check_conversion(binary, *, libnetcdf):
    write_netcdf("in.nc", {"tas": ("time lat lon", VALUES)}, storage={"tas": {"zlib": True}})
    said = run(binary, "convert", "in.nc", "out.zarr", "--verify", PATH="")
    np.testing.assert_array_equal(open_store("out.zarr")["tas"], VALUES, strict=True)
    assert ("neither libnetcdf" not in said) == libnetcdf, said


def check_page(binary):
    site = {name: data for name, data in contents(ROOT / "native/site").items() if name != ".gitignore"}
    assert {"index.html", "wasm/page_bg.wasm"} <= site.keys()
    with subprocess.Popen([binary, "serve", "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert [name for name, data in site.items() if urlopen(address + name, timeout=30).read() != data] == []
        finally:
            server.terminate()


def check_shipped(binary, folder):
    """Checks a binary that we built, whose licences are somewhere in `folder`."""
    check_conversion(binary, libnetcdf=True)
    check_page(binary)
    licences = {path.name: path.read_text() for path in folder.rglob("LICENSE-*")}
    assert licences.keys() == {"LICENSE-APACHE", "LICENSE-MIT", "LICENSE-THIRD-PARTY"}
    assert [holder for holder in NOTICES if holder not in licences["LICENSE-THIRD-PARTY"]] == []
    assert not re.search("lib(hdf5|netcdf|z|zstd|ssl)[._]", run("ldd", binary))
    plugin_folders = set(re.findall(rb"[\w./-]*/lib/plugin", binary.read_bytes()))
    assert plugin_folders == {b"/usr/local/hdf5/lib/plugin"}


def test_cargo_from_git(bare):
    check_conversion(cargo_install("--locked", "--git", ROOT.as_uri(), "zarrplan", **bare), libnetcdf=False)


def test_cargo_from_the_crates(bare):
    core, native = unpacked("zarrplan-core-*.crate"), unpacked("zarrplan-[0-9]*.crate")
    # The patch stands in for the registry. With no --locked, this takes the newest dependencies.
    binary = cargo_install("--path", native, "--config", f'patch.crates-io.zarrplan-core.path="{core}"', **bare)
    check_conversion(binary, libnetcdf=False)
    check_page(binary)


def test_pip_from_git():
    check_conversion(pip_install(f"git+{ROOT.as_uri()}"), libnetcdf=True)


def test_pip_from_the_wheel():
    check_shipped(pip_install(shipped("*manylinux*.whl")), *Path("venv").rglob("zarrplan-*.dist-info"))


def test_the_tarball():
    folder = unpacked("*.tar.gz")
    check_shipped(folder / "bin/zarrplan", folder)
    for path in ["man/man1/zarrplan-convert.1", "zsh/site-functions/_zarrplan", "bash-completion/completions/zarrplan"]:
        assert "chunking" in (folder / "share" / path).read_text()
    assert "chunking" in (folder / "share/fish/vendor_completions.d/zarrplan.fish").read_text()


def test_nothing_shipped_names_a_folder_of_the_builder():
    for pattern in ("*.tar.gz", "zarrplan-core-*.crate", "zarrplan-[0-9]*.crate"):
        unpacked(pattern)
    with zipfile.ZipFile(shipped("*.whl")) as wheel:
        wheel.extractall()
    private = re.compile(rf"{re.escape(str(Path.home()))}/\.|{re.escape(str(ROOT))}/".encode())
    assert [name for name, data in contents(".").items() if private.search(data)] == []
