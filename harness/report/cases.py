"""The frame that tables, figures and advice start from: one named and judged row per case."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from compressors import Kind
from harness.errors import UsageError
from harness.report import marks
from harness.report.names import CASE, with_names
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
FIGURE_FLAGS = ["tightened", "flattered", "self_reported", *(f"{each}_noisy" for each in DIRECTIONS)]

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
