"""A table of text, and its forms for the terminal and for Markdown. Cells always stay plain text."""

import re
from dataclasses import dataclass

import rich.box
import rich.table
from rich.text import Text

_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|&~$])")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    text_columns: int
    """How many columns, from the left, hold words; the rest hold figures."""
    notes: list[str]

    def to_rich(self) -> rich.table.Table:
        table = rich.table.Table(
            title=Text(self.title, style="bold"),
            caption=Text("\n".join(self.notes)),
            title_justify="left",
            caption_justify="left",
            box=rich.box.SIMPLE_HEAD,
            collapse_padding=True,
            pad_edge=False,
        )
        for position, name in enumerate(self.header):
            justify: rich.console.JustifyMethod = "left" if position < self.text_columns else "right"
            table.add_column(Text(name), justify=justify, overflow="fold")
        for row in self.rows:
            table.add_row(*map(Text, row))
        return table

    def to_markdown(self) -> str:
        alignment = ["---" if position < self.text_columns else "--:" for position in range(len(self.header))]
        header, *rows = ([escape_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        lines = "\n".join(f"| {' | '.join(cells)} |" for cells in (header, alignment, *rows))
        return (
            "\n\n".join([f"## {escape_markdown(self.title)}", lines, *map(escape_markdown, self.notes)])
            + "\n"
        )


def escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\1", " ".join(text.split()))
