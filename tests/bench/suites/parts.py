"""The CPU time of sixteen parts, with their planning and their finish, beside that of one process."""

import filecmp
import json
import re
import resource
import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from .. import inputs
from ..converting import convert
from ..frame import BINARY, Bench, remove
from ..table import Figure
from .convert import ROWS

PARTS = 16
# On the other rows a part lasts a tenth of a second, so starting a process and getting fresh memory show.
LARGE = {
    "Ten times the size": (inputs.cmip_century, "73x192x288"),
    "Ten times the size, transposed": (inputs.cmip_century, "36500x4x6"),
    "20,000 files": (lambda: inputs.many(20_000), "100x90x180"),
}


def cpu_seconds(out: Path, commands: Sequence[Sequence[object]]) -> float:
    """Runs the commands one after another on a new output."""
    remove(out)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for command in commands:
        subprocess.run([*map(str, command), "--quiet"], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def check_same(first: Path, second: Path) -> None:
    names = {path.relative_to(store) for store in (first, second) for path in store.rglob("*") if path.is_file()}
    _, different, absent = filecmp.cmpfiles(first, second, [str(name) for name in names], shallow=False)
    if different or absent:
        raise ValueError(f"{second} differs from {first} in {(different + absent)[:5]}")


def run(bench: Bench) -> None:
    table = bench.table("CPU time of sixteen parts, beside one process")
    whole, split = bench.scratch / "whole.zarr", bench.scratch / "parts.zarr"
    for row, (archive, chunks) in (ROWS | LARGE).items():
        if not bench.wants(row):
            continue
        one = convert(archive(), whole, chunks).args
        parts = [[*convert(archive(), split, chunks).args, "--part", f"{part}/{PARTS}"] for part in range(PARTS)]
        remove(split)
        submit = [BINARY, "submit", *parts[0][2:-2], "--scheduler=slurm", f"--parts={PARTS}", "--dry-run", "--json"]
        plan = json.loads(subprocess.check_output([*map(str, submit), "--quiet"]))
        spills = [[*part, "--only", "spill"] for part in parts if plan["stages"] == 2]
        chain = [[*parts[0], "--only", "plan"], *spills, *parts, [BINARY, "finish", split]]
        # A job that is worth a cluster does not fit in one machine's memory, so there one process spills too.
        (memory,) = re.findall(r"--memory=\S+", plan["jobs"][-2]["script"])
        spilling = [*one, memory, "--temp-dir", bench.scratch]
        runs: list[tuple[Path, Sequence[Sequence[object]]]] = [(whole, [one]), (split, chain)]
        if spills:
            runs.append((whole, [spilling]))
        rounds = [
            [cpu_seconds(*run) for run in runs] for _ in range(min(bench.repeats, 3) if row in LARGE else bench.repeats)
        ]
        alone, together, *with_spill = (median(seconds) for seconds in zip(*rounds, strict=True))
        check_same(whole, split)
        cells: dict[str, Figure | str] = {
            "Stages": Figure(plan["stages"]),
            "One process": Figure(alone, "s"),
            "Parts": Figure(together, "s"),
            "Ratio": Figure(together / alone, "x", at_most=1.2),
        }
        for seconds in with_spill:
            cells["To one process with a part's memory"] = Figure(together / seconds, "x", at_most=1.2)
        table.add(row, cells)
