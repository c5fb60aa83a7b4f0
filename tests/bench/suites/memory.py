"""Transposing within a memory limit: beside the same job in memory, beside rechunker, and at scale."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from .. import inputs
from ..converting import SAME_CODEC, check_values, convert
from ..frame import BINARY, MIB, TOOLS, Bench, Command, peer, remember, remove
from ..table import Figure

LIMIT = 128
SERIES = "3650x16x16"
# Whole series of ten times the length, in chunks of about the same size.
LONG_SERIES = "36500x4x6"


def limited(bench: Bench, files: Sequence[Path], out: Path, chunks: str, mebibytes: int = LIMIT) -> Command:
    # The system's temporary folder may be held in memory, which would flatter the result.
    return convert(files, out, chunks, "--memory", f"{mebibytes}MiB", "--temp-dir", bench.scratch)


def run(bench: Bench) -> None:
    table = bench.table(f"Transposing with `--memory {LIMIT}MiB`")
    out, other = bench.scratch / "out.zarr", bench.scratch / "other.zarr"

    if bench.wants(row := "CMIP-like, 807 MB"):
        files = inputs.cmip()
        small, roomy = bench.compare(limited(bench, files, out, SERIES), limited(bench, files, other, SERIES, 4096))
        check_values(files, SERIES, out, other)
        slowdown = Figure(small.seconds / roomy.seconds, "x", at_most=2.5)
        table.add(row, {"Time": small.time, "Peak": small.peak(LIMIT), "Against in memory": slowdown})

    if bench.wants(row := "Ten times the size"):
        files = inputs.cmip_century()
        remember(*files, *inputs.cmip())
        # Not in turns: the disk is still busy with a large run's deleted files during the next.
        (small,) = bench.compare(limited(bench, inputs.cmip(), other, SERIES))
        (large,) = bench.compare(limited(bench, files, out, LONG_SERIES), repeats=3)
        check_values(files, LONG_SERIES, out, every=10)
        # Only the larger run's spill reaches the disk, so the target, which leaves the disk aside, is on CPU time.
        growth = {
            "CPU time per byte": Figure(large.cpu_seconds / len(files) / small.cpu_seconds, "x", at_most=1.5),
            "Time per byte, with the disk": Figure(large.seconds / len(files) / small.seconds, "x"),
        }
        table.add(row, {"Time": large.time, "Peak": large.peak(LIMIT), **growth})

    if bench.wants(row := "20,000 files, `ulimit -n 256`"):
        files, chunks = inputs.many(20_000), "20000x6x6"
        command = limited(bench, files, out, chunks)
        few_handles = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *command.args]
        (many,) = bench.compare(dataclasses.replace(command, args=few_handles), repeats=3)
        check_values(files, chunks, out, every=7)
        table.add(row, {"Time": many.time, "Peak": many.peak(LIMIT)})

    if bench.wants(row := "One contiguous variable of 807 MB"):
        files = inputs.contiguous()
        (whole,) = bench.compare(limited(bench, files, out, SERIES))
        check_values(files, SERIES, out)
        table.add(row, {"Time": whole.time, "Peak": whole.peak(LIMIT)})

    remove(out)
    remove(other)
    beside_rechunker(bench)


def beside_rechunker(bench: Bench) -> None:
    """Both start from one Zarr copy and write the same codec. zarrplan gets the memory that rechunker peaked at."""
    if not bench.wants(row := "CMIP-like from Zarr, beside rechunker"):
        return
    files = inputs.cmip()
    source, ours, theirs = (bench.scratch / f"{name}.zarr" for name in ("maps", "zarrplan", "rechunker"))
    bench.compare(convert(files, source, "1x192x288", "--zarr-format", 2, *SAME_CODEC), repeats=1)

    # Each of rechunker's threads may hold this much, beside the interpreter's own.
    script = peer("rechunker_convert", SERIES, "64MB", source / "tas", theirs, python=TOOLS / "zarr2/bin/python")
    (trial,) = bench.compare(Command(script, theirs), repeats=1)
    limit = trial.peak_bytes // MIB
    flags = ["--chunking", "time:3650,lat:16,lon:16", "--memory", f"{limit}MiB", "--temp-dir", bench.scratch]
    zarrplan, rechunker = bench.compare(
        Command([BINARY, "convert", source, ours, *flags, *SAME_CODEC], ours), Command(script, theirs)
    )
    check_values(files, SERIES, ours, theirs)
    bench.table("Transposing at equal peak memory").add(
        row,
        {
            "zarrplan": zarrplan.time,
            "rechunker": rechunker.time,
            "Speed-up": zarrplan.speed_up(rechunker, at_least=6),
            "Peak": zarrplan.peak(at_most=limit),
            "rechunker's peak": rechunker.peak(),
        },
    )
