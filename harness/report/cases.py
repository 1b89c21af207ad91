"""The frame that tables, figures and advice start from: one named and judged row per case."""

import itertools
import json
import logging
import math
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from compressors import Kind
from harness.errors import UsageError
from harness.measure.matching import POINTWISE
from harness.measure.metrics.interface import RELEASED
from harness.measure.timer import FEWEST_FOR_A_SPREAD, Timing
from harness.report import marks
from harness.report.names import (
    CODEC_NAMES,
    bound_name,
    called,
    told_apart,
    with_names,
)
from harness.report.quality import values_of
from harness.report.style import Style
from harness.results.folder import RECORDS_FILE, read_records, read_workload_records
from harness.results.frame import ALL_DIRECTIONS, DIRECTIONS, HOST_DIRECTIONS, compared, retyped, to_frame
from harness.results.record import TOLERATED_EXCESS, Record, WorkloadRecord
from harness.results.slices import saved_slices
from harness.sweep.report_settings import Entry
from harness.sweep.values import REQUIRE, Bounds

CASE = ["data", "field", "setting", "ran_on", "bound_name"]
# The first release's names for some columns.
_ALIASES = {"at": "bound_name", "on": "ran_on", "flattered": "ratio_withheld", "look": "style_index"}
# Records of the first release state no doubts, so these limits find their impossible times. Sound GPU times
# reach 1.05 of the memory floor, and on tiny fields the wall clock reads up to 16 times as much.
_HIGHEST_FLOOR_SHARE, _HIGHEST_WALL_RATIO, _WALL_SLACK_SECONDS = 2, 50, 5e-4

_log = logging.getLogger(__name__)


def load_results(*folders: str | PathLike[str], style: Style | None = None) -> pd.DataFrame:
    """The cases of one run or several. Any selection of its rows keeps each codec's name and style."""
    paths = [results_folder(Path(folder)) for folder in folders]
    records = [record for path in paths for record in read_records(path)]
    if not records:
        raise no_cases_in(paths)
    cases = cases_of(records, paths, style or Style())
    return cases.assign(
        **{name: values_of(cases, name) for name in _of_plugins(records) if name not in cases}
    )


def load_by_kind(*folders: str | PathLike[str]) -> dict[str, pd.DataFrame]:
    paths = [results_folder(Path(folder)) for folder in folders]
    records = [record for path in paths for record in read_records(path)]
    workloads = [record for path in paths for record in read_workload_records(path)]
    if not (records or workloads):
        raise no_cases_in(paths)
    return by_kind(records, workloads, paths)


def by_kind(
    records: list[Record], workloads: Sequence[WorkloadRecord], folders: Sequence[Path] = ()
) -> dict[str, pd.DataFrame]:
    """The frames of `round trips` and of `workloads`, where there are any."""
    frames = {}
    if records:
        frames["round trips"] = cases_of(records, folders, Style())
    if workloads:
        frames["workloads"] = workload_cases(workloads, Style())
    return frames


def no_cases_in(folders: Sequence[Path]) -> UsageError:
    return UsageError(f"{', '.join(map(str, folders))} holds no cases; has its run begun?")


def results_folder(path: Path) -> Path:
    """Also for the path of a results file in it."""
    folder = path.parent if path.name in (RECORDS_FILE, "results.csv") else path
    if not (folder / RECORDS_FILE).is_file():
        raise UsageError(
            f"{path} is not a results folder: it has no {RECORDS_FILE}. Name one that `gpress run` wrote"
        )
    return folder


def cases_of(records: list[Record], folders: Sequence[Path], style: Style) -> pd.DataFrame:
    """A plugin's metric gets no column here, where it could pass for the report's own; see `values_of`."""
    frame = to_frame(records).drop(columns=_of_plugins(records))
    return prepared(frame.assign(slices=frame["case_id"].map(saved_slices(folders))), style)


def _of_plugins(records: list[Record]) -> list[str]:
    sources = (own for record in records if record.metrics for own in record.metrics.sources.values())
    return list({name: None for own in sources if own.entry for name in own.columns if name not in RELEASED})


def workload_cases(records: Sequence[WorkloadRecord], style: Style) -> pd.DataFrame:
    """With the `record`, its `time_seconds`, and `task`: the workload and those of its options that vary."""
    by_id = {record.case_id: record for record in records}
    tasks, extras = {}, []
    for record in by_id.values():
        task = record.workload_options | {"ranks": record.placement and record.placement.ranks}
        tasks[record.workload, record.case_id] = task
        time = {f"time_{name}": getattr(record.time, name, None) for name in Timing.model_fields}
        time["time_doubt"] = record.time_doubt
        key = json.dumps(task, sort_keys=True)
        extras.append({"record": record, "task_key": key, **time, **compared(record, by_id)})
    own = pd.DataFrame(extras).assign(task=list(told_apart(tasks).values()))
    frame = to_frame(by_id.values()).assign(**{str(name): own[name] for name in own})
    # The other processes on the GPU of a job with several ranks are its own.
    frame["other_processes"] = frame["other_processes"].where(frame["placement"].isna())
    return prepared(frame, style, ["case_id"])


def prepared(frame: pd.DataFrame, style: Style, case: list[str] = CASE) -> pd.DataFrame:
    """From a results.csv. A frame from `load_results` is named again only for a new order, labels or ours."""
    naming = repr((style.order, dict(style.labels), style.ours))
    asked = style.order or style.labels or style.ours
    if frame.empty or ("bound_name" in frame and (not asked or (frame["naming"] == naming).all())):
        return _coloured(frame, style)
    newer = {
        name: frame.get(name, "")
        for name in ("time_doubt", "range_doubt", "stored_dtype", "metric_problems", "criteria", "wrapper")
    }
    host = (
        f"{each}_{part}" for each in HOST_DIRECTIONS for part in ("seconds", "spread", "samples", "noisy")
    )
    frame = frame.assign(**{name: math.nan for name in (*host, "chunks") if name not in frame})
    # A spreadsheet's reader takes the shape of a chunk with one axis for a number.
    frame["chunks"] = ["" if pd.isna(each) else str(each).removesuffix(".0") for each in frame["chunks"]]
    frame = frame.assign(**newer, stored_ratio=frame.get("stored_ratio", frame["ratio"]))
    frame = retyped(frame, dict.fromkeys(newer, object)).fillna(dict.fromkeys(newer, ""))
    # Reports know a case with a bound by its number.
    frame["bound"] = frame["bound"].mask(frame["bound_mode"] == REQUIRE.mode, REQUIRE.value)
    numbers = ["bound", "abs_bound", "effective_bound", "value_range", "compressed_bytes", "excess"]
    numbers += ["max_error", "nrmse", "psnr", "copy_gb_s", "histogram_limit", "other_processes"]
    numbers += [str(name) for name in frame if str(name).endswith(("_seconds", "_spread", "_samples"))]
    words = dict.fromkeys(["dataset", "field", "label"], str)
    perhaps_empty = dict.fromkeys(["codec_version", "device", "device_name"], object)
    cases = _judged(with_names(retyped(frame, dict.fromkeys(numbers, float) | words | perhaps_empty), style))
    repeated = cases.sort_values("measured", kind="stable").duplicated(case, keep="last").sort_index()
    if count := int((repeated & cases["measured"]).sum()):
        _log.info(
            "%d cases were measured more than once on one model of device; the last named is used", count
        )
    cases = cases.assign(naming=naming, **{old: cases[new] for old, new in _ALIASES.items()})
    return _coloured(cases[~repeated], style)


def _coloured(cases: pd.DataFrame, style: Style) -> pd.DataFrame:
    for word, colour in style.colours.items() if len(cases) else ():
        cases = cases.assign(colour=cases["colour"].mask(called(cases, CODEC_NAMES, [word]), colour))
    return cases


def _judged(cases: pd.DataFrame) -> pd.DataFrame:
    violated, tolerated = cases["status"] == "violated", cases["excess"].between(1, TOLERATED_EXCESS, "right")
    measured, time_doubt = cases["status"].isin(["ok", "violated"]), _time_doubt(cases)
    noise, pointwise = {}, cases["bound"].where(cases["bound_mode"] == "pw_rel")
    if "match_option" in cases:
        pointwise = pointwise.mask(cases["match_option"] == POINTWISE, cases["match_setting"].astype(float))
    for each in (*ALL_DIRECTIONS, *["time"] * ("time_seconds" in cases)):
        too_few = cases[f"{each}_samples"] < FEWEST_FOR_A_SPREAD
        noise[f"{each}_spread"] = cases[f"{each}_spread"].mask(too_few)  # unknown, which is not zero
        noise[f"{each}_noisy"] = cases[f"{each}_noisy"].eq(True) | too_few | (cases["other_processes"] > 0)
    return cases.assign(
        **noise,
        measured=measured,
        broken=violated & tolerated,
        far_broken=violated & ~tolerated,
        missed=cases["match_met"].eq(False),
        unverified=cases["verified"].eq(False),
        pointwise=pointwise,
        tightened=cases["effective_bound"] < cases["abs_bound"].fillna(pointwise),
        wrapped=cases["wrapper"] != "",
        ratio_withheld=(cases["kind"] == Kind.LOSSLESS) & cases["mirrored"],
        self_reported=cases["timed_by"] == "self-reported",
        unpacked=cases["stored_dtype"] != "",
        time_doubt=time_doubt,
        time_doubted=measured & (time_doubt != ""),
        range_doubted=cases["range_doubt"] != "",
        bound_doubted=(cases["range_doubt"] != "") & cases["bound_mode"].isin(["rel", "psnr"]),
    )


def _time_doubt(cases: pd.DataFrame) -> "pd.Series[str]":
    doubts = cases["time_doubt"].copy()
    for each in DIRECTIONS:
        seconds = cases[f"{each}_seconds"].where(cases["device"] == "gpu")
        wall = cases[f"{each}_wall_seconds"].where(cases["timed_by"] == "gpress")
        contradictions = {
            "The wall clock shows that the work ran outside the timed stream.": (
                wall > _HIGHEST_WALL_RATIO * seconds + _WALL_SLACK_SECONDS
            ),
            "The time is less than half of what copying the data would take.": (
                cases["floor_seconds"] > _HIGHEST_FLOOR_SHARE * seconds
            ),
        }
        for reason, found in contradictions.items():
            doubts[found & (doubts == "")] = reason
    return doubts


def doubted_times(cases: pd.DataFrame) -> list[pd.DataFrame]:
    """Grouped by codec and reason. Reasons that differ only in their numbers are one."""
    doubted = cases[cases["time_doubted"]]
    reasons = doubted["time_doubt"].astype(str).str.replace(r"[\d.,]+", "", regex=True)
    return [own for _, own in doubted.groupby([doubted["setting"], reasons], sort=False)]


def doubts(frames: Iterable[pd.DataFrame]) -> list[str]:
    """A warning for each field whose range is in doubt, and for each codec whose times are."""
    ranges, times = {}, []
    for cases in frames:
        for data, field, why in cases.loc[
            cases["range_doubted"], ["data", "field", "range_doubt"]
        ].to_numpy():
            ranges[data, field] = (
                f"{data} {field}: {why.rstrip('.')}. Its PSNR, and its results at rel and psnr bounds, "
                f"are marked {marks.RANGE_DOUBT} and not ranked."
            )
        for own in doubted_times(cases):
            codec, why = own[["setting", "time_doubt"]].iloc[0]
            times.append(
                f"{codec} on {marks.some_of(own['data'])}: {why.rstrip('.')}. "
                f"Such times are marked {marks.TIME_DOUBT} and not ranked."
            )
    return list(dict.fromkeys([*ranges.values(), *times]))


def selected(
    cases: pd.DataFrame,
    datasets: Sequence[str] | None = None,
    fields: Sequence[str] | None = None,
    codecs: Sequence[str] | None = None,
    bounds: Bounds | None = None,
) -> pd.DataFrame:
    """Codecs that take no bound are kept whatever `bounds` is."""
    for words, columns in ((datasets, ["dataset", "data"]), (fields, ["field"]), (codecs, CODEC_NAMES)):
        if words:
            cases = cases[called(cases, columns, words)]
    if bounds:
        asked = set(bounds.expand())
        chosen = [each in asked for each in zip(cases["bound_mode"], cases["bound"], strict=True)]
        printed = cases["bound_name"].isin([bound_name(mode, value, None) for mode, value in asked])
        cases = cases[cases["bound"].isna() | printed | pd.Series(chosen, cases.index, bool)]
    return cases


def bounds_lacking(cases: pd.DataFrame, bounds: Bounds | None) -> list[str]:
    """The names of those that no case has."""
    held = set(zip(cases["bound_mode"], cases["bound"], strict=True))
    names = [bound_name(*each, None) for each in (bounds.expand() if bounds else ()) if each not in held]
    return [name for name in names if name not in set(cases["bound_name"])]


class FileNames:
    """Gives each table, or each page of a figure, a name that no other has in any case."""

    def __init__(self, entries: Iterable[Entry], *taken: str) -> None:
        self._taken, self._chosen = set(taken), {entry.file.lower() for entry in entries if entry.file}

    def new(self, entry: Entry) -> str:
        stem = entry.file or entry.name
        others = self._taken | (self._chosen - {(entry.file or "").lower()})
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        self._taken.add((name := next(name for name in names if name.lower() not in others)).lower())
        return name
