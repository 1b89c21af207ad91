"""The tables of a paper's claims: means, gains, BD-rates and ablations."""

import math
from collections.abc import Iterable, Sequence

import pandas as pd

from harness.report import claims, marks
from harness.report.arranging import Results, rank, rank_notes
from harness.report.claims import (
    METRIC_NAMES,
    METRICS,
    OVERALL,
    Mean,
    by_data,
    completed_by_all,
    grouped,
    mean_of,
)
from harness.report.marks import MOST_NAMED, Row, counted, marks_of, naming, omitted, some_of
from harness.report.pooling import bounds_in, rows
from harness.report.table import Cell, Table, digits
from harness.sweep.report_settings import Metric, TableEntry

HEADINGS = {"ratio": "Ratio", "compress": "Compress GB/s", "decompress": "Decompress GB/s"}
_COLUMNS = {"dataset": "data", "field": "field", "bound": "bound_name"}


def _cell(mean: Mean, metric: Metric) -> Cell:
    if not mean.known:
        return Cell(marks.WITHHELD if metric == "ratio" else "untimed", marks=mean.marks)
    return Cell(digits(mean.value), mean.value, mean.marks, noise_known=not math.isnan(mean.noise))


def means(cases: pd.DataFrame, entry: TableEntry) -> Table:
    """A ratio that was asked for is the same for all, and would only draw their means together."""
    bounded = cases[cases["measured"] & cases["bound"].notna() & (cases["bound_mode"] != "ratio")]
    common = completed_by_all(bounded)
    count = common.groupby(["data", "field", "bound_name"]).ngroups
    apart = [each for each in _COLUMNS if each in entry.dimensions]
    results = Results(
        "Geometric means", [*apart, "codec", "device"], ["metric"], order={"bound": bounds_in(cases)}
    )
    for place, rivals in grouped(rows(common) * (count > 1), *(_COLUMNS[each] for each in apart)).items():
        lines = {
            codec: [_cell(mean_of(own, metric), metric) for metric in METRICS]
            for codec, own in grouped(rivals, "setting", "ran_on").items()
        }
        rank(list(lines.values()))
        for codec, line in lines.items():
            results.cells |= {
                (*place, *codec, HEADINGS[m]): cell for m, cell in zip(METRICS, line, strict=True)
            }
    where = some_of(common["data"], MOST_NAMED)
    notes = [f"Over the {count} pairs of field and bound that all these codecs completed, in {where}."]
    notes += ["Ratio targets are left out."] * bool((cases["bound_mode"] == "ratio").any())
    notes += ["Missed targets are left out."] * bool(bounded["missed"].any())
    notes += naming("Left out, as the range is in doubt:", bounded.loc[bounded["bound_doubted"], "field"])
    notes += naming("In none of those pairs:", omitted(cases, common), MOST_NAMED)
    results.notes = notes + rank_notes(results.cells.values(), "The")
    return results.table(entry)


def _scopes(entry: TableEntry, cases: pd.DataFrame) -> list[str]:
    """Rows that are chosen without the data set leave only the overall results."""
    datasets = list(cases.loc[cases["measured"], "data"].unique())
    if len(datasets) < 2 and "field" not in entry.dimensions:
        return datasets
    return (
        [OVERALL] if entry.rows and not {"dataset", "field"} & {*entry.dimensions} else [*datasets, OVERALL]
    )


def _of_comparisons(title: str, cases: pd.DataFrame, entry: TableEntry, columns: list[str]) -> Results:
    fields = ["field"] * ("field" in entry.dimensions)
    order: dict[str, Sequence[str]] = {"dataset": _scopes(entry, cases), "bound": bounds_in(cases)}
    return Results(
        title, ["ours", "dataset", *fields, "codec"], columns, order=order, headings={"codec": "Baseline"}
    )


def _key(results: Results, comparison: tuple[str, ...]) -> tuple[str, ...] | None:
    ours, baseline, data, field, *bound = comparison
    key = ours, data, *[field] * ("field" in results.rows), baseline, *filter(None, bound)
    return key if data in results.order["dataset"] else None


def _comparison_notes(
    cases: pd.DataFrame, entry: TableEntry, keys: Iterable[tuple[str, ...]], *about: str
) -> list[str]:
    ours = [
        (case["setting"], marks_of(case, *about)) for case in rows(cases[cases["ours"] & cases["measured"]])
    ]
    compared = {name for key in keys for name in key[:2]}
    tried = claims.with_entrants(cases)
    absent = tried[~tried["entrant"].isin(compared) & ~tried["family"].isin(compared)]
    notes = marks.attributed(ours)
    notes += ["A mark may be that of either codec."] * bool(notes)
    if _scopes(entry, cases) == [OVERALL]:  # no row names them
        notes += naming("The data sets are", cases.loc[cases["measured"], "data"], MOST_NAMED)
    notes += naming("Not compared:", absent["entrant"], MOST_NAMED)
    return notes + naming("Skipped cases:", cases["setting"].drop(tried.index), MOST_NAMED)


def gains(cases: pd.DataFrame, entry: TableEntry) -> Table:
    by_bound = "bound" in entry.dimensions
    results = _of_comparisons(
        "Gain of ours over each baseline, ×", cases, entry, [*["bound"] * by_bound, "metric"]
    )
    found = claims.gains(cases, "field" in entry.dimensions, by_bound)
    for comparison, own in found.items():
        if not (key := _key(results, comparison)):
            continue
        for metric, gain in own.items():
            cells = {"mean": Cell("none", marks=gain.marks)}
            if gain.known:
                cells = {
                    "mean": Cell(digits(gain.value), gain.value, gain.marks),
                    "min": Cell(digits(gain.least), gain.least),
                    "max": Cell(digits(gain.greatest), gain.greatest),
                }
            if gain.known and metric != "ratio":
                noise = 100 * gain.noise
                cells["±%"] = Cell("n/a") if math.isnan(noise) else Cell(f"{noise:.1f}", noise)
            results.cells |= {(*key, f"{METRIC_NAMES[metric]}\n{name}"): cell for name, cell in cells.items()}
    results.order |= {
        "metric": [f"{m}\n{name}" for m in METRIC_NAMES.values() for name in ("mean", "min", "max", "±%")]
    }
    results.notes = [
        "The geometric mean, the least and the greatest over fields and bounds. Above 1, ours is ahead.",
        "±% is the noise of a speed-up: both interquartile ranges in quadrature, averaged over the cases.",
        *["With under three samples the noise is unknown (n/a), and the speed-up is no finding."]
        * any(cell.text == "n/a" for cell in results.cells.values()),
        *_comparison_notes(cases, entry, found, "size", "compress", "decompress"),
    ]
    return results.table(entry)


def bd_rate(cases: pd.DataFrame, entry: TableEntry) -> Table:
    results = _of_comparisons("BD-rate of ours against each baseline", cases, entry, ["metric"])
    found = claims.bd_rates(cases, "field" in entry.dimensions)
    for comparison, rate in found.items() if any(rate.factor.known for rate in found.values()) else ():
        if key := _key(results, comparison):
            text, value = (f"{rate.percent:.1f}", rate.percent) if rate.factor.known else ("none", None)
            results.cells[*key, "BD-rate, %"] = Cell(text, value, rate.factor.marks)
            for name, psnr in (("From dB", rate.low), ("To dB", rate.high)) if rate.factor.known else ():
                results.cells[*key, name] = Cell(f"{psnr:.0f}", psnr)
    results.order |= {"metric": ["BD-rate, %", "From dB", "To dB"]}
    results.notes = [
        "The change in bits at equal PSNR (Bjøntegaard): at −30, ours saves 30% of the baseline's bits.",
        "Each field's curves are interpolated monotonically, only over the PSNR that both cover. "
        "Fields are combined by the geometric mean.",
        *[f"There is none unless both curves have {claims.FEWEST_POINTS} ranked points, and overlap."]
        * (not all(rate.factor.known for rate in found.values())),
        *_comparison_notes(cases, entry, found, "psnr"),
    ]
    return results.table(entry)


def ablation(cases: pd.DataFrame, entry: TableEntry) -> Table:
    studies, scopes = claims.ablations(cases, entry.option), _scopes(entry, cases)
    options = list(dict.fromkeys(study.option for study in studies))
    apart = [each for each in ("field", "bound") if each in entry.dimensions]
    results = Results(
        f"The effect of {some_of(options)}",
        ["study", "dataset", *apart, "codec"],
        ["metric"],
        order={"dataset": scopes, "bound": bounds_in(cases)},
        headings={"codec": "Setting"},
    )
    notes = ["Geometric means over the fields and bounds that all settings completed."]
    notes.append("× is the result over that of the first setting.")
    for study in studies:
        common = completed_by_all(study.cases)
        name = study.name + f", {study.option}" * (len(options) > 1)
        for place, own in by_data(common, *(_COLUMNS[each] for each in apart)).items():
            if place[0] in scopes and (
                place[0] != OVERALL or common["data"].nunique() > 1 or len(scopes) == 1
            ):
                for (value, heading), cell in _ablation_cells(own).items():
                    results.cells[name, *place, f"{study.option}={value}", heading] = cell
        if lacking := len(study.cases) - len(common):
            notes.append(f"{counted(lacking, 'case')} of {name} did not count.")
    results.notes = notes + rank_notes(results.cells.values(), "The")
    return results.table(entry)


def _ablation_cells(cases: list[Row]) -> dict[tuple[str, str], Cell]:
    values = {value: own for (value,), own in grouped(cases, "value").items()}
    lines = [[_cell(mean_of(own, metric), metric) for metric in METRICS] for own in values.values()]
    rank(lines)
    cells = {}
    for value, line in zip(values, lines, strict=True):
        for metric, cell, first in zip(METRICS, line, lines[0], strict=True):
            group, _, unit = HEADINGS[metric].partition(" ")
            cells[value, f"{group}\n{unit or 'mean'}"] = cell
            factor = Cell("")
            if cell.value and first.value:
                doubts = marks.merged(marks.NEVER_RANKED.intersection(cell.marks + first.marks))
                factor = Cell(f"{cell.value / first.value:.2f}", cell.value / first.value, doubts)
            cells[value, f"{group}\n×"] = factor
    return cells
