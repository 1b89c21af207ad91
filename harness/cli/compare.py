"""`gpress compare`: two codecs or two runs, case by case."""

import math
import re
import statistics
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from rich.console import Console

from harness.errors import UsageError
from harness.report import marks
from harness.report.cases import load_results, selected
from harness.report.marks import WITHHELD
from harness.report.pooling import Row, marks_of, rows, some_of
from harness.report.table import Cell, Table
from harness.results.frame import DIRECTIONS

_METRICS = {"compress": "Compress", "decompress": "Decompress", "ratio": "Ratio", "psnr": "PSNR"}
_MOST_LISTED = 1000


@dataclass(frozen=True)
class _Change:
    gain: float
    """B over A, such that more is better. For PSNR, it is A's RMSE over B's."""
    noise: float = 0
    """The two interquartile ranges, as shares of their medians, added in quadrature."""

    @property
    def is_clear(self) -> bool:
        return max(self.gain, 1 / self.gain if self.gain else math.inf) - 1 > self.noise

    def is_worse_by(self, share: float) -> bool:
        return self.is_clear and self.gain < 1 - share


def compare(first: str, second: str, threshold: str | None, metrics: list[str], console: Console) -> int:
    """Returns the exit status."""
    share = None if threshold is None else _share(threshold)
    pairs = paired(first, second)
    changes = [{metric: _change_of(metric, a, b) for metric in metrics or _METRICS} for a, b in pairs]
    faults = [_faults(a, b, own, share or 0) for (a, b), own in zip(pairs, changes, strict=True)]
    for table in (_case_table(first, second, pairs, changes, faults), _summary(pairs, changes)):
        console.print(table.to_rich())
    if share is None:
        return 0
    if not any(faults) and not any(change for own in changes for change in own.values()):
        raise UsageError("no case has that metric on both sides, so the threshold would check nothing")
    count = sum(map(bool, faults))
    console.print(f"{count} of {len(pairs)} cases are worse in B, at a threshold of {100 * share:g}%")
    return int(count > 0)


def _share(text: str) -> float:
    percent = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", text)
    if not percent or float(percent[1]) >= 100:
        raise UsageError(
            f"--threshold: write a percentage below 100 with its sign, as in 5% or 0.5% (got {text!r})"
        )
    return float(percent[1]) / 100


def _change_of(metric: str, a: Row, b: Row) -> _Change | None:
    if not (a.get("measured") and b.get("measured")):
        return None
    if metric == "psnr":
        gain = 1.0 if a["psnr"] == b["psnr"] else 10 ** ((b["psnr"] - a["psnr"]) / 20)
        change = _Change(gain)
    elif metric == "ratio":
        change = _Change(math.nan if a["flattered"] or b["flattered"] else b["ratio"] / a["ratio"])
    else:
        noise = math.hypot(a[f"{metric}_spread"], b[f"{metric}_spread"])
        change = _Change(b[f"{metric}_gb_s"] / a[f"{metric}_gb_s"], noise)
    return None if math.isnan(change.gain) else change


def _faults(a: Row, b: Row, changes: dict[str, _Change | None], share: float) -> list[str]:
    if not a.get("measured"):
        return []
    if not b.get("measured"):
        return [b.get("status", "missing")]
    faults = [metric for metric, change in changes.items() if change and change.is_worse_by(share)]
    if b["far_broken"] > a["far_broken"] or (b["broken"] and a["status"] == "ok"):
        faults.append("bound")
    # Or B could pass by no longer being measured.
    if b["unverified"] > a["unverified"]:
        faults.append("unverified")
    if any(a[f"{each}_gb_s"] > 0 and not changes[each] for each in DIRECTIONS if each in changes):
        faults.append("untimed")
    return faults


def _case_table(
    first: str,
    second: str,
    pairs: list[tuple[Row, Row]],
    changes: list[dict[str, _Change | None]],
    faults: list[list[str]],
) -> Table:
    body: list[list[str | Cell]] = []
    listed = list(zip(pairs, changes, faults, strict=True))
    if too_many := len(listed) > _MOST_LISTED:
        listed = sorted(listed, key=lambda each: not each[2])[:_MOST_LISTED]
    for (a, b), own, wrong in listed:
        case = a or b
        codecs = " → ".join(
            dict.fromkeys(each["setting"] + " (CPU)" * (each["device"] == "cpu") for each in (a, b) if each)
        )
        verdict = ", ".join(wrong) if a.get("measured") else f"({a.get('status', 'missing')} in A)"
        body.append(
            [
                case["data"],
                case["field"],
                codecs,
                case["at"],
                verdict,
                *(_cell(*each, a, b) for each in own.items()),
            ]
        )
    notes = [
        f"{side} is {text}, on {some_of(pair[at]['model'] for pair in pairs if pair[at].get('measured'))}."
        for at, (side, text) in enumerate((("A", first), ("B", second)))
    ]
    notes.append("Above zero, B is better. ± is the noise, and ~ marks a difference within it.")
    notes += [f"Only {_MOST_LISTED} of the {len(pairs)} cases are listed, the worse ones first."] * too_many
    header = [
        "Data set",
        "Field",
        "Codec",
        "Bound",
        "Worse in B",
        *(_METRICS[metric] for metric in changes[0]),
    ]
    return Table("B against A", header, body, 5, notes)


def _cell(metric: str, change: _Change | None, a: Row, b: Row) -> Cell:
    if not change:
        return Cell(WITHHELD if metric == "ratio" and a.get("flattered") and b else "")
    signs = _marks(metric, [(a, b)])
    if metric == "psnr":
        return Cell(f"{20 * math.log10(change.gain) if change.gain else -math.inf:+.2f} dB", marks=signs)
    if metric == "ratio":
        return Cell(f"{change.gain - 1:+.1%}", marks=signs)
    return Cell(f"{'' if change.is_clear else '~'}{change.gain - 1:+.1%} ±{change.noise:.1%}", marks=signs)


def _marks(metric: str, pairs: list[tuple[Row, Row]]) -> str:
    return marks.merged(
        marks_of(case, "size" if metric == "ratio" else metric) for pair in pairs for case in pair
    )


def _summary(pairs: list[tuple[Row, Row]], changes: list[dict[str, _Change | None]]) -> Table:
    body: list[list[str | Cell]] = []
    for metric in changes[0]:
        known = [(change, pair) for pair, own in zip(pairs, changes, strict=True) if (change := own[metric])]
        gains = [change.gain for change, _ in known if 0 < change.gain < math.inf]
        mean = statistics.geometric_mean(gains) if gains else math.nan
        text = f"{20 * math.log10(mean):+.2f} dB" if metric == "psnr" else f"{mean - 1:+.1%}"
        worse = sum(change.is_worse_by(0) for change, _ in known)
        same = sum(not change.is_clear for change, _ in known)
        overall = Cell(text if gains else "", marks=_marks(metric, [pair for _, pair in known]))
        body.append([_METRICS[metric], overall, *map(str, (len(known) - worse - same, same, worse))])
    note = "Geometric means over the cases that both sides completed."
    return Table("In all", ["Metric", "B against A", "Better", "No clear change", "Worse"], body, 1, [note])


_SAME_INPUT = ["dataset", "origin", "mirrored", "field", "shape", "dtype", "bound_mode", "bound"]
_SAME_CODEC = ["codec", "label", "options", "device"]


def paired(first: str, second: str) -> list[tuple[Row, Row]]:
    """The cases that either side ran. An empty mapping stands for one that a side lacks."""
    (a, a_names_codec), (b, b_names_codec) = _side(first), _side(second)
    key = (
        _SAME_INPUT
        if a_names_codec and b_names_codec and _one_codec(a) and _one_codec(b)
        else _SAME_INPUT + _SAME_CODEC
    )
    by_key = []
    for text, side in ((first, a), (second, b)):
        keys = [repr(tuple(None if pd.isna(each) else each for each in row)) for row in side[key].to_numpy()]
        if len(set(keys)) < len(keys):
            clashing = side[pd.Series(keys, side.index).duplicated(keep=False)]
            names = some_of(clashing["setting"] + " on " + clashing["device_name"].fillna("no device"))
            raise UsageError(
                f"{text} has the same case more than once ({names}); name one setting, as DIR:CODEC"
            )
        by_key.append(dict(zip(keys, rows(side), strict=True)))
    if not by_key[0].keys() & by_key[1].keys():
        if key == _SAME_INPUT:
            held = (f"{some_of(side['data'])} at {some_of(side['at'])}" for side in (a, b))
            raise UsageError(
                f"{first} and {second} share no case with the same field, shape and bound: they have "
                f"{', against '.join(held)}. `gpress advise` weighs codecs across bounds"
            )
        choices = some_of((f"'{name}'" for name in (*a["setting"], *b["setting"])), most=20)
        raise UsageError(
            f"{first} and {second} share no case with the same field, shape, bound and codec. "
            f"To compare unlike codecs, write DIR:CODEC for each, with one of {choices}"
        )
    return [(by_key[0].get(each, {}), by_key[1].get(each, {})) for each in by_key[0] | by_key[1]]


def _one_codec(side: pd.DataFrame) -> bool:
    return side["setting"].nunique() == 1


def _side(text: str) -> tuple[pd.DataFrame, bool]:
    """DIR or DIR:CODEC, either of which may hold colons."""
    splits = [(text, ""), *((text[: colon.start()], text[colon.end() :]) for colon in re.finditer(":", text))]
    folder, codec = next((split for split in splits if Path(split[0]).exists()), splits[-1])
    if not Path(folder).exists():
        raise UsageError(f"there is no folder {folder}; write DIR for a run, or DIR:CODEC for a codec in it")
    cases = load_results(folder)
    if codec:
        exact = cases[cases["setting"].str.lower() == codec.lower()]
        chosen = exact if len(exact) else selected(cases, codecs=[codec])
        if chosen.empty:
            raise UsageError(
                f"{folder} has no codec {codec!r}. Choose from: {some_of(cases['setting'], most=30)}"
            )
        cases = chosen
    if (cases["status"] == "skipped").all():
        raise UsageError(f"every case of {text} was skipped: {cases['reason'].iloc[0]}")
    return cases[cases["status"] != "skipped"], bool(codec)
