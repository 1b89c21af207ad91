"""Combines a data set's fields. Only those count that all the compared codecs completed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from harness.measure.costs import TRANSFERS
from harness.report.marks import CASE_FLAGS, RESULT_FLAGS, some_of
from harness.results.frame import ALL_DIRECTIONS
from harness.sweep.values import WHOLE

POOL = ["data", "setting", "ran_on", "bound_name"]
_SECONDS = ["floor_seconds", *(f"{each}_seconds" for each in ALL_DIRECTIONS), *TRANSFERS]


def pooled(cases: pd.DataFrame, within: Sequence[str] = ("data", "bound_name")) -> pd.DataFrame:
    """One row per data set, setting, device and bound. Those that agree in `within` are compared.

    A codec that completed no field at all takes no part. If the rest have no field in common, each
    keeps its own and none is ranked.
    """
    cases = cases.assign(all_fields=cases.groupby(["data", "bound_name"])["field"].transform("nunique"))
    done = cases[cases["measured"]]
    pools = done.groupby(POOL, sort=False)
    done = done.assign(
        incomplete=pools["field"].transform("size") < done["all_fields"],
        **{flag: pools[flag].transform("any") for flag in CASE_FLAGS},
    )
    common = in_common(done, within) & done.get("in_common", True)
    comparable = common.groupby([done[name] for name in within]).transform("any")
    return _summed(done.assign(comparable=comparable)[common | ~comparable])


def pooled_by_field(cases: pd.DataFrame) -> pd.DataFrame:
    """As `pooled`, with each `field` kept apart."""
    places = cases.groupby(["data", "field"], sort=False).ngroup()
    pools = pooled(cases.assign(data=places))
    names = cases.groupby(places)[["data", "field"]].first()
    return pools.assign(data=pools["data"].map(names["data"]), field=pools["data"].map(names["field"]))


def of_several_chunk_shapes(cases: pd.DataFrame) -> pd.DataFrame:
    """The cases of the data sets that were cut in several ways, one of which may be not at all.

    A shape fits only fields with as many axes, so a data set that mixes them becomes one for each number.
    """
    axes = cases["shape"].str.count("x") + 1
    mixed = axes.where(cases["measured"]).groupby(cases["uncut"]).transform("nunique") > 1
    fits = (cases["chunks"] == "") | (cases["chunks"].str.count("x") + 1 == axes)
    suffix = axes.map(" ({:.0f}D fields)".format).where(mixed, "")
    cases = cases.assign(data=cases["data"] + suffix, uncut=cases["uncut"] + suffix)[fits | ~mixed]
    shapes = cases["chunks"].where(cases["measured"]).groupby(cases["uncut"]).transform("nunique")
    return cases[shapes > 1]


def pooled_by_chunk_shape(cases: pd.DataFrame) -> pd.DataFrame:
    """Over the fields that all codecs completed at all shapes. `data` no longer names the shape, and `chunks`
    does. From the smallest chunks to the whole field."""
    pools = pooled(cases, ["uncut", "bound_name"])
    values = pools["chunks"].map(lambda text: math.prod(map(int, text.split("x"))) if text else math.inf)
    pools = pools.assign(data=pools["uncut"], chunks=pools["chunks"].replace("", WHOLE), chunk_values=values)
    return pools.sort_values(["chunk_values", "chunks"], kind="stable")


def in_common(cases: pd.DataFrame, within: Sequence[str]) -> "pd.Series[bool]":
    """For each measured case, whether all the compared codecs completed its field.

    A figure's pages carry this as a column, so that they all pool the same fields.
    """
    done = cases[cases["measured"]]
    rivals = done.groupby(POOL).ngroup().groupby([done[name] for name in within]).transform("nunique")
    common = done.groupby([*within, "field"])["field"].transform("size") == rivals
    return common.reindex(cases.index, fill_value=False)


def _summed(cases: pd.DataFrame) -> pd.DataFrame:
    varies = cases["value_range"] != 0
    with np.errstate(over="ignore"):
        squares = cases["nrmse"].where(varies, 0) ** 2 * cases["original_bytes"]
    terms = cases.assign(
        squares=squares,
        varying_bytes=cases["original_bytes"] * varies,
        stored_bytes=cases["stored_ratio"] * cases["compressed_bytes"],
        values=8 * cases["compressed_bytes"] / cases["bit_rate"],
        **{f"{each}_spread": cases[f"{each}_spread"] * cases[f"{each}_seconds"] for each in ALL_DIRECTIONS},
    )
    groups = terms.groupby(POOL, sort=False)
    summed = ["original_bytes", "compressed_bytes", "values", "squares", "varying_bytes", *_SECONDS]
    summed += ["stored_bytes", *(f"{each}_spread" for each in ALL_DIRECTIONS)]
    count = groups.size()
    sums = groups[summed].sum().where(groups[summed].count().eq(count, axis=0))  # unknown if any term is
    kept = ["dataset", "family", "numbers", "style_index", "variant", "device", "kind", "bound_mode", "bound"]
    kept += ["all_fields", "comparable", "ours", "colour", "origin", "mirrored", "uncut", "chunks"]
    kept += [name for name in ("series", "on_page") if name in cases]
    flags = groups[[*CASE_FLAGS, *RESULT_FLAGS, "ratio_withheld", "incomplete"]].any()
    ratios = groups["ratio"].agg(["min", "max", "mean"]).add_prefix("ratio_")
    pools = pd.concat([groups[kept].first(), flags, sums, ratios], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        psnr = -10 * np.log10(pools["squares"] / pools["varying_bytes"])
    return pools.assign(
        fields=count,
        ratio=pools["original_bytes"] / pools["compressed_bytes"],
        stored_ratio=pools["stored_bytes"] / pools["compressed_bytes"],
        bit_rate=8 * pools["compressed_bytes"] / pools["values"],
        psnr=psnr,
        quality=_quality(cases) if "has_quality" in cases else np.nan,
        **{
            f"{each}_gb_s": pools["original_bytes"] / pools[f"{each}_seconds"] / 1e9
            for each in ALL_DIRECTIONS
        },
        **{f"{each}_spread": pools[f"{each}_spread"] / pools[f"{each}_seconds"] for each in ALL_DIRECTIONS},
    ).reset_index()


def _quality(cases: pd.DataFrame) -> "pd.Series[float]":
    """Of the worst field, or the mean. It is unknown if a field lacks it that has it with another codec."""
    by_merit = "quality_merit" in cases
    groups = (cases.sort_values("quality_merit") if by_merit else cases).groupby(POOL, sort=False)
    values = groups["quality"].first() if by_merit else groups["quality"].mean()
    return values.where(groups["quality"].count() == groups["has_quality"].sum())


def pooling_notes(pools: pd.DataFrame, opening: str = "Pooled over") -> list[str]:
    """Says which fields count."""
    if not (pools["all_fields"] > 1).any():
        return []
    notes = [f"{opening} the fields that all the compared codecs completed."]
    short = pools[pools["comparable"] & (pools["fields"] < pools["all_fields"])]
    if len(short):
        counts = []
        for (data, some, every), own in short.groupby(["data", "fields", "all_fields"], sort=False):
            everywhere = (
                own["bound_name"].nunique() == pools.loc[pools["data"] == data, "bound_name"].nunique()
            )
            counts.append(
                f"{some} of {every} in {data}" + f" at {some_of(own['bound_name'])}" * (not everywhere)
            )
        notes.append(f"Those are {some_of(counts)}.")
    if apart := list(pools.loc[~pools["comparable"], "data"].unique()):
        notes.append(f"In {some_of(apart)} there are none, so each codec has its own and none is ranked.")
    return notes


def rows(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """Several times as fast as `to_dict`, for few rows or many."""
    names, values = frame.columns.tolist(), frame.to_numpy(object).tolist()
    return [dict(zip(names, row, strict=True)) for row in values]


def bounds_in(frame: pd.DataFrame) -> list[str]:
    """By mode, and from loose to tight; then the kinds of codec that take none."""
    distinct = frame.drop_duplicates("bound_name")
    modes = (
        distinct["bound_mode"]
        .map({"rel": 0, "abs": 1, "pw_rel": 2, "psnr": 3, "ratio": 4, "require": 5})
        .astype(float)
    )
    tightness = distinct["bound"].where(distinct["bound_mode"] == "psnr", -distinct["bound"])
    return list(
        distinct.assign(mode=modes, tightness=tightness).sort_values(["mode", "tightness"])["bound_name"]
    )


def codec_seconds(pools: pd.DataFrame, from_host: bool = False) -> "pd.Series[float]":
    """To move data over a link, all but the sending. It is unknown if a time is in doubt.

    `from_host` adds a GPU's copies from and to host memory, at both ends.
    """
    seconds = (pools["compress_seconds"] + pools["decompress_seconds"]).mask(pools["time_doubted"])
    if not from_host:
        return seconds
    copies = pools[TRANSFERS].sum(axis=1, skipna=False)
    return seconds + copies.where(pools["device"] == "gpu", 0)


def break_even_gb_s(pools: pd.DataFrame, seconds: "pd.Series[float]") -> "pd.Series[float]":
    """On a faster link, sending the raw data is quicker. It is 0 if nothing was saved."""
    return (pools["original_bytes"] - pools["compressed_bytes"]).clip(lower=0) / seconds / 1e9
