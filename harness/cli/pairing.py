"""Finds the cases that two runs, or two codecs, have in common."""

import re
from pathlib import Path

import pandas as pd

from harness.errors import UsageError
from harness.report.cases import load_results, selected
from harness.report.pooling import Row, rows, some_of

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
