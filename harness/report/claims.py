"""The numbers that a paper claims: means, gains over baselines, BD-rates and the effect of an option.

A case that is never ranked counts in no gain and no BD-rate, and whatever lacks a case is marked.
"""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from compressors import Kind
from harness.report import marks
from harness.report.marks import Row, is_ranked, marks_of
from harness.report.names import option_text, set_options, setting_names
from harness.report.pooling import rows
from harness.sweep.report_settings import Metric

METRICS: tuple[Metric, ...] = get_args(Metric)
METRIC_NAMES = {"ratio": "Ratio", "compress": "Compression speed", "decompress": "Decompression speed"}
OVERALL = "All data sets"
FEWEST_POINTS = 3  # of a curve, for a BD-rate
_PLACE = ["data", "field", "bound_name"]

# Ours, the baseline, the data set or OVERALL, and the field or "".
Comparison: TypeAlias = tuple[str, str, str, str]


@dataclass(frozen=True)
class Mean:
    """A geometric mean over cases. It is NaN if there are none."""

    value: float
    least: float
    greatest: float
    noise: float
    """The mean of the cases' relative noise, as it need not average out. NaN if any is unknown."""
    marks: str
    cases: int

    @property
    def known(self) -> bool:
        return not math.isnan(self.value)

    def partial(self, lacks_cases: bool) -> "Mean":
        return replace(self, marks=marks.merged([self.marks, marks.PARTIAL * lacks_cases]))

    @property
    def within_noise(self) -> bool:
        """For a gain."""
        return abs(math.log(self.value)) <= math.log1p(self.noise)


def _mean(values: Sequence[float], noises: Sequence[float], signs: Iterable[str]) -> Mean:
    if not values or any(map(math.isnan, values)):
        return Mean(math.nan, math.nan, math.nan, math.nan, marks.merged(signs), 0)
    mean, noise = statistics.geometric_mean(values), statistics.fmean(noises)
    return Mean(mean, min(values), max(values), noise, marks.merged(signs), len(values))


def about(metric: Metric) -> str:
    """For `marks_of`."""
    return "size" if metric == "ratio" else metric


def _result(case: Row, metric: Metric) -> float:
    if metric == "ratio":
        return math.nan if case["ratio_withheld"] else float(case["ratio"])
    return float(case[f"{metric}_gb_s"])


def _noise(case: Row, metric: Metric) -> float:
    return 0.0 if metric == "ratio" else float(case[f"{metric}_spread"])


def mean_of(cases: Sequence[Row], metric: Metric) -> Mean:
    """Over all these cases, ranked or not, with their marks."""
    signs = (marks_of(case, about(metric)) for case in cases)
    return _mean([_result(case, metric) for case in cases], [_noise(case, metric) for case in cases], signs)


def gain_of(pairs: Sequence[tuple[Row, Row]], metric: Metric) -> Mean:
    """The first of each pair over the second, where both are ranked."""
    fair = [
        pair
        for pair in pairs
        if all(each["measured"] and is_ranked(each, about(metric)) for each in pair)
        and not any(math.isnan(_result(each, metric)) for each in pair)
    ]
    signs = [marks_of(each, about(metric)) for pair in fair or pairs for each in pair if each["measured"]]
    return _mean(
        [_result(one, metric) / _result(other, metric) for one, other in fair],
        [math.hypot(_noise(one, metric), _noise(other, metric)) for one, other in fair],
        [*signs, marks.PARTIAL * (0 < len(fair) < len(pairs))],
    )


def with_entrants(cases: pd.DataFrame, gaps: bool = False) -> pd.DataFrame:
    """The cases that were tried, with `entrant`: the setting, and its device if there are several.

    With `gaps`, also the skipped cases of those that took part, which leave a comparison partial.
    """
    kept = cases["status"] != "skipped"
    if gaps:
        # A case that was skipped before a device was chosen counts for the setting's only device.
        own = cases[["device", "ran_on"]].where(kept, axis=0).groupby(cases["setting"])
        placed = ~kept & cases["ran_on"].eq("") & own["ran_on"].transform("nunique").eq(1)
        cases = cases.assign(
            **{name: cases[name].mask(placed, own[name].transform("first")) for name in ("device", "ran_on")}
        )
        kept = kept.groupby([cases["setting"], cases["ran_on"]]).transform("any")
    tried = cases[kept]
    devices = " (" + tried["ran_on"] + ")" if tried["ran_on"].nunique() > 1 else ""
    return tried.assign(entrant=tried["setting"] + devices)


def at_equal_error(cases: pd.DataFrame) -> pd.DataFrame:
    """At a fixed rate or a ratio target the errors differ, and the ratio is no achievement."""
    return cases[(cases["bound_mode"] != "ratio") & (cases["bound_name"] != Kind.FIXED_RATE)]


def completed_by_all(cases: pd.DataFrame) -> pd.DataFrame:
    """The fields and bounds that every codec completed, so that none gains by a gap."""
    done = cases[cases["measured"]]
    met = done[~done["missed"] & ~done["bound_doubted"]]
    return met[
        met.groupby(_PLACE)["setting"].transform("size") == done.groupby(["setting", "ran_on"]).ngroups
    ]


def grouped(cases: Iterable[Row], *columns: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for case in cases:
        groups[tuple(case[name] for name in columns)].append(case)
    return groups


def _are_rivals(ours: Row, theirs: Row) -> bool:
    """Two models of one kind of device would compare the hardware."""
    same_hardware = ours["device"] != theirs["device"] or ours["ran_on"] == theirs["ran_on"]
    return bool(ours["ours"] and not theirs["ours"] and same_hardware)


def _by_scope(
    items: Iterable[tuple[Row, Row, Any]], entrants: Iterable[str], by_field: bool
) -> dict[Comparison, list[Any]]:
    """Each item counts for its data set or field, and overall, which comes last."""
    places = {name: at for at, name in enumerate(dict.fromkeys(entrants))}
    local, overall = defaultdict(list), defaultdict(list)
    for ours, theirs, item in sorted(items, key=lambda each: [places[own["entrant"]] for own in each[:2]]):
        names = ours["entrant"], theirs["entrant"]
        local[*names, ours["data"], ours["field"] * by_field].append(item)
        overall[*names, OVERALL, ""].append(item)
    return {**local, **overall}


def gains(
    cases: pd.DataFrame, by_field: bool = False, by_bound: bool = False
) -> dict[tuple[str, ...], dict[Metric, Mean]]:
    """Ours over each baseline, at the same fields and bounds. Keys are a `Comparison` and a bound."""
    tried = at_equal_error(with_entrants(cases, gaps=True))
    pairs = (
        (ours, theirs, (ours, theirs))
        for rivals in grouped(rows(tried), *_PLACE).values()
        for ours in rivals
        for theirs in rivals
        if _are_rivals(ours, theirs)
    )
    found: dict[tuple[str, ...], dict[Metric, Mean]] = {}
    for key, own in _by_scope(pairs, tried["entrant"], by_field).items():
        for bound in dict.fromkeys(ours["bound_name"] * by_bound for ours, _ in own):
            part = [pair for pair in own if not bound or pair[0]["bound_name"] == bound]
            found[*key, bound] = {metric: gain_of(part, metric) for metric in METRICS}
    return found


def rate_factor(ours: ArrayLike, theirs: ArrayLike) -> tuple[float, float, float] | None:
    """Bjøntegaard's mean of our bit rate over theirs at equal PSNR, and the range of PSNR that it covers.

    Each curve has rows of PSNR and bit rate. The logarithm of the rate is interpolated by monotone cubics,
    and only where both curves have points. None if they do not overlap, or one has too few points.
    """
    from scipy.interpolate import PchipInterpolator

    curves = []
    for points in (ours, theirs):
        ordered = np.unique(np.reshape(points, (-1, 2)), axis=0)
        psnr, cheapest = np.unique(ordered[:, 0], return_index=True)
        if len(psnr) < FEWEST_POINTS:
            return None
        curves.append(PchipInterpolator(psnr, np.log(ordered[cheapest, 1]), extrapolate=False))
    low, high = max(curve.x[0] for curve in curves), min(curve.x[-1] for curve in curves)
    if low >= high:
        return None
    our_area, their_area = (curve.integrate(low, high) for curve in curves)
    return math.exp((our_area - their_area) / (high - low)), float(low), float(high)


@dataclass(frozen=True)
class BdRate:
    factor: Mean
    """Over fields."""
    low: float
    high: float
    """The least and the greatest PSNR that any field's curves share."""

    @property
    def percent(self) -> float:
        """Below 0 if ours needs fewer bits."""
        return 100 * (self.factor.value - 1)


def bd_rates(cases: pd.DataFrame, by_field: bool = False) -> dict[Comparison, BdRate]:
    """A fixed-rate codec's rates form one curve."""
    lossy = cases[cases["kind"] != Kind.LOSSLESS]
    fixed = lossy["kind"] == Kind.FIXED_RATE
    joined = pd.Series(
        setting_names(lossy["family"], lossy["numbers"].mask(fixed, "{}")), lossy.index, object
    )
    tried = with_entrants(lossy.assign(setting=lossy["setting"].mask(fixed, joined)), gaps=True)
    items = (
        (ours[0], theirs[0], _compared_curves(ours, theirs))
        for field in grouped(rows(tried), "data", "field").values()
        for curves in [grouped(field, "entrant").values()]
        for ours in curves
        for theirs in curves
        if _are_rivals(ours[0], theirs[0])
    )
    rates = {}
    for key, own in _by_scope(items, tried["entrant"], by_field).items():
        found = [result for result, _ in own if result]
        signs = [each for result, each in own if result or not found]
        signs.append(marks.PARTIAL * (0 < len(found) < len(own)))
        factors, lows, highs = zip(*found, strict=True) if found else ((), (math.nan,), (math.nan,))
        rates[key] = BdRate(_mean(factors, [0], signs), min(lows), max(highs))
    return rates


def _compared_curves(*curves: list[Row]) -> tuple[tuple[float, float, float] | None, str]:
    # Pointwise bounds give a curve of their own, which counts only if there is no other.
    curves = tuple([case for case in own if case["bound_mode"] != "pw_rel"] or own for own in curves)
    fair = [[case for case in own if case["measured"] and is_ranked(case, "psnr")] for own in curves]
    ours, theirs = (
        [(case["psnr"], case["bit_rate"]) for case in own if math.isfinite(case["psnr"])] for own in fair
    )
    result = rate_factor(ours, theirs)
    # A tighter bound costs bits and gains PSNR, so it does not tilt this comparison.
    signs = [
        marks_of(case, "psnr") for own in (fair if result else curves) for case in own if case["measured"]
    ]
    partial = result and sum(map(len, fair)) < sum(map(len, curves))
    return result, marks.merged([*signs, marks.PARTIAL * bool(partial)])


@dataclass(frozen=True)
class Ablation:
    """Settings of one codec that differ in one option alone."""

    option: str
    name: str
    """The codec, and the other options that tell this study from the rest."""
    cases: pd.DataFrame
    """With the option's `value` as text. The first value is the reference: ours, if one is."""

    @property
    def values(self) -> list[str]:
        return list(self.cases["value"].unique())


def ablations(cases: pd.DataFrame, option: str | None = None) -> list[Ablation]:
    """By default for every option. Studies that include ours, if there are any, leave the others out."""
    tried = cases[(cases["status"] != "skipped") & (cases["bound_mode"] != "ratio")]
    settings = rows(tried[tried["measured"]].drop_duplicates(["setting", "ran_on"]))
    options = [set_options(json.loads(each["options"])) for each in settings]
    studies: list[Ablation] = []
    for name in [option] if option else dict.fromkeys(name for own in options for name in own):
        alike: defaultdict[tuple[str, str, str], list[tuple[Row, Any]]] = defaultdict(list)
        for setting, own in zip(settings, options, strict=True):
            others = {other: value for other, value in own.items() if other != name}
            alike[setting["codec"], setting["ran_on"], json.dumps(others)].append((setting, own.get(name)))
        studies += _studies(tried, name, {key: own for key, own in alike.items() if _varies(own)})
    return [each for each in studies if each.cases["ours"].any()] or studies


def _varies(settings: list[tuple[Row, Any]]) -> bool:
    return len({repr(value) for _, value in settings}) > 1


def _studies(
    cases: pd.DataFrame, option: str, groups: dict[tuple[str, str, str], list[tuple[Row, Any]]]
) -> Iterator[Ablation]:
    for (codec, ran_on, others), members in groups.items():
        siblings = [json.loads(key[2]) for key in groups if key[0] == codec]
        traits = [
            f"{name}={_value_text(name, value)}"
            for name, value in json.loads(others).items()
            if any(each.get(name) != value for each in siblings)
        ]
        labels = {setting["label"] for setting, _ in members}
        name = " ".join([members[0][0]["label"] if len(labels) == 1 else codec, *traits])
        if all(type(value) in (int, float) for _, value in members):
            members.sort(key=lambda each: each[1])
        members.sort(key=lambda each: not each[0]["ours"])
        texts = [_value_text(option, value) for _, value in members]
        # Two versions or labels of one setting stay apart.
        values = {
            each["setting"]: text if texts.count(text) == 1 else f"{text} ({each['setting']})"
            for (each, _), text in zip(members, texts, strict=True)
        }
        own = cases[cases["ran_on"] == ran_on]
        parts = [own[own["setting"] == setting].assign(value=value) for setting, value in values.items()]
        device = f" ({ran_on})" * (len({key[1] for key in groups if key[0] == codec}) > 1)
        yield Ablation(option, name + device, pd.concat(parts))


def _value_text(option: str, value: Any) -> str:
    return "unset" if value is None else option_text(option, value)


def by_data(cases: pd.DataFrame, *columns: str) -> dict[tuple[str, ...], list[Row]]:
    """Grouped by data set and these columns, and then again OVERALL."""
    every = rows(cases)
    overall = grouped(({**case, "field": ""} for case in every), *columns)
    return grouped(every, "data", *columns) | {(OVERALL, *key): own for key, own in overall.items()}
