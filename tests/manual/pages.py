"""The code blocks, links and headings of the manual's pages."""

import re
from dataclasses import dataclass

from markdown_it import MarkdownIt

from conftest import ROOT

PAGES = ["README.md", "CHANGELOG.md", "core/README.md", *sorted(f"docs/{it.name}" for it in ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Block:
    page: str
    language: str
    code: str

    @property
    def name(self):
        """Its page and its first line, less any comment after a command."""
        return f"{self.page}: {self.code.splitlines()[0].split(' #')[0].strip()}"


def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page):
    """Every code block. One that is indented, not fenced, counts as shell."""
    found = [token for token in tokens(page) if token.type in ("fence", "code_block")]
    return [Block(page, token.info if token.type == "fence" else "sh", token.content) for token in found]


def spans(page):
    return [span for token in tokens(page) for span in token.children or []]


def links(page):
    targets = [target for span in spans(page) if (target := span.attrs.get("href") or span.attrs.get("src"))]
    return targets + [target for token in tokens(page) for target in re.findall(r'<img src="(.*?)"', token.content)]


def anchors(page):
    """The headings, as GitHub spells them in links."""
    found = tokens(page)
    titles = [found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}
