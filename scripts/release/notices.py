"""Prints the licences of everything that is linked into the binary and its web page, the C libraries included."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
BUILDS = [
    ["--package", "zarrplan", "--features", "reference-readers"],
    ["--package", "zarrplan-web", "--target", "wasm32-unknown-unknown"],
]
NOTICE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)
# Parts of the C libraries that are not compiled, and the GPL that zstd offers beside its BSD licence.
UNUSED = re.compile(r"(^|/)(contrib|examples|programs|tests)/|^zstd/COPYING$")
OPENING = """\
zarrplan contains Rust's standard library (MIT OR Apache-2.0) and the libraries below.
Those that come with no licence text of their own are used under the Apache License 2.0, which is in LICENSE-APACHE.
"""


def cargo(*args: str) -> str:
    return subprocess.run(["cargo", *args, "--locked"], cwd=HERE, check=True, stdout=subprocess.PIPE, text=True).stdout


def linked() -> list[dict[str, Any]]:
    """Cargo's record of each crate, other than ours, that runs as part of a build's output."""
    trees = [cargo("tree", *build, "--edges", "normal,no-proc-macro", "--prefix", "none") for build in BUILDS]
    wanted = {tuple(line.split()[:2]) for tree in trees for line in tree.splitlines()}
    crates = json.loads(cargo("metadata", "--format-version", "1", "--all-features"))["packages"]
    return [crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in wanted]


def texts(crate: dict[str, Any]) -> dict[str, str]:
    """The crate's notices by their path in it. NAME.txt beside this script has those that its package leaves out."""
    folder = Path(crate["manifest_path"]).parent
    files = {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if NOTICE.match(path.name)}
    files["its upstream project"] = HERE / f"{crate['name']}.txt"
    found = {name: path for name, path in files.items() if path.is_file() and not UNUSED.search(name)}
    if not found and not ("Apache-2.0" in crate["license"] and " AND " not in crate["license"]):
        raise SystemExit(f"{crate['name']} comes with no licence text; put it in {files['its upstream project']}")
    return {name: path.read_text(encoding="utf-8").strip() for name, path in found.items()}


def main() -> None:
    print(OPENING)
    users = defaultdict(list)
    for crate in linked():
        name = f"{crate['name']} {crate['version']}"
        print(f"{name}: {crate['license'] or 'see its text'}")
        for path, text in texts(crate).items():
            users[text].append(f"{name}, from {path}")
    for text, names in users.items():
        print("", "=" * 80, *names, "=" * 80, "", text, sep="\n")


if __name__ == "__main__":
    main()
