"""Writes a report's files: the page, the tables and the figures, with what was measured and where."""

import base64
import logging
import textwrap
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2
import pandas as pd
from rich.filesize import decimal

from compressors.errors import did_you_mean
from harness.measure.machine import Machine
from harness.report.cases import cases_of, doubts, workload_cases
from harness.report.figures.gallery import Gallery, draw_figures
from harness.report.marks import some_of
from harness.report.style import Style
from harness.report.table import Table, digits, escape_markdown, to_latex
from harness.report.tables import build_tables, missing_tables
from harness.report.workloads import MOST_FIGURES, rendered_study, studies_of, workload_tables
from harness.results.folder import WORKLOADS_FOLDER, RunInfo, read_runs, read_workload_records, writing_to
from harness.results.record import Record
from harness.sweep.report_settings import ReportSettings
from harness.sweep.values import matches

PAGE_FILE = "report.html"
_WRITTEN_FILE = ".report-files"
_ELSEWHERE = "`gpress report DIR --out OTHER` writes the report elsewhere"
_MOST_ROWS = 400  # of a table on the page
_ORIGINS = {
    "generated": "Generated data was made by gpress. Its ratios are not those of the data it resembles.",
    "mirrored": "Mirrored data was grown by reflection. That favours lossless codecs, not predictive ones.",
    "unverified": "Unverified data has the name and size of an SDRBench file, but not its checksum.",
    "unpacked": "Unpacked or widened data counts as larger than it is. See the ratio against stored bytes.",
}

_log = logging.getLogger(__name__)


def write_report(
    records: list[Record], folders: Sequence[Path], settings: ReportSettings, out: Path
) -> list[Table]:
    """Returns its tables. `folders` are where the records came from."""
    style = Style(settings.width, settings.order, settings.labels)
    cases, tables, gallery, frames = pd.DataFrame(), [], Gallery(), []
    if records:
        frames.append(cases := cases_of(records, folders, style))
        tables, gallery = build_tables(cases, settings.tables), draw_figures(cases, settings, style)
        _warn_of_unknown_names(cases, settings)
        for line in gallery.not_drawn * (settings.figures is not None):
            _log.warning("not drawn: %s", line)
        for line in (unmade := missing_tables(tables, settings.tables)) * (settings.tables is not None):
            _log.warning("not written: %s", line)
        gallery.left_out += unmade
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
    sections = [f"**Warning.** {escape_markdown(warning)}\n" for warning in warnings]
    sections += [*(table.to_markdown() for table in tables), _credits_in_markdown(citations)]
    texts = {
        PAGE_FILE: _page(title, cases, tables, gallery, warnings, runs, citations),
        "tables.md": "\n".join(filter(None, sections)),
    }
    for table in tables:
        forms = {"md": table.to_markdown(), "csv": table.to_csv(), "tex": to_latex(table)}
        texts |= {f"tables/{table.name}.{suffix}": text for suffix, text in forms.items()}
    files = {name: text.encode() for name, text in texts.items()}
    for figure in gallery.figures:
        files |= {f"figures/{figure.name}.pdf": figure.pdf, f"figures/{figure.name}.png": figure.png}
    _replace_files(out, files)
    return tables


def _replace_files(out: Path, files: Mapping[str, bytes]) -> None:
    """Figures and tables of an earlier report go, lest they pass for current. The user's own files stay."""
    with writing_to(out, _ELSEWHERE):
        listing = out / _WRITTEN_FILE
        earlier = listing.read_text(errors="replace").splitlines() if listing.exists() else []
        for name, contents in files.items():
            with writing_to(out / name, _ELSEWHERE):
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                (out / name).write_bytes(contents)
        for path in (*out.glob("figures/*"), *out.glob("tables/*")):
            if (name := path.relative_to(out).as_posix()) in earlier and name not in files:
                path.unlink()
        listing.write_text("".join(f"{name}\n" for name in files))


def _page(
    title: str,
    cases: pd.DataFrame,
    tables: Sequence[Table],
    gallery: Gallery,
    warnings: list[str],
    runs: list[RunInfo],
    citations: dict[str, list[str]],
) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda contents: base64.b64encode(contents).decode()
    template = environment.from_string((files("harness.report") / "page.html").read_text("utf-8"))
    about = [_data_table(cases), _codec_table(cases)] if len(cases) else []
    return template.render(
        title=title,
        descriptions=dict.fromkeys(filter(None, (run.sweep.get("description") for run in runs))),
        statuses=cases["status"].value_counts().to_dict() if len(cases) else {},
        devices=cases.loc[cases["measured"], "device_name"].dropna().unique().tolist() if len(cases) else [],
        warnings=warnings + (_origin_notes(cases) if len(cases) else []),
        figures=gallery.figures,
        left_out=gallery.not_drawn + gallery.left_out,
        tables=tables,
        about=[table for table in (*about, _machine_table(runs)) if table.rows],
        has_machines=any(run.machines for run in runs),
        citations=citations,
        most_rows=_MOST_ROWS,
    )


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


def _origin_notes(cases: pd.DataFrame) -> list[str]:
    present = set(cases["origin"]) | {flag for flag in ("mirrored", "unpacked") if cases[flag].any()}
    return [note for origin, note in _ORIGINS.items() if origin in present]


def _data_table(cases: pd.DataFrame) -> Table:
    types = cases["dtype"].mask(cases["unpacked"], cases["dtype"] + " widened from " + cases["stored_dtype"])
    body = []
    for data, own in cases.assign(dtype=types).drop_duplicates(["data", "field"]).groupby("data", sort=False):
        lists = some_of(own["path"].dropna()), some_of(own["field"], 13), some_of(own["shape"])
        size = decimal(int(own["original_bytes"].sum()))
        body.append([str(data), own["origin"].iloc[0], *lists, some_of(own["dtype"]), size])
    header = ["Data set", "Origin", "Path", "Fields", "Shape", "Type", "Size"]
    return Table("Data", header, body, 6, _origin_notes(cases))


def _codec_table(cases: pd.DataFrame) -> Table:
    columns = ["setting", "codec", "codec_version", "kind", "options", "device_name", "timed_by"]
    body = cases.loc[cases["measured"], columns].fillna("").astype(str).drop_duplicates().to_numpy().tolist()
    header = ["In this report", "Codec", "Version", "Kind", "Options", "Device", "Timed by"]
    return Table("Codecs", header, body, 7, [])


def _machine_table(runs: list[RunInfo]) -> Table:
    body = []
    for run in runs:
        for each in run.machines:
            host, timing = f"{each.host}, {each.system}", _pairs(run.sweep.get("timing", {}))
            body += [[run.run_id, run.sweep_name, host, each.cpu, _gpu(each), _pairs(each.versions), timing]]
    return Table("Machines", ["Run", "Sweep", "Host", "CPU", "GPU", "Software", "Timing"], body, 7, [])


def _gpu(machine: Machine) -> str:
    if not (gpu := machine.gpu):
        return "none"
    return (
        f"{gpu.name}, {decimal(gpu.memory_bytes)}, driver {gpu.driver or 'unknown'}; "
        f"copies at {digits(gpu.copy_gb_s)}, uploads at {digits(gpu.upload_gb_s)} "
        f"and downloads at {digits(gpu.download_gb_s)} GB/s"
    )


def _pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())


def _warn_of_unknown_names(cases: pd.DataFrame, settings: ReportSettings) -> None:
    """Names in the `report:` section that nothing in the results has are usually mistyped."""
    renamable = list(pd.concat(cases[name] for name in ("label", "dataset", "device_name")).dropna().unique())
    for name in settings.labels:
        if name not in renamable:
            hint = did_you_mean(name, renamable)
            _log.warning("report.labels: no codec, data set or device is called %r. %s", name, hint)
    columns = ("label", "codec", "family", "setting", "dataset", "data", "field")
    names = [name for column in columns for name in cases[column].unique()]
    filters = [(each.codecs, each.datasets, each.fields) for each in settings.figure_entries]
    words = (word for entry in filters for given in entry for word in given or ())
    for word in dict.fromkeys([*settings.order, *words]):
        if not any(matches(name, [word]) for name in names):
            _log.warning("report: nothing in these results is called %r", word)
