"""The report as one HTML page, which loads nothing and runs no script."""

import base64
from collections.abc import Sequence
from importlib.resources import files

import jinja2
import pandas as pd

from harness.report.drawing.plate import Plate
from harness.report.table import Table
from harness.report.tables.provenance import codec_table, data_table, machine_table, origin_notes
from harness.results.folder import RunInfo

_MOST_ROWS = 400


def render_page(
    title: str,
    cases: pd.DataFrame,
    tables: Sequence[Table],
    plates: Sequence[Plate],
    left_out: Sequence[str],
    runs: list[RunInfo],
    citations: dict[str, list[str]],
) -> str:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda contents: base64.b64encode(contents).decode()
    template = environment.from_string((files("harness.report") / "page.html").read_text("utf-8"))
    about = [data_table(cases), codec_table(cases)] if len(cases) else []
    return template.render(
        title=title,
        descriptions=dict.fromkeys(filter(None, (run.sweep.get("description") for run in runs))),
        statuses=cases["status"].value_counts().to_dict() if len(cases) else {},
        devices=cases.loc[cases["measured"], "device_name"].dropna().unique().tolist() if len(cases) else [],
        warnings=origin_notes(cases) if len(cases) else [],
        plates=plates,
        left_out=left_out,
        tables=tables,
        about=[table for table in (*about, machine_table(runs)) if table.rows],
        has_machines=any(run.machines for run in runs),
        citations=citations,
        most_rows=_MOST_ROWS,
    )
