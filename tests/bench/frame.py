"""What a suite is handed: cached inputs, timing side by side, and tables.

def run(bench: Bench) -> None:
    table = bench.table("Converting")
    if bench.wants("era5"):
        out = bench.scratch / "out.zarr"
        ours, theirs = bench.compare(Command([BINARY, "convert", *era5(), out], out), Command(peer("other", ...)))
        table.add("era5", {"zarrplan": ours.time, "Speed-up": ours.speed_up(theirs, at_least=6)})
"""

import dataclasses
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .table import Figure, Table

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BINARY = Path(os.environ.get("ZARRPLAN", ROOT / "target/release/zarrplan")).resolve()
TOOLS = Path(os.environ.get("ZARRPLAN_TOOLS", ROOT / ".tools")).resolve()
DATA = Path(os.environ.get("ZARRPLAN_BENCH_DATA", ROOT / ".bench")).resolve()
MIB = 2**20


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """The folder `name` of seeded inputs, which `make` fills the first time. Change the name when they change."""
    folder = DATA / name
    if not folder.exists():
        print(f"Generating {folder}", file=sys.stderr)
        DATA.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="partial-", dir=DATA) as parent:
            partial = Path(parent, name)
            partial.mkdir()
            make(partial)
            partial.rename(folder)
    return folder


def peer(script: str, *args: object, python: Path | str = sys.executable) -> list[object]:
    """The command line of a script in `peers`."""
    return [python, HERE / "peers" / f"{script}.py", *args]


def size_of(path: Path) -> int:
    """Bytes in a file, or in all the files under a folder."""
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def remember(*files: Path) -> None:
    """Brings files into the page cache."""
    for path in files:
        with path.open("rb") as file:
            while file.read(MIB):
                pass


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Command:
    """A process to time. `output` is removed and `prepare` is called before each run, off the clock."""

    args: Sequence[object]
    output: Path | None = None
    prepare: Callable[[], object] | None = None
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Measured:
    """The median times and the highest peak of a command's runs, and what the last one printed."""

    seconds: float
    peak_bytes: int
    stdout: str
    cpu_seconds: float
    # How long the disk then took for what the command had left unflushed.
    flush_seconds: float

    @property
    def time(self) -> Figure:
        return Figure(self.seconds, "s")

    def peak(self, at_most: float | None = None) -> Figure:
        return Figure(self.peak_bytes / MIB, "MiB", at_most=at_most)

    def speed_up(self, other: "Measured", at_least: float | None = None) -> Figure:
        return Figure(other.seconds / self.seconds, "x", at_least=at_least)


@dataclass
class Bench:
    """One run of one suite. `scratch` is an empty folder on the inputs' disk, removed afterwards."""

    repeats: int
    row_filter: str
    scratch: Path
    tables: list[Table] = field(default_factory=list)

    def wants(self, row: str) -> bool:
        wanted = re.search(self.row_filter, row, re.IGNORECASE) is not None
        if wanted:
            print(f"Measuring {row}", file=sys.stderr)
        return wanted

    def table(self, title: str) -> Table:
        self.tables.append(Table(title))
        return self.tables[-1]

    def compare(self, *commands: Command, repeats: int | None = None) -> list[Measured]:
        """Times the commands in turns, so that a slow spell falls on all. `repeats` caps the runs of slow ones."""
        count = min(self.repeats, repeats or self.repeats)
        rounds = [[self._run(command) for command in commands] for _ in range(count)]
        return [
            Measured(
                statistics.median(run.seconds for run in runs),
                max(run.peak_bytes for run in runs),
                runs[-1].stdout,
                statistics.median(run.cpu_seconds for run in runs),
                statistics.median(run.flush_seconds for run in runs),
            )
            for runs in zip(*rounds, strict=True)
        ]

    def _run(self, command: Command) -> Measured:
        if command.output:
            remove(command.output)
        if command.prepare:
            command.prepare()
        os.sync()  # so that nobody pays for another's dirty pages
        report = self.scratch / "measured.txt"
        args = [str(arg) for arg in command.args]
        launcher = [sys.executable, "-I", "-S", str(HERE / "launch.py"), str(report)]
        done = subprocess.run(launcher + args, capture_output=True, text=True, env={**os.environ, **command.env})
        if done.returncode:
            raise RuntimeError(f"exit {done.returncode} from {' '.join(args)[:400]}\n{done.stderr}")
        ended = time.perf_counter()
        os.sync()
        flush_seconds = time.perf_counter() - ended
        seconds, peak, cpu = report.read_text().split()
        return Measured(float(seconds), int(peak), done.stdout, float(cpu), flush_seconds)

    def markdown(self) -> str:
        return "\n".join(table.markdown() for table in self.tables if table.rows)

    def json(self) -> str:
        tables = [dataclasses.asdict(table) for table in self.tables if table.rows]
        return json.dumps({"repeats": self.repeats, "cores": os.cpu_count(), "tables": tables}, indent=1)
