"""Runs benchmark suites and prints their tables. Exits 1 if a target is missed."""

import argparse
import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from . import suites
from .frame import DATA, Bench


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("suites", nargs="*", choices=known, help="default: all")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each command; the median counts")
    parser.add_argument("--rows", default="", metavar="REGEX", help="only the rows whose name matches")
    parser.add_argument("--results", type=Path, default=DATA / "results", help="folder for SUITE.md and SUITE.json")
    args = parser.parse_args()
    if args.repeats < 1:
        parser.error("--repeats must be at least 1")

    args.results.mkdir(parents=True, exist_ok=True)
    DATA.mkdir(parents=True, exist_ok=True)
    tables = []
    for name in args.suites or known:
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as scratch:
            bench = Bench(args.repeats, args.rows, Path(scratch))
            importlib.import_module(f"{suites.__name__}.{name}").run(bench)
        if filled := [table for table in bench.tables if table.rows]:
            print(bench.markdown(), flush=True)
            (args.results / f"{name}.md").write_text(bench.markdown())
            (args.results / f"{name}.json").write_text(bench.json())
            tables += filled
    if not tables:
        parser.error(f"no row matches {args.rows!r}")
    misses = [miss for table in tables for miss in table.misses()]
    for miss in misses:
        print(f"Missed: {miss}", file=sys.stderr)
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
