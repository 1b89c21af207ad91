"""The report as one HTML file that loads nothing, with what was measured and where."""

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import jinja2
import pandas as pd
from markupsafe import Markup
from rich.filesize import decimal

from harness.measure.machine import Machine
from harness.report import marks
from harness.report.figures.gallery import Gallery
from harness.report.figures.interactive import plot_of
from harness.report.marks import origin_notes, some_of
from harness.report.table import Table, digits
from harness.results.folder import RunInfo

_MOST_ROWS = 400  # of a table


@cache
def page_template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda contents: base64.b64encode(contents).decode()
    return environment.from_string(files("harness.report").joinpath("page.html").read_text("utf-8"))


def page(
    title: str,
    cases: pd.DataFrame,
    verdict: Sequence[str],
    tables: Sequence[Table],
    gallery: Gallery,
    warnings: list[str],
    runs: list[RunInfo],
    citations: dict[str, list[str]],
) -> str:
    script = files("harness.report").joinpath("page.js").read_text("utf-8")
    about = [_data_table(cases), _codec_table(cases)] if len(cases) else []
    return page_template().render(
        title=title,
        verdict=verdict,
        descriptions=dict.fromkeys(filter(None, (run.sweep.get("description") for run in runs))),
        statuses=cases["status"].value_counts().to_dict() if len(cases) else {},
        devices=cases.loc[cases["measured"], "device_name"].dropna().unique().tolist() if len(cases) else [],
        warnings=warnings + (origin_notes(cases) if len(cases) else []),
        figures=gallery.figures,
        plots={
            each.name: plot_of(each.figure) for each in gallery.figures if each.name in gallery.interactive
        },
        left_out=gallery.not_drawn + gallery.left_out,
        tables=tables,
        about=[table for table in (*about, _machine_table(runs)) if table.rows],
        has_machines=any(run.machines for run in runs),
        citations=citations,
        most_rows=_MOST_ROWS,
        marks=marks,
        # The script is the same for every report, and the only one that the page's policy lets run.
        script=Markup(script),
        script_hash=hashlib.sha256(script.encode()).digest(),
    )


def _data_table(cases: pd.DataFrame) -> Table:
    types = cases["dtype"].mask(cases["unpacked"], cases["dtype"] + " widened from " + cases["stored_dtype"])
    body = []
    for data, own in cases.assign(dtype=types).drop_duplicates(["data", "field"]).groupby("data", sort=False):
        lists = some_of(own["path"].dropna()), some_of(own["field"], 13), some_of(own["shape"])
        size = decimal(int(own["original_bytes"].sum()))
        body.append([str(data), own["origin"].iloc[0], *lists, some_of(own["dtype"]), size])
    header = ["Data set", "Origin", "Path", "Fields", "Shape", "Type", "Size"]
    return Table("Data", header, body, 6, origin_notes(cases))


def _codec_table(cases: pd.DataFrame) -> Table:
    columns = ["setting", "codec", "codec_version", "kind", "options", "device_name", "timed_by"]
    form = cases.reindex(columns=["implementation"])["implementation"].astype("string")
    cases = cases.assign(codec_version=cases["codec_version"] + (", " + form).fillna(""))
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
