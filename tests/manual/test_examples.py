"""Runs every code block of the manual. A page's blocks run in order, in one folder that starts with `inputs`.

`sh` and `python` must succeed. `console` must also print what it shows. `yaml` is a recipe, which is saved under the
name in its first line, or a Kubernetes job. `text` is not code. Any other block must be in NOT_RUN.
"""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from conftest import BINARY, contents
from manual import inputs
from manual.pages import PAGES, blocks
from servers import CREDENTIALS, s3_client, s3_server, web_server

BY_TRIALS = "compiles for minutes; `make test-install` does the same"
NOT_RUN = {
    "README.md: make demo": "`make test` would run itself",
    "docs/benchmarks.md: make bench": "takes an hour",
    "docs/development.md: cargo test --release --features reference-readers calendar": "`make test` runs these tests",
    "docs/install.md: make dist": BY_TRIALS,
    "docs/install.md: pip install git+URL": BY_TRIALS,
    "docs/install.md: make page": BY_TRIALS,
    "docs/page.md: zarrplan serve": "runs until it is stopped; the page's tests start it",
}
# tests/cluster has a real Slurm. A real `distributed` would slow xarray's start, and so flatter the benchmark.
SBATCH = "#!/bin/sh\necho 1\n"
DASK_CLIENT = """
import contextlib, types
def Client(address):
    each = lambda function, items, retries, pure: map(function, items)
    return contextlib.nullcontext(types.SimpleNamespace(map=each, gather=list))
"""


@dataclass
class Reader:
    """Someone who follows a page, with loopback in place of every host."""

    env: dict
    swaps: dict

    def run(self, code, *program, **env):
        for example, local in self.swaps.items():
            code = code.replace(example, local)
        # `s3://` goes to AWS_ENDPOINT_URL.
        assert not re.search(r"(?<!s3)://(?!127\.0\.0\.1:)|--endpoint|\bssh\b", code), f"names another host:\n{code}"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run([*program, code], env=self.env | env, text=True, timeout=300, **pipes)
        assert done.returncode == 0, f"{code}\nexited {done.returncode}:\n{done.stdout}"
        return done.stdout

    def sh(self, code, **env):
        return self.run(code, "bash", "-euo", "pipefail", "-c", **env)

    def python(self, code):
        self.run(code, sys.executable, "-c")

    def console(self, code):
        before, *steps = re.split(r"(?m)^\$ ", code)
        assert not before
        for command, _, shown in (step.partition("\n") for step in steps):
            printed = self.sh(command)
            if "--dims" in command:
                assert printed == shown
            # Other figures depend on the inputs and the machine, so only the words must be there, in order.
            remaining = iter(words(printed))
            assert all(word in remaining for word in words(shown)), f"{command} now prints:\n{printed}"

    def yaml(self, code):
        job = yaml.safe_load(code)
        if job.get("kind") == "Job":
            (container,) = job["spec"]["template"]["spec"]["containers"]
            for index in range(job["spec"]["completions"]):
                self.run(*container["args"], *container["command"], JOB_COMPLETION_INDEX=str(index))
            return
        name = re.match(r"# (\S+\.yaml)\n", code)
        Path(path := name[1] if name else "unnamed.yaml").write_text(code)
        self.sh(f"zarrplan plan era5/ --config {path}")


def words(text):
    """Leaves out figures with their units, codecs, paths and remarks in brackets."""
    return re.findall(r"[A-Za-z]+", re.sub(r"\(.*?\)|\d ([KMGT]iB|B|ms|s)\b|(blosc|zstd):\S+|/\S+", "", text))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    inputs.write_all(folder := tmp_path_factory.mktemp("examples"))
    return folder


@pytest.fixture
def reader(page, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(folder := shutil.copytree(examples, tmp_path / "work"))
    (programs := tmp_path / "bin").mkdir()
    (programs / "zarrplan").symlink_to(BINARY)
    (programs / "sbatch").write_text(SBATCH)
    (programs / "sbatch").chmod(0o755)
    with contextlib.ExitStack() as servers:
        web, _ = servers.enter_context(web_server(examples))
        endpoint = web
        if any("s3://" in block.code for block in blocks(page)):
            endpoint = servers.enter_context(s3_server(tmp_path / "s3"))
            files = s3_client(endpoint)
            for bucket in ("archive", "analysis", "bucket"):
                files.mkdir(bucket)
            files.pipe({f"archive/era5/{name}": data for name, data in contents(examples / "era5").items()})
        env = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "HOME": str(tmp_path)}
        swaps = {"https://example.org": web, "/data/": f"{folder}/", "tcp://scheduler:8786": ""}
        swaps["from dask.distributed import Client"] = DASK_CLIENT
        yield Reader(env | CREDENTIALS | {"AWS_ENDPOINT_URL": endpoint}, swaps)


def to_run(page):
    return [block for block in blocks(page) if block.language != "text" and block.name not in NOT_RUN]


@pytest.mark.parametrize("page", [page for page in PAGES if to_run(page)])
def test_the_examples_run(page, reader):
    for block in to_run(page):
        assert block.language in ("sh", "console", "python", "yaml"), f"name the language of {block.name}"
        getattr(reader, block.language)(block.code)


def test_each_excuse_is_for_one_block():
    names = [block.name for page in PAGES for block in blocks(page)]
    assert {name: names.count(name) for name in NOT_RUN} == dict.fromkeys(NOT_RUN, 1)


def test_no_command_hides_in_a_text_block():
    texts = [block for page in PAGES for block in blocks(page) if block.language == "text"]
    assert [block.name for block in texts if re.search(r"(?m)^\s*(\$|zarrplan|make|cargo|pip) ", block.code)] == []
