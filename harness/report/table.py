"""A table, and its forms for the terminal, Markdown, spreadsheets and LaTeX. Names always stay plain text."""

import csv
import functools
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import rich.box
import rich.table
from rich.text import Text

from compressors.arrays import divide_up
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
    noise_known: bool = True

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
    """How many columns, from the left, hold words; the rest hold numbers."""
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
        """Results stay numbers, so their marks go to a last column."""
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


# What fits a full-width float at \footnotesize.
_PAGE_CHARACTERS, _PAGE_LINES, _GAP = 116, 44, 2
_LONGEST_WORD = 16

_SYMBOLS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*!?"},  # they would join a \\ before them, or a ` after
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{"`": r"\textasciigrave{}", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "µ": r"$\mu$", "°": r"$^\circ$"},
    **{
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
        "§": r"$\mathsection$",
        "¶": r"$\mathparagraph$",
        "≠": r"$\neq$",
        "✗": r"$\times$",
        "⊘": r"$\oslash$",
        "◊": r"$\diamond$",
    },
    **{"×": r"$\times$", "−": "$-$", "–": "--", "—": "---", "…": r"\dots{}", "∞": r"$\infty$"},
    **{"²": "$^2$", "³": "$^3$", "⁹": "$^9$", "±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "\u200b": r"\-"},
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau phi chi
psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
for _name in _GREEK.split():
    _case = "SMALL" if _name.islower() else "CAPITAL"
    _SYMBOLS[unicodedata.lookup(f"GREEK {_case} LETTER {_name.replace('mbda', 'mda')}")] = f"$\\{_name}$"


@functools.lru_cache(4096)
def escape_latex(text: str) -> str:
    """A character that plain LaTeX has no glyph for is shown as its code point."""
    words = unicodedata.normalize("NFC", " ".join(text.split()))
    return "--".join(re.sub("-(?=-)", "-{}", "".join(map(_character, part))) for part in words.split("–"))


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if " " <= character <= "~":
        return character
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[U+{ord(character):04X}]}}"


def to_latex(table: Table) -> str:
    cells = table.cells
    lengths = [max(len(str(cell)) for cell in column) for column in zip(table.header, *cells, strict=True)]
    widths = _narrowed(lengths, table.text_columns)
    floats = [
        _float(table, rows, columns, widths, lengths)
        for columns in _column_blocks(table, widths)
        for rows in _row_blocks(
            _with_results(cells, columns[table.text_columns :]), widths, _PAGE_LINES - len(table.footnotes)
        )
    ]
    title = escape_latex(table.title)
    captions = [f"\\caption{{{title}}}\\label{{tab:{table.name}}}"]
    captions += [f"\\caption{{{title} (continued)}}"] * (len(floats) - 1)
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(
        f"\\begin{{table*}}\n\\centering\n{caption}\n{body}\n\\end{{table*}}\n"
        for caption, body in zip(captions, floats, strict=True)
    )


def _narrowed(lengths: list[int], text_columns: int) -> list[int]:
    """The longest columns of words wrap, until they leave room for some numbers."""
    words, numbers = lengths[:text_columns], lengths[text_columns:]
    room = _PAGE_CHARACTERS - min(sum(numbers) + _GAP * len(numbers), _PAGE_CHARACTERS * 4 // 7)
    limit = max(words, default=0)
    while limit > _LONGEST_WORD and sum(min(each, limit) + _GAP for each in words) > room:
        limit -= 1
    return [min(each, limit) for each in words] + numbers


def _column_blocks(table: Table, widths: list[int]) -> Iterator[list[int]]:
    words = list(range(table.text_columns))
    block = words
    numbers = range(table.text_columns, len(widths))
    for _, group in itertools.groupby(numbers, lambda at: (table.groups and table.groups[at]) or at):
        columns = list(group)
        if block != words and sum(widths[at] + _GAP for at in block + columns) > _PAGE_CHARACTERS:
            yield block
            block = words
        block = block + columns
    yield block


def _with_results(cells: list[list[Cell]], columns: list[int]) -> list[list[Cell]]:
    return [row for row in cells if not columns or any(str(row[at]) for at in columns)]


def _row_blocks(cells: list[list[Cell]], widths: list[int], room: int) -> Iterator[list[list[Cell]]]:
    block: list[list[Cell]] = []
    lines = 0
    for row in cells:
        height = max(divide_up(len(str(cell)), width or 1) for cell, width in zip(row, widths, strict=True))
        if block and lines + height > room:
            yield block
            block, lines = [], 0
        block.append(row)
        lines += height
    yield block


def _float(
    table: Table, rows: list[list[Cell]], columns: list[int], widths: list[int], lengths: list[int]
) -> str:
    def alignment(at: int) -> str:
        if widths[at] < lengths[at]:
            return f"p{{{widths[at] / 2}em}}"
        return "l" if at < table.text_columns else "r"

    lines = [
        r"\footnotesize\setlength{\tabcolsep}{4pt}",
        f"\\begin{{tabular}}{{{''.join(map(alignment, columns))}}}",
    ]
    lines += [r"\toprule", *_group_lines([table.groups[at] for at in columns] if table.groups else [])]
    lines += [" & ".join(escape_latex(table.header[at]) for at in columns) + r" \\", r"\midrule"]
    runs = [list(run) for _, run in itertools.groupby(rows, lambda row: row[0])]
    for run in runs:  # rows that start alike are headed once
        lines += [r"\addlinespace"] * (run is not runs[0] and len(runs) < len(rows))
        for row in (run[0], *([Cell(""), *row[1:]] for row in run[1:])):
            lines.append(" & ".join(_cell(row[at], widths[at] < lengths[at]) for at in columns) + r" \\")
    lines += [r"\bottomrule", r"\end{tabular}"]
    if notes := " ".join(map(escape_latex, table.footnotes)):
        lines.append(f"\\par\\smallskip\\parbox{{0.9\\linewidth}}{{\\scriptsize {notes}}}")
    return "\n".join(lines)


def _group_lines(groups: list[str]) -> list[str]:
    spans, rules, start = [], [], 1
    for name, same in itertools.groupby(groups):
        count = len(list(same))
        spans.append(f"\\multicolumn{{{count}}}{{c}}{{{escape_latex(name)}}}")
        if name:
            rules.append(f"\\cmidrule(lr){{{start}-{start + count - 1}}}")
        start += count
    return [" & ".join(spans) + r" \\", "".join(rules)] if rules else []


def _cell(cell: Cell, wraps: bool) -> str:
    if wraps:  # a path or an identifier has nowhere to break
        breakable = re.sub(rf"(\S{{{_LONGEST_WORD - 4}}})(?=\S{{4}})", "\\1\u200b", cell.text)
        return f"\\parbox[t]{{\\hsize}}{{\\raggedright {escape_latex(breakable)}\\strut}}"
    forms: dict[int | None, str] = {1: "\\textbf{{{}}}", 2: "\\underline{{{}}}"}
    text = r"$\infty$" if cell.value == float("inf") else escape_latex(cell.text)
    marks = f"\\textsuperscript{{{escape_latex(cell.marks)}}}" if cell.marks else ""
    return forms.get(cell.rank, "{}").format(text) + marks
