"""Bucket to bucket, with 30 ms added to each request, beside xarray with s3fs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...servers import CREDENTIALS, Proxy, s3_client, s3_server
from .. import inputs
from ..converting import check_values, convert
from ..frame import Bench, Command, peer, remove
from ..table import Table

ROWS: dict[str, tuple[Callable[[], list[Path]], str]] = {
    "ERA5-like": (inputs.era5, "24x181x360"),
    "CMIP-like": (inputs.cmip, "3650x16x16"),
    "Many files": (partial(inputs.many, 200), "100x90x180"),
}


def run(bench: Bench) -> None:
    table = bench.table("Bucket to bucket with 30 ms added to each request, beside xarray, dask and s3fs")
    # A real server takes none of its client's cores. MinIO takes nearly half of them here, and less without MD5.
    for suffix, md5 in {"": True, ", server without MD5": False}.items():
        measure(bench, table, suffix, md5)
        remove(bench.scratch / "server")


def measure(bench: Bench, table: Table, suffix: str, md5: bool) -> None:
    with s3_server(bench.scratch / "server", md5=md5) as endpoint, Proxy(endpoint, delay=0.03).running() as slow:
        bucket = s3_client(endpoint)
        bucket.mkdir("bench")

        def clear(store: str) -> None:
            if bucket.exists(store):
                bucket.rm(store, recursive=True)

        for row, (archive, chunks) in ROWS.items():
            if not bench.wants(row + suffix):
                continue
            files = archive()
            clear("bench/in")
            bucket.put([str(file) for file in files], [f"bench/in/{file.name}" for file in files])
            ours = [*convert(files, bench.scratch, chunks, "--endpoint", slow).args]
            ours[2:4] = "s3://bench/in", "s3://bench/ours"
            theirs = peer("xarray_convert", chunks, "s3://bench/theirs", "bench/in/*.nc")
            zarrplan, xarray = bench.compare(
                Command(ours, prepare=partial(clear, "bench/ours"), env=CREDENTIALS),
                Command(theirs, prepare=partial(clear, "bench/theirs"), env=CREDENTIALS | {"AWS_ENDPOINT_URL": slow}),
                repeats=3,
            )
            copies = [bench.scratch / name for name in ("ours", "theirs")]
            for copy in copies:
                remove(copy)
                bucket.get(f"bench/{copy.name}", str(copy), recursive=True)
            check_values(files, chunks, *copies)
            table.add(
                row + suffix,
                {
                    "zarrplan": zarrplan.time,
                    "xarray": xarray.time,
                    "Speed-up": zarrplan.speed_up(xarray, at_least=5),
                    "Peak": zarrplan.peak(),
                    "xarray's peak": xarray.peak(),
                },
            )
