"""Where the main benchmark's CPU time goes, by the symbols that Linux's `perf` samples."""

import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from .converting import convert
from .frame import DATA, remove
from .suites.convert import ROWS
from .table import Figure, Table

# The first that matches a symbol counts.
KINDS = {
    "System": r"^\[k\]",
    "Codecs": r"ZSTD|HUF_|FSE_|HIST_|deflate|decompress_fastloop|build_decode_table|adler32",
    "Shuffles": r"shuffle|weave",
    "Copies": r"memmove|memset|copy::|strips::|recode::|bytes::swap",
    "The rest": "",
}


def shares(command: list[str], samples: Path) -> dict[str, float]:
    subprocess.run(["perf", "record", "--quiet", "--freq", "2000", "--output", samples, *command], check=True)
    report = ["perf", "report", "--input", str(samples), "--stdio", "--quiet", "--fields", "sample,sym"]
    counts: Counter[str] = Counter()
    for line in filter(str.strip, subprocess.check_output(report, text=True).splitlines()):
        count, symbol = line.split(maxsplit=1)
        counts[next(kind for kind, pattern in KINDS.items() if re.search(pattern, symbol))] += int(count)
    return {kind: 100 * counts[kind] / counts.total() for kind in KINDS}


def main() -> None:
    table = Table("Shares of CPU time with default settings")
    for row, (archive, chunks) in ROWS.items():
        files = archive()
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=DATA) as scratch:
            out = Path(scratch, "out.zarr")
            command = [str(arg) for arg in convert(files, out, chunks, "--quiet").args]
            subprocess.run(command, check=True)  # fills the page cache
            remove(out)
            measured = shares(command, Path(scratch, "samples"))
        table.add(row, {kind: Figure(round(share), "%") for kind, share in measured.items()})
    print(table.markdown())


if __name__ == "__main__":
    main()
