"""`gpress advise`: which measured setting moves the data soonest over a link."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console

from harness.errors import UsageError
from harness.report.cases import load_results, selected
from harness.report.marks import NOISY, WITHHELD_NOTE
from harness.report.pooling import POOL, Row, break_even_gb_s, codec_seconds, marks_of, pooled, rows, some_of
from harness.report.table import Cell, Table, digits, number
from harness.results.frame import DIRECTIONS

_BANDWIDTH = re.compile(
    r"(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)\s*([kKmMgGtT]?)(i?)(B|[bB]ytes?|b|[bB]its?)(?:/s|ps)"
)
_MOST_LISTED = 5


@dataclass(frozen=True)
class Demands:
    """On every field. With none of them, only exact results will do."""

    min_psnr: float | None = None
    max_error: float | None = None
    max_rel_error: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and not value >= 0:
                raise UsageError(f"--{name.replace('_', '-')} must be a number of at least 0 (got {value})")

    def met_by(self, cases: pd.DataFrame) -> "pd.Series[bool]":
        met = cases["measured"] & ~cases["far_broken"] & ~cases["unverified"]
        if self == Demands():
            return met & (cases["max_error"] == 0)
        if self.min_psnr is not None:
            met &= cases["psnr"] >= self.min_psnr
        if self.max_error is not None:
            met &= cases["max_error"] <= self.max_error
        if self.max_rel_error is not None:
            # The slack is for this product's rounding alone, which may differ from that of the bound.
            met &= cases["max_error"] <= self.max_rel_error * cases["value_range"] * (1 + 1e-15)
        return met

    def __str__(self) -> str:
        forms = ("a PSNR of at least {:g} dB", "no error above {:g}", "no error above {:g} of the range")
        parts = [
            form.format(value)
            for form, value in zip(forms, vars(self).values(), strict=True)
            if value is not None
        ]
        return " and ".join(parts) or "no error at all"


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
    met = cases[demands.met_by(cases) & ~cases["flattered"]]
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
    bandwidth: str,
    demands: Demands,
    datasets: list[str],
    fields: list[str],
    from_host: bool,
    console: Console,
) -> None:
    gb_s, every = parse_bandwidth(bandwidth), load_results(*folders)
    cases = selected(every, datasets, fields)
    unknown = [f"--dataset {name}" for name in datasets if selected(every, datasets=[name]).empty]
    unknown += [f"--field {name}" for name in fields if selected(every, fields=[name]).empty]
    if unknown or not cases["measured"].any():
        held = f"the data sets {some_of(every['dataset'], 12)} and the fields {some_of(every['field'], 12)}"
        raise UsageError(
            f"no measured case fits{' ' * bool(unknown)}{some_of(unknown)}; these results have {held}"
        )
    for data, own in cases[cases["measured"]].groupby("data", sort=False):
        found = rows(_candidates(own, gb_s, demands, from_host))
        console.print(f"{data}: {_verdict(found, own, gb_s, demands)}", markup=False, soft_wrap=True)
        if found:
            console.print(_table(found, own).to_rich())
        console.print()
    start = "in host memory" if from_host else "in the memory of the codec's device"
    console.print(
        f"Times are for compressing, sending and decompressing in turn, with the data {start} at both ends."
    )


def _verdict(found: Sequence[Row], cases: pd.DataFrame, gb_s: float, demands: Demands) -> str:
    raw = _time(cases.drop_duplicates("field")["original_bytes"].sum() / gb_s / 1e9)
    if not found:
        verdict = f"send it raw, in {raw}. No verified and timed setting gave {demands} on every field."
        if demands == Demands():
            verdict += " To allow some error, give --min-psnr, --max-error or --max-rel-error."
        return verdict + f" {WITHHELD_NOTE}" * bool(cases["flattered"].any())
    last = max(found, key=lambda pool: pool["break_even"])
    limit = f"Compressing stops paying above {digits(last['break_even'])} GB/s"
    if (best := found[0])["gain"] <= 1:
        limit = f"{limit}, with {_name(last)}" if last["break_even"] else "No setting makes it smaller"
        return f"send it raw, in {raw} at {gb_s:.4g} GB/s. {limit}."
    if last is not best:
        limit = f"It stops paying above {digits(best['break_even'])} GB/s, "
        limit += f"and {_name(last)} above {digits(last['break_even'])} GB/s"
    return (
        f"use {_name(best)}. At {gb_s:.4g} GB/s it takes {_time(best['total'])} against {raw} raw, "
        f"a gain of {digits(best['gain'])}×, with {demands}. {limit}."
    )


def _name(pool: Row) -> str:
    signs = _marks(pool).replace(NOISY, "")  # in a sentence it would ask a question; the table has it
    at: str = f" at {pool['at']}" if pd.notna(pool["bound"]) else ""
    return f"{pool['setting']}{signs}{at} on the {pool['on']}"


def _marks(pool: Row) -> str:
    return marks_of({**pool, "incomplete": False}, *DIRECTIONS)


def _time(seconds: float) -> str:
    return f"{digits(seconds)} s" if seconds >= 1 else f"{digits(1e3 * seconds)} ms"


def _table(found: Sequence[Row], cases: pd.DataFrame) -> Table:
    listed = list(found[:_MOST_LISTED])
    listed += [last] if (last := max(found, key=lambda pool: pool["break_even"])) not in listed else []
    body = [
        [
            *(Cell(str(pool[name])) for name in ("setting", "on", "at")),
            *(number(pool["ratio"]), Cell(f"{pool['least_psnr']:.1f}"), Cell(f"{pool['max_error']:.3g}")),
            *(
                Cell(_time(pool["total"]), marks=_marks(pool)),
                number(pool["gain"]),
                number(pool["break_even"]),
            ),
        ]
        for pool in listed
    ]
    header = [
        "Codec",
        "Device",
        "Bound",
        "Ratio",
        "Least PSNR",
        "Largest error",
        "Time",
        "Gain",
        "Pays up to GB/s",
    ]
    best = found[0]
    setting = cases[(cases[POOL] == [best[name] for name in POOL]).all(axis=1)].iloc[0]
    notes = [f"The first is the codec {setting['codec']} with the options {setting['options']}."]
    return Table("", header, body, 3, notes + [WITHHELD_NOTE] * bool(cases["flattered"].any()))
