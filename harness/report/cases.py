"""The frame that tables, figures and advice start from: one named and judged row per case."""

import itertools
import json
import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from compressors import Kind
from harness.errors import UsageError
from harness.measure.timer import Timing
from harness.report import marks
from harness.report.style import Style, palette
from harness.results.folder import RECORDS_FILE, read_records, read_workload_records
from harness.results.frame import DIRECTIONS, compared, to_frame
from harness.results.record import TOLERATED_EXCESS, Record, WorkloadRecord
from harness.results.slices import saved_slices
from harness.sweep.report_settings import Entry
from harness.sweep.values import Bounds, matches

CASE = ["data", "field", "setting", "ran_on", "bound_name"]
# The columns that hold a name by which a user may call a codec.
CODEC_NAMES = ["codec", "label", "family", "setting", "plain_setting"]
# The first release's names for some columns.
_ALIASES = {"at": "bound_name", "on": "ran_on", "flattered": "ratio_withheld", "look": "style_index"}
_FEWEST_SAMPLES = 3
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
    return cases_of(records, paths, style or Style())


def load_by_kind(*folders: str | PathLike[str]) -> dict[str, pd.DataFrame]:
    """The frames of `round trips` and of `workloads`, where there are any."""
    paths, frames = [results_folder(Path(folder)) for folder in folders], {}
    if records := [record for path in paths for record in read_records(path)]:
        frames["round trips"] = cases_of(records, paths, Style())
    if workloads := [record for path in paths for record in read_workload_records(path)]:
        frames["workloads"] = workload_cases(workloads, Style())
    if not frames:
        raise no_cases_in(paths)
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
    frame = to_frame(records)
    return prepared(frame.assign(slices=frame["case_id"].map(saved_slices(folders))), style)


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
    own = pd.DataFrame(extras).assign(task=list(_told_apart(tasks).values()))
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
    newer = {name: frame.get(name, "") for name in ("time_doubt", "range_doubt", "stored_dtype")}
    frame = frame.assign(**newer, stored_ratio=frame.get("stored_ratio", frame["ratio"]))
    frame = frame.astype(dict.fromkeys(newer, object)).fillna(dict.fromkeys(newer, ""))
    numbers = ["bound", "abs_bound", "effective_bound", "value_range", "compressed_bytes", "excess", "ssim"]
    numbers += ["max_error", "nrmse", "psnr", "copy_gb_s", "histogram_limit", "other_processes"]
    numbers += [str(name) for name in frame if str(name).endswith(("_seconds", "_spread", "_samples"))]
    words = dict.fromkeys(["dataset", "field", "label"], str)
    perhaps_empty = dict.fromkeys(["codec_version", "device", "device_name"], object)
    cases = _judged(_named(frame.astype(dict.fromkeys(numbers, float) | words | perhaps_empty), style))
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


def called(cases: pd.DataFrame, columns: Sequence[str], words: Sequence[str]) -> "pd.Series[bool]":
    """Whether a name in any of these columns is one of the words, or fits it as a pattern."""
    names = {name for column in columns for name in cases[column].unique() if matches(name, words)}
    return cases[list(columns)].isin(names).any(axis=1)


def _judged(cases: pd.DataFrame) -> pd.DataFrame:
    violated, tolerated = cases["status"] == "violated", cases["excess"].between(1, TOLERATED_EXCESS, "right")
    measured, time_doubt = cases["status"].isin(["ok", "violated"]), _time_doubt(cases)
    noise = {}
    for each in (*DIRECTIONS, *["time"] * ("time_seconds" in cases)):
        too_few = cases[f"{each}_samples"] < _FEWEST_SAMPLES
        noise[f"{each}_spread"] = cases[f"{each}_spread"].mask(too_few)  # unknown, which is not zero
        noise[f"{each}_noisy"] = cases[f"{each}_noisy"].eq(True) | too_few | (cases["other_processes"] > 0)
    return cases.assign(
        **noise,
        measured=measured,
        broken=violated & tolerated,
        far_broken=violated & ~tolerated,
        missed=cases["match_met"].eq(False),
        unverified=cases["verified"].eq(False),
        tightened=cases["effective_bound"] < cases["abs_bound"],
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
        printed = cases["bound_name"].isin([_bound_name(mode, value, None) for mode, value in asked])
        cases = cases[cases["bound"].isna() | printed | pd.Series(chosen, cases.index, bool)]
    return cases


def bounds_lacking(cases: pd.DataFrame, bounds: Bounds | None) -> list[str]:
    """The names of those that no case has."""
    held = set(zip(cases["bound_mode"], cases["bound"], strict=True))
    names = [_bound_name(*each, None) for each in (bounds.expand() if bounds else ()) if each not in held]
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


def _named(frame: pd.DataFrame, style: Style) -> pd.DataFrame:
    """Adds these columns, and sorts by the style's order.

    data         the data set, with its origin unless that is real
    family       the codec, which has one colour and marker: its label, and the options that are not numbers
    numbers      its numeric options, as JSON
    setting      the family, and those of them that vary; `plain_setting` is that before a variant is renamed
    ours         whether it is among the style's
    colour       the family's
    style_index  the family's position among the colours and markers
    variant      the setting's position among its family's dashes and fills
    bound_name   the bound, or the kind of codec if it takes none
    ran_on       CPU or GPU, or the model if there are several
    beside_gpus  whether it ran on a CPU while some case ran on a GPU
    """
    frame = frame.reset_index(drop=True).copy()  # in few blocks again, or pandas warns as columns are added
    models = _relabelled(frame["device_name"].fillna(""), style)
    several_models = frame.groupby("device")["device_name"].transform("nunique") > 1
    labels = _relabelled(frame["label"], style)
    plain, numbers = _families(frame, labels)
    families = _relabelled(pd.Series(plain), style, keep=set(labels))
    named = frame.assign(
        data=_data_names(frame, style),
        family=families,
        numbers=numbers,
        setting=_relabelled(pd.Series(setting_names(families, numbers)), style, keep=set(families)),
        plain_setting=setting_names(plain, numbers),
        bound_name=_bound_names(frame),
        model=models,
        beside_gpus=frame["device"].eq("cpu") & bool(frame["device"].eq("gpu").any()),
        ran_on=models.where(several_models, frame["device"].fillna("").astype(str).str.upper()),
    )
    named["ours"] = called(named, CODEC_NAMES, style.ours)
    our_family = named.groupby("family")["ours"].transform("any")
    ranks = pd.DataFrame(
        {
            "data": _ranks(named, ["data", "dataset"], style),
            "idle": ~named["status"].ne("skipped").groupby(named["family"]).transform("any"),
            "family": _ranks(named, ["family", "label", "codec", "setting"], style, first=our_family),
        }
    )
    in_order = named.loc[ranks.sort_values(["idle", "family"], kind="stable").index, "family"].unique()
    named["style_index"] = named["family"].map({each: style.of_codec(each).position for each in in_order})
    colours = palette(dict(zip(named["style_index"], our_family, strict=True)))
    named["colour"] = named["style_index"].map(colours)
    named["variant"] = variants(named, named["setting"] + named["device"].eq("cpu").astype(str))
    return named.loc[ranks.sort_values(["data", "family"], kind="stable").index].reset_index(drop=True)


def variants(cases: pd.DataFrame, names: "pd.Series[str]") -> "pd.Series[int]":
    """Numbers the names within each family. Ours come first, and so get the full colour."""
    in_order = names[cases["ours"].sort_values(ascending=False, kind="stable").index]
    numbers = in_order.groupby(cases["family"]).transform(lambda own: pd.factorize(own)[0])
    return numbers.reindex(cases.index).astype(int)


def setting_names(families: Iterable[str], numbers: Iterable[str], leave_out: str = "") -> list[str]:
    keys = list(zip(families, numbers, strict=True))
    traits = {
        key: {name: value for name, value in json.loads(key[1]).items() if name != leave_out}
        for key in set(keys)
    }
    names = _told_apart(traits)
    return [names[key] for key in keys]


def option_text(name: str, value: Any) -> str:
    if isinstance(value, int) and name.endswith(("size", "bytes")):
        for unit, factor in (("MiB", 2**20), ("KiB", 2**10)):
            if value and value % factor == 0:
                return f"{value // factor}{unit}"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _relabelled(names: "pd.Series[str]", style: Style, keep: Collection[str] = ()) -> "pd.Series[str]":
    """Two things never come to share a name, since their results would then be pooled."""
    new = {name: name if name in keep else style.label(name) for name in names.unique()}
    taken = pd.Series(list(new.values())).value_counts()
    return names.map(
        {old: name if taken[name] == 1 or old == name else f"{name} ({old})" for old, name in new.items()}
    )


def _data_names(frame: pd.DataFrame, style: Style) -> list[str]:
    layouts = frame["shape"].astype(str) + " " + frame["dtype"]
    field = [frame[name] for name in ("dataset", "origin", "mirrored", "field")]
    clashing = (layouts.groupby(field).transform("nunique") > 1).groupby(field[:3]).transform("any")

    def name(dataset: str, origin: str, mirrored: bool, layout: str) -> str:
        marks = dict.fromkeys(filter(None, [origin * (origin != "real"), "mirrored" * mirrored, layout]))
        return f"{dataset} ({', '.join(marks)})" if marks else dataset

    datasets = _relabelled(frame["dataset"], style)
    return list(map(name, datasets, frame["origin"], frame["mirrored"], layouts.where(clashing, "")))


def _bound_names(frame: pd.DataFrame) -> list[str]:
    """A bound from a range, such as 3.16227766e-2, is cut to three digits unless that makes two alike."""
    columns = frame["bound_mode"], frame["bound"], frame["kind"]
    exact = list(map(_bound_name, *columns))
    rounded = (float(f"{value:.3g}") if float(f"{value:.8g}") != value else value for value in columns[1])
    short = list(map(_bound_name, columns[0], rounded, columns[2]))
    return short if len(set(short)) == len(set(exact)) else exact


def _bound_name(mode: str | None, value: float | None, kind: str | None) -> str:
    if value is None or math.isnan(value):
        return str(kind) if pd.notna(kind) else "no bound"
    if mode == "psnr":
        return f"PSNR {value:.12g} dB"
    mantissa, exponent = f"{value:.11e}".split("e")
    return f"{mode} {float(mantissa):.12g}e{int(exponent)}" if value < 1 else f"{mode} {value:.12g}"


def _families(frame: pd.DataFrame, labels: "pd.Series[str]") -> tuple[list[str], list[str]]:
    # Versions are told apart only where they meet, so that runs on other days and GPUs line up.
    meeting = (
        frame["codec_version"].groupby([labels, frame["dataset"], frame["device_name"]]).transform("nunique")
    )
    versions = frame["codec_version"].where((meeting > 1).groupby(labels).transform("any")).fillna("")
    two_kinds = frame["kind"].groupby(labels).transform("nunique") > 1
    labels = labels.mask(two_kinds & (frame["kind"] == Kind.FIXED_RATE), labels + f" {Kind.FIXED_RATE}")
    keys = list(zip(labels, frame["codec"], versions, frame["options"], strict=True))
    words, numbers = {}, {}
    for key in set(keys):
        options = set_options(json.loads(key[3]))
        numeric = {name: value for name, value in options.items() if type(value) in (int, float)}
        numbers[key] = json.dumps(numeric)
        words[key] = {"codec": key[1], **({"version": key[2]} if key[2] else {})}
        words[key] |= {name: value for name, value in options.items() if name not in numeric}
    names = _told_apart(words)
    return [names[key] for key in keys], [numbers[key] for key in keys]


def set_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that are set. An option that is a mapping counts as its entries."""
    flat = {}
    for option, value in options.items():
        for name, each in value.items() if isinstance(value, dict) else [(option, value)]:
            if each is not None:
                clashes = name != option and (name in options or name in flat)
                flat[f"{option}.{name}" if clashes else name] = each
    return flat


def _told_apart(traits: dict[Any, dict[str, Any]]) -> dict[Any, str]:
    """Each key's first part, followed by the traits that differ among the keys that share it."""
    seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    names = {name for own in traits.values() for name in own}
    for key, own in traits.items():
        for name in names:
            seen[key[0], name].add(str(own.get(name)))
    told = {}
    for key, own in traits.items():
        differing = (name for name in own if len(seen[key[0], name]) > 1)
        told[key] = " ".join([key[0], *(f"{name}={option_text(name, own[name])}" for name in differing)])
    return told


def _ranks(
    frame: pd.DataFrame, columns: list[str], style: Style, first: "pd.Series[bool] | None" = None
) -> "pd.Series[int]":
    """For the first column's values: those in the style's order, then `first`, then the rest."""

    def place(names: tuple[str, ...]) -> int:
        words = enumerate(style.order)
        found = (at for at, word in words if any(matches(name, [word, style.label(word)]) for name in names))
        return next(found, len(style.order))

    ahead = frame if first is None else pd.concat([frame.loc[first, columns], frame[columns]])
    distinct = sorted(ahead[columns].drop_duplicates(columns[0]).itertuples(index=False), key=place)
    return frame[columns[0]].map({names[0]: rank for rank, names in enumerate(distinct)})
