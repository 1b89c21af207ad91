"""Draws the figures that a report asks for, over pages that stay legible, and says what is left out."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

import pandas as pd
from matplotlib.figure import Figure

from harness.report import claims, figures, quality
from harness.report.breakdown import having
from harness.report.cases import FileNames, bounds_lacking, selected
from harness.report.figures import NothingToDrawError, bars, breakdown, grouped, planes, trends
from harness.report.figures.canvas import RenderedFigure, even_share, panels_across
from harness.report.figures.series import at_one_bound, not_pointwise, usual_bound
from harness.report.marks import MOST_NAMED, omitted, some_of
from harness.report.pooling import bounds_in, in_common, of_several_chunk_shapes
from harness.report.style import Style
from harness.sweep.report_settings import FigureEntry, ReportSettings

Pages: TypeAlias = Iterator[pd.DataFrame]

_MOST_SERIES, _FEW_BARS = 20, 5
_PAGE_INCHES = 7.5  # of panels; the legend, the notes and a caption need the rest
# Each takes a fraction of a second. Past so many, figures get one page each unless more are asked for.
_ENOUGH_PANELS = 48


@dataclass(frozen=True)
class FigureKind:
    title: str
    draw: Callable[..., Figure]
    split: Callable[[pd.DataFrame, Style, FigureEntry], Pages]
    timed: bool = True
    """Whether each model of GPU needs pages of its own. Sizes and errors are shown for the first."""
    interactive: bool = False
    """Whether the page lets a reader point at its results."""

    @property
    def caption(self) -> str:
        return " ".join((self.draw.__doc__ or "").split())


def pages_of(entry: FigureEntry, cases: pd.DataFrame, style: Style) -> Pages:
    """The first page of each GPU comes before the second of any."""
    kind = _kind_of(entry, cases)
    models = cases.loc[cases["measured"] & (cases["device"] == "gpu"), "model"].unique()
    if entry.name == "speed-up" or len(models) < 2:
        yield from kind.split(cases, style, entry)
    elif kind.timed:
        each = [
            kind.split(cases[(cases["model"] == model) | (cases["device"] != "gpu")], style, entry)
            for model in models
        ]
        yield from _in_turn(each)
    else:
        best_first = cases.assign(cut=cases["slices"].notna()).sort_values(
            ["measured", "cut"], ascending=False, kind="stable"
        )
        once = best_first.drop_duplicates(["data", "field", "setting", "device", "bound_name"]).sort_index()
        yield from kind.split(once.assign(model=""), style, entry)


def _in_turn(each: Sequence[Pages]) -> Pages:
    while pages := [page for own in each if (page := next(own, None)) is not None]:
        yield from pages


def _chunks(cases: pd.DataFrame, column: str, most: int, values: Sequence[Any] | None = None) -> Pages:
    """Of nearly equal size. Values with no measured case join the first, whose notes account for them."""
    done = set(cases.loc[cases["measured"], column])
    values = [value for value in values or cases[column].unique() if value in done]
    size = even_share(len(values), max(most, 1)) if values else 1
    for start in range(0, len(values), size):
        yield cases[
            cases[column].isin(values[start : start + size]) | (~cases[column].isin(done) & (start == 0))
        ]


def _by_codecs(
    cases: pd.DataFrame, column: str = "setting", within: Sequence[str] = ("data", "bound_name")
) -> Pages:
    """The pages agree on the bound that they show and on the fields that they pool."""
    if cases[column].nunique() > _MOST_SERIES:
        cases = cases.assign(in_common=in_common(cases, within), usual_bound=usual_bound(cases))
    return _chunks(cases, column, _MOST_SERIES)


def _by_bounds(cases: pd.DataFrame, most: int) -> Pages:
    return _chunks(cases, "bound_name", most, bounds_in(cases))


def _alike_in_bounds(cases: pd.DataFrame) -> Pages:
    """Data sets that ran at the same bounds, so that each is a row and each bound a column."""
    tried = cases[cases["status"] != "skipped"]
    bounds = {data: repr(sorted(set(own))) for data, own in tried.groupby("data")["bound_name"]}
    for _, own in cases.groupby(cases["data"].map(bounds), sort=False, dropna=False):
        yield own


def _codec_count(cases: pd.DataFrame) -> int:
    return cases[cases["status"] != "skipped"].groupby(["setting", "ran_on"]).ngroups


def _bar_rows(cases: pd.DataFrame) -> int:
    return max(1, int(_PAGE_INCHES / (_codec_count(cases) * bars.ROW_INCHES + bars.FRAME_INCHES + 0.25)))


def _throughput(cases: pd.DataFrame, style: Style, _: FigureEntry) -> Pages:
    across = bars.most_columns(style)
    # Codecs that take no bound have pages of their own, as they would leave empty rows in every panel.
    for alike in (page for _, own in cases.groupby(cases["bound"].isna()) for page in _alike_in_bounds(own)):
        for codecs in _by_codecs(alike):
            down = _bar_rows(codecs)
            for bounds in _by_bounds(codecs, across if across > 1 else down):
                count = bounds["bound_name"].nunique()
                yield from _chunks(
                    bounds, "data", down * across if count == 1 else down // math.ceil(count / across)
                )


def _grouped_bars(cases: pd.DataFrame, style: Style, entry: FigureEntry) -> Pages:
    """By default, the data sets that share a bound are on one page."""
    chosen = cases if entry.bounds else at_one_bound(cases)
    for alike in [chosen] if entry.bounds else _alike_in_bounds(chosen):
        bounded = alike[alike["bound"].notna()]
        for bounds in (
            _by_bounds(bounded, 6 // len(entry.metrics or claims.METRICS))
            if bounded["measured"].any()
            else [bounded]
        ):
            for codecs in _by_codecs(alike[alike["bound"].isna() | alike.index.isin(bounds.index)]):
                yield from _chunks(codecs, "data", grouped.most_groups(style, _codec_count(codecs)))


def _ablation(cases: pd.DataFrame, style: Style, entry: FigureEntry) -> Pages:
    for study in claims.ablations(cases, entry.option):
        yield from _chunks(study.cases, "data", grouped.most_groups(style, len(study.values)))


def _pareto(cases: pd.DataFrame, style: Style, _: FigureEntry) -> Pages:
    across = panels_across(style)
    withheld = cases["ratio_withheld"]
    for alike in _alike_in_bounds(cases if withheld.all() else cases[~withheld]):
        # The bounds of a single data set may take a second row.
        for bounds in _by_bounds(alike, across * (2 if alike["data"].nunique() == 1 else 1)):
            for page in _chunks(bounds, "data", 4 * (across if bounds["bound_name"].nunique() == 1 else 1)):
                # Every page has all the codecs, since the front is that of them all.
                for named in _by_codecs(page):
                    yield page.assign(on_page=page.index.isin(named.index))


def _per_data(cases: pd.DataFrame, style: Style, _: FigureEntry) -> Pages:
    for codecs in _by_codecs(cases, within=["data"]):
        yield from _chunks(codecs, "data", 3 * panels_across(style, _codec_count(codecs)))


def _errors(cases: pd.DataFrame, style: Style, entry: FigureEntry) -> Pages:
    return _per_data(not_pointwise(cases), style, entry)


def _time_split(cases: pd.DataFrame, style: Style, _: FigureEntry) -> Pages:
    for codecs in _by_codecs(cases):
        yield from _chunks(codecs, "data", _bar_rows(codecs) * bars.most_columns(style))


def _slices(cases: pd.DataFrame, style: Style, entry: FigureEntry) -> Pages:
    """The first page of each field comes before the second of any."""
    where = ["data", "field", "bound_name"]
    each = []
    for key, cut in planes.with_slices(cases).groupby(where, sort=False):
        others = cases[(cases[where] == list(key)).all(axis=1)].drop(index=cut.index)
        each.append(_slices_of_field(cut, others, style, entry))
    return _in_turn(each)


def _slices_of_field(cut: pd.DataFrame, others: pd.DataFrame, style: Style, entry: FigureEntry) -> Pages:
    # The first page compares codecs. Their further variants follow, unless the entry names what it wants.
    variants = cut.sort_values("ours", ascending=False, kind="stable").duplicated("codec").sort_index()
    parts = [cut] if entry.codecs or cut["codec"].nunique() == 1 else [cut[~variants], cut[variants]]
    for page in (page for part in parts for page in _chunks(part, "setting", planes.most_codecs(style))):
        on_scale = pd.Series([planes.on_one_scale(cut)] * len(page), page.index)
        yield pd.concat([page.assign(on_scale=on_scale), others])


def _time_steps(cases: pd.DataFrame, style: Style, _: FigureEntry) -> Pages:
    for _key, series in trends.in_series(cases).groupby(["data", "stem"], sort=False):
        yield from _by_codecs(series)


def _input_size(cases: pd.DataFrame, style: Style, _: FigureEntry) -> Pages:
    for codecs in _by_codecs(trends.of_several_sizes(cases)):
        yield from _chunks(codecs, "data", panels_across(style))


def _chunk_size(cases: pd.DataFrame, style: Style, entry: FigureEntry) -> Pages:
    for codecs in _by_codecs(trends.sweeping(cases, **entry.arguments), "family"):
        yield from _chunks(codecs, "data", panels_across(style))


def _chunk_shape(cases: pd.DataFrame, style: Style, _: FigureEntry) -> Pages:
    for codecs in _by_codecs(of_several_chunk_shapes(cases)):
        yield from _chunks(codecs, "uncut", panels_across(style))


def _stacks(result: str, cases: pd.DataFrame, style: Style, _: FigureEntry) -> Pages:
    cases = having(cases, result)
    if not cases.empty:
        cases = cases.assign(
            in_common=in_common(cases, ["data", "bound_name"]), usual_bound=usual_bound(cases)
        )
    for _data, own in cases.groupby("data", sort=False):
        yield from _chunks(own, "setting", breakdown.most_codecs(style, result))


def _having(result: str, cases: pd.DataFrame, style: Style, entry: FigureEntry) -> Pages:
    return _per_data(having(cases, result), style, entry)


KINDS: dict[str, FigureKind] = {
    "bars": FigureKind("Results by data set", figures.grouped_bars, _grouped_bars),
    "throughput": FigureKind("Throughput", figures.throughput, _throughput),
    "rate-distortion": FigureKind(
        "Rate-distortion", figures.rate_distortion, _per_data, timed=False, interactive=True
    ),
    "rate-ssim": FigureKind(
        "Structural similarity", figures.rate_ssim, _per_data, timed=False, interactive=True
    ),
    "pareto": FigureKind("Pareto front", figures.pareto, _pareto, interactive=True),
    "slices": FigureKind("Slices", figures.slices, _slices, timed=False),
    "error-distribution": FigureKind("Error distribution", figures.error_distribution, _errors, timed=False),
    "error-autocorrelation": FigureKind(
        "Error autocorrelation", figures.error_autocorrelation, _errors, timed=False
    ),
    "time-steps": FigureKind("Over time steps", figures.time_steps, _time_steps),
    "time-split": FigureKind("Where the time goes", figures.time_split, _time_split),
    "input-size": FigureKind("Input size", figures.input_size, _input_size),
    "chunk-size": FigureKind("The effect of an option", figures.chunk_size, _chunk_size),
    "chunk-shape": FigureKind("Chunk shape", figures.chunk_shape, _chunk_shape),
    "ablation": FigureKind("Ablation", figures.ablation, _ablation),
    "speed-up": FigureKind("Speed-up across GPUs", figures.speed_up, lambda cases, *_: _by_codecs(cases)),
    "transfer-time": FigureKind("Transfer time", figures.transfer_time, _per_data),
    "kernels": FigureKind("Time by kernel", figures.kernels, partial(_stacks, "kernels")),
    "sections": FigureKind(
        "Sections of the payload", figures.sections, partial(_stacks, "sections"), timed=False
    ),
    "random-access": FigureKind("Random access", figures.random_access, partial(_having, "regions")),
    "spectrum": FigureKind(
        "Power spectrum", figures.spectrum, partial(_having, "spectrum_deviations"), timed=False
    ),
}


def _kind_of(entry: FigureEntry, cases: pd.DataFrame) -> FigureKind:
    if not (metric := entry.metric) or (entry.name, metric) == ("rate-ssim", "ssim"):
        return KINDS[entry.name]

    def draw(frame: pd.DataFrame, style: Style) -> Figure:
        """Against bit rate, with one point for each bound."""
        return figures.rate_metric(frame, metric, style)

    return replace(KINDS["rate-ssim"], title=quality.description(cases, metric).label, draw=draw)


@dataclass
class Gallery:
    figures: list[RenderedFigure] = field(default_factory=list)
    interactive: set[str] = field(default_factory=set)
    """The names of those that the page draws itself."""
    not_drawn: list[str] = field(default_factory=list)
    """Whole figures and pages, with the reason."""
    left_out: list[str] = field(default_factory=list)
    """Cases that no page of a figure has."""


def draw_figures(cases: pd.DataFrame, settings: ReportSettings, style: Style) -> Gallery:
    gallery, panels = Gallery(), 0
    further = quality.further_metrics(cases) if settings.figures is None else []
    entries = [*settings.figure_entries, *(FigureEntry(name=f"rate-{name}", metric=name) for name in further)]
    files = FileNames(entries)
    for entry in entries:
        if settings.figures is None and entry.name == "ablation" and not cases["ours"].any():
            continue
        chosen = selected(cases, entry.datasets, entry.fields, entry.codecs, entry.bounds)
        if settings.figures is None and style.template and entry.name in ("throughput", "pareto"):
            chosen = at_one_bound(chosen)  # a paper has no room for a panel at every bound
        kind, own_style = _kind_of(entry, cases), _style_for(entry, chosen, settings, style)
        drawn: list[pd.DataFrame] = []
        problem, failed = "", []
        for tried, page in enumerate(pages_of(entry, chosen, own_style)):
            enough = drawn and panels > _ENOUGH_PANELS and "pages" not in settings.model_fields_set
            if tried == settings.pages or enough:
                problem = f"the pages after its first {tried}; narrow it, or set report.pages"
                break
            try:
                figure = kind.draw(page, own_style, **entry.arguments)
            except NothingToDrawError as error:
                failed.append(f"{some_of(page['data'])} at {some_of(page['bound_name'])}, since {error}")
                problem = "" if drawn else str(error)
                continue
            drawn, panels, problem = [*drawn, page], panels + len(figure.axes), ""
            name, title = files.new(entry), entry.caption or kind.title
            gallery.figures.append(RenderedFigure.of(figure, name, title, kind.caption * (not entry.caption)))
            gallery.interactive |= {name} if kind.interactive else set()
        if problem or not drawn:
            gallery.not_drawn.append(f"{entry.name}: {problem or _why_no_page(entry, chosen, own_style)}.")
        if drawn:
            gallery.not_drawn += [f"{entry.name}: the page of {each}." for each in failed]
            lacking = bounds_lacking(chosen, entry.bounds)
            gallery.not_drawn += [f"{entry.name} at {name}: no case has that bound." for name in lacking]
            gallery.left_out += _gaps(entry, chosen[chosen["measured"]], pd.concat(drawn))
    return gallery


def _style_for(entry: FigureEntry, chosen: pd.DataFrame, settings: ReportSettings, style: Style) -> Style:
    """In a template, what fits one column takes one, unless a width is asked for."""
    datasets, column = chosen["data"].nunique(), replace(style, width="single")
    fits = _kind_of(entry, chosen).split is _per_data and datasets == 1
    if entry.name in ("bars", "ablation") and not entry.bounds:
        fits = (count := _codec_count(chosen)) <= _FEW_BARS and datasets <= grouped.most_groups(column, count)
    elif entry.name == "slices":
        fits = _codec_count(chosen) <= planes.most_codecs(column)
    elif entry.name == "pareto":
        fits = datasets == chosen["bound_name"].nunique() == 1
    narrow = style.template and fits and "width" not in settings.model_fields_set
    return replace(
        style,
        width=entry.width or ("single" if narrow else style.width),
        colours={**style.colours, **entry.colours},
        legend=entry.legend or style.legend,
        height=entry.height,
        scale=entry.scale,
        limits=entry.limits,
    )


def _gaps(entry: FigureEntry, measured: pd.DataFrame, drawn: pd.DataFrame) -> list[str]:
    gaps = []
    if entry.name != "ablation" and (names := omitted(measured, drawn)):
        gaps.append(f"{entry.name}: it has nothing of {some_of(names, MOST_NAMED)}.")
    if not _kind_of(entry, drawn).timed and measured.loc[measured["device"] == "gpu", "model"].nunique() > 1:
        gaps.append(f"{entry.name}: a case that ran on several GPUs is drawn for one of them.")
    return gaps


def _why_no_page(entry: FigureEntry, chosen: pd.DataFrame, style: Style) -> str:
    if chosen.empty:
        return "no case fits its datasets, fields, codecs and bounds"
    try:
        _kind_of(entry, chosen).draw(chosen, style, **entry.arguments)
    except NothingToDrawError as error:
        return str(error)
    return "the cases that it needs were not measured"
