"""Only our own is ever deleted, and an impossible layout is refused while planning."""

import shutil
from pathlib import Path

import netCDF4
import pytest

from conftest import contents, open_store, refused, write_netcdf, zarrplan

from .samples import OUT, converted, damage_chunk, maps, noise, not_converted, series

with_or_without_overwrite = pytest.mark.parametrize("flags", [[], ["--overwrite"]], ids=["plain", "overwrite"])


def assert_refused_and_untouched(*args, naming):
    before = contents(".")
    refused("convert", *args, naming=naming)
    assert contents(".") == before


@with_or_without_overwrite
@pytest.mark.parametrize("own", ["out.zarr", "out.zarr/thesis.tex", "out.zarr/.notes", "out.zarr/runs/zarr.json"])
def test_the_users_own_files_are_never_replaced(own, flags):
    Path(own).parent.mkdir(parents=True, exist_ok=True)
    Path(own).write_text("years of work")
    assert_refused_and_untouched(series("a.nc", [0]), OUT, *flags, naming=[OUT])


@with_or_without_overwrite
def test_the_last_file_of_a_glob_is_not_taken_for_the_output(flags):
    files = [series(f"{day}.nc", [day]) for day in range(3)]
    assert_refused_and_untouched(*files, *flags, naming=["2.nc"])


def test_the_last_store_of_a_glob_is_not_taken_for_the_output():
    stores = [f"y{day}.zarr" for day in range(3)]
    for day, store in enumerate(stores):
        zarrplan("convert", series(f"{day}.nc", [day]), store)
    assert_refused_and_untouched("--overwrite", *stores, naming=["y2.zarr", "-o"])
    assert converted(*stores).sizes["time"] == 3


@pytest.mark.parametrize("old_format", [3, 2])
def test_a_store_is_replaced_whole_and_only_when_asked(old_format):
    converted(series("old.nc", [0, 1], more={"stale": ("x", [1, 2])}), "--zarr-format", old_format)
    assert_refused_and_untouched(series("new.nc", [5]), OUT, naming=[OUT, "--overwrite"])
    converted("new.nc", "--overwrite")
    zarrplan("convert", "new.nc", "fresh.zarr")
    assert contents(OUT) == contents("fresh.zarr")
    assert {path.name for path in Path().iterdir()} == {"old.nc", "new.nc", "out.zarr", "fresh.zarr"}


def test_the_old_store_stays_when_its_replacement_fails():
    before = converted(series("old.nc", [0, 1]))
    maps("in", noise(6, 20, 30), 2, zlib=True, chunksizes=(1, 20, 30))
    damage_chunk("in/00001.nc", "v", (2, 0, 0))
    refused("convert", "in", OUT, "--overwrite", "--compression", "zstd:1", naming=["00001.nc"])
    assert open_store(OUT).identical(before)


@pytest.mark.parametrize("source", ["out.zarr", "out.zarr/v/a.nc", "link.nc", "elsewhere/../out.zarr/v/a.nc"])
def test_a_store_that_holds_an_input_is_never_replaced(source):
    converted(series("a.nc", [0]))
    shutil.copy("a.nc", OUT / "v")
    Path("link.nc").symlink_to(OUT / "v/a.nc")
    Path("elsewhere").mkdir()
    assert_refused_and_untouched(source, "-o", OUT, "--overwrite", naming=[OUT, "input"])


def test_an_empty_folder_and_missing_parents_are_fine():
    OUT.mkdir()
    for store in (OUT, "new/deeper/out.zarr", "with space é.zarr/"):
        zarrplan("convert", series("a.nc", [3]), store)
        assert open_store(store).v.values.tolist() == [[300, 301]]


def test_a_chunk_too_large_for_blosc_is_refused_while_planning():
    with netCDF4.Dataset("a.nc", "w") as file:
        file.createDimension("y", 30_000)
        file.createDimension("x", 20_000)
        file.createVariable("v", "f4", ("y", "x"), chunksizes=(500, 500))
    flags = ["--chunking", "y:-1,x:-1", "--compression", "blosc:zstd:1", "--dry-run"]
    not_converted("a.nc", *flags, naming=["blosc", "GiB"])


@pytest.mark.parametrize(("name", "cure"), [("all.nc", ".zarr"), ("out.zarr.zip", ".zarr"), ("refs.json", "manifest")])
def test_a_store_named_like_a_file_needs_o(name, cure):
    write_netcdf("a.nc", {"v": ("x", [1.0, 2.0])})
    refused("convert", "a.nc", name, naming=[name, cure, "-o"])
    assert not Path(name).exists()
    zarrplan("convert", "a.nc", "-o", name)
    assert open_store(name)["v"].values.tolist() == [1.0, 2.0]
