from pathlib import Path

import pytest

from conftest import contents, zarrplan
from convert.samples import maps, noise


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def archive():
    """Eight files of compressed maps, 5 MB in all, with lengths that no chunk divides."""
    return maps("archive", noise(161, 70, 110), 8, chunksizes=(1, 70, 110), zlib=True, complevel=1)


@pytest.fixture
def one_process():
    """Gives the files that a plain conversion writes."""

    def convert(*args):
        zarrplan("convert", *args, "-o", "whole.zarr", "--overwrite")
        return contents(Path("whole.zarr"))

    return convert
