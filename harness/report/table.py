"""A table, and its forms for the terminal, Markdown and spreadsheets. Names always stay plain text."""

import csv
import io
import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import rich.box
import rich.table
from rich.text import Text

from harness.report.marks import explained
from harness.results.frame import as_text

_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|&~$#])")


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    """For spreadsheets, unrounded."""
    marks: str = ""
    rank: int | None = None
    """1 is set in bold and 2 is underlined."""

    def __str__(self) -> str:
        return self.text + self.marks


def digits(value: float) -> str:
    """Three significant digits, and all the digits before the point."""
    if not math.isfinite(value):
        return str(value)
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e9 or not value else f"{value:#.3g}"


def number(value: float, marks: str = "") -> Cell:
    return Cell(digits(value), value, marks)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: Sequence[Sequence[str | Cell]]
    text_columns: int
    """How many columns, from the left, hold words; the rest hold figures."""
    notes: list[str]
    name: str = ""
    """Of its files in a report."""
    groups: Sequence[str] = ()
    """For each column, a heading above its own that neighbours may share."""

    @cached_property
    def cells(self) -> list[list[Cell]]:
        return [[cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row] for row in self.rows]

    @cached_property
    def footnotes(self) -> list[str]:
        """The notes, and the meaning of every mark that is used."""
        return self.notes + explained(cell.marks for row in self.cells for cell in row)

    @property
    def group_spans(self) -> list[tuple[str, int]]:
        return [(name, len(list(same))) for name, same in itertools.groupby(self.groups)]

    def full_header(self, separator: str = " ") -> list[str]:
        groups = self.groups or [""] * len(self.header)
        return [separator.join(filter(None, pair)) for pair in zip(groups, self.header, strict=True)]

    def to_rich(self) -> rich.table.Table:
        table = rich.table.Table(
            title=Text(self.title, style="bold"),
            caption=Text("\n".join(self.footnotes)),
            title_justify="left",
            caption_justify="left",
            box=rich.box.SIMPLE_HEAD,
            collapse_padding=True,
            pad_edge=False,
        )
        for position, name in enumerate(self.full_header("\n")):
            justify: rich.console.JustifyMethod = "left" if position < self.text_columns else "right"
            table.add_column(Text(name), justify=justify, overflow="fold")
        styles: dict[int | None, str] = {1: "bold", 2: "underline"}
        for row in self.cells:
            table.add_row(
                *(Text.assemble((cell.text, styles.get(cell.rank, "")), cell.marks) for cell in row)
            )
        return table

    def to_markdown(self) -> str:
        forms: dict[int | None, str] = {1: "**{}**", 2: "<ins>{}</ins>"}
        rows = [
            [forms.get(cell.rank, "{}").format(escape_markdown(cell.text)) + cell.marks for cell in row]
            for row in self.cells
        ]
        header = [escape_markdown(name) for name in self.full_header()]
        alignment = ["---" if position < self.text_columns else "--:" for position in range(len(header))]
        lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignment, *rows))
        parts = [f"## {escape_markdown(self.title)}", lines, *map(escape_markdown, self.footnotes)]
        return "\n\n".join(parts) + "\n"

    def to_csv(self) -> str:
        """Figures stay numbers, so their marks go to a last column."""
        text, header = io.StringIO(), self.full_header()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(as_text, [*header, "Marks"]))
        for row in self.cells:
            marks = (f"{name}: {cell.marks}" for name, cell in zip(header, row, strict=True) if cell.marks)
            values = (cell.text if cell.value is None else cell.value for cell in row)
            writer.writerow(map(as_text, [*values, "; ".join(marks)]))
        return text.getvalue()


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", " ".join(text.split()))
