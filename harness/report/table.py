"""A table, and its forms for the terminal, Markdown and spreadsheets. Names always stay plain text."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import rich.box
import rich.table
from rich.text import Text

from harness.report.marks import explained, naming
from harness.results.frame import escape_formula

_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|&~$#])")
SECOND_PLACE = " and the second underlined"
# How a note says what all rows have in a column that is dropped.
_CONSTANT = {"Data set": "Data: {}.", "Field": "Field: {}.", "Bound": "At {}.", "Device": "On the {}."}
_CONSTANT |= {"Ours": "Ours is {}.", "Baseline": "The baseline is {}.", "Study": "Of {}."}


@dataclass(frozen=True)
class Cell:
    text: str
    value: float | None = None
    """For spreadsheets, unrounded."""
    marks: str = ""
    rank: int | None = None
    """1 is set in bold and 2 is underlined."""
    noise_known: bool = True
    span: int = 1
    """In LaTeX, how many columns it covers. The cells after it there are empty."""

    def __str__(self) -> str:
        return self.text + self.marks


def digits(value: float) -> str:
    """Three significant digits, and all the digits before the point."""
    if not math.isfinite(value):
        return str(value)
    return f"{value:.0f}" if 99.95 <= abs(value) < 1e9 or not value else f"{value:#.3g}"


def as_power(value: float, _: float | None = None) -> str:
    if value <= 0:
        return f"−{as_power(-value)}" if value else "0"
    mantissa, exponent = f"{value:.2e}".split("e")
    power = "10" + str(int(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))
    return power if float(mantissa) == 1 else f"{float(mantissa):g}·{power}"


def number(value: float, marks: str = "") -> Cell:
    return Cell(digits(value), value, marks)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: Sequence[Sequence[str | Cell]]
    text_columns: int
    """How many columns, from the left, hold words; the rest hold numbers."""
    notes: list[str]
    name: str = ""
    """Of its files in a report."""
    groups: Sequence[str | tuple[str, ...]] = ()
    """For each column, the heading or headings above its own, which neighbours may share."""
    counts: Sequence[str] = ()
    """Columns that say nothing if they are all 0."""
    width: str | None = None
    """In LaTeX: `single`, `double`, or by default the first that fits."""
    arrangements: Sequence[Callable[[], "Table"]] = ()
    """The same results in other rows and columns, with the notes that those add. LaTeX takes the best."""
    headed: int = 0
    """How many columns, from the left, show a name once for all the rows that follow with it."""

    @classmethod
    def empty(cls, title: str) -> Self:
        """A report leaves out a table that has no rows."""
        return cls(title, [], [], 0, [])

    def arranged(self) -> Iterator["Table"]:
        if not self.arrangements:
            yield self
        for arrange in self.arrangements:
            other = arrange()
            yield replace(other, title=self.title, name=self.name, notes=other.notes + self.notes)

    def condensed(self) -> "Table":
        """For a reader: without the columns that never vary, which notes replace."""
        dropped, notes, zeros = set[int](), [], []
        for at, name in enumerate(self.header):
            values = {str(row[at]) for row in self.cells}
            if at < self.text_columns and name in _CONSTANT and len(values) == 1:
                if len(dropped) + 1 < self.text_columns:
                    dropped.add(at)
                    notes += [_CONSTANT[name].format(value) for value in values if value]
            elif name in self.counts and values == {"0"}:
                dropped.add(at)
                zeros.append(name)
        kept = [at for at in range(len(self.header)) if at not in dropped]
        words = [self.header[at] for at in kept if at < self.text_columns]
        headed = words.index("Data set") + 1 if "Data set" in words else int(words[:1] != ["Status"])
        cells, own_notes = self.cells, self.notes
        rivals = [self.header.index(name) for name in words if name in ("Codec", "Setting", "Device")]
        if len({tuple(row[at].text for at in rivals) for row in cells}) == 2:
            # The second of two needs no pointing out.
            cells = [[replace(cell, rank=None) if cell.rank == 2 else cell for cell in row] for row in cells]
            own_notes = [note.replace(SECOND_PLACE, "") for note in own_notes]
        return replace(
            self,
            header=[self.header[at] for at in kept],
            rows=[[row[at] for at in kept] for row in cells],
            text_columns=len(words),
            notes=[*notes, *own_notes, *naming("Columns that are all 0 are left out:", zeros, len(zeros))],
            groups=[self.groups[at] for at in kept] if self.groups else (),
            headed=max(min(headed, len(words) - 1), 0),
        )

    @cached_property
    def cells(self) -> list[list[Cell]]:
        return [[cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row] for row in self.rows]

    @cached_property
    def footnotes(self) -> list[str]:
        """The notes, and the meaning of every mark that is used."""
        return self.notes + explained(cell.marks for row in self.cells for cell in row)

    def headed_once(self, rows: Sequence[list[Cell]]) -> Iterator[list[Cell]]:
        for above, row in itertools.pairwise([[], *rows]):
            same = sum(above[: at + 1] == row[: at + 1] for at in range(self.headed))
            yield [Cell("")] * same + row[same:]

    @cached_property
    def headings(self) -> list[tuple[str, ...]]:
        """For each column, all those above its own, from the top."""
        own = [(each,) if isinstance(each, str) else each for each in self.groups or [()] * len(self.header)]
        depth = max((len(each) for each in own if any(each)), default=0)
        return [(*each, *[""] * depth)[:depth] for each in own]

    def group_spans(self, columns: Sequence[int] | None = None) -> list[list[tuple[str, int]]]:
        """For each line of headings, its names and how many of the columns each covers."""
        own = self.headings if columns is None else [self.headings[at] for at in columns]
        return [
            [(key[-1], len(list(same))) for key, same in itertools.groupby(each[: level + 1] for each in own)]
            for level in range(len(own[0]))
        ]

    def full_header(self, separator: str = " ") -> list[str]:
        names = zip(self.headings, self.header, strict=True)
        return [separator.join(filter(None, [*above, name])) for above, name in names]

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
        for row in self.headed_once(self.cells):
            table.add_row(
                *(Text.assemble((cell.text, styles.get(cell.rank, "")), cell.marks) for cell in row)
            )
        return table

    def to_markdown(self) -> str:
        forms: dict[int | None, str] = {1: "**{}**", 2: "<ins>{}</ins>"}
        rows = [
            [forms.get(cell.rank, "{}").format(escape_markdown(cell.text)) + cell.marks for cell in row]
            for row in self.headed_once(self.cells)
        ]
        header = [escape_markdown(name) for name in self.full_header()]
        alignment = ["---" if position < self.text_columns else "--:" for position in range(len(header))]
        lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignment, *rows))
        parts = [f"## {escape_markdown(self.title)}", lines, *map(escape_markdown, self.footnotes)]
        return "\n\n".join(parts) + "\n"

    def to_csv(self) -> str:
        """Results stay numbers, so their marks go to a last column."""
        text, header = io.StringIO(), self.full_header()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(map(escape_formula, [*header, "Marks"]))
        for row in self.cells:
            marks = (f"{name}: {cell.marks}" for name, cell in zip(header, row, strict=True) if cell.marks)
            values = (cell.text if cell.value is None else cell.value for cell in row)
            writer.writerow(map(escape_formula, [*values, "; ".join(marks)]))
        return text.getvalue()


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", " ".join(text.split()))
