"""`gpress compare`: a run and the one before it, two runs or two codecs, case by case."""

import json
import math
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from harness.errors import UsageError
from harness.report import marks
from harness.report.cases import cases_of, doubts, no_cases_in, results_folder, selected, workload_cases
from harness.report.marks import Row, counted, marks_of, some_of
from harness.report.pooling import rows
from harness.report.style import Style
from harness.report.table import Cell, Table, digits
from harness.results.previous import Snapshot, read_current, read_previous
from harness.results.provenance import differences

_TITLES = {
    "compress": "Compress",
    "decompress": "Decompress",
    "time": "Time",
    "ratio": "Ratio",
    "psnr": "PSNR",
}
_METRICS = {"round trips": ["compress", "decompress", "ratio", "psnr"], "workloads": ["time", "ratio"]}
_SAME_INPUT = ["dataset", "origin", "mirrored", "field", "shape", "dtype", "bound_mode", "bound"]
_CODEC_ON_FIELD = ["dataset", "field", "codec"]
_SAME_TASK = ["workload", "task_key"]
_SAME_CODEC = ["codec", "label", "options", "device"]
# What else may be equal in two cases of one input that belong together, tried in this order.
_ON_ANOTHER_DEVICE = ["codec", "label", "options"]
_IN_ANOTHER_RELEASE = ["codec", "label", "shared_options"]
_AFTER_AN_EDIT = [
    ["codec", "options", "device"],
    ["codec", "label", "device"],
    ["label", "device"],
    ["codec"],
]
_MEASUREMENT = [
    "run_id",
    "compressed_bytes",
    "psnr",
    "compress_seconds",
    "decompress_seconds",
    "time_seconds",
]
_VERDICTS = ["Better", "No clear change", "Worse", "No verdict", "Same measurement"]
_MOST_LISTED = 1000


@dataclass(frozen=True)
class Change:
    gain: float
    """B over A, such that more is better. For PSNR, it is A's RMSE over B's."""
    noise: float
    """The two interquartile ranges, as shares of their medians, added in quadrature. NaN if unknown."""
    marks: str

    @property
    def has_verdict(self) -> bool:
        return not (math.isnan(self.noise) or {marks.TIME_DOUBT, marks.RANGE_DOUBT} & set(self.marks))

    @property
    def is_clear(self) -> bool:
        return self.has_verdict and max(self.gain, 1 / self.gain if self.gain else math.inf) - 1 > self.noise

    def is_worse_by(self, share: float) -> bool:
        return self.is_clear and self.gain < 1 - share


def change_of(metric: str, a: Row, b: Row) -> Change | None:
    """None unless both cases have that metric."""
    if not (a.get("measured") and b.get("measured")):
        return None
    noise = 0.0
    if metric == "psnr":
        gain = 1.0 if a["psnr"] == b["psnr"] else 10 ** ((b["psnr"] - a["psnr"]) / 20)
    elif metric == "ratio":
        gain = math.nan if a["ratio_withheld"] or b["ratio_withheld"] else b["ratio"] / a["ratio"]
    else:
        gain = (a[f"{metric}_seconds"] or math.nan) / (b[f"{metric}_seconds"] or math.nan)
        noise = math.hypot(a[f"{metric}_spread"], b[f"{metric}_spread"])
    signs = marks.merged(marks_of(case, "size" if metric == "ratio" else metric) for case in (a, b))
    return None if math.isnan(gain) else Change(gain, noise, signs)


def _key(case: Row, names: list[str]) -> str:
    return repr([None if pd.isna(case.get(name)) else case[name] for name in names])


def _measurement(case: Row) -> str:
    """The same under any label. Records of release 0.1.0 have no `measurement_id`."""
    return _key(case, ["case_id" if pd.isna(case["measurement_id"]) else "measurement_id", *_MEASUREMENT])


class _Pair:
    """One case on both sides. An empty mapping stands for one that a side lacks."""

    def __init__(self, a: Row, b: Row, metrics: list[str], share: float) -> None:
        self.a, self.b = a, b
        self.changes = {metric: change_of(metric, a, b) for metric in metrics}
        # A run keeps the records that it need not measure again, so two folders may hold the very same one.
        self.same = bool(a and b) and _measurement(a) == _measurement(b)
        names = (
            each["setting"] + " (CPU)" * (each["device"] == "cpu")
            for each in (a, b)
            if each and (each["measured"] or each is a or not a)
        )
        self.codec = " → ".join(dict.fromkeys(names))
        self.faults = self._faults(share) if a.get("measured") else []

    def _faults(self, share: float) -> list[str]:
        a, b = self.a, self.b
        if not b.get("measured"):
            return [b.get("status", "missing")]
        faults = [metric for metric, change in self.changes.items() if change and change.is_worse_by(share)]
        if b["far_broken"] > a["far_broken"] or (b["broken"] and a["status"] == "ok"):
            faults.append("bound")
        # Or B could pass by no longer being measured.
        if b["unverified"] > a["unverified"]:
            faults.append("unverified")
        if any(a.get(f"{metric}_seconds", 0) > 0 and not change for metric, change in self.changes.items()):
            faults.append("untimed")
        return faults

    def verdict(self, change: Change) -> str:
        if self.same or not change.has_verdict:
            return "Same measurement" if self.same else "No verdict"
        return "No clear change" if not change.is_clear else "Better" if change.gain > 1 else "Worse"


@dataclass(frozen=True)
class _Side:
    name: str
    results: Snapshot
    cases: dict[str, pd.DataFrame]
    """By kind, without those that were skipped."""
    names_codec: bool


def compare(
    first: str, second: str | None, threshold: str | None, metrics: list[str], console: Console
) -> int:
    """Returns the exit status. Without `second`, the run before `first` is A, and `first` is B."""
    share, in_place = None if threshold is None else _share(threshold), second is None
    a, b = _both_runs(first) if second is None else (_side(first), _side(second))
    pairs: dict[str, list[_Pair]] = {}
    for kind, own in _METRICS.items():
        asked = [metric for metric in dict.fromkeys(metrics or own) if metric in own]
        if asked and (all if a.names_codec and b.names_codec else any)(kind in side.cases for side in (a, b)):
            pairs[kind] = [_Pair(*each, asked, share or 0) for each in _paired(a, b, kind, in_place)]
    every = [pair for own in pairs.values() for pair in own]
    if not (every if in_place else any(pair.a and pair.b for pair in every)):
        raise _nothing_shared(a.name, b.name, a.cases, b.cases, metrics)

    shown = {kind: [pair for pair in own if not (in_place and pair.same)] for kind, own in pairs.items()}
    tables = [_case_table(kind, a.name, b.name, own) for kind, own in shown.items() if own]
    for table in (*tables, _summary([pair for own in shown.values() for pair in own])):
        if table.rows:
            console.print(table.to_rich())
    lines = doubts([*a.cases.values(), *b.cases.values()])
    verdicts = [pair.verdict(change) for pair in every for change in pair.changes.values() if change]
    if count := verdicts.count("No verdict"):
        lines.append(
            f"{count} results have no verdict: they are in doubt, or too few samples show their noise."
        )
    if same := [pair.codec for pair in every if pair.same and pair.a["measured"]]:
        lines.append(
            f"Not measured again: {counted(len(same), 'case')} of {some_of(same, most=12)}."
            if in_place
            else f"{counted(len(same), 'case')} with the same measurement on both sides can show nothing."
        )
    old, new = a.results.provenance, b.results.provenance
    if old and new and (changes := differences(old, new)):
        lines.append("\n  ".join(["What differs from A to B:", *changes]))
    lines += _of_ratios(every)
    worse = sum(bool(pair.faults) for pair in every)
    if share is not None:
        if not worse and not verdicts:
            raise UsageError("no case has that metric on both sides, so the threshold would check nothing")
        lines.append(f"{worse} of {len(every)} cases are worse in B, at a threshold of {100 * share:g}%")
    for line in lines:
        console.print(line, markup=False, soft_wrap=True)
    return int(share is not None and worse > 0)


def _share(text: str) -> float:
    percent = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", text)
    if not percent or float(percent[1]) >= 100:
        raise UsageError(
            f"--threshold: write a percentage below 100 with its sign, as in 5% or 0.5% (got {text!r})"
        )
    return float(percent[1]) / 100


def _of_ratios(pairs: list[_Pair]) -> list[str]:
    """Sizes have no noise, so they are compared to the byte."""
    sized = [pair for pair in pairs if pair.a.get("compressed_bytes", 0) > 0 and not pair.same]
    if not (both := [pair for pair in sized if pair.b.get("compressed_bytes", 0) > 0]):
        return []
    lacking = f" B has no ratio for {len(sized) - len(both)} more that A has." * (len(sized) > len(both))
    sizes = ["original_bytes", "compressed_bytes"]
    if not (unequal := [pair for pair in both if any(pair.a[name] != pair.b[name] for name in sizes)]):
        which = f"all {len(both)} cases" if len(both) > 1 else "the one case"
        return [f"The ratios are equal, to the byte, in {which} measured on both sides.{lacking}"]
    most = max(abs(pair.b["ratio"] / pair.a["ratio"] - 1) for pair in unequal)
    return [
        f"The ratios differ in {len(unequal)} of {counted(len(both), 'case')}, "
        f"by up to {digits(100 * most)}%: {some_of((pair.codec for pair in unequal), most=12)}.{lacking}"
    ]


def _split(text: str) -> tuple[Path, str]:
    """DIR or DIR:CODEC. Both may hold colons."""
    splits = [(text, ""), *((text[: colon.start()], text[colon.end() :]) for colon in re.finditer(":", text))]
    folder, codec = next((split for split in splits if Path(split[0]).exists()), splits[-1])
    if not Path(folder).exists():
        raise UsageError(f"there is no folder {folder}; write DIR for a run, or DIR:CODEC for a codec in it")
    return results_folder(Path(folder)), codec


def _frames(results: Snapshot) -> dict[str, pd.DataFrame]:
    frames = {}
    if results.round_trips:
        frames["round trips"] = cases_of(results.round_trips, [], Style())
    if results.workloads:
        frames["workloads"] = workload_cases(results.workloads, Style())
    return frames


def _tried(frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    tried = {kind: cases[cases["status"] != "skipped"] for kind, cases in frames.items()}
    return {kind: cases for kind, cases in tried.items() if len(cases)}


def _side(text: str) -> _Side:
    folder, codec = _split(text)
    results, chosen = read_current(folder), {}
    if not (every := _frames(results)):
        raise no_cases_in([folder])
    for kind, cases in every.items():
        exact = cases[cases["setting"].str.lower() == codec.lower()]
        chosen[kind] = exact if len(exact) else selected(cases, codecs=[codec] if codec else None)
    if not (reasons := [reason for cases in chosen.values() for reason in cases["reason"]]):
        names = some_of((name for cases in every.values() for name in cases["setting"]), most=30)
        raise UsageError(f"{folder} has no codec {codec!r}. Choose from: {names}")
    if not (tried := _tried(chosen)):
        raise UsageError(f"every case of {text} was skipped: {reasons[0]}")
    return _Side(text, results, tried, bool(codec))


def _both_runs(text: str) -> tuple[_Side, _Side]:
    """The previous run's cases are not chosen by the codec's name, which may have changed."""
    previous = read_previous(_split(text)[0])
    return _Side("the previous run", previous, _tried(_frames(previous)), False), _side(text)


def _paired(a: _Side, b: _Side, kind: str, in_place: bool) -> list[tuple[Row, Row]]:
    """Each rule pairs what the stricter ones have left, wherever that leaves no choice."""
    frames = [side.cases.get(kind, pd.DataFrame()) for side in (a, b)]
    in_a, in_b = (dict(enumerate(rows(frame))) for frame in _with_shared_options(frames))
    partners: dict[int, Row] = {number: {} for number in in_a}
    every_a = dict(in_a)

    def pair_by(key: Callable[[Row], str]) -> None:
        groups: defaultdict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, cases in enumerate((in_a, in_b)):
            for number, case in cases.items():
                groups[key(case)][side].append(number)
        for ours, theirs in groups.values():
            if len(ours) == len(theirs) == 1:
                del in_a[ours[0]]
                partners[ours[0]] = in_b.pop(theirs[0])

    task = _SAME_TASK * (kind == "workloads")
    two_settings = a.names_codec and b.names_codec and all(each["setting"].nunique() == 1 for each in frames)
    codec = [] if two_settings else _SAME_CODEC
    if in_place:
        pair_by(_measurement)
    rules = [
        [*codec, "codec_version"],
        codec,
        _ON_ANOTHER_DEVICE,
        _IN_ANOTHER_RELEASE,
        *_AFTER_AN_EDIT * in_place,
    ]
    for rule in rules:
        pair_by(partial(_key, names=_SAME_INPUT + task + rule))
    if not in_place:
        _refuse_repeats(a.name, in_a.values(), _SAME_INPUT + task + codec)
        _refuse_repeats(b.name, in_b.values(), _SAME_INPUT + task + codec)
    # A codec that could not be loaded has one failed case for all its bounds.
    unloaded = {_key(case, _CODEC_ON_FIELD): case for case in in_b.values() if _is_unloaded(case)}
    partners |= {n: unloaded.get(_key(case, _CODEC_ON_FIELD), {}) for n, case in in_a.items()}
    taken = set(map(id, partners.values()))
    taken |= {
        id(case)
        for case in in_b.values()
        if _is_unloaded(case) and id(unloaded[_key(case, _CODEC_ON_FIELD)]) in taken
    }
    pairs = [(every_a[n], case) for n, case in partners.items() if case or not (in_place and b.names_codec)]
    return pairs + [({}, case) for case in in_b.values() if id(case) not in taken]


def _with_shared_options(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Without the options that a codec has on one side only, as when a release has given it a new one."""
    if any(frame.empty for frame in frames):
        return frames
    names = [dict(zip(frame["codec"], frame["options"].map(json.loads), strict=True)) for frame in frames]

    def shared(case: "pd.Series[Any]") -> str:
        options = json.loads(case["options"]).items()
        return repr(
            [each for each in options if all(each[0] in side.get(case["codec"], ()) for side in names)]
        )

    return [frame.assign(shared_options=frame.apply(shared, axis=1)) for frame in frames]


def _is_unloaded(case: Row) -> bool:
    return pd.isna(case["kind"]) and not case["measured"]


def _refuse_repeats(text: str, cases: Collection[Row], key: list[str]) -> None:
    counts = Counter(_key(case, key) for case in cases)
    if clashing := [case for case in cases if counts[_key(case, key)] > 1]:
        names = some_of(f"{case['setting']} on {case['model'] or 'no device'}" for case in clashing)
        raise UsageError(f"{text} has the same case more than once ({names}); name one setting, as DIR:CODEC")


def _nothing_shared(
    first: str, second: str, a: dict[str, pd.DataFrame], b: dict[str, pd.DataFrame], metrics: list[str]
) -> UsageError:
    opening, sides = (
        f"{first} and {second} share no case with",
        [next(iter(side.values())) for side in (a, b)],
    )
    if metrics and not any(set(metrics) & set(_METRICS[kind]) for kind in a.keys() & b.keys()):
        return UsageError(
            f"{opening} that metric: workloads have time and ratio, and round trips all but time"
        )
    if not any(Path(text).exists() for text in (first, second)) and all(
        s["setting"].nunique() == 1 for s in sides
    ):
        held = (f"{some_of(side['data'])} at {some_of(side['bound_name'])}" for side in sides)
        return UsageError(
            f"{opening} the same field, shape and bound: they have {', against '.join(held)}. "
            "`gpress advise` weighs codecs across bounds"
        )
    choices = some_of((f"'{name}'" for side in sides for name in side["setting"]), most=20)
    return UsageError(
        f"{opening} the same field, shape, bound and codec. "
        f"To compare unlike codecs, write DIR:CODEC for each, with one of {choices}"
    )


def _case_table(kind: str, first: str, second: str, pairs: list[_Pair]) -> Table:
    too_many = len(pairs) > _MOST_LISTED
    words = {"task": "Workload"} if kind == "workloads" else {}
    words |= {"data": "Data set", "field": "Field"}
    body = []
    for pair in sorted(pairs, key=lambda pair: too_many and not pair.faults)[:_MOST_LISTED]:
        case, state = pair.a or pair.b, "(same measurement)" if pair.same else ", ".join(pair.faults)
        if not pair.a.get("measured"):
            state = f"({pair.a.get('status', 'missing')} in A)"
        cells = (_cell(metric, pair) for metric in pair.changes)
        body.append([*(case[name] for name in words), pair.codec, case["bound_name"], state, *cells])
    sides = (("A", first, [pair.a for pair in pairs]), ("B", second, [pair.b for pair in pairs]))
    notes = [
        f"{side} is {text}, on {models}." if models else f"{side} is {text}."
        for side, text, cases in sides
        for models in [some_of(case["model"] for case in cases if case.get("measured"))]
    ]
    notes.append("Above zero, B is better. ± is the noise, and ~ marks a difference within it.")
    notes += [f"Only {_MOST_LISTED} of the {len(pairs)} cases are listed, the worse ones first."] * too_many
    header = [
        *words.values(),
        "Codec",
        "Bound",
        "Worse in B",
        *(_TITLES[metric] for metric in pairs[0].changes),
    ]
    return Table("B against A" + " in workloads" * (kind == "workloads"), header, body, len(words) + 3, notes)


def _gain_text(metric: str, gain: float) -> str:
    if metric == "psnr":
        return f"{20 * math.log10(gain) if gain else -math.inf:+.2f} dB"
    return f"{gain - 1:+.1%}"


def _cell(metric: str, pair: _Pair) -> Cell:
    if not (change := pair.changes[metric]):
        return Cell(marks.WITHHELD if metric == "ratio" and pair.a.get("ratio_withheld") and pair.b else "")
    text = _gain_text(metric, change.gain)
    if not change.has_verdict:
        text += " (no verdict)"
    elif metric not in ("ratio", "psnr"):
        text = f"{'' if change.is_clear else '~'}{text} ±{change.noise:.1%}"
    return Cell(text, marks=change.marks)


def _summary(pairs: list[_Pair]) -> Table:
    groups: defaultdict[tuple[str, str], list[tuple[str, Change]]] = defaultdict(list)
    for pair in pairs:
        for metric, change in pair.changes.items():
            if change:
                name = f"{pair.codec} in {pair.a['workload']}" if "workload" in pair.a else pair.codec
                groups[name, metric].append((pair.verdict(change), change))
    body: list[list[str | Cell]] = []
    for (codec, metric), own in groups.items():
        judged = [
            change for verdict, change in own if verdict in _VERDICTS[:3] and 0 < change.gain < math.inf
        ]
        mean = _gain_text(metric, statistics.geometric_mean(each.gain for each in judged)) if judged else ""
        overall, counts = (
            Cell(mean, marks=marks.merged(each.marks for each in judged)),
            Counter(each for each, _ in own),
        )
        body.append([codec, _TITLES[metric], overall, *(str(counts[verdict]) for verdict in _VERDICTS)])
    note = "Geometric means over the cases that were measured on each side and have a verdict."
    return Table("By codec", ["Codec", "Metric", "B against A", *_VERDICTS], body, 2, [note])
