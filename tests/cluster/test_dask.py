"""The Dask example of the manual, on a real scheduler with two workers."""

import os
import subprocess
from pathlib import Path

from conftest import BINARY, TOOLS, contents
from manual.pages import blocks

CLUSTER = """
import sys

def only_loopback(event, args):
    # Unless it is told a host, Dask looks for its own address by way of a public one.
    assert event != "socket.connect" or args[1][0] == "127.0.0.1", args

sys.addaudithook(only_loopback)
from dask.distributed import LocalCluster

loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
workers = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "worker_dashboard_address": "127.0.0.1:0"}
cluster = LocalCluster(**workers, **loopback)
"""


def test_the_example_in_the_docs(archive, one_process):
    (code,) = (block.code for block in blocks("docs/clusters.md") if block.language == "python")
    code = code.replace('"tcp://scheduler:8786"', "cluster.scheduler_address").replace("/data/", f"{Path.cwd()}/")
    assert "://" not in code
    Path("zarrplan").symlink_to(BINARY)
    source = archive.rename("era5")
    env = os.environ | {"PATH": str(Path.cwd())}
    subprocess.run(
        [TOOLS / "dask/bin/python", "-c", f"{CLUSTER}{code}cluster.close()"], env=env, check=True, timeout=300
    )
    assert contents("out.zarr") == one_process(source)
