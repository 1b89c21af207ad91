"""A few sentences on who leads in what, which open the terminal's output and the page."""

import math
from collections.abc import Iterator, Sequence

import pandas as pd

from compressors import Kind
from harness.report import claims, marks
from harness.report.claims import (
    METRIC_NAMES,
    METRICS,
    OVERALL,
    BdRate,
    Mean,
    completed_by_all,
    grouped,
    mean_of,
)
from harness.report.marks import MOST_NAMED, Row, counted, marks_of, some_of
from harness.report.pooling import rows
from harness.report.table import digits
from harness.sweep.report_settings import Metric

_MOST_CONTESTS = 4
_UNKNOWN_NOISE = "under three samples leave the noise unknown"


class Claims:
    """What is claimed for ours over all the cases. It is empty if no codec is ours."""

    def __init__(self, cases: pd.DataFrame) -> None:
        self.gains = claims.gains(cases) if cases["ours"].any() else {}
        self.bd_rates = claims.bd_rates(cases) if cases["ours"].any() else {}
        self.ours = list(dict.fromkeys(key[0] for key in (*self.gains, *self.bd_rates)))

    def overall_gains(self, ours: str, metric: Metric) -> dict[str, Mean]:
        """By baseline, the strongest first."""
        found = {
            key[1]: own[metric] for key, own in self.gains.items() if (key[0], key[2]) == (ours, OVERALL)
        }
        return dict(sorted((each for each in found.items() if each[1].known), key=lambda each: each[1].value))

    def overall_bd_rates(self, ours: str) -> dict[str, BdRate]:
        """By baseline, the strongest first."""
        found = {key[1]: rate for key, rate in self.bd_rates.items() if (key[0], key[2]) == (ours, OVERALL)}
        known = (each for each in found.items() if each[1].factor.known)
        return dict(sorted(known, key=lambda each: -each[1].percent))


def verdict(cases: pd.DataFrame, claimed: Claims) -> list[str]:
    if not cases["measured"].any():
        return []
    if len(claimed.ours) == 1:
        lines = list(_standing(claimed, claimed.ours[0]))
    else:
        lines = list(filter(None, (_in_brief(claimed, ours) for ours in claimed.ours[:_MOST_CONTESTS])))
    if len(claimed.ours) > _MOST_CONTESTS:
        lines.append(f"The table of gains also has {some_of(claimed.ours[_MOST_CONTESTS:])}.")
    return [*(lines or _leaders(cases)), *caveats(cases)]


def caveats(cases: pd.DataFrame) -> list[str]:
    """What qualifies every claim about these cases."""
    tried = claims.with_entrants(cases)
    done = tried[tried["measured"]]
    flagged = done.drop_duplicates(["entrant", *marks.CASE_FLAGS, *marks.RESULT_FLAGS])
    signs = [
        (case["entrant"], marks_of(case, "size", "psnr", "compress", "decompress")) for case in rows(flagged)
    ]
    notes = marks.attributed(signs) + marks.naming("Some cases failed for", tried["entrant"].drop(done.index))
    entered = claims.with_entrants(cases, gaps=True)
    notes += marks.naming("Some cases were skipped for", entered["entrant"].drop(tried.index))
    if not marks.NEVER_RANKED.isdisjoint("".join(own for _, own in signs)):
        notes.append(
            "No lead or gain rests on a bound broken that far, a missed target or a result in doubt."
        )
    unreal = done.loc[(done["origin"] != "real") | done["mirrored"], "data"]
    return [line] if (line := " ".join(notes + marks.naming("The data includes", unreal, MOST_NAMED))) else []


def _standing(claimed: Claims, ours: str) -> Iterator[str]:
    for metric in METRICS:
        if gains := claimed.overall_gains(ours, metric):
            name, gain = next(iter(gains.items()))
            ahead = sum(each.value > 1 + each.noise for each in gains.values())
            extent = (
                f"from {digits(gain.least)}× to {digits(gain.greatest)}× over {counted(gain.cases, 'case')}"
            )
            line = f"{METRIC_NAMES[metric]}: {ours} reaches {_factor(gain, metric)} that of "
            line += "the best baseline, " * (len(gains) > 1)
            line += f"{name} ({'; '.join([extent, *_asides(gain, metric)])})."
            line += f" It is ahead of {ahead} of the {len(gains)} baselines." * (len(gains) > 1)
            if unsure := [each for each, own in gains.items() if math.isnan(own.noise) and each != name]:
                line += f" Against {some_of(unsure)}, {_UNKNOWN_NOISE}."
            yield line
    if rates := claimed.overall_bd_rates(ours):
        name, rate = next(iter(rates.items()))
        extent = "; ".join([f"BD-rate over {counted(rate.factor.cases, 'field')}", *_asides(rate.factor)])
        best = "the best baseline, " * (len(rates) > 1)
        yield f"At equal PSNR: {ours} needs {_bits(rate)} than {best}{name} ({extent})."


def _in_brief(claimed: Claims, ours: str) -> str:
    parts = []
    for metric in METRICS:
        for name, gain in list(claimed.overall_gains(ours, metric).items())[:1]:
            subject = METRIC_NAMES[metric].lower()
            parts.append(
                f"{_factor(gain, metric)} the {subject} ({'; '.join([name, *_asides(gain, metric)])})"
            )
    for name, rate in list(claimed.overall_bd_rates(ours).items())[:1]:
        parts.append(f"{_bits(rate)} at equal PSNR ({'; '.join([name, *_asides(rate.factor)])})")
    return f"{ours}, against the best baseline in each: {', '.join(parts)}." * bool(parts)


def _factor(gain: Mean, metric: Metric) -> str:
    return f"{digits(gain.value)}×" + f" ±{100 * gain.noise:.1f}%" * (metric != "ratio" and gain.noise >= 0)


def _bits(rate: BdRate) -> str:
    return f"{digits(abs(rate.percent))}% {'fewer' if rate.percent < 0 else 'more'} bits"


def _asides(gain: Mean, metric: Metric = "ratio") -> list[str]:
    asides = ["within the noise"] * (metric != "ratio" and gain.within_noise)
    asides += [_UNKNOWN_NOISE] * math.isnan(gain.noise)
    return asides + ["some cases failed, are not ranked or give no result"] * (marks.PARTIAL in gain.marks)


def _leaders(cases: pd.DataFrame) -> Iterator[str]:
    """Codecs with a bound and lossless ones are two contests."""
    done = claims.at_equal_error(claims.with_entrants(cases[cases["measured"]]))
    for lossless, own in done.groupby(done["bound_name"] == Kind.LOSSLESS):
        shared = completed_by_all(own)
        rest = own[~own["data"].isin(shared["data"])]  # data sets may each have codecs of their own
        parts = [shared, *(completed_by_all(part) for _, part in rest.groupby("data", sort=False))]
        contests = [part for part in parts if len(part)]
        kind = "Lossless codecs" if lossless else "Codecs with a bound"
        if not contests:
            yield f"{kind}: no case that can be ranked was completed by all, so none leads."
        for common in contests[:_MOST_CONTESTS]:
            count = common.groupby(["data", "field", "bound_name"]).ngroups
            yield f"{kind}, by geometric means over {counted(count, 'case')} in {some_of(common['data'])}:"
            contest = rows(common)
            yield from filter(None, (_leader(contest, metric) for metric in METRICS))
        if contests:
            named = pd.concat(each["data"] for each in contests[:_MOST_CONTESTS])
            yield from marks.naming(
                "For the other data sets, see the tables:", own["data"][~own["data"].isin(named)]
            )


def _ranking(cases: Sequence[Row], metric: Metric) -> list[tuple[str, Mean]]:
    means = [(name, mean_of(own, metric)) for (name,), own in grouped(cases, "entrant").items()]
    fair = (each for each in means if each[1].known and marks.NEVER_RANKED.isdisjoint(each[1].marks))
    return sorted(fair, key=lambda each: -each[1].value)


def _leader(cases: Sequence[Row], metric: Metric) -> str:
    if not (ranking := _ranking(cases, metric)):
        return ""
    (name, best), subject, unit = ranking[0], METRIC_NAMES[metric], " GB/s" * (metric != "ratio")
    if len(ranking) == 1:
        return f"{subject}: {name}, with {digits(best.value)}{unit}, is the only one that is ranked."
    rival, second = ranking[1]
    lead, noise = best.value / second.value, math.hypot(best.noise, second.noise)
    if math.isnan(noise):
        standing = f"{name} measured {digits(best.value)}{unit} and {rival} {digits(second.value)}"
        return f"{subject}: {standing}, but {_UNKNOWN_NOISE}."
    if lead <= 1 + noise or digits(lead) == digits(1):
        within = " within the noise" * (lead < 1 + noise)
        standing = f"{name} and {rival} are level{within}, at {digits(best.value)}{unit}"
    else:
        standing = f"{name} leads with {digits(best.value)}{unit}, {digits(lead)}× that of {rival}"
    local = ((data, _ranking(own, metric)[0][0]) for (data,), own in grouped(cases, "data").items())
    others = some_of(f"{leader} on {data}" for data, leader in local if leader != name)
    return f"{subject}: {standing}." + f" The highest is {others}." * bool(others)
