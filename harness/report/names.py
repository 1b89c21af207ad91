"""What rows and columns are called in a report."""

import json
import math
from collections import defaultdict

import pandas as pd


def with_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds `data`, `setting`, `at` and `on`: the data set, codec, bound and device as readers see them."""
    marks = (" (" + frame["origin"] + ")").where(frame["origin"] != "real", "")
    bounds = map(_bound_name, frame["bound_mode"], frame["bound"], frame["kind"])
    several_models = frame.groupby("device")["device_name"].transform("nunique") > 1
    return frame.assign(
        data=frame["dataset"] + marks,
        setting=_setting_names(frame),
        at=list(bounds),
        on=frame["device_name"].where(several_models, frame["device"].fillna("").astype(str).str.upper()),
    )


def _bound_name(mode: str | None, value: float | None, kind: str | None) -> str:
    if value is None or math.isnan(value):
        return str(kind) if pd.notna(kind) else "no bound"
    mantissa, exponent = f"{value:.6e}".split("e")
    return f"{mode} {float(mantissa):g}e{int(exponent)}" if value < 1 else f"{mode} {value:g}"


def _setting_names(frame: pd.DataFrame) -> list[str]:
    """The label, followed by whatever else tells apart the settings that share it."""
    versions = frame["codec_version"].fillna("")
    keys = list(zip(frame["label"], frame["codec"], versions, frame["options"], strict=True))
    traits = {key: {"codec": key[1], "version": key[2], **json.loads(key[3])} for key in set(keys)}
    seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for (label, *_), own in traits.items():
        for name, value in own.items():
            if value != "":  # a codec that was unavailable has no version
                seen[label, name].add(str(value))
    names = {
        key: " ".join(
            [key[0], *(f"{name}={value}" for name, value in own.items() if len(seen[key[0], name]) > 1)]
        )
        for key, own in traits.items()
    }
    return [names[key] for key in keys]
