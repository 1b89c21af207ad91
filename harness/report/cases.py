"""The frame that tables, figures and advice start from: one named and judged row per case."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from compressors import Kind
from harness.errors import UsageError
from harness.report import marks
from harness.report.style import Style
from harness.results.folder import RECORDS_FILE, read_records
from harness.results.frame import DIRECTIONS, to_frame
from harness.results.record import TOLERATED_EXCESS, Record
from harness.results.slices import saved_slices
from harness.sweep.values import Bounds, matches

# The columns of flags, and the mark of each. The first kind qualify every figure of a case.
CASE_FLAGS = {
    "broken": marks.BROKEN,
    "far_broken": marks.FAR_BROKEN,
    "missed": marks.MISSED,
    "unverified": marks.UNVERIFIED,
}
RESULT_FLAGS = ["tightened", "flattered", "self_reported", *(f"{each}_noisy" for each in DIRECTIONS)]

_log = logging.getLogger(__name__)


def load_results(*folders: str | PathLike[str], style: Style | None = None) -> pd.DataFrame:
    """The cases of one run or several. Any selection of its rows keeps each codec's name and look."""
    paths = [results_folder(Path(folder)) for folder in folders]
    records = [record for path in paths for record in read_records(path)]
    if not records:
        raise no_cases_in(paths)
    return cases_of(records, paths, style or Style())


def no_cases_in(folders: Sequence[Path]) -> UsageError:
    return UsageError(f"{', '.join(map(str, folders))} holds no cases; has its run begun?")


def results_folder(path: Path) -> Path:
    """Also for the path of a results file in it."""
    folder = path.parent if path.name in (RECORDS_FILE, "results.csv") else path
    if not (folder / RECORDS_FILE).is_file():
        raise UsageError(
            f"{path} is not a results folder: it has no {RECORDS_FILE}. Name one that `gpress run` wrote"
        )
    return folder


def cases_of(records: list[Record], folders: Sequence[Path], style: Style) -> pd.DataFrame:
    frame = to_frame(records)
    return prepared(frame.assign(slices=frame["case_id"].map(saved_slices(folders))), style)


def prepared(frame: pd.DataFrame, style: Style) -> pd.DataFrame:
    """From a results.csv. A frame from `load_results` is named again only for a new order or labels."""
    naming = repr((style.order, dict(style.labels)))
    if frame.empty or (
        "naming" in frame and (not (style.order or style.labels) or (frame["naming"] == naming).all())
    ):
        return frame
    numbers = ["bound", "abs_bound", "effective_bound", "value_range", "compressed_bytes", "excess", "ssim"]
    numbers += ["max_error", "nrmse", "psnr", "copy_gb_s", "histogram_limit", "other_processes"]
    numbers += [str(name) for name in frame if str(name).endswith(("_seconds", "_spread", "_samples"))]
    words = dict.fromkeys(["dataset", "field", "label"], str)
    perhaps_empty = dict.fromkeys(["codec_version", "device", "device_name"], object)
    cases = _judged(with_names(frame.astype(dict.fromkeys(numbers, float) | words | perhaps_empty), style))
    repeated = cases.sort_values("measured", kind="stable").duplicated(CASE, keep="last").sort_index()
    if count := int((repeated & cases["measured"]).sum()):
        _log.info(
            "%d cases were measured more than once on one model of device; the last named is used", count
        )
    return cases[~repeated].assign(naming=naming)


def _judged(cases: pd.DataFrame) -> pd.DataFrame:
    violated, tolerated = cases["status"] == "violated", cases["excess"].between(1, TOLERATED_EXCESS, "right")
    shared = cases["other_processes"] > 0
    return cases.assign(
        measured=cases["status"].isin(["ok", "violated"]),
        broken=violated & tolerated,
        far_broken=violated & ~tolerated,
        missed=cases["match_met"].eq(False),
        unverified=cases["verified"].eq(False),
        tightened=cases["effective_bound"] < cases["abs_bound"],
        flattered=(cases["kind"] == Kind.LOSSLESS) & cases["mirrored"],
        self_reported=cases["timed_by"] == "self-reported",
        **{f"{each}_noisy": cases[f"{each}_noisy"].eq(True) | shared for each in DIRECTIONS},
    )


def selected(
    cases: pd.DataFrame,
    datasets: Sequence[str] | None = None,
    fields: Sequence[str] | None = None,
    codecs: Sequence[str] | None = None,
    bounds: Bounds | None = None,
) -> pd.DataFrame:
    """Codecs that take no bound are kept whatever `bounds` is."""
    wanted = [
        (datasets, ["dataset", "data"]),
        (fields, ["field"]),
        (codecs, ["codec", "label", "family", "setting"]),
    ]
    for words, columns in wanted:
        if words:
            names = {name for column in columns for name in cases[column].unique() if matches(name, words)}
            cases = cases[cases[columns].isin(names).any(axis=1)]
    if bounds:
        asked = set(bounds.expand())
        chosen = [each in asked for each in zip(cases["bound_mode"], cases["bound"], strict=True)]
        cases = cases[cases["bound"].isna() | pd.Series(chosen, cases.index, bool)]
    return cases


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
    looks = {family: style.of_codec(family).position for family in in_order}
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
