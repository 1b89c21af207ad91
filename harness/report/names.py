"""What codecs, data sets and bounds are called in a report, and their order and colours."""

import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from compressors import Kind
from harness.report.marks import CRITERIA
from harness.report.style import Style, palette
from harness.sweep.values import folded, matches

# The columns that hold a name by which a user may call a codec.
CODEC_NAMES = ["codec", "label", "family", "setting", "plain_setting"]
# The options that records of release 0.1 lack, at the values that give its behaviour.
_LATER_OPTIONS: dict[str, dict[str, Any]] = {
    "command": {"decompress_needs_input": False},
    "cuszi": {"keep_sign": False, "threads": 1},
    "cuszp": {"threads": 1},
    "lz4": {"shuffle": False},
    "zstd": {"shuffle": False, "threads": 1},
    **{f"nvcomp-{each}": {"backend": "cuda"} for each in ("deflate", "gzip", "lz4", "snappy")},
}


def called(cases: pd.DataFrame, columns: Sequence[str], words: Sequence[str]) -> "pd.Series[bool]":
    """Whether a name in any of these columns is one of the words, or fits it as a pattern."""
    names = {name for column in columns for name in cases[column].unique() if matches(name, words)}
    return cases[list(columns)].isin(names).any(axis=1)


def with_names(frame: pd.DataFrame, style: Style) -> pd.DataFrame:
    """Adds these columns, and sorts by the style's order.

    data         the data set, with its origin unless that is real, and any shape of chunk
    uncut        the same without that shape
    family       the codec, which has one colour and marker: its label, and the options that are not numbers
    numbers      its numeric options, as JSON
    setting      the family, and those of them that vary; `plain_setting` is that before a variant is renamed
    ours         whether it is among the style's
    colour       the family's
    style_index  the family's position among the colours and markers
    variant      the setting's position among its family's dashes and fills
    bound_name   the bound, or the kind of codec if it takes none
    ran_on       CPU or GPU, or the model if there are several
    beside_gpus  whether it ran on a CPU while some case ran on a GPU
    """
    frame = frame.reset_index(drop=True).copy()  # in few blocks again, or pandas warns as columns are added
    models = _relabelled(frame["device_name"].fillna(""), style)
    several_models = frame.groupby("device")["device_name"].transform("nunique") > 1
    # `Zstd` means that label, and not all that the codec zstd is called.
    by_name = frame[~frame["codec"].map(folded).isin(frame["label"].map(folded))]
    labels = _relabelled(frame["label"], style, other=dict(by_name[["label", "codec"]].to_numpy()))
    plain, numbers = _families(frame, labels)
    families = _relabelled(pd.Series(plain), style, keep=set(labels))
    named = frame.assign(
        data=_data_names(frame, style, frame["chunks"]),
        uncut=_data_names(frame, style, [""] * len(frame)),
        family=families,
        numbers=numbers,
        setting=_relabelled(pd.Series(setting_names(families, numbers)), style, keep=set(families)),
        plain_setting=setting_names(plain, numbers),
        bound_name=_bound_names(frame),
        model=models,
        beside_gpus=frame["device"].eq("cpu") & bool(frame["device"].eq("gpu").any()),
        ran_on=models.where(several_models, frame["device"].fillna("").astype(str).str.upper()),
    )
    named["ours"] = called(named, CODEC_NAMES, style.ours)
    our_family = named.groupby("family")["ours"].transform("any")
    ranks = pd.DataFrame(
        {
            "data": _ranks(named, ["data", "dataset"], style),
            "idle": ~named["status"].ne("skipped").groupby(named["family"]).transform("any"),
            "family": _ranks(named, ["family", "label", "codec", "setting"], style, first=our_family),
        }
    )
    in_order = named.loc[ranks.sort_values(["idle", "family"], kind="stable").index, "family"].unique()
    named["style_index"] = named["family"].map({each: style.of_codec(each).position for each in in_order})
    colours = palette(dict(zip(named["style_index"], our_family, strict=True)))
    named["colour"] = named["style_index"].map(colours)
    named["variant"] = variants(named, named["setting"] + named["device"].eq("cpu").astype(str))
    return named.loc[ranks.sort_values(["data", "family"], kind="stable").index].reset_index(drop=True)


def variants(cases: pd.DataFrame, names: "pd.Series[str]") -> "pd.Series[int]":
    """Numbers the names within each family. Ours come first, and so get the full colour."""
    in_order = names[cases["ours"].sort_values(ascending=False, kind="stable").index]
    numbers = in_order.groupby(cases["family"]).transform(lambda own: pd.factorize(own)[0])
    return numbers.reindex(cases.index).astype(int)


def setting_names(families: Iterable[str], numbers: Iterable[str], leave_out: str = "") -> list[str]:
    keys = list(zip(families, numbers, strict=True))
    traits = {
        key: {name: value for name, value in json.loads(key[1]).items() if name != leave_out}
        for key in set(keys)
    }
    names = told_apart(traits)
    return [names[key] for key in keys]


def option_text(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int) and name.endswith(("size", "bytes")):
        for unit, factor in (("MiB", 2**20), ("KiB", 2**10)):
            if value and value % factor == 0:
                return f"{value // factor}{unit}"
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _relabelled(
    names: "pd.Series[str]", style: Style, keep: Collection[str] = (), other: Mapping[str, str] | None = None
) -> "pd.Series[str]":
    """Two things never come to share a name, since their results would then be pooled.

    `other` has a second name by which each may be given its label.
    """
    new = {
        name: name if name in keep else style.label(name, (other or {}).get(name, name))
        for name in names.unique()
    }
    taken = pd.Series(list(new.values())).value_counts()
    return names.map(
        {old: name if taken[name] == 1 or old == name else f"{name} ({old})" for old, name in new.items()}
    )


def _data_names(frame: pd.DataFrame, style: Style, chunks: Iterable[str]) -> list[str]:
    """Each shape of chunk makes a data set of its own, so codecs are only ever compared at one shape."""
    layouts = frame["shape"].astype(str) + " " + frame["dtype"]
    field = [frame[name] for name in ("dataset", "origin", "mirrored", "field")]
    clashing = (layouts.groupby(field).transform("nunique") > 1).groupby(field[:3]).transform("any")

    def name(dataset: str, origin: str, mirrored: bool, layout: str, shape: str) -> str:
        words = origin * (origin != "real"), "mirrored" * mirrored, layout, shape and f"chunks of {shape}"
        marks = dict.fromkeys(filter(None, words))
        return f"{dataset} ({', '.join(marks)})" if marks else dataset

    datasets = _relabelled(frame["dataset"], style)
    return list(map(name, datasets, frame["origin"], frame["mirrored"], layouts.where(clashing, ""), chunks))


def _bound_names(frame: pd.DataFrame) -> list[str]:
    """A bound from a range, such as 3.16227766e-2, is cut to three digits unless that makes two alike."""
    columns = frame["bound_mode"], frame["bound"], frame["kind"]
    exact = list(map(bound_name, *columns))
    rounded = (float(f"{value:.3g}") if float(f"{value:.8g}") != value else value for value in columns[1])
    short = list(map(bound_name, columns[0], rounded, columns[2]))
    names = short if len(set(short)) == len(set(exact)) else exact
    if len(set(frame["criteria"]) - {""}) > 1:
        return [criteria or name for criteria, name in zip(frame["criteria"], names, strict=True)]
    return names


def bound_name(mode: str | None, value: float | None, kind: str | None) -> str:
    if value is None or math.isnan(value):
        return str(kind) if pd.notna(kind) else "no bound"
    if mode == "require":
        return CRITERIA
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
        stored = json.loads(key[3])
        options = set_options(dict(sorted((_LATER_OPTIONS.get(key[1], {}) | stored).items())))
        numeric = {name: value for name, value in options.items() if type(value) in (int, float)}
        numbers[key] = json.dumps(numeric)
        words[key] = {"codec": key[1], **({"version": key[2]} if key[2] else {})}
        words[key] |= {name: value for name, value in options.items() if name not in numeric}
    names = told_apart(words)
    return [names[key] for key in keys], [numbers[key] for key in keys]


def set_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that are set. An option that is a mapping, or a list of them, counts as their entries."""
    flat = {}
    for option, value in options.items():
        parts = {option: value if isinstance(value, dict) else {option: value}}
        if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
            parts = {f"{option}[{position}]": each for position, each in enumerate(value)}
        for place, part in parts.items():
            for name, each in part.items():
                if each is not None:
                    clashes = name != option and (name in options or name in flat)
                    flat[f"{place}.{name}" if clashes else name] = each
    return flat


def told_apart(traits: dict[Any, dict[str, Any]]) -> dict[Any, str]:
    """Each key's first part, followed by the traits that differ among the keys that share it."""
    seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    names = {name for own in traits.values() for name in own}
    for key, own in traits.items():
        for name in names:
            seen[key[0], name].add(str(own.get(name)))
    told = {}
    for key, own in traits.items():
        differing = (name for name in own if len(seen[key[0], name]) > 1)
        told[key] = " ".join([key[0], *(f"{name}={option_text(name, own[name])}" for name in differing)])
    return told


def _ranks(
    frame: pd.DataFrame, columns: list[str], style: Style, first: "pd.Series[bool] | None" = None
) -> "pd.Series[int]":
    """For the first column's values: those in the style's order, then `first`, then the rest."""

    def place(names: tuple[str, ...]) -> int:
        words = enumerate(style.order)
        found = (at for at, word in words if any(matches(name, [word, style.label(word)]) for name in names))
        return next(found, len(style.order))

    ahead = frame if first is None else pd.concat([frame.loc[first, columns], frame[columns]])
    distinct = sorted(ahead[columns].drop_duplicates(columns[0]).itertuples(index=False), key=place)
    return frame[columns[0]].map({names[0]: rank for rank, names in enumerate(distinct)})
