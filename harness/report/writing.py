"""Writes a report's files: the page, the tables, the figures and what a paper includes."""

import contextlib
import gc
import logging
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from compressors.errors import did_you_mean
from harness.report import paper
from harness.report.cases import cases_of, doubts, workload_cases
from harness.report.figures.gallery import Gallery, draw_figures
from harness.report.latex import to_latex
from harness.report.names import CODEC_NAMES, called
from harness.report.page import page
from harness.report.style import Style
from harness.report.table import Table, escape_markdown
from harness.report.tables import build_tables, missing_tables
from harness.report.verdict import Claims, verdict
from harness.report.workloads import MOST_FIGURES, rendered_study, studies_of, workload_tables
from harness.results.folder import WORKLOADS_FOLDER, read_runs, read_workload_records, writing_to
from harness.results.record import Record
from harness.sweep.report_settings import ReportSettings
from harness.sweep.values import folded

PAGE_FILE = "report.html"
_WRITTEN_FILE = ".report-files"
_COMMON_NAMES = (paper.MACROS_FILE, paper.EVALUATION_FILE)  # a paper's own folder may have these
_ELSEWHERE = "`gpress report DIR --out OTHER` writes the report elsewhere"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Summary:
    """What the terminal shows of a report."""

    verdict: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """Drawing makes millions of objects that stay in use, and Python would search them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collecting()
def write_report(
    records: list[Record], folders: Sequence[Path], settings: ReportSettings, out: Path
) -> Summary:
    """`folders` are where the records came from."""
    style = Style.of(settings)
    cases, tables, gallery, frames, lines, texts = pd.DataFrame(), [], Gallery(), [], [], {}
    if records:
        frames.append(cases := cases_of(records, folders, style))
        _warn_of_unknown_names(cases, settings)
        tables, gallery = build_tables(cases, settings.tables), draw_figures(cases, settings, style)
        for line in gallery.not_drawn * (settings.figures is not None):
            _log.warning("not drawn: %s", line)
        for line in (unmade := missing_tables(cases, tables, settings.tables)) * (
            settings.tables is not None
        ):
            _log.warning("not written: %s", line)
        gallery.left_out += unmade
        lines = verdict(cases, claimed := Claims(cases))
        if cases["ours"].any():
            texts[paper.MACROS_FILE] = paper.macros(cases, claimed)
    if applied := [record for folder in folders for record in read_workload_records(folder)]:
        frames.append(workloads := workload_cases(applied, style))
        studies = studies_of(workloads)
        tables += workload_tables(workloads, studies)
        if settings.figures != []:
            gallery.figures += [rendered_study(study, style) for study in studies[:MOST_FIGURES]]
            gallery.left_out += [f"{each.name}: it has only tables." for each in studies[MOST_FIGURES:]]
    warnings = doubts(frames)
    for warning in warnings:
        _log.warning("%s", warning)

    citations, run_ids = _citations(records), {record.run_id for record in (*records, *applied)}
    runs = read_runs([*(folder / WORKLOADS_FOLDER for folder in folders), *folders], run_ids)
    title = settings.title or ", ".join(folder.resolve().name for folder in folders)
    shown = [table.condensed() for table in tables]
    sections = [f"**Warning.** {escape_markdown(warning)}\n" for warning in warnings]
    sections += [*(table.to_markdown() for table in shown), _credits_in_markdown(citations)]
    latex = {table.name: to_latex(table, style.template) for table in tables}
    in_paper = paper.tables_to_set(latex, cases, as_listed=settings.tables is not None)
    texts |= {
        PAGE_FILE: page(title, cases, lines, shown, gallery, warnings, runs, citations),
        "tables.md": "\n".join(filter(None, sections)),
        paper.EVALUATION_FILE: paper.evaluation(
            title, cases, lines, in_paper, gallery.figures, style, paper.MACROS_FILE in texts
        ),
    }
    for table, short in zip(tables, shown, strict=True):
        forms = {"md": short.to_markdown(), "csv": table.to_csv(), "tex": latex[table.name]}
        texts |= {f"tables/{table.name}.{suffix}": text for suffix, text in forms.items()}
    texts |= {f"figures/{figure.name}.tex": paper.figure_float(figure) for figure in gallery.figures}
    files = {name: text.encode() for name, text in texts.items()}
    for figure in gallery.figures:
        files |= {f"figures/{figure.name}.pdf": figure.pdf, f"figures/{figure.name}.png": figure.png}
    _replace_files(out, files)
    return Summary(lines, shown)


def _replace_files(out: Path, files: Mapping[str, bytes]) -> None:
    """Figures and tables of an earlier report go, lest they pass for current. The user's own files stay."""
    with writing_to(out, _ELSEWHERE):
        listing = out / _WRITTEN_FILE
        earlier = listing.read_text(errors="replace").splitlines() if listing.exists() else []
        written = []
        for name, contents in files.items():
            if name in _COMMON_NAMES and name not in earlier and (out / name).exists():
                _log.warning("%s is not from gpress, so it stays as it is. %s", out / name, _ELSEWHERE)
                continue
            written.append(name)
            with writing_to(out / name, _ELSEWHERE):
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                (out / name).write_bytes(contents)
        for path in (*out.glob("figures/*"), *out.glob("tables/*"), *out.glob(paper.MACROS_FILE)):
            if (name := path.relative_to(out).as_posix()) in earlier and name not in files:
                path.unlink()
        listing.write_text("".join(f"{name}\n" for name in written))


def _citations(records: list[Record]) -> dict[str, list[str]]:
    """The data sets that each one is for."""
    datasets: dict[str, dict[str, None]] = {}
    for record in records:
        if record.citation:
            datasets.setdefault(record.citation.strip(), {})[record.dataset] = None
    return {citation: list(names) for citation, names in datasets.items()}


def _credits_in_markdown(citations: dict[str, list[str]]) -> str:
    """Each citation is a code block, which keeps BibTeX as it is. Empty if there are none."""
    entries = [
        f"Data set {escape_markdown(', '.join(names))}:\n\n{textwrap.indent(citation, '    ')}\n"
        for citation, names in citations.items()
    ]
    return "\n".join(["## Credit for the data\n", *entries]) if entries else ""


def _warn_of_unknown_names(cases: pd.DataFrame, settings: ReportSettings) -> None:
    """Names in the `report:` section that nothing in the results has are usually mistyped."""
    columns = ("label", "codec", "plain_setting", "dataset", "device_name")
    renamable = list(pd.concat(cases[name] for name in columns).dropna().unique())
    for name, label in settings.labels.items():
        used = cases[["family", "setting"]].isin([label]).any(axis=None)
        if not used and folded(name) not in map(folded, renamable):
            hint = did_you_mean(name, renamable)
            _log.warning("report.labels: no codec, data set or device is called %r. %s", name, hint)
    entries = [*settings.figure_entries, *(settings.tables or ())]
    colours = [*settings.colours, *(name for each in settings.figure_entries for name in each.colours)]
    for word in dict.fromkeys([*settings.ours, *colours]):
        if not called(cases, CODEC_NAMES, [word]).any():
            _log.warning(
                "report: no codec is called %r. %s", word, did_you_mean(word, cases["setting"].unique())
            )
    words = (
        word
        for each in entries
        for given in (each.codecs, each.datasets, each.fields)
        for word in given or ()
    )
    for word in dict.fromkeys([*settings.order, *words]):
        if not called(cases, [*CODEC_NAMES, "dataset", "data", "field"], [word]).any():
            _log.warning("report: nothing in these results is called %r", word)
