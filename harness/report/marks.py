"""The signs and notes that qualify a result, the same in every table and figure."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import pandas as pd

from harness.results.frame import ALL_DIRECTIONS
from harness.results.record import TOLERATED_EXCESS

Row: TypeAlias = Mapping[Any, Any]

BROKEN, FAR_BROKEN, NOISY, INCOMPLETE = "!", "✗", "?", "†"
MISSED, TIGHTENED, SELF_REPORTED, UNVERIFIED = "≠", "‡", "§", "¶"
TIME_DOUBT, RANGE_DOUBT, UNPACKED, PARTIAL = "⊘", "◊", "°", "⊂"
WRAPPED = "⊕"
NEVER_RANKED = {FAR_BROKEN, MISSED, TIME_DOUBT, RANGE_DOUBT}

_MEANINGS = {
    BROKEN: f"Bound broken, by at most {TOLERATED_EXCESS - 1:.0%}.",
    FAR_BROKEN: f"Bound broken by more than {TOLERATED_EXCESS - 1:.0%}, or data lost; never ranked.",
    TIME_DOUBT: "The time cannot be trusted; never ranked.",
    RANGE_DOUBT: "It depends on a range that a fill value seems to have set; never ranked.",
    NOISY: "Noisy: spread over 5%, under three samples, or a shared GPU.",
    INCOMPLETE: "The codec did not complete every field.",
    MISSED: "The codec could not be brought to this target or these criteria; not ranked.",
    TIGHTENED: "The codec worked to a tighter bound than it was given.",
    SELF_REPORTED: "Time reported by the codec itself.",
    UNVERIFIED: "Unverified: the codec gave no stream or no output to measure.",
    UNPACKED: "Unpacked or widened data: it is counted in a wider type than its file stores.",
    WRAPPED: "Through the logarithmic wrapper, whose bytes and time are included.",
    PARTIAL: "Over only some of the cases: the others failed, are never ranked or give no result.",
}

# A picture has no signs, so its caption names the codecs.
_SENTENCES = {
    BROKEN: f"The bound is broken, by at most {TOLERATED_EXCESS - 1:.0%}, by {{}}.",
    FAR_BROKEN: f"The bound is broken by more than {TOLERATED_EXCESS - 1:.0%}, or data is lost, by {{}}.",
    TIME_DOUBT: "Times that cannot be trusted: {}.",
    RANGE_DOUBT: "Results that depend on a range that a fill value seems to have set: {}.",
    NOISY: "Noisy times (spread over 5%, under three samples, or a shared GPU): {}.",
    INCOMPLETE: "Not every field was completed by {}.",
    MISSED: "A target was missed by {}.",
    TIGHTENED: "A tighter bound than the one given was used by {}.",
    SELF_REPORTED: "Times are self-reported by {}.",
    UNVERIFIED: "Unverified, with no stream or no output to measure: {}.",
    UNPACKED: "Data is counted in a wider type than its file stores for {}.",
    WRAPPED: "The logarithmic wrapper, whose bytes and time are included, is used by {}.",
}
_ORIGINS = {
    "generated": "Generated data was made by gpress. Its ratios are not those of the data it resembles.",
    "mirrored": "Mirrored data was grown by reflection. That favours lossless codecs, not predictive ones.",
    "unverified": "Unverified data has the name and size of an SDRBench file, but not its checksum.",
    "unpacked": "Unpacked or widened data counts as larger than it is. See the ratio against stored bytes.",
}

MOST_NAMED = 12  # in a note that accounts for what is shown or left out
CRITERIA = "criteria"
WITHHELD = "withheld"
WITHHELD_NOTE = "A lossless ratio on mirrored data is withheld, because the repeated bytes inflate it."

# Boolean columns of the cases, and the sign of each. These mark every result of a case.
CASE_FLAGS = {
    "broken": BROKEN,
    "far_broken": FAR_BROKEN,
    "missed": MISSED,
    "unverified": UNVERIFIED,
    "bound_doubted": RANGE_DOUBT,
}
# These mark one kind of result. `time` is that of a workload.
_FLAGS_ABOUT = {
    "size": {"tightened": TIGHTENED, "unpacked": UNPACKED, "wrapped": WRAPPED},
    "psnr": {"range_doubted": RANGE_DOUBT},
    "time": {"time_noisy": NOISY, "time_doubted": TIME_DOUBT},
} | {
    each: {
        f"{each}_noisy": NOISY,
        "time_doubted": TIME_DOUBT,
        "self_reported": SELF_REPORTED,
        "unpacked": UNPACKED,
        "wrapped": WRAPPED,
    }
    for each in ALL_DIRECTIONS
}
RESULT_FLAGS = list({flag: None for about in _FLAGS_ABOUT if about != "time" for flag in _FLAGS_ABOUT[about]})


def marks_of(row: Row, *about: str) -> str:
    """For a result of a case or pool that is about `size`, `psnr`, `compress`, `decompress` or `time`."""
    flags = [CASE_FLAGS, {"incomplete": INCOMPLETE}, *(_FLAGS_ABOUT[each] for each in about)]
    return merged(sign for own in flags for flag, sign in own.items() if row.get(flag))


def merged(marks: Iterable[str]) -> str:
    """Each sign once, in a fixed order."""
    present = set("".join(marks))
    return "".join(sign for sign in _MEANINGS if sign in present)


def explained(marks: Iterable[str]) -> list[str]:
    return [f"{sign} {_MEANINGS[sign]}" for sign in merged(marks)]


def attributed(marks: Iterable[tuple[str, str]]) -> list[str]:
    """From pairs of a codec and its marks, a sentence for each sign that names every codec that has it."""
    pairs = list(marks)
    return [
        _SENTENCES[sign].format(", ".join(dict.fromkeys(name for name, own in pairs if sign in own)))
        for sign in merged(own for _, own in pairs)
    ]


def is_ranked(row: Row, *about: str) -> bool:
    return NEVER_RANKED.isdisjoint(marks_of(row, *about))


def origin_notes(cases: pd.DataFrame) -> list[str]:
    present = set(cases["origin"]) | {flag for flag in ("mirrored", "unpacked") if cases[flag].any()}
    return [note for origin, note in _ORIGINS.items() if origin in present]


def criteria_notes(cases: pd.DataFrame) -> list[str]:
    """What the bound called `criteria` stands for."""
    texts = cases.loc[cases["bound_name"] == CRITERIA, "criteria"].unique()
    return [
        f"The criteria are {text}. Each codec is at its loosest setting that meets them." for text in texts
    ]


def field_name(case: Row) -> str:
    """With its data set's. A file of one array gives both the same name."""
    return str(case["data"] if case["field"] == case["dataset"] else f"{case['data']} {case['field']}")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def some_of(names: Iterable[str], most: int = 4) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most} more" if len(distinct) > most else "")


def naming(opening: str, names: Iterable[str], most: int = 4) -> list[str]:
    """A sentence that ends in the names, or none if there are none."""
    listed = some_of(names, most)
    return [f"{opening} {listed}."] if listed else []


def omitted(every: pd.DataFrame, shown: pd.DataFrame) -> list[str]:
    """What `shown` lacks of `every`: whole data sets, whole codecs, or a codec on one data set."""
    with_gpus = bool(every["device"].eq("gpu").any())

    def pairs(frame: pd.DataFrame) -> dict[tuple[str, str], None]:
        codecs = frame["setting"].mask(frame["device"].eq("cpu") & with_gpus, frame["setting"] + " (CPU)")
        return dict.fromkeys(zip(frame["data"], codecs, strict=True))

    present = pairs(shown)
    datasets, codecs = ({pair[part] for pair in present} for part in (0, 1))
    return [
        data if data not in datasets else codec if codec not in codecs else f"{codec} on {data}"
        for data, codec in pairs(every)
        if (data, codec) not in present
    ]
