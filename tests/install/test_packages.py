"""What can be known about the packages without building them, and what the binary writes for shells."""

import re
import subprocess
import sys

import pytest

from conftest import ROOT, commands, refused, zarrplan


@pytest.mark.parametrize(
    ("crate", "own"), [("zarrplan", {"native/build.rs", "native/site/index.html"}), ("zarrplan-core", {"src/lib.rs"})]
)
def test_a_crate_holds_its_licences_and_no_tests_or_tools(crate, own):
    command = ["cargo", "package", "--list", "--frozen", "--allow-dirty", "--package", crate]
    files = set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    assert files >= {"README.md", "LICENSE-APACHE", "LICENSE-MIT", *own}
    assert {path.split("/")[0] for path in files if "/" in path} <= {"native", "src"}


def test_only_the_reference_readers_need_cmake_or_a_cpp_compiler():
    def crates(*flags):
        command = ["cargo", "tree", "--frozen", "--package", "zarrplan", "--edges", "normal,build", "--prefix", "none"]
        tree = subprocess.check_output([*command, *flags], cwd=ROOT, text=True)
        return {line.split()[0] for line in tree.splitlines()}

    assert crates("--features", "reference-readers") - crates() >= {"cmake", "link-cplusplus"}


def test_every_linked_library_has_a_notice_and_none_is_copyleft():
    notices = subprocess.check_output([sys.executable, ROOT / "scripts/release/notices.py"], text=True)
    assert all(holder in notices for holder in ("The HDF Group", "Unidata", "Francesc Alted", "yew "))
    assert not re.search("GNU (LESSER )?GENERAL PUBLIC LICENSE|Mozilla Public License", notices)


@pytest.mark.parametrize(
    ("words", "offered"), [("zarrplan conv", "convert"), ("zarrplan convert --access", "--access-pattern")]
)
def test_bash_completes(words, offered):
    *_, before, last = words.split()
    ask = f"COMP_WORDS=({words}); COMP_CWORD={words.count(' ')}; _zarrplan zarrplan {last} {before}; echo $COMPREPLY"
    script = zarrplan("completions", "bash").stdout + ask
    assert subprocess.check_output(["bash"], input=script, text=True).strip() == offered


def test_each_command_has_a_man_page(tmp_path):
    zarrplan("man", tmp_path / "man1")
    pages = {path.name for path in (tmp_path / "man1").iterdir()}
    assert pages == {"zarrplan.1", *(f"zarrplan-{command}.1" for command in commands())}
    assert r"\-\-access\-pattern" in (tmp_path / "man1/zarrplan-convert.1").read_text()
    refused("man", tmp_path / "man1/zarrplan.1", naming=["cannot write", "zarrplan.1"])
