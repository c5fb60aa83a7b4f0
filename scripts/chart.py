"""Draws the README's chart and fills in its headline figures, both from the tables of docs/benchmarks.md."""

import re
from html import escape
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MEAN = "Geometric mean"
CHARTED = "Converting with default settings"
# The job, the other tool, how its table's title starts, and a pattern for the rows whose `Speed-up` counts.
HEADLINES = [
    ("Converting, with default settings", "xarray and dask", CHARTED, ""),
    ("Converting, with one codec on both sides", "A tuned tensorstore loop", "Converting with the same codec", ""),
    ("Rechunking at equal peak memory", "rechunker", "Transposing at equal peak memory", ""),
    ("Appending a day", "xarray's `append_dim`", "Appending a day", ""),
    ("A manifest of 1,000 files", "kerchunk", "Making a manifest", "1,000"),
    ("Reading a point's series from `temporal` chunks", "zarrio's chunks", "Reading through xarray", "temporal"),
]
HEADER = "| Job | Against | Speed-up |\n|---|---|---|\n"
# Each of these shows on a white page and on a black one.
INK, OURS, THEIRS = "#737b87", "#2f7bea", "#9aa3af"
WIDTH, LEFT, LONGEST, TOP, STEP, BAR = 760, 170, 430, 44, 44, 15

type Table = dict[str, dict[str, str]]


def table(page: str, title: str) -> Table:
    """The cells, by row and column, of the first table under the heading that starts with `title`."""
    found = re.search(rf"(?m)^#+ {re.escape(title)}.*\n(?:[^|#\n].*\n|\n)*((?:\|.*\n)+)", page)
    if not found:
        raise SystemExit(f"docs/benchmarks.md has no table titled {title!r}; mend the title in {__file__}")
    columns, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in found[1].splitlines())
    return {row[0]: dict(zip(columns, row, strict=True)) for row in rows}


def number(cell: str, unit: str) -> float:
    found = re.match(rf"\**([\d,.]+) ?{unit}\b", cell)
    if not found:
        raise SystemExit(f"docs/benchmarks.md has {cell!r} where a figure in {unit} should be")
    return float(found[1].replace(",", ""))


def speed_up(cells: dict[str, str]) -> float:
    return number(cells["Speed-up"], "x")


def times(ratio: float) -> str:
    return f"{ratio:.1f}x" if ratio < 10 else f"{ratio:,.0f}x"


def headline(rows: Table, pattern: str) -> str:
    ratios = [speed_up(cells) for name, cells in rows.items() if name != MEAN and re.search(pattern, name)]
    span = " to ".join(dict.fromkeys([times(min(ratios)), times(max(ratios))]))
    return f"{span}; {times(speed_up(rows[MEAN]))} in the geometric mean" if MEAN in rows else span


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def bar(x: float, y: float, width: float, colour: str, label: str) -> str:
    shape = f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR}" rx="2" fill="{colour}"/>'
    return shape + text(x + width + 6, y + BAR - 3, label)


def chart(table: Table) -> str:
    rows = {name: cells for name, cells in table.items() if name != MEAN}
    scale = LONGEST / max(number(cells[tool], "s") for cells in rows.values() for tool in ("zarrplan", "xarray"))
    marks = [
        text(LEFT - 12, 22, "Time to convert", 'text-anchor="end" font-weight="bold"'),
        bar(LEFT, 10, BAR, OURS, "zarrplan"),
        bar(LEFT + 100, 10, BAR, THEIRS, "xarray and dask"),
        text(WIDTH - 4, 22, "Speed-up", 'text-anchor="end" font-weight="bold"'),
    ]
    for at, (name, cells) in enumerate(rows.items()):
        y = TOP + at * STEP
        marks += [
            text(LEFT - 12, y + BAR + 5, name, 'text-anchor="end"'),
            bar(LEFT, y, number(cells["zarrplan"], "s") * scale, OURS, cells["zarrplan"]),
            bar(LEFT, y + BAR + 2, number(cells["xarray"], "s") * scale, THEIRS, cells["xarray"]),
            text(WIDTH - 4, y + BAR + 6, times(speed_up(cells)), f'text-anchor="end" font-size="18" fill="{OURS}"'),
        ]
    height = TOP + len(rows) * STEP
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="14" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *marks, "</svg>\n"])


def outputs() -> dict[Path, str]:
    """What each file should hold."""
    page, readme = ((ROOT / name).read_text(encoding="utf-8") for name in ("docs/benchmarks.md", "README.md"))
    lines = [f"| {job} | {peer} | {headline(table(page, title), rows)} |\n" for job, peer, title, rows in HEADLINES]
    before, rest = readme.split(HEADER)
    return {
        ROOT / "docs/images/speed.svg": chart(table(page, CHARTED)),
        ROOT / "README.md": before + HEADER + "".join(lines) + re.sub(r"\A(\|.*\n)*", "", rest),
    }


if __name__ == "__main__":
    for path, content in outputs().items():
        path.write_text(content, encoding="utf-8")
