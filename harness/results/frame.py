"""Records as one flat table, with the figures that follow from them."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from harness.measure.sampling import Timing
from harness.results.record import Record

DIRECTIONS = ("compress", "decompress")
_LEADING_COLUMNS = [
    *("dataset", "field", "origin", "codec", "options", "device", "bound_mode", "bound", "abs_bound"),
    *("status", "reason", "original_bytes", "compressed_bytes", "ratio", "bit_rate"),
    *("compress_gb_s", "decompress_gb_s", "max_error", "psnr", "nrmse"),
]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_frame(records: Iterable[Record]) -> pd.DataFrame:
    frame = pd.DataFrame(map(_flatten, records))
    frame = frame[_LEADING_COLUMNS + [name for name in frame if name not in _LEADING_COLUMNS]]
    counts = ["compressed_bytes", *(f"{direction}_samples" for direction in DIRECTIONS)]
    return frame.astype(dict.fromkeys(counts, "Int64"))


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """A name that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    text = {str(name): frame[name].map(_as_text) for name in frame.select_dtypes(exclude="number")}
    frame.assign(**text).to_csv(path, index=False)


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def _flatten(record: Record) -> dict[str, Any]:
    size, copy_gb_s = record.compressed_bytes or math.nan, record.copy_gb_s or math.nan
    row: dict[str, Any] = record.model_dump(exclude=set(DIRECTIONS)) | {
        "options": json.dumps(record.options, sort_keys=True),
        "shape": "x".join(map(str, record.shape)),
        "ratio": record.original_bytes / size,
        "bit_rate": 8 * size / math.prod(record.shape),
        "excess": record.excess,
        "floor_seconds": (record.original_bytes + size) / copy_gb_s / 1e9,
    }
    for direction in DIRECTIONS:
        timing: Timing | None = getattr(record, direction)
        row |= {f"{direction}_{name}": getattr(timing, name, None) for name in Timing.model_fields}
        seconds = timing.seconds if timing and timing.seconds else math.nan
        row[f"{direction}_gb_s"] = record.original_bytes / seconds / 1e9
        row[f"{direction}_floor_share"] = row["floor_seconds"] / seconds
    return row
