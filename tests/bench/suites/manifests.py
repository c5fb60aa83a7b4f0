"""Making a manifest beside kerchunk and VirtualiZarr, and inspecting one beside merely loading it with ujson."""

import json
from functools import partial
from pathlib import Path

from .. import inputs
from ..frame import BINARY, Bench, Command, cached, peer
from ..table import Figure

# Ten times the work may take this many times as long, which leaves room for caches that it outgrows.
LINEAR = 13
CHUNKS_PER_FILE = 1000


def run(bench: Bench) -> None:
    if bench.wants("Making"):
        making(bench)
    if bench.wants("Inspecting"):
        inspecting(bench)


def making(bench: Bench) -> None:
    table, files = bench.table("Making a manifest"), inputs.many()
    outs = [bench.scratch / f"{name}.json" for name in ("ours", "large", "kerchunk", "virtualizarr")]
    ours, large = bench.compare(
        Command([BINARY, "manifest", *files, outs[0]], outs[0]),
        Command([BINARY, "manifest", *inputs.many(20_000)[:10_000], outs[1]], outs[1]),
    )
    kerchunk, virtualizarr = bench.compare(
        Command(peer("kerchunk_combine", outs[2], *files), outs[2]),
        Command(peer("virtualizarr_combine", outs[3], *files), outs[3]),
        repeats=3,
    )
    if not ranges(outs[0]) == ranges(outs[2]) == ranges(outs[3]) or len(ranges(outs[1])) != 10 * len(ranges(outs[0])):
        raise RuntimeError("the manifests point to different bytes")
    table.add(
        "1,000 files",
        {
            "zarrplan": ours.time,
            "Peak": ours.peak(),
            "kerchunk": kerchunk.time,
            "VirtualiZarr": virtualizarr.time,
            "Speed-up": ours.speed_up(min(kerchunk, virtualizarr, key=lambda it: it.seconds), at_least=30),
        },
    )
    growth = Figure(large.seconds / ours.seconds, "x", at_most=LINEAR)
    table.add("10,000 files", {"zarrplan": large.time, "Peak": large.peak(), "Against a tenth as many": growth})


def ranges(manifest: Path) -> dict[str, tuple[str, int, int]]:
    """The references of the data variables."""
    refs = json.loads(manifest.read_text())["refs"].items()
    pointed = ((key, ref) for key, ref in refs if isinstance(ref, list) and key.startswith(("tas", "ts")))
    return {key: (path.removeprefix("file://"), offset, length) for key, (path, offset, length) in pointed}


def inspecting(bench: Bench) -> None:
    table = bench.table("Inspecting a manifest")
    million, ten_million = (references(count) for count in (10**6, 10**7))
    ours, loading, large = bench.compare(
        Command([BINARY, "inspect", million, "--json"]),
        Command(peer("ujson_load", million)),
        Command([BINARY, "inspect", ten_million, "--json"]),
    )
    for measured, count in ((ours, 10**6), (large, 10**7)):
        shown = json.loads(measured.stdout)
        if shown["references"] != count or shown["findings"]:
            raise RuntimeError(f"{shown['references']} references of {count}, and findings: {shown['findings']}")
    table.add(
        "A million references",
        {
            "zarrplan": ours.time,
            "Peak": ours.peak(at_most=150),
            "ujson": loading.time,
            "ujson's peak": loading.peak(),
            "Speed-up": ours.speed_up(loading, at_least=4),
        },
    )
    growth = Figure(large.seconds / ours.seconds, "x", at_most=LINEAR)
    table.add("Ten million", {"zarrplan": large.time, "Peak": large.peak(), "Against a tenth as many": growth})


def references(count: int) -> Path:
    """A manifest of `count` references, 74 bytes each, to a thousand chunks in each file."""
    return cached(f"references-{count}", partial(write_references, count)) / "refs.json"


def write_references(count: int, folder: Path) -> None:
    files = count // CHUNKS_PER_FILE
    array = {"zarr_format": 2, "shape": [files * 10, 1000, 1000], "chunks": [1, 100, 100], "dtype": "<f4"}
    array |= {"order": "C", "fill_value": "NaN", "filters": None, "compressor": {"id": "zlib", "level": 1}}
    documents = {".zgroup": {"zarr_format": 2}, "t2m/.zarray": array}
    documents["t2m/.zattrs"] = {"_ARRAY_DIMENSIONS": ["time", "lat", "lon"]}
    with (folder / "refs.json").open("w") as out:
        out.write('{"version":1,"refs":' + json.dumps({key: json.dumps(it) for key, it in documents.items()})[:-1])
        for file in range(files):
            url, offset = f"s3://weather-archive/era5/t2m/t2m_{file:05}.nc", 20_000
            for chunk in range(CHUNKS_PER_FILE):
                length = 15_000 + (file * 31 + chunk * 7919) % 10_000
                out.write(
                    f',"t2m/{file * 10 + chunk // 100}.{chunk // 10 % 10}.{chunk % 10}":["{url}",{offset},{length}]'
                )
                offset += length
        out.write("}}")
