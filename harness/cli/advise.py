"""`gpress advise`: which measured setting is smallest, soonest over a link, or fastest in a workload."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Console

from compressors import Kind
from compressors.errors import did_you_mean
from harness.cli.encodings import encodings
from harness.errors import UsageError
from harness.measure.metrics.interface import owner_of
from harness.measure.metrics.registry import check_condition, registered_names
from harness.report import quality
from harness.report.cases import doubts, load_by_kind, selected
from harness.report.marks import (
    BROKEN,
    CRITERIA,
    MOST_NAMED,
    NOISY,
    RANGE_DOUBT,
    UNPACKED,
    WITHHELD_NOTE,
    Row,
    field_name,
    marks_of,
    some_of,
)
from harness.report.pairing import change_of
from harness.report.pooling import POOL, break_even_gb_s, codec_seconds, pooled, rows
from harness.report.table import Cell, Table, digits, number
from harness.report.tables import setting_found
from harness.results.frame import DIRECTIONS
from harness.results.record import TOLERATED_EXCESS
from harness.sweep.conditions import Condition

_BANDWIDTH = re.compile(
    r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)\s*([kKmMgGtT]?)(i?)(B|[bB]ytes?|b|[bB]its?)(?:/s|ps)"
)
_MOST_LISTED = 5
_LIMITS = {
    "min_psnr": "a PSNR of at least {:g} dB",
    "max_error": "no error above {:g}",
    "max_rel_error": "no error above {:g} of the range",
}
_WORDS = {"setting": "Codec", "ran_on": "Device", "bound_name": "Bound"}
_ROUND_TRIP = ["dataset", "field", "chunks", "codec", "label", "options", "bound_mode", "bound"]
_ALLOW_ERROR = "To allow some error, give --require, --min-psnr, --max-error or --max-rel-error."
_UNKNOWN_NOISE = "no verdict, as under three samples do not show the noise."


@dataclass(frozen=True)
class Demands:
    """On every field. With none of them, only exact results will do."""

    min_psnr: float | None = None
    max_error: float | None = None
    max_rel_error: float | None = None
    conditions: tuple[Condition, ...] = ()

    def __post_init__(self) -> None:
        for name in _LIMITS:
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise UsageError(f"--{name.replace('_', '-')} must be a number of at least 0 (got {value})")

    def met_by(self, cases: pd.DataFrame, timed: bool = True) -> "pd.Series[bool]":
        """The cases come from `_with_conditions`."""
        flaws = ["far_broken", "unverified", "bound_doubted", *["time_doubted"] * timed]
        met = cases["measured"] & cases["meets_conditions"] & ~cases[flaws].any(axis=1)
        exact = met & (cases["max_error"] == 0)
        if self == Demands():
            return exact
        if self.min_psnr is not None or self.max_rel_error is not None:
            met &= ~cases["range_doubted"]
        if self.min_psnr is not None:
            met &= cases["psnr"] >= self.min_psnr
        if self.max_error is not None:
            met &= cases["max_error"] <= self.max_error
        if self.max_rel_error is not None:
            # The slack is for this product's rounding alone, which may differ from that of the bound.
            met &= cases["max_error"] <= self.max_rel_error * cases["value_range"] * (1 + 1e-15)
        return met | exact

    def __str__(self) -> str:
        limits = ((form, getattr(self, name)) for name, form in _LIMITS.items())
        parts = [form.format(value) for form, value in limits if value is not None]
        return " and ".join([*parts, *map(str, self.conditions)]) or "no error at all"


def _with_conditions(
    every: dict[str, pd.DataFrame], conditions: Sequence[Condition]
) -> dict[str, pd.DataFrame]:
    """Adds `meets_conditions`. A workload's case takes that of its codec's round trip on the same field."""
    if not conditions:
        return {kind: cases.assign(meets_conditions=True) for kind, cases in every.items()}
    if (trips := every.get("round trips")) is None:
        raise UsageError("--require needs the results of round trips, and these are only of workloads")
    metrics, meets = quality.described(trips), trips["measured"]
    held = {name: each for name, each in metrics.items() if quality.values_of(trips, name).notna().any()}
    for condition in conditions:
        name, values = condition.column, quality.values_of(trips, condition.column)
        if values.isna().all() and not any(name in each.columns for each in trips["metrics"].dropna()):
            hint = did_you_mean(name, held)
            if owner := owner_of(name, registered_names()):
                hint = f"To measure it, add `metrics: [{owner}]` to the sweep and run it again."
            raise UsageError(f"--require: these results have no {name!r}. {hint}")
        holds = condition.holds(values)
        if name in metrics:
            check_condition(condition, metrics, conditions)
            # A range that a fill value has set makes these look perfect. An exact copy needs no metric.
            holds &= ~(trips["range_doubted"] & (metrics[name].nines or name in ("psnr", "nrmse")))
            holds |= (trips["max_error"] == 0) & (values.isna() | condition.holds(values))
        elif name.endswith(("_gb_s", "_seconds")):
            holds &= ~trips["time_doubted"]
        meets = meets & holds
    passed = pd.MultiIndex.from_frame(trips.loc[meets, _ROUND_TRIP].astype(str))
    found = {
        kind: cases.assign(
            meets_conditions=pd.MultiIndex.from_frame(cases[_ROUND_TRIP].astype(str)).isin(passed)
        )
        for kind, cases in every.items()
    }
    return found | {"round trips": trips.assign(meets_conditions=meets)}


def parse_bandwidth(text: str) -> float:
    """In GB/s."""
    parts = _BANDWIDTH.fullmatch(text.strip())
    if not parts or not 1e-30 < float(parts[1]) < 1e30:
        raise UsageError(
            f"--bandwidth: write a rate above zero with its unit, as in 25GB/s or 100Gbit/s (got {text!r})"
        )
    amount, prefix, binary, unit = parts.groups()
    if unit == "b" and prefix in ("m", "g", "t"):
        upper = amount + prefix.upper() + binary
        raise UsageError(f"--bandwidth: {text} could be bytes or bits; write {upper}B/s or {upper}bit/s")
    factor: int = (1024 if binary else 1000) ** " KMGT".index(prefix.upper() or " ")
    return float(amount) * factor / (1 if unit == "B" or "y" in unit else 8) / 1e9


def _candidates(cases: pd.DataFrame, gb_s: float, demands: Demands, from_host: bool) -> pd.DataFrame:
    """Of one data set, soonest first: the settings that met the demands on every field that was measured."""
    fields = cases.loc[cases["measured"], "field"].nunique()
    met = cases[demands.met_by(cases) & ~cases["ratio_withheld"]]
    met = met[met.groupby(POOL)["field"].transform("size") == fields]
    if met.empty:
        return pd.DataFrame()
    worst = met.groupby(POOL, as_index=False).agg(least_psnr=("psnr", "min"), max_error=("max_error", "max"))
    pools = pooled(met).merge(worst, on=POOL)
    seconds = codec_seconds(pools, from_host)
    total = seconds + pools["compressed_bytes"] / gb_s / 1e9
    gain = pools["original_bytes"] / gb_s / 1e9 / total
    pools = pools.assign(total=total, gain=gain, break_even=break_even_gb_s(pools, seconds))
    return pools.dropna(subset="total").sort_values("total", kind="stable")


def advise(
    folders: list[Path],
    bandwidth: str | None,
    demands: Demands,
    datasets: list[str],
    fields: list[str],
    from_host: bool,
    console: Console,
) -> None:
    def say(*lines: str) -> None:
        for line in lines:
            console.print(line, markup=False, soft_wrap=True)

    said: set[str] = set()
    gb_s = None if bandwidth is None else parse_bandwidth(bandwidth)
    chosen = _chosen(_with_conditions(load_by_kind(*folders), demands.conditions), datasets, fields)
    if "round trips" in chosen and gb_s is None:
        for _, tried in chosen["round trips"].groupby(["data", "field"], sort=False):
            verdict, table, best = _smallest(tried[tried["measured"]], demands)
            say(f"{field_name(rows(tried[:1])[0])}: {verdict}")
            if table:
                console.print(table.to_rich())
            say(*encodings(best, said), "")
        say(*[_ALLOW_ERROR] * (demands == Demands()))
        say("For advice on moving the data over a link, give its --bandwidth.", "")
    elif "round trips" in chosen and gb_s:
        for data, tried in chosen["round trips"].groupby("data", sort=False):
            if (own := tried[tried["measured"]]).empty:
                say(f"{data}: no case was measured.", "")
                continue
            found = rows(_candidates(own, gb_s, demands, from_host))
            say(f"{data}: {_verdict(found, own, gb_s, demands)}{_as_stored(own, gb_s)}")
            if found:
                console.print(_table(found, own).to_rich())
                say(*encodings(rows(_cases_of(found[0], own)), said))
            say("")
        start = "host memory" if from_host else "the memory of the codec's device"
        say(f"Times are for compressing, sending and decompressing in turn, from and to {start}.", "")
    if "workloads" in chosen:
        say(f"Workloads, with {demands} in the data that they compress:")
        say(*_workload_advice(chosen["workloads"], demands))
        say(
            *["--require is tested on each codec's round trip of the whole field."] * bool(demands.conditions)
        )
    say(*doubts(chosen.values()))


def _chosen(
    every: dict[str, pd.DataFrame], datasets: list[str], fields: list[str]
) -> dict[str, pd.DataFrame]:
    chosen = {kind: selected(cases, datasets, fields) for kind, cases in every.items()}
    chosen = {kind: cases for kind, cases in chosen.items() if cases["measured"].any()}
    held = pd.concat(cases[["dataset", "data", "field"]] for cases in every.values())
    unknown = [f"--dataset {name}" for name in datasets if selected(held, datasets=[name]).empty]
    unknown += [f"--field {name}" for name in fields if selected(held, fields=[name]).empty]
    if unknown or not chosen:
        listed = (some_of(held[each], MOST_NAMED) for each in ("dataset", "field"))
        names = "the data sets {} and the fields {}".format(*listed)
        raise UsageError(
            f"no measured case fits{' ' * bool(unknown)}{some_of(unknown)}; these results have {names}"
        )
    return chosen


def _smallest(cases: pd.DataFrame, demands: Demands) -> tuple[str, Table | None, list[Row]]:
    """Of one field's measured cases: the verdict, each codec's smallest that passes, and the case chosen."""
    if cases.empty:
        return "no case was measured.", None, []
    found = [setting_found(case) if case["criteria"] else case["bound_name"] for case in rows(cases)]
    cases = cases.assign(bound_name=found)
    names = dict.fromkeys([*(each.column for each in demands.conditions), "psnr", "max_error"])
    results = {name: (quality.description(cases, name), quality.values_of(cases, name)) for name in names}
    withheld = [WITHHELD_NOTE] * bool(cases["ratio_withheld"].any())
    met = cases[demands.met_by(cases, timed=False) & ~cases["ratio_withheld"]]
    if met.empty:
        lines = [f"no setting passes. None of the {len(cases)} measured has {demands} in a verified result."]
        for condition in demands.conditions:
            values = results[condition.column][1].dropna()
            if values.empty:
                lines.append(f"None has a value of {condition.column}.")
            elif not condition.holds(values).any():
                at = ((values.abs() if condition.absolute else values) - condition.limit).abs().argmin()
                nearest = _name(rows(cases.loc[values.index])[at], ())
                lines.append(f"The nearest {condition.column} is {values.iloc[at]:.8g}, from {nearest}.")
        return " ".join(lines + withheld), None, []
    listed = met.sort_values("compressed_bytes", kind="stable").drop_duplicates("setting")[:_MOST_LISTED]
    results.pop("ratio", None)  # it has a column anyway
    body = [
        [
            *(case[name] for name in _WORDS),
            "" if pd.isna(case["abs_bound"]) else f"{case['abs_bound']:.6g}",
            number(case["ratio"], marks_of(case, "size")),
            *(
                "" if pd.isna(own[at]) else quality.printed(column, own[at])
                for column, own in results.values()
            ),
        ]
        for at, case in zip(listed.index, rows(listed), strict=True)
    ]
    best = rows(listed)[0]
    notes = [_first_is(best)]
    notes.append(f"{len(met)} of {len(cases)} settings qualify; a codec is listed with its smallest.")
    header = [*_WORDS.values(), "Absolute bound", "Ratio", *results]
    ratio = digits(best["ratio"])
    if best["unpacked"]:
        ratio += (
            f" as {best['dtype']} ({digits(best['stored_ratio'])} against the stored {best['stored_dtype']})"
        )
    verdict = f"use {_name(best, ())}. At a ratio of {ratio} it is the smallest with {demands}."
    return verdict, Table("", header, body, 3, notes + withheld), [best]


def _first_is(case: Row) -> str:
    options = f" with the options {case['options']}" * (case["options"] != "{}")
    return f"The first is the codec {case['codec']}{options}."


def _workload_advice(cases: pd.DataFrame, demands: Demands) -> list[str]:
    """One line for each setting of a workload, which is the cases that share a baseline."""
    # A workload records its largest error but no PSNR, and its field's range only through a relative bound.
    ranges = (cases["abs_bound"] / cases["bound"]).where(cases["bound_mode"] == "rel")
    ranges = cases["value_range"].fillna(ranges.groupby([cases["data"], cases["field"]]).transform("max"))
    with np.errstate(divide="ignore", invalid="ignore"):
        cases = cases.assign(value_range=ranges, psnr=20 * np.log10(ranges / cases["max_error"]))
    cases = cases.assign(fit=demands.met_by(cases) & ~cases["ratio_withheld"] & cases["time_seconds"].notna())
    lines = []
    for baseline_id, own in cases[cases["status"] != "skipped"].groupby("baseline_id", sort=False):
        first, is_baseline = own.iloc[0], own["case_id"] == baseline_id
        fit = rows(own[own["fit"] & ~is_baseline].sort_values("time_seconds", kind="stable"))
        verdict = _fastest(next(iter(rows(own[is_baseline])), {}), fit, demands)
        lines.append(f"{first['task']} on {first['data']} {first['field']}, {first['ran_on']}: {verdict}")
    if demands.min_psnr is not None:
        lines.append("A workload's PSNR is taken as the least that its largest error allows.")
    return lines


def _fastest(baseline: Row, fit: Sequence[Row], demands: Demands) -> str:
    if not fit:
        hint = f" {_ALLOW_ERROR}" * (demands == Demands())
        return f"leave it uncompressed. No codec has a trusted time and {demands}.{hint}"
    name, time, change = _name(fit[0]), _time(fit[0]["time_seconds"]), change_of("time", baseline, fit[0])
    if not change or baseline["time_doubted"] or baseline["far_broken"]:
        return f"no verdict without a trusted uncompressed run. The fastest codec is {name}, at {time}."
    times = f"{time} against {_time(baseline['time_seconds'])} uncompressed"
    if not change.has_verdict:
        return f"{_UNKNOWN_NOISE} The fastest codec is {name}, which took {times}."
    if not change.is_clear:
        return f"leave it uncompressed. The fastest codec, {name}, is within the noise: {times}."
    if change.gain < 1:
        return f"uncompressed is fastest. The fastest codec, {name}, takes {times}."
    return f"use {name}. It takes {times}, a speed-up of {digits(change.gain)}×."


def _as_stored(cases: pd.DataFrame, gb_s: float) -> str:
    if not cases["unpacked"].any():
        return ""
    stored = (cases["stored_ratio"] * cases["compressed_bytes"]).groupby(cases["field"]).first().sum()
    return f" The data was unpacked; sent as its file stores it, it takes {_time(stored / gb_s / 1e9)}."


def _verdict(found: Sequence[Row], cases: pd.DataFrame, gb_s: float, demands: Demands) -> str:
    raw = _time(cases.drop_duplicates("field")["original_bytes"].sum() / gb_s / 1e9)
    if not found:
        verdict = (
            f"send it raw, in {raw}. No verified setting has trusted times and {demands} on every field."
        )
        verdict += f" {_ALLOW_ERROR}" * (demands == Demands())
        return verdict + f" {WITHHELD_NOTE}" * bool(cases["ratio_withheld"].any())
    best = found[0]
    if any(np.isnan(best[f"{each}_spread"]) for each in DIRECTIONS):
        times = f"{_time(best['total'])} against {raw} raw"
        return f"{_UNKNOWN_NOISE} The fastest codec at {gb_s:.4g} GB/s is {_name(best)}, which took {times}."
    last = max(found, key=lambda pool: pool["break_even"])
    limit = f"Compressing stops paying above {digits(last['break_even'])} GB/s"
    if best["gain"] <= 1:
        limit = f"{limit}, with {_name(last)}" if last["break_even"] else "No setting makes it smaller"
        return f"send it raw, in {raw} at {gb_s:.4g} GB/s. {limit}."
    if last is not best:
        limit = f"It stops paying above {digits(best['break_even'])} GB/s, "
        limit += f"and {_name(last)} above {digits(last['break_even'])} GB/s"
    return (
        f"use {_name(best)}. At {gb_s:.4g} GB/s it takes {_time(best['total'])} against {raw} raw, "
        f"a gain of {digits(best['gain'])}×, with {demands}. {limit}."
    )


def _name(pool: Row, about: Sequence[str] = DIRECTIONS) -> str:
    signs = _marks(pool, about).replace(NOISY, "").replace(UNPACKED, "")  # they would read as punctuation
    bound = "its loosest passing setting" if pool["bound_name"] == CRITERIA else pool["bound_name"]
    at = f" at {bound}" if pd.notna(pool["bound"]) and pool["kind"] != Kind.LOSSLESS else ""
    over = f" (it exceeds that bound by up to {TOLERATED_EXCESS - 1:.0%})" * (BROKEN in signs)
    return f"{pool['setting']}{signs.replace(BROKEN, '')}{at} on the {pool['ran_on']}{over}"


def _marks(pool: Row, about: Sequence[str] = DIRECTIONS) -> str:
    return marks_of({**pool, "incomplete": False}, *about)


def _time(seconds: float) -> str:
    return f"{digits(seconds)} s" if seconds >= 1 else f"{digits(1e3 * seconds)} ms"


def _cases_of(pool: Row, cases: pd.DataFrame) -> pd.DataFrame:
    return cases[(cases[POOL] == [pool[name] for name in POOL]).all(axis=1)]


def _table(found: Sequence[Row], cases: pd.DataFrame) -> Table:
    listed = list(found[:_MOST_LISTED])
    listed += [last] if (last := max(found, key=lambda pool: pool["break_even"])) not in listed else []
    body = [
        [
            *(pool[name] for name in _WORDS),
            number(pool["ratio"], UNPACKED * pool["unpacked"]),
            Cell(f"{pool['least_psnr']:.1f}", marks=RANGE_DOUBT * pool["range_doubted"]),
            f"{pool['max_error']:.3g}",
            Cell(_time(pool["total"]), marks=_marks(pool)),
            *(number(pool[name]) for name in ("gain", "break_even")),
        ]
        for pool in listed
    ]
    header = [*_WORDS.values(), "Ratio", "Least PSNR", "Largest error", "Time", "Gain", "Pays up to GB/s"]
    notes = [_first_is(rows(_cases_of(found[0], cases))[0])]
    tried = cases.groupby(POOL).ngroups
    notes.append(f"{len(found)} of {tried} settings qualify; the table has {len(listed)}.")
    return Table("", header, body, 3, notes + [WITHHELD_NOTE] * bool(cases["ratio_withheld"].any()))
