"""What rows and columns are called in a report."""

import json
import math

import pandas as pd


def with_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Adds `data`, `setting` and `at`: the data set, the codec and the bound as a reader sees them."""
    marks = (" (" + frame["origin"] + ")").where(frame["origin"] != "real", "")
    bounds = map(_bound_name, frame["bound_mode"], frame["bound"], frame["kind"])
    return frame.assign(data=frame["dataset"] + marks, setting=_setting_names(frame), at=list(bounds))


def _bound_name(mode: str | None, value: float | None, kind: str | None) -> str:
    if value is None or math.isnan(value):
        return str(kind) if pd.notna(kind) else "no bound"
    mantissa, exponent = f"{value:.6e}".split("e")
    return f"{mode} {float(mantissa):g}e{int(exponent)}" if value < 1 else f"{mode} {value:g}"


def _setting_names(frame: pd.DataFrame) -> list[str]:
    """The label, followed by whatever else tells apart the settings that share it."""
    keys = list(
        zip(frame["label"], frame["codec"], frame["codec_version"].fillna(""), frame["options"], strict=True)
    )
    traits = {key: {"codec": key[1], "version": key[2], **json.loads(key[3])} for key in set(keys)}
    names = {}
    for key, own in traits.items():
        alike = [other for other_key, other in traits.items() if other_key[0] == key[0]]
        telling = [
            f"{name}={value}" for name, value in own.items() if any(o.get(name) != value for o in alike)
        ]
        names[key] = " ".join([key[0], *telling])
    return [names[key] for key in keys]
