"""Figures with their targets, and the Markdown tables that show them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Figure:
    """A measured number, and the bound that it must keep, if any."""

    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and not self.value >= self.at_least
        too_high = self.at_most is not None and not self.value <= self.at_most
        return too_low or too_high

    def __str__(self) -> str:
        whole = abs(self.value) >= 100 or isinstance(self.value, int)
        text = f"{self.value:,.0f}" if whole else f"{self.value:#.3g}"
        text += self.unit if self.unit in ("", "x", "%") else f" {self.unit}"
        for sign, bound in (("≥", self.at_least), ("≤", self.at_most)):
            if bound is not None:
                text += f" ({sign} {bound:g})"
        return f"**{text} missed**" if self.missed else text


@dataclass
class Table:
    """Named rows of named cells. A row may leave columns out."""

    title: str
    rows: dict[str, dict[str, Figure | str]] = field(default_factory=dict)

    def add(self, row: str, cells: dict[str, Figure | str]) -> None:
        self.rows[row] = cells

    def misses(self) -> list[str]:
        return [
            f"{self.title}, {row}, {column}: {cell}"
            for row, cells in self.rows.items()
            for column, cell in cells.items()
            if isinstance(cell, Figure) and cell.missed
        ]

    def markdown(self) -> str:
        columns = list(dict.fromkeys(column for cells in self.rows.values() for column in cells))
        lines = [["", *columns], ["---", *("---:" for _ in columns)]]
        lines += [[row, *(str(cells.get(column, "")) for column in columns)] for row, cells in self.rows.items()]
        return f"### {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
