"""Records as one flat table, with the results that follow from them."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, get_args, get_origin

import pandas as pd
import pydantic

from compressors.arrays import dtype_named
from harness.measure.costs import Costs
from harness.measure.gpu_state import GpuState
from harness.measure.matching import Match
from harness.measure.metrics.interface import RELEASED, Metrics
from harness.measure.timer import Timing
from harness.results.record import Record, WorkloadRecord
from harness.sweep.values import shape_text

DIRECTIONS = ("compress", "decompress")
HOST_DIRECTIONS = ("host_compress", "host_decompress")
ALL_DIRECTIONS = (*DIRECTIONS, *HOST_DIRECTIONS)
_LEADING_COLUMNS = [
    *("dataset", "field", "origin", "codec", "options", "device", "bound_mode", "bound", "abs_bound"),
    *("status", "reason", "original_bytes", "compressed_bytes", "ratio", "bit_rate"),
    *("compress_gb_s", "decompress_gb_s", "max_error", "psnr", "nrmse"),
    *("max_pw_rel_error", "sign_change_share"),
]
# The nested parts of a record, and what their columns' names start with.
_PARTS: dict[str, tuple[type[pydantic.BaseModel], str]] = {
    **{direction: (Timing, f"{direction}_") for direction in ALL_DIRECTIONS},
    "costs": (Costs, ""),
    "match": (Match, "match_"),
    "gpu_state": (GpuState, ""),
}
# These are for the report, and stay out of results.csv.
_LISTS = ["histogram", "autocorrelation", "spectrum_wavenumbers", "spectrum_deviations"]
_NO_METRICS = Metrics()
_BREAKDOWNS = ["kernels", "counters", "regions"]
_CASE_COLUMNS = ["dataset", "field", "codec", "label", "options", "device", "bound_mode", "bound", "case_id"]
_WORKLOAD_COLUMNS = [
    *("workload", "workload_options", "dataset", "field", "origin", "codec", "options", "device"),
    *("bound_mode", "bound", "abs_bound", "status", "reason"),
    *("seconds", "speedup", "ratio", "memory_bytes", "memory_saved"),
    *("result_error", "guarantee", "rounding", "max_error", "excess", "criteria", "wrapper"),
    *("original_bytes", "compressed_bytes", "spread", "samples", "noisy"),
    *("label", "codec_version", "kind", "effective_bound", "device_name", "ranks", "hosts", "gpus", "mpi"),
    *("workload_version", "case_id", "baseline_id", "run_id", "time_doubt", "range_doubt"),
]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_frame(records: Iterable[Record]) -> pd.DataFrame:
    frame = pd.DataFrame(map(_flatten, records))
    frame = frame[_LEADING_COLUMNS + [name for name in frame if name not in _LEADING_COLUMNS]]
    counts = [
        "compressed_bytes",
        "scratch_bytes",
        "peak_device_bytes",
        "match_trials",
        *("threads", "decompress_threads"),
        *(f"{direction}_samples" for direction in ALL_DIRECTIONS),
        *(f"{direction}_throttled_samples" for direction in ALL_DIRECTIONS),
    ]
    return retyped(frame, dict.fromkeys(counts, "Int64"))


def retyped(frame: pd.DataFrame, types: Mapping[str, Any]) -> pd.DataFrame:
    """`astype` would take every column apart, which is slow and slows all that follows."""
    changed = {name: frame[name].astype(kind) for name, kind in types.items() if frame[name].dtype != kind}
    return frame.assign(**changed)


def taken_columns(record: Record | None = None) -> set[str]:
    """The names that a further metric cannot have."""
    blank = Record.model_validate(
        dict.fromkeys(["case_id", "run_id", "dataset", "field", "codec", "label"], "")
        | {"status": "skipped", "origin": "real", "shape": (1,), "dtype": "float32", "original_bytes": 4}
    )
    held = record.metrics.columns if record and record.metrics else ()
    return {*_flatten(blank), "sources"} - RELEASED.keys() | {*held}


def to_csv(frame: pd.DataFrame) -> bytes:
    text = {str(name): frame[name].map(escape_formula) for name in frame.select_dtypes(exclude="number")}
    return (
        frame.assign(**text)
        .drop(columns=[*_LISTS, *_BREAKDOWNS, "metrics"], errors="ignore")
        .to_csv(index=False)
        .encode()
    )


def breakdown_frames(frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`kernels`, `counters` and `regions`, with a row for each one of each case. They may be empty."""
    makers = dict(zip(_BREAKDOWNS, (_kernel_rows, _counter_rows, _region_rows), strict=True))
    return {
        name: pd.DataFrame(
            {column: case[column] for column in _CASE_COLUMNS} | row
            for case in (frame.loc[at].to_dict() for at in frame[name].dropna().index)
            for row in rows_of(case)
        )
        for name, rows_of in makers.items()
    }


def _kernel_rows(case: Mapping[Any, Any]) -> Iterator[dict[str, Any]]:
    for direction, kernels in case["kernels"].items():
        for each in kernels:
            row = {"direction": direction, "kernel": each.name, "launches": each.launches}
            yield row | {"seconds": each.seconds, "call_seconds": case[f"{direction}_seconds"]}


def _counter_rows(case: Mapping[Any, Any]) -> Iterator[dict[str, Any]]:
    return ({"counter": name, "value": value} for name, value in case["counters"].items())


def _region_rows(case: Mapping[Any, Any]) -> Iterator[dict[str, Any]]:
    for each in case["regions"]:
        size = math.prod(each.shape) * dtype_named(case["dtype"]).itemsize
        row = {"region": shape_text(each.shape), "region_bytes": size}
        yield row | each.time.model_dump() | each.model_dump(exclude={"shape", "time"})


def _flatten(record: Record) -> dict[str, Any]:
    row: dict[str, Any] = record.model_dump(
        exclude={*_PARTS, "metrics", "citation", "dependencies", "metric_names", *_BREAKDOWNS}
    )
    for part, (model, prefix) in _PARTS.items():
        values = getattr(record, part)
        row |= {prefix + name: getattr(values, name, None) for name in _scalar_fields(model)}

    metrics = record.metrics or _NO_METRICS
    row |= {name: value for name, value in metrics if name != "sources"}
    row |= {"metric_problems": " | ".join(metrics.problems), "metrics": record.metrics}
    row |= {name: getattr(record, name) or None for name in _BREAKDOWNS}

    size = record.compressed_bytes or math.nan
    stored_bytes = math.prod(record.shape) * dtype_named(record.stored_dtype or record.dtype).itemsize
    row |= {
        "mirrored": record.mirrored or record.origin == "mirrored",
        "options": json.dumps(record.options, sort_keys=True),
        "shape": shape_text(record.shape),
        "chunks": shape_text(record.chunks),
        "ratio": record.original_bytes / size,
        "stored_ratio": stored_bytes / size,
        "bit_rate": 8 * size / math.prod(record.shape),
        "excess": record.excess,
        "floor_seconds": (record.original_bytes + size) / (record.copy_gb_s or math.nan) / 1e9,
    }
    for direction in DIRECTIONS:
        seconds = row[f"{direction}_seconds"] or math.nan
        row[f"{direction}_gb_s"] = record.original_bytes / seconds / 1e9
        row[f"{direction}_floor_share"] = row["floor_seconds"] / seconds
    for direction in HOST_DIRECTIONS:
        row[f"{direction}_gb_s"] = record.original_bytes / (row[f"{direction}_seconds"] or math.nan) / 1e9
    return row


@cache
def _scalar_fields(model: type[pydantic.BaseModel]) -> list[str]:
    return [
        name
        for name, field in model.model_fields.items()
        if not field.exclude and not any(get_origin(each) is list for each in get_args(field.annotation))
    ]


def compared(record: WorkloadRecord, by_id: Mapping[str, WorkloadRecord]) -> dict[str, float | None]:
    """`speedup`, `memory_saved` as a share of the baseline's, and `ratio`; None where there is none."""
    baseline = by_id.get(record.baseline_id or "")
    results: dict[str, float | None] = {
        "ratio": record.original_bytes / record.compressed_bytes if record.compressed_bytes else None,
        "speedup": None,
        "memory_saved": None,
    }
    if baseline and baseline.time and record.time and record.time.seconds:
        results["speedup"] = baseline.time.seconds / record.time.seconds
    if baseline and baseline.memory_bytes and record.memory_bytes is not None:
        results["memory_saved"] = 1 - record.memory_bytes / baseline.memory_bytes
    return results


def workloads_to_frame(records: Sequence[WorkloadRecord]) -> pd.DataFrame:
    """The options and figures of every workload follow the common columns."""
    by_id = {record.case_id: record for record in records}
    rows = [_flatten_workload(record) | compared(record, by_id) for record in records]
    own = (name for record in records for name in (*record.workload_options, *record.figures))
    return pd.DataFrame(rows, columns=list(dict.fromkeys([*_WORKLOAD_COLUMNS, *own])), dtype=object)


def _flatten_workload(record: WorkloadRecord) -> dict[str, Any]:
    row = {**record.workload_options, **record.figures, **dict(record), "excess": record.excess}
    row |= {name: json.dumps(row[name], sort_keys=True) for name in ("options", "workload_options")}
    for name in record.workload_options.keys() - set(
        _WORKLOAD_COLUMNS
    ):  # an option may share a name with a field
        row[name] = record.workload_options[name]
    return row | dict(record.time or ()) | dict(record.placement or ())


def escape_formula(cell: Any) -> Any:
    """A name that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
