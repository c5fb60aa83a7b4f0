"""Checks `--rule zarrio` against answers recorded from zarrio itself: zarrio_vectors.py BINARY VECTORS.json

The file is a list of {"dims": {NAME: LENGTH}, "pattern": PATTERN, "chunks": {NAME: LENGTH}} for float32 at 50 MiB.
"""

import json
import subprocess
import sys
from pathlib import Path


def main(binary: str, path: str) -> int:
    vectors, matches = json.loads(Path(path).read_text()), 0
    for vector in vectors:
        dims = ",".join(f"{name}:{length}" for name, length in vector["dims"].items())
        command = [binary, "plan", "--dims", dims, "--rule", "zarrio", "--access-pattern", vector["pattern"], "--json"]
        data = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)["variables"]["data"]
        if dict(zip(data["dims"], data["chunks"], strict=True)) == vector["chunks"] and data["shards"] is None:
            matches += 1
        else:
            print(f"{dims} {vector['pattern']}: {data['chunks']}, shards {data['shards']}, not {vector['chunks']}")
    print(f"{matches} of {len(vectors)} of zarrio's answers match")
    return int(not 0 < matches == len(vectors))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
