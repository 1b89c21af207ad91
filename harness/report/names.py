"""What data sets, codecs, bounds and devices are called in a report, and the order that they come in."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pandas as pd

from compressors import Kind
from harness.report.style import Style
from harness.sweep.values import matches

CASE = ["data", "field", "setting", "on", "at"]


def with_names(frame: pd.DataFrame, style: Style) -> pd.DataFrame:
    """Adds these columns, and sorts by the style's order.

    data     the data set, with its origin unless that is real
    family   the codec, which has one colour and marker: its label, and the options that are not numbers
    numbers  its numeric options, as JSON
    setting  the family, and those of them that vary
    look     the family's position among the colours and markers
    at, on   the bound and the device
    """
    frame = frame.reset_index(drop=True)
    models = _relabelled(frame["device_name"].fillna(""), style)
    several_models = frame.groupby("device")["device_name"].transform("nunique") > 1
    families, numbers = _families(frame, _relabelled(frame["label"], style))
    named = frame.assign(
        data=_data_names(frame, style),
        family=families,
        numbers=numbers,
        setting=setting_names(families, numbers),
        at=list(map(_bound_name, frame["bound_mode"], frame["bound"], frame["kind"])),
        model=models,
        on=models.where(several_models, frame["device"].fillna("").astype(str).str.upper()),
    )
    ranks = pd.DataFrame(
        {
            "data": _ranks(named, ["data", "dataset"], style),
            "idle": ~named["status"].ne("skipped").groupby(named["family"]).transform("any"),
            "family": _ranks(named, ["family", "label", "codec"], style),
        }
    )
    in_order = named.loc[ranks.sort_values(["idle", "family"], kind="stable").index, "family"].unique()
    looks = {family: style.look(family).position for family in in_order}
    named["look"] = named["family"].map(looks)
    return named.loc[ranks.sort_values(["data", "family"], kind="stable").index].reset_index(drop=True)


def setting_names(families: Iterable[str], numbers: Iterable[str], leave_out: str = "") -> list[str]:
    keys = list(zip(families, numbers, strict=True))
    traits = {
        key: {name: value for name, value in json.loads(key[1]).items() if name != leave_out}
        for key in set(keys)
    }
    names = _told_apart(traits)
    return [names[key] for key in keys]


def option_text(name: str, value: Any) -> str:
    if isinstance(value, int) and name.endswith(("size", "bytes")):
        for unit, factor in (("MiB", 2**20), ("KiB", 2**10)):
            if value and value % factor == 0:
                return f"{value // factor}{unit}"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _relabelled(names: "pd.Series[str]", style: Style) -> "pd.Series[str]":
    """Two things never come to share a name, since their figures would then be pooled."""
    new = {name: style.label(name) for name in names.unique()}
    taken = pd.Series(list(new.values())).value_counts()
    return names.map(
        {old: name if taken[name] == 1 or old == name else f"{name} ({old})" for old, name in new.items()}
    )


def _data_names(frame: pd.DataFrame, style: Style) -> list[str]:
    layouts = frame["shape"].astype(str) + " " + frame["dtype"]
    field = [frame[name] for name in ("dataset", "origin", "mirrored", "field")]
    clashing = (layouts.groupby(field).transform("nunique") > 1).groupby(field[:3]).transform("any")

    def name(dataset: str, origin: str, mirrored: bool, layout: str) -> str:
        marks = dict.fromkeys(filter(None, [origin * (origin != "real"), "mirrored" * mirrored, layout]))
        return f"{dataset} ({', '.join(marks)})" if marks else dataset

    datasets = _relabelled(frame["dataset"], style)
    return list(map(name, datasets, frame["origin"], frame["mirrored"], layouts.where(clashing, "")))


def _bound_name(mode: str | None, value: float | None, kind: str | None) -> str:
    if value is None or math.isnan(value):
        return str(kind) if pd.notna(kind) else "no bound"
    if mode == "psnr":
        return f"PSNR {value:.12g} dB"
    mantissa, exponent = f"{value:.11e}".split("e")
    return f"{mode} {float(mantissa):.12g}e{int(exponent)}" if value < 1 else f"{mode} {value:.12g}"


def _families(frame: pd.DataFrame, labels: "pd.Series[str]") -> tuple[list[str], list[str]]:
    # Versions are told apart only where they meet, so that runs on other days and GPUs line up.
    meeting = (
        frame["codec_version"].groupby([labels, frame["dataset"], frame["device_name"]]).transform("nunique")
    )
    versions = frame["codec_version"].where((meeting > 1).groupby(labels).transform("any")).fillna("")
    two_kinds = frame["kind"].groupby(labels).transform("nunique") > 1
    labels = labels.mask(two_kinds & (frame["kind"] == Kind.FIXED_RATE), labels + f" {Kind.FIXED_RATE}")
    keys = list(zip(labels, frame["codec"], versions, frame["options"], strict=True))
    words, numbers = {}, {}
    for key in set(keys):
        options = _spread(json.loads(key[3]))
        numeric = {name: value for name, value in options.items() if type(value) in (int, float)}
        numbers[key] = json.dumps(numeric)
        words[key] = {"codec": key[1], **({"version": key[2]} if key[2] else {})}
        words[key] |= {name: value for name, value in options.items() if name not in numeric}
    names = _told_apart(words)
    return [names[key] for key in keys], [numbers[key] for key in keys]


def _spread(options: dict[str, Any]) -> dict[str, Any]:
    """Those that are set. An option that is a mapping counts as its entries."""
    flat = {}
    for option, value in options.items():
        for name, each in value.items() if isinstance(value, dict) else [(option, value)]:
            if each is not None:
                flat[f"{option}.{name}" if name != option and (name in options or name in flat) else name] = (
                    each
                )
    return flat


def _told_apart(traits: dict[Any, dict[str, Any]]) -> dict[Any, str]:
    """Each key's first part, followed by the traits that differ among the keys that share it."""
    seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    names = {name for own in traits.values() for name in own}
    for key, own in traits.items():
        for name in names:
            seen[key[0], name].add(str(own.get(name)))
    return {
        key: " ".join(
            [
                key[0],
                *(
                    f"{name}={option_text(name, value)}"
                    for name, value in own.items()
                    if len(seen[key[0], name]) > 1
                ),
            ]
        )
        for key, own in traits.items()
    }


def _ranks(frame: pd.DataFrame, columns: list[str], style: Style) -> "pd.Series[int]":
    """For the first column's values: those in the style's order, then the rest as they first appear."""

    def place(names: tuple[str, ...]) -> int:
        words = enumerate(style.order)
        found = (at for at, word in words if any(matches(name, [word, style.label(word)]) for name in names))
        return next(found, len(style.order))

    distinct = sorted(frame[columns].drop_duplicates(columns[0]).itertuples(index=False), key=place)
    return frame[columns[0]].map({names[0]: rank for rank, names in enumerate(distinct)})
