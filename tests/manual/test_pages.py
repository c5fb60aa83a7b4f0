"""Links resolve, what the pages name exists, and the README shows the benchmark's figures."""

import os
import re
import runpy

import pytest

from conftest import ROOT, commands, zarrplan
from manual.pages import PAGES, anchors, blocks, links, spans

# Flags of other programs: cargo, pip, Slurm, zarrio and our own scripts.
FOREIGN = {
    "docs/clusters.md": {"--array", "--mem", "--mem-per-cpu"},
    "docs/coming-from.md": {"--intelligent-chunking", "--metadata-only", "--region", "--packing-bits"}
    | {"--packing-manual-ranges", "--packing-auto-buffer-factor"},
    "docs/install.md": {"--features", "--git", "--locked", "--path"},
    "docs/page.md": {"--draft"},
}
FOR_CONTRIBUTORS = {"docs/architecture.md", "docs/benchmarks.md", "docs/development.md"}


def quoted(page):
    return [span.content for span in spans(page) if span.type == "code_inline"]


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    for link in (link for link in links(page) if not link.startswith("https://")):
        path, _, anchor = link.partition("#")
        target = os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page
        assert (ROOT / target).exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_every_page():
    assert set(PAGES) - set(links("README.md")) == {"README.md", "core/README.md"}


def test_the_commands_page_lists_every_command():
    assert commands() - {text.split()[0] for text in quoted("docs/commands.md")} == set()


def test_flags_in_the_text_exist():
    known = set(re.findall(r"--[a-z-]+", "".join(zarrplan(command, "--help").stdout for command in commands())))
    named = {(page, flag) for page in PAGES for text in quoted(page) for flag in re.findall(r"--[a-z][a-z-]+", text)}
    unknown = {(page, flag) for page, flag in named if flag not in known | FOREIGN.get(page, set())}
    assert {it for it in unknown if it[0] not in FOR_CONTRIBUTORS} == set()


def test_examples_in_the_help_fit_on_a_line():
    helps = [zarrplan(*command, "--help", env={"COLUMNS": 100}).stdout for command in [[], *zip(commands())]]
    lines = [line for text in helps for line in text.partition("Examples:\n")[2].split("\n\n")[0].splitlines()]
    assert len(lines) > len(helps)
    assert [line for line in lines if not re.match(r"  (\S+ .*)?zarrplan ", line)] == []


def test_make_targets_exist():
    code = "\n".join(text for page in PAGES for text in quoted(page) + [block.code for block in blocks(page)])
    targets = set(re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text()))
    assert {"demo", "test"} <= set(re.findall(r"(?m)^make ([a-z][\w-]+)", code)) <= targets


def test_the_chart_and_the_headline_figures_are_current():
    for path, content in runpy.run_path(str(ROOT / "scripts/chart.py"))["outputs"]().items():
        assert path.read_text(encoding="utf-8") == content, f"{path.name} is stale; run `make chart`"
