"""Text and tables as LaTeX that needs only booktabs. A table is measured, and set in the least room."""

import functools
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

from harness.report.marks import merged
from harness.report.table import Cell, Table
from harness.sweep.report_settings import Template

_SYMBOLS = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*!?"},  # they would join a \\ before them, or a ` after
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"},
    **{"`": r"\textasciigrave{}", "ß": r"\ss{}", "ø": r"\o{}", "Ø": r"\O{}", "µ": r"$\mu$", "°": r"$^\circ$"},
    **{
        "†": r"$\dagger$",
        "⊕": r"$\oplus$",
        "‡": r"$\ddagger$",
        "§": r"$\mathsection$",
        "¶": r"$\mathparagraph$",
        "≠": r"$\neq$",
        "✗": r"$\times$",
        "⊂": r"$\subset$",
        "⊘": r"$\oslash$",
        "◊": r"$\diamond$",
    },
    **{"×": r"$\times$", "−": "$-$", "–": "--", "—": "---", "…": r"\dots{}", "∞": r"$\infty$"},
    **{"·": r"${\cdot}$", "±": r"$\pm$", "≤": r"$\leq$", "≥": r"$\geq$", "\u200b": r"\allowbreak{}"},
}
_RAISED = dict(zip("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", [r"\textendash{}", *"0123456789"], strict=True))
_SYMBOLS |= {raised: f"\\textsuperscript{{{plain}}}" for raised, plain in _RAISED.items()}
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
    escaped = "--".join(re.sub("-(?=-)", "-{}", "".join(map(_character, part))) for part in words.split("–"))
    return escaped.replace(r"\textendash{}}\textsuperscript{", "--")


def _character(character: str) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if " " <= character <= "~":
        return character
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[0].isalpha() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[U+{ord(character):04X}]}}"


# Points. The widths and the height are those of acmart, which is the smaller template.
_WIDTHS, _PAGE_HEIGHT = {"single": 241.0, "double": 505.0}, 590.0
_SIZES, _LINE = (8, 7), 1.14
_LEAST_PADDING, _MOST_PADDING = 1.8, 6.0  # on each side of a column
_NARROWEST_WORDS = 8.5  # ems, of a column that wraps
_LONGEST_WORD = 24  # characters, in running text
_MOST_WAITING = 16  # floats, of the few dozen that LaTeX can hold
_MARK_EMS = {"!": 0.26, "?": 0.36, "✗": 0.6, "≠": 0.6, "⊘": 0.6, "⊂": 0.6}


@functools.cache
def _font(name: str) -> FT2Font:
    font = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")))
    font.set_size(100, 72)
    return font


@functools.cache
def _character_ems(character: str, template: Template | None) -> float:
    """The templates' fonts are about as wide as Times. With none, LaTeX's own and wider font must fit."""
    if (escaped := _character(character)).startswith("{[U+"):
        return 0.62 * (len(escaped) - 2)
    if character in _RAISED or character == "·":
        return 0.42 if template else 0.56
    if not character.isascii() or character in '\\<>|"_{}~^`':
        return 0.8
    font, slack = ("STIXGeneral", 1.03) if template else ("cmr10", 1.14)
    return slack * _font(font).load_char(ord(character)).linearHoriAdvance / 65536 / 100


@functools.lru_cache(2**16)
def _ems(text: str, template: Template | None) -> float:
    return sum(_character_ems(character, template) for character in " ".join(text.split()))


def _mark_ems(marks: str) -> float:
    return sum(_MARK_EMS.get(sign, 0.42) for sign in marks)


class _Measured:
    """A table with the width that each of its columns needs, in ems."""

    def __init__(self, table: Table, template: Template | None) -> None:
        self.table, self.template, self.words = table, template, table.text_columns
        self.cells = [_with_shared_marks_first(row, table) for row in table.cells]
        self.widths = [0.0] * len(table.header)
        self.overhang = 0.0  # marks hang into the gap, so that digits line up
        for row in self.cells:
            for at, cell in enumerate(row):
                bold = 1.07 if cell.rank == 1 and not template else 1.02
                own = bold * _ems(cell.text, template) + _mark_ems(cell.marks) * (at < self.words)
                self.widths[at] = max(self.widths[at], own / cell.span)
                self.overhang = max(self.overhang, _mark_ems(cell.marks) * (at >= self.words))

    def heading(self, at: int, wrap: bool) -> list[str]:
        """In two lines, if that makes a column of numbers narrower."""
        name = self.table.header[at]
        words = (
            name.split() if wrap and at >= self.words and _ems(name, self.template) > self.widths[at] else []
        )
        halves = ([" ".join(words[:cut]), " ".join(words[cut:])] for cut in range(1, len(words)))
        return min(halves, key=self._longest, default=[name])

    def _longest(self, lines: list[str]) -> float:
        return max(_ems(line, self.template) for line in lines)

    def fitted(self, columns: Sequence[int], size: int, width: str, wrap: bool) -> "_Fit | None":
        padding = max(_LEAST_PADDING, (self.overhang * size + 1) / 2)
        widths = {at: max(self.widths[at], self._longest(self.heading(at, wrap))) * size for at in columns}
        for line in reversed(self.table.group_spans(columns)):
            start = 0
            for name, count in line:  # a heading that is too long widens the last column under it
                under = [widths[at] + 2 * padding for at in columns[start : start + count]]
                start += count
                lack = _ems(name, self.template) * size + 2 * padding - sum(under)
                widths[columns[start - 1]] += max(lack, 0)
        gaps, words = 2 * len(columns) - 1, range(self.words)
        room = _WIDTHS[width] - gaps * padding - sum(widths[at] for at in columns[self.words :])
        limit = max((widths[at] for at in words), default=0)
        limit = min(limit, max(room, _NARROWEST_WORDS * size)) if wrap else limit
        while wrap and limit > _NARROWEST_WORDS * size and sum(min(widths[at], limit) for at in words) > room:
            limit -= 1
        if (spare := room - sum(min(widths[at], limit) for at in words)) < 0:
            return None
        wrapped = {at: limit for at in words if widths[at] > limit}
        return _Fit(
            self, list(columns), size, width, min(padding + spare / gaps, _MOST_PADDING), wrapped, wrap
        )


@dataclass(frozen=True)
class _Fit:
    """Some columns of a table, and how they are set."""

    measured: _Measured
    columns: list[int]
    size: int
    width: str
    padding: float
    wrapped: dict[int, float]
    two_line_header: bool = False

    def lines(self, row: list[Cell]) -> int:
        lengths = ((_ems(row[at].text, self.measured.template) * self.size, at) for at in self.wrapped)
        shares = (length / self.wrapped[at] for length, at in lengths)
        return max((math.ceil(1.15 * share) if share > 1 else 1 for share in shares), default=1)

    @functools.cached_property
    def frame_height(self) -> float:
        """Of a float's caption, headings and notes."""
        table = self.measured.table
        notes = _ems(" ".join([table.title, *table.footnotes]), self.measured.template) * 7
        lines = 1.5 * len(table.headings[0]) + 1 + self.two_line_header
        return lines * self.size * _LINE + 8 * math.ceil(notes / _WIDTHS[self.width]) + 40

    def height(self, rows: Sequence[list[Cell]]) -> float:
        table = self.measured.table
        gaps = 3 * len(_runs(rows, table)) * bool(table.headed)
        return sum(map(self.lines, table.headed_once(rows))) * self.size * _LINE + gaps

    @functools.cached_property
    def blocks(self) -> list[list[list[Cell]]]:
        """The rows of each float. Those that start alike stay together, unless they fill a page alone."""
        numbers = self.columns[self.measured.words :]
        rows = [row for row in self.measured.cells if not numbers or any(str(row[at]) for at in numbers)]
        blocks: list[list[list[Cell]]] = [[]]
        left = room = _PAGE_HEIGHT - self.frame_height
        for run in _runs(rows, self.measured.table):
            for part in [run] if self.height(run) <= room else ([row] for row in run):
                above = blocks[-1][-1:]
                need = self.height(above + part) - self.height(above)
                if above and need > left:
                    blocks.append([])
                    left, need = room, self.height(part)
                blocks[-1] += part
                left -= need
        return blocks

    @property
    def area(self) -> float:
        return (
            sum(self.frame_height + self.height(rows) for rows in self.blocks)
            * _WIDTHS[self.width]
            * (1 if self.size == _SIZES[0] else 1.2)
        )


def _runs(rows: Sequence[list[Cell]], table: Table) -> list[list[list[Cell]]]:
    if not table.headed:
        return [[row] for row in rows]
    return [list(run) for _, run in itertools.groupby(rows, lambda row: row[: table.headed])]


def _with_shared_marks_first(row: list[Cell], table: Table) -> list[Cell]:
    """A mark that all the results of a row have is set once, after the name of its codec."""
    names = [at for at, name in enumerate(table.header[: table.text_columns]) if name == "Codec"]
    results = [cell for cell in row[table.text_columns :] if cell.text]
    if not names or len(results) < 2:
        return row
    shared = set(results[0].marks).intersection(*(cell.marks for cell in results))
    if not shared:
        return row
    cells = [replace(cell, marks=merged(set(cell.marks) - shared)) for cell in row]
    cells[names[0]] = replace(row[names[0]], marks=merged([*shared, row[names[0]].marks]))
    return cells


def _fits(measured: _Measured, width: str | None) -> list[_Fit]:
    """One, if all columns fit across the page. Otherwise they part between the topmost headings."""
    table, every = measured.table, list(range(len(measured.widths)))
    for own in {"single": ["single", "double"], "double": ["double"]}[width or "single"]:
        tried = (measured.fitted(every, size, own, wrap) for wrap in (False, True) for size in _SIZES)
        fits = [fit for fit in tried if fit]
        if own == "single" and not width:  # one column is not worth it if most rows then take two lines
            fits = [
                fit
                for fit in fits
                if sum(map(fit.lines, table.headed_once(measured.cells))) <= 1.3 * len(table.rows)
            ]
        if fits:
            return [min(fits, key=lambda fit: (len(fit.blocks), bool(fit.wrapped), -fit.size))]
    words, fits = every[: measured.words], []
    for _, group in itertools.groupby(every[measured.words :], lambda at: table.headings[at][:1] or at):
        columns = list(group)
        whole = measured.fitted(words + columns, _SIZES[-1], "double", wrap=True)
        for part in [columns] if whole else ([at] for at in columns):
            if fits and (wider := measured.fitted(fits[-1].columns + part, _SIZES[-1], "double", True)):
                fits[-1] = wider
            else:
                fits.append(
                    measured.fitted(words + part, _SIZES[-1], "double", True) or _crowded(measured, part)
                )
    return fits or [_crowded(measured, [])]


def _crowded(measured: _Measured, numbers: list[int]) -> _Fit:
    """For what fits in no other way: all columns wrap at one width."""
    columns = [*range(measured.words), *numbers]
    width = _WIDTHS["double"] / len(columns) - 2 * _MOST_PADDING
    return _Fit(measured, columns, _SIZES[-1], "double", _MOST_PADDING, dict.fromkeys(columns, width))


def _split_inside(fits: list[_Fit]) -> bool:
    """Whether the results of one data set are in several floats."""
    table = fits[0].measured.table
    if "Data set" in table.header[: table.headed]:
        blocks = (rows for fit in fits for rows in fit.blocks)
        starts = [name for rows in blocks for name in {str(row[: table.headed]) for row in rows}]
    else:
        tops = [{table.headings[at][:1] for at in fit.columns[table.text_columns :]} for fit in fits]
        starts = [str(top) for fit, own in zip(fits, tops, strict=True) for _ in fit.blocks for top in own]
    return len(starts) > len(set(starts))


def _best(table: Table, template: Template | None) -> list[_Fit]:
    """The smaller of the first two arrangements. The others serve if both split a data set."""
    tried: list[tuple[tuple[bool, int, float], list[_Fit]]] = []
    for each in table.arranged():
        fits = _fits(_Measured(each.condensed(), template), table.width)
        floats = sum(len(fit.blocks) for fit in fits)
        tried.append(((_split_inside(fits), floats, sum(fit.area for fit in fits)), fits))
        if len(tried) > 1 and not all(split for (split, *_), _ in tried):
            break
    return min(tried, key=lambda each: each[0])[1]


def to_latex(table: Table, template: Template | None = None) -> str:
    title, floats = escape_latex(table.title), list[str]()
    for fit in _best(table, template):
        for rows in fit.blocks:
            caption = f"{title} (continued)}}" if floats else f"{title}}}\\label{{tab:{table.name}}}"
            kind = "table" if fit.width == "single" else "table*"
            lines = [f"\\begin{{{kind}}}", r"\centering", f"\\caption{{{caption}", *_tabular(fit, rows)]
            if floats and len(floats) % _MOST_WAITING == 0:
                lines.insert(0, r"\clearpage")
            floats.append("\n".join([*lines, f"\\end{{{kind}}}\n"]))
    return "% Needs \\usepackage{booktabs}\n" + "\n".join(floats)


def _tabular(fit: _Fit, rows: list[list[Cell]]) -> Iterator[str]:
    table = fit.measured.table
    alignment = "".join(
        f"p{{{fit.wrapped[at]:.1f}pt}}" if at in fit.wrapped else "l" if at < table.text_columns else "r"
        for at in fit.columns
    )
    yield f"\\fontsize{{{fit.size}}}{{{fit.size * _LINE:.1f}}}\\selectfont"
    yield f"\\setlength{{\\tabcolsep}}{{{math.floor(10 * fit.padding) / 10}pt}}"
    yield f"\\begin{{tabular}}{{@{{}}{alignment}}}"
    yield r"\toprule"
    for line in table.group_spans(fit.columns):
        yield from _group_lines(line, fit)
    yield " & ".join(_heading(fit, at) for at in fit.columns) + r" \\"
    yield r"\midrule"
    runs = _runs(rows, table)
    starts = set(itertools.accumulate(map(len, runs))) if len(runs) < len(rows) else set()
    for number, row in enumerate(table.headed_once(rows)):
        yield "\\addlinespace[3pt]\n" * (number in starts) + _row(fit, row)
    yield from (r"\bottomrule", r"\end{tabular}")
    if notes := " ".join(map(_note, table.footnotes)):
        yield rf"\par\smallskip\parbox{{\linewidth}}{{\fontsize{{7}}{{8}}\selectfont\raggedright {notes}}}"


def _heading(fit: _Fit, at: int) -> str:
    first, *rest = fit.measured.heading(at, fit.two_line_header)
    if rest:
        lines = r"\\".join(map(escape_latex, [first, *rest]))
        return f"\\begin{{tabular}}[b]{{@{{}}r@{{}}}}{lines}\\end{{tabular}}"
    return _cell(Cell(first), fit, at, is_words=True)


def _note(note: str) -> str:
    sign, _, meaning = note.partition(" ")
    return f"{superscript(sign)}{escape_latex(meaning)}" if merged(sign) == sign else breakable(note)


def _group_lines(line: list[tuple[str, int]], fit: _Fit) -> list[str]:
    spans, rules, start = [], [], 1
    for name, count in line:
        if name and (at := fit.columns[start - 1]) in fit.wrapped:
            spans.append(_cell(Cell(name), fit, at, is_words=True) + " &" * (count - 1))
        else:
            spans.append(
                f"\\multicolumn{{{count}}}{{c}}{{{escape_latex(name)}}}" if name else "&" * (count - 1)
            )
        if name:
            rules.append(f"\\cmidrule(l{{2pt}}r{{2pt}}){{{start}-{start + count - 1}}}")
        start += count
    return [" & ".join(spans) + r" \\", "".join(rules)] if rules else []


def _row(fit: _Fit, row: list[Cell]) -> str:
    texts, covered = [], 0
    for position, at in enumerate(fit.columns):
        if position >= covered:
            span = min(row[at].span, len(fit.columns) - position)
            text, covered = _cell(row[at], fit, at, at < fit.measured.words), position + span
            texts.append(f"\\multicolumn{{{span}}}{{c}}{{{text}}}" if span > 1 else text)
    return " & ".join(texts) + r" \\"


def _cell(cell: Cell, fit: _Fit, at: int, is_words: bool) -> str:
    marks = superscript(cell.marks)
    if at in fit.wrapped:
        text = breakable(cell.text, int((fit.wrapped[at] / fit.size - 1) / 0.62))
        return f"\\parbox[t]{{\\hsize}}{{\\raggedright\\hangindent1em {text}{marks}\\strut}}"
    forms: dict[int | None, str] = {1: "\\textbf{{{}}}", 2: "\\underline{{\\smash{{{}}}}}"}
    text = r"$\infty$" if cell.value == math.inf else escape_latex(cell.text)
    text = re.sub(r"^-(?=\d)", "$-$", text) if cell.value else text
    return forms.get(cell.rank, "{}").format(text) + (
        f"\\rlap{{{marks}}}" if marks and not is_words else marks
    )


def superscript(marks: str) -> str:
    return f"\\textsuperscript{{{escape_latex(marks)}}}" if marks else ""


def breakable(text: str, longest: int = _LONGEST_WORD) -> str:
    """A path or an identifier has nowhere to break."""
    word = rf"\S{{{longest + 1},}}"
    escaped = escape_latex(re.sub(word, lambda long: re.sub(r"(\S{4})(?=\S{3})", "\\1\u200b", long[0]), text))
    return escaped.replace("]}{[U+", r"]}\allowbreak{[U+")
