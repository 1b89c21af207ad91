"""`gpress compare`: a run and the one before it, two runs or two codecs, case by case."""

import math
import re
import statistics
from collections import Counter, defaultdict
from pathlib import Path

import pandas as pd
from rich.console import Console

from harness.errors import UsageError
from harness.report import marks
from harness.report.cases import (
    by_kind,
    doubts,
    no_cases_in,
    results_folder,
    selected,
)
from harness.report.marks import MOST_NAMED, counted, some_of
from harness.report.pairing import Change, Pair, Side, paired
from harness.report.table import Cell, Table, digits
from harness.results.previous import read_current, read_previous
from harness.results.provenance import differences

_TITLES = {
    "compress": "Compress",
    "decompress": "Decompress",
    "time": "Time",
    "ratio": "Ratio",
    "psnr": "PSNR",
}
_METRICS = {"round trips": ["compress", "decompress", "ratio", "psnr"], "workloads": ["time", "ratio"]}
_VERDICTS = ["Better", "No clear change", "Worse", "No verdict", "Same measurement"]
_MOST_LISTED = 1000


def compare(
    first: str, second: str | None, threshold: str | None, metrics: list[str], console: Console
) -> int:
    """Returns the exit status. Without `second`, the run before `first` is A, and `first` is B."""
    share, in_place = None if threshold is None else _share(threshold), second is None
    a, b = _both_runs(first) if second is None else (_side(first), _side(second))
    pairs: dict[str, list[Pair]] = {}
    for kind, own in _METRICS.items():
        asked = [metric for metric in dict.fromkeys(metrics or own) if metric in own]
        if asked and (all if a.names_codec and b.names_codec else any)(kind in side.cases for side in (a, b)):
            pairs[kind] = [Pair(*each, asked, share or 0) for each in paired(a, b, kind, in_place)]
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
            f"Not measured again: {counted(len(same), 'case')} of {some_of(same, MOST_NAMED)}."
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


def _of_ratios(pairs: list[Pair]) -> list[str]:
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
        f"by up to {digits(100 * most)}%: {some_of((pair.codec for pair in unequal), MOST_NAMED)}.{lacking}"
    ]


def _split(text: str) -> tuple[Path, str]:
    """DIR or DIR:CODEC. Both may hold colons."""
    splits = [(text, ""), *((text[: colon.start()], text[colon.end() :]) for colon in re.finditer(":", text))]
    folder, codec = next((split for split in splits if Path(split[0]).exists()), splits[-1])
    if not Path(folder).exists():
        raise UsageError(f"there is no folder {folder}; write DIR for a run, or DIR:CODEC for a codec in it")
    return results_folder(Path(folder)), codec


def _tried(frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    tried = {kind: cases[cases["status"] != "skipped"] for kind, cases in frames.items()}
    return {kind: cases for kind, cases in tried.items() if len(cases)}


def _side(text: str) -> Side:
    folder, codec = _split(text)
    results, chosen = read_current(folder), {}
    if not (every := by_kind(results.round_trips, results.workloads)):
        raise no_cases_in([folder])
    for kind, cases in every.items():
        exact = cases[cases["setting"].str.lower() == codec.lower()]
        chosen[kind] = exact if len(exact) else selected(cases, codecs=[codec] if codec else None)
    if not (reasons := [reason for cases in chosen.values() for reason in cases["reason"]]):
        names = some_of((name for cases in every.values() for name in cases["setting"]), most=30)
        raise UsageError(f"{folder} has no codec {codec!r}. Choose from: {names}")
    if not (tried := _tried(chosen)):
        raise UsageError(f"every case of {text} was skipped: {reasons[0]}")
    return Side(text, results, tried, bool(codec))


def _both_runs(text: str) -> tuple[Side, Side]:
    """The previous run's cases are not chosen by the codec's name, which may have changed."""
    previous = read_previous(_split(text)[0])
    cases = _tried(by_kind(previous.round_trips, previous.workloads))
    return Side("the previous run", previous, cases, False), _side(text)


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


def _case_table(kind: str, first: str, second: str, pairs: list[Pair]) -> Table:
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
    notes.append("Above zero, B is better.")
    notes.append("± is the noise, as a share of the shorter time, and ~ marks a difference within it.")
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
        return f"{20 * math.log10(gain) if gain else -math.inf:+z.2f} dB"
    return f"{gain - 1:+z.1%}"


def _cell(metric: str, pair: Pair) -> Cell:
    if not (change := pair.changes[metric]):
        return Cell(marks.WITHHELD if metric == "ratio" and pair.a.get("ratio_withheld") and pair.b else "")
    text = _gain_text(metric, change.gain)
    if not change.has_verdict:
        text += " (no verdict)"
    elif metric not in ("ratio", "psnr"):
        text = f"{'' if change.is_clear else '~'}{text} ±{change.noise:.1%}"
    return Cell(text, marks=change.marks)


def _summary(pairs: list[Pair]) -> Table:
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
