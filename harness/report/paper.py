"""What a paper includes: a float for each figure, macros for its numbers, and `evaluation.tex`."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from harness.report import claims, marks
from harness.report.claims import METRICS, OVERALL, Mean, grouped, mean_of
from harness.report.figures.canvas import RenderedFigure
from harness.report.latex import breakable, escape_latex
from harness.report.marks import MOST_NAMED, counted, some_of
from harness.report.pooling import bounds_in, rows
from harness.report.style import Style
from harness.report.table import digits
from harness.report.verdict import Claims, caveats

MACROS_FILE, EVALUATION_FILE = "macros.tex", "evaluation.tex"
_CLASSES = {
    "ieee": r"\documentclass[conference]{IEEEtran}",
    "acm": r"\documentclass[sigconf,nonacm,balance=false]{acmart}",
}
_DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
# A number in running text shows these. The others are stated in the comment after it.
_PRINTED_MARKS = {*marks.NEVER_RANKED, marks.NOISY, marks.PARTIAL, marks.SELF_REPORTED, marks.UNVERIFIED}
_NOT_SET, _FIRST = ("problems", "workload-problems"), ("throughput", "ratio", "means")


def figure_float(figure: RenderedFigure) -> str:
    style = figure.figure.style
    column, page = (Style(width, template=style.template or "ieee").inches for width in ("single", "double"))
    kind = "figure" if style.inches <= column + 0.01 else "figure*"
    # A share of the line, so that it fits the other template too.
    share = (
        1 if isinstance(style.width, str) else min(style.inches / (column if kind == "figure" else page), 1)
    )
    caption = breakable(f"{figure.title.removesuffix('.')}. {figure.caption}")
    size = f"width={f'{share:.3f}' * (share < 1)}\\linewidth,height=0.8\\textheight,keepaspectratio"
    return (
        f"% Needs \\usepackage{{graphicx}}\n\\begin{{{kind}}}\n\\centering\n"
        f"\\includegraphics[{size}]{{figures/{figure.name}.pdf}}\n"
        f"\\caption{{{caption}}}\\label{{fig:{figure.name}}}\n\\end{{{kind}}}\n"
    )


class _Macros:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._words: dict[tuple[str, str], str] = {}
        self._defined: set[str] = set()

    def word(self, prefix: str, name: str) -> str:
        """The letters of a name, with its digits spelled out. Names that would then be alike are numbered."""
        if (prefix, name) not in self._words:
            parts = re.findall(r"[A-Za-z]+|[0-9]", unicodedata.normalize("NFKD", name))
            word = prefix + "".join(
                _DIGITS[int(each)] if each.isdigit() else each[0].upper() + each[1:] for each in parts
            )
            while word in self._words.values():
                word += "Again"
            self._words[prefix, name] = word
        return self._words[prefix, name]

    def text(self, name: str, text: str) -> None:
        self._define(name, escape_latex(text))

    def number(self, name: str, text: str, signs: str = "") -> None:
        printed = "".join(sign for sign in signs if sign in _PRINTED_MARKS)
        body = text.replace("-", r"\ensuremath{-}") + f"\\gpMarks{{{escape_latex(printed)}}}" * bool(printed)
        self._define(name, body, " ".join(each[2:] for each in marks.explained(signs)))

    def mean(self, name: str, mean: Mean) -> None:
        """One that is not known stays undefined, so that a paper that uses it does not compile."""
        for ending, value in (
            (("", mean.value), ("Min", mean.least), ("Max", mean.greatest)) if mean.known else ()
        ):
            self.number(name + ending, digits(value), mean.marks)

    def _define(self, name: str, body: str, comment: str = "") -> None:
        while name in self._defined:
            name += "Again"
        self._defined.add(name)
        self.lines.append(f"\\newcommand{{\\gp{name}}}{{{body}}}" + f" % {comment}" * bool(comment))


def macros(cases: pd.DataFrame, claimed: Claims) -> str:
    """For the first codec that is ours. Those of any other have its name in front."""
    made, done = _Macros(), claims.with_entrants(cases[cases["measured"]])
    made.text("Caveats", " ".join(caveats(cases)))
    several = done["data"].nunique() > 1
    entered = claims.at_equal_error(claims.with_entrants(cases, gaps=True))

    def scope(data: str) -> str | None:
        return "" if data == OVERALL else made.word("On", _plain(done, data)) if several else None

    for position, ours in enumerate(dict.fromkeys([*claimed.ours, *done.loc[done["ours"], "entrant"]])):
        own = made.word("Of", ours) if position else ""
        made.text(f"{own}Ours", ours)
        for (data,), each in claims.by_data(entered[entered["entrant"] == ours]).items():
            measured = [case for case in each if case["measured"]]
            for metric in METRICS if measured and (where := scope(data)) is not None else ():
                mean = mean_of(measured, metric).partial(len(measured) < len(each))
                made.mean(f"{own}{metric.title()}{where}", mean)
        for metric in METRICS:
            for name, gain in list(claimed.overall_gains(ours, metric).items())[:1]:
                made.text(f"{own}{metric.title()}BestBaseline", name)
                _gain(made, f"{own}{metric.title()}GainOverBest", gain, metric)
        for (name, baseline, data, *_), gains in claimed.gains.items():
            for metric, gain in gains.items() if name == ours and (where := scope(data)) is not None else ():
                _gain(made, f"{own}{metric.title()}Gain{made.word('Over', baseline)}{where}", gain, metric)
        for (name, baseline, data, _), rate in claimed.bd_rates.items():
            if name == ours and rate.factor.known and (where := scope(data)) is not None:
                ending = made.word("Over", baseline) + where
                made.number(f"{own}BdRate{ending}", f"{rate.percent:.1f}", rate.factor.marks)
                made.number(f"{own}BitsSaved{ending}", f"{-rate.percent:.1f}", rate.factor.marks)
    for study in claims.ablations(cases):
        common = claims.completed_by_all(study.cases)
        values = grouped(rows(common), "value")
        first = next(iter(values.values()), [])
        for (value,), each in list(values.items())[1:]:
            name = made.word("Of", study.name) + made.word("With", f"{study.option} {value}")
            for metric in METRICS:
                factor = claims.gain_of(_paired(each, first), metric).partial(len(common) < len(study.cases))
                made.mean(f"{metric.title()}Factor{name}", factor)
    opening = [
        "% Written by gpress report. Gains are factors, and BD-rates, savings and noise are per cent.",
        "% \\gpMarks sets the marks that qualify a number. Redefine it once the text says what they say.",
        r"\providecommand{\gpMarks}[1]{\textsuperscript{#1}}",
    ]
    return "\n".join([*opening, *made.lines, ""])


def _paired(cases: list[marks.Row], others: list[marks.Row]) -> list[tuple[marks.Row, marks.Row]]:
    by_place = grouped(others, "data", "field", "bound_name")
    return [(case, by_place[case["data"], case["field"], case["bound_name"]][0]) for case in cases]


def _plain(cases: pd.DataFrame, data: str) -> str:
    """Without its origin, unless another data set then has the same name."""
    stem = data.rpartition(" (")[0] or data
    return (
        stem
        if sum(each.startswith(stem + " (") or each == stem for each in cases["data"].unique()) == 1
        else data
    )


def _gain(made: _Macros, name: str, gain: Mean, metric: str) -> None:
    made.mean(name, gain)
    if metric != "ratio" and not math.isnan(gain.noise):
        made.number(f"{name}Noise", f"{100 * gain.noise:.1f}")


def tables_to_set(latex: Mapping[str, str], cases: pd.DataFrame, as_listed: bool) -> list[str]:
    """From each table's LaTeX. By default the narrow ones are together, since a wide one starts a page."""
    names = [name for name in latex if name not in _NOT_SET]
    if as_listed:
        return names
    if "ratio-range" in names and cases.groupby("data")["field"].nunique().max() == 1:
        names.remove("ratio-range")  # it would repeat the ratios
    return sorted(
        names, key=lambda name: (name not in _FIRST, name not in _FIRST and "{table*}" in latex[name])
    )


def evaluation(
    title: str,
    cases: pd.DataFrame,
    verdict: Sequence[str],
    tables: Sequence[str],
    figures: Sequence[RenderedFigure],
    style: Style,
    has_macros: bool,
) -> str:
    """A document of its own, which compiles in the report's folder."""
    paragraphs = [("Setup", [" ".join(_setup(cases))]), ("Results", list(verdict))]
    lines = [
        _CLASSES[style.template or "ieee"],
        r"\usepackage{booktabs,graphicx}",
        *[f"\\input{{{MACROS_FILE}}}"] * has_macros,
        "% There are many floats and little text.",
        f"\\extrafloats{{{20 + 4 * len(tables) + len(figures)}}}",
        *(f"\\setcounter{{{name}number}}{{6}}" for name in ("top", "dbltop", "total")),
        *(f"\\renewcommand{{\\{name}fraction}}{{0.94}}" for name in ("top", "dbltop")),
        *(f"\\renewcommand{{\\{name}floatpagefraction}}{{0.9}}" for name in ("", "dbl")),
        r"\renewcommand{\textfraction}{0.02}",
        "% Empty columns stand in for a paper's text, so that wide and narrow floats share their pages.",
        "% A page that would stay blank takes the waiting floats instead.",
        r"\makeatletter",
        r"\newcommand{\nextcolumn}{\@tempswatrue\if@firstcolumn\ifx\@dbltoplist\@empty\ifx\@toplist\@empty",
        r"  \ifdim\pagetotal=0pt \@tempswafalse\fi\fi\fi\fi\if@tempswa\null\newpage\else\clearpage\fi}",
        r"\newcommand{\setfloats}{\loop\ifx\@deferlist\@empty\else\nextcolumn\repeat}",
        r"\setlength{\@fptop}{0pt}\setlength{\@dblfptop}{0pt}\setlength{\@dblfpsep}{\dblfloatsep}",
        r"\makeatother",
        r"\begin{document}",
        f"\\title{{{breakable(title)}}}",
        r"\maketitle",
        r"\section{Evaluation}",
        r"\suppressfloats[t]\sloppy\raggedbottom",
        *(_subsection(heading, text) for heading, text in paragraphs if any(text)),
        *(f"\\input{{tables/{name}.tex}}" for name in tables),
        r"\setfloats",
        *(f"\\input{{figures/{figure.name}.tex}}" for figure in figures),
        r"\setfloats",
        r"\end{document}",
    ]
    return "\n".join([*lines, ""])


def _subsection(heading: str, paragraphs: Sequence[str]) -> str:
    return f"\\subsection{{{heading}}}\n" + "".join(f"{breakable(each)}\n\n" for each in paragraphs)


def _setup(cases: pd.DataFrame) -> Iterator[str]:
    if cases.empty or (done := cases[cases["measured"]]).empty:
        return
    sets = []
    for data, own in done.drop_duplicates(["data", "field"]).groupby("data", sort=False):
        shapes = some_of(own["shape"], 2).replace("x", "×")
        sets.append(f"{data} with {counted(len(own), 'field')} of {shapes} {some_of(own['dtype'])}")
    yield f"The codecs are {some_of(done['setting'], 24)}. They ran on {some_of(done['model'])}."
    yield f"The data sets are {some_of(sets, 24)}."
    yield from marks.naming("The bounds are", bounds_in(done[done["bound"].notna()]), MOST_NAMED)
    yield from marks.criteria_notes(done)
    yield from marks.origin_notes(done)
    yield "A time is the median of its samples, and GB is 10⁹ bytes of uncompressed data."
