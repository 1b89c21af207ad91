"""Which cases of two runs or codecs belong together, and how each result changed."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from harness.errors import UsageError
from harness.report import marks
from harness.report.marks import Row, marks_of, some_of
from harness.report.pooling import rows
from harness.results.previous import Snapshot

_SAME_INPUT = ["dataset", "origin", "mirrored", "field", "shape", "dtype", "bound_mode", "bound", "criteria"]
_SAME_INPUT += ["chunks"]
_CODEC_ON_FIELD = ["dataset", "field", "chunks", "codec"]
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
# Devices add the squared errors in different orders, so the same decoded values give other last digits.
_ROUNDING_OF_SUMS = 1e-9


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
        noise = _ROUNDING_OF_SUMS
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


class Pair:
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
        if b["criteria"] and b["missed"] > a["missed"]:
            faults.append("criteria")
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
class Side:
    name: str
    results: Snapshot
    cases: dict[str, pd.DataFrame]
    """By kind, without those that were skipped."""
    names_codec: bool


def paired(a: Side, b: Side, kind: str, in_place: bool) -> list[tuple[Row, Row]]:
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
