"""`gpress compare`: two codecs or two runs, case by case."""

import math
import re
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console

from harness.errors import UsageError
from harness.report import marks
from harness.report.cases import doubts, load_by_kind, selected
from harness.report.marks import Row, marks_of, some_of
from harness.report.pooling import rows
from harness.report.table import Cell, Table

_TITLES = {
    "compress": "Compress",
    "decompress": "Decompress",
    "time": "Time",
    "ratio": "Ratio",
    "psnr": "PSNR",
}
_METRICS = {"round trips": ["compress", "decompress", "ratio", "psnr"], "workloads": ["time", "ratio"]}
_SAME_INPUT = ["dataset", "origin", "mirrored", "field", "shape", "dtype", "bound_mode", "bound"]
_SAME_TASK = ["workload", "task_key"]
_SAME_CODEC = ["codec", "label", "options", "device"]
_MEASUREMENT = ["case_id", "run_id", "compressed_bytes", "psnr", "compress_seconds", "decompress_seconds"]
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


class _Pair:
    """One case on both sides. An empty mapping stands for one that a side lacks."""

    def __init__(self, a: Row, b: Row, metrics: list[str], share: float) -> None:
        self.a, self.b = a, b
        self.changes = {metric: change_of(metric, a, b) for metric in metrics}
        # A run keeps the records that it need not measure again, so two folders may hold the very same one.
        self.same = all(repr(a.get(name)) == repr(b.get(name)) for name in (*_MEASUREMENT, "time_seconds"))
        names = (each["setting"] + " (CPU)" * (each["device"] == "cpu") for each in (a, b) if each)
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


def compare(first: str, second: str, threshold: str | None, metrics: list[str], console: Console) -> int:
    """Returns the exit status."""
    share = None if threshold is None else _share(threshold)
    (a, a_names_codec), (b, b_names_codec) = _side(first), _side(second)
    pairs: dict[str, list[_Pair]] = {}
    for kind, own in _METRICS.items():
        asked = [metric for metric in dict.fromkeys(metrics or own) if metric in own]
        sides = [side.get(kind, pd.DataFrame()) for side in (a, b)]
        two_codecs = a_names_codec and b_names_codec
        if asked and (all if two_codecs else any)(len(side) for side in sides):
            key = _SAME_INPUT + _SAME_TASK * (kind == "workloads")
            if not (two_codecs and all(side["setting"].nunique() == 1 for side in sides)):
                key += _SAME_CODEC
            in_a, in_b = _by_key(first, sides[0], key), _by_key(second, sides[1], key)
            pairs[kind] = [
                _Pair(in_a.get(each, {}), in_b.get(each, {}), asked, share or 0) for each in in_a | in_b
            ]
    every = [pair for own in pairs.values() for pair in own]
    if not any(pair.a and pair.b for pair in every):
        raise _nothing_shared(first, second, a, b, metrics)

    for table in (*(_case_table(kind, first, second, own) for kind, own in pairs.items()), _summary(every)):
        console.print(table.to_rich())
    lines = doubts([*a.values(), *b.values()])
    verdicts = [pair.verdict(change) for pair in every for change in pair.changes.values() if change]
    if count := verdicts.count("No verdict"):
        lines.append(
            f"{count} results have no verdict: they are in doubt, or too few samples show their noise."
        )
    if count := sum(pair.same and pair.a["measured"] for pair in every):
        lines.append(f"{count} cases are the same measurement on both sides, so they show nothing.")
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


def _side(text: str) -> tuple[dict[str, pd.DataFrame], bool]:
    """The cases that DIR or DIR:CODEC ran, by kind, and whether it names a codec. Both may hold colons."""
    splits = [(text, ""), *((text[: colon.start()], text[colon.end() :]) for colon in re.finditer(":", text))]
    folder, codec = next((split for split in splits if Path(split[0]).exists()), splits[-1])
    if not Path(folder).exists():
        raise UsageError(f"there is no folder {folder}; write DIR for a run, or DIR:CODEC for a codec in it")
    every, chosen = load_by_kind(folder), {}
    for kind, cases in every.items():
        exact = cases[cases["setting"].str.lower() == codec.lower()]
        chosen[kind] = exact if len(exact) else selected(cases, codecs=[codec] if codec else None)
    if not (reasons := [reason for cases in chosen.values() for reason in cases["reason"]]):
        names = some_of((name for cases in every.values() for name in cases["setting"]), most=30)
        raise UsageError(f"{folder} has no codec {codec!r}. Choose from: {names}")
    tried = {kind: cases[cases["status"] != "skipped"] for kind, cases in chosen.items()}
    if not any(map(len, tried.values())):
        raise UsageError(f"every case of {text} was skipped: {reasons[0]}")
    return {kind: cases for kind, cases in tried.items() if len(cases)}, bool(codec)


def _by_key(text: str, side: pd.DataFrame, key: list[str]) -> dict[str, Row]:
    cases = rows(side)
    keys = [repr([None if pd.isna(case[name]) else case[name] for name in key]) for case in cases]
    if len(set(keys)) < len(keys):
        clashing = side[pd.Series(keys, side.index).duplicated(keep=False)]
        names = some_of(clashing["setting"] + " on " + clashing["device_name"].fillna("no device"))
        raise UsageError(f"{text} has the same case more than once ({names}); name one setting, as DIR:CODEC")
    return dict(zip(keys, cases, strict=True))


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
        f"{side} is {text}, on {some_of(case['model'] for case in cases if case.get('measured'))}."
        for side, text, cases in sides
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
