"""Finds metrics by name, as entry points or in the user's files, and runs them on one pair of arrays."""

import contextlib
import inspect
import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compressors import CodecError, UnavailableError
from compressors.arrays import Array, as_real, device_of, is_narrow, move
from compressors.bounds import ValueRange
from compressors.errors import did_you_mean
from compressors.registry import entry_point, plugin_names
from compressors.user_code import import_named
from compressors.verify import Verifier
from harness.errors import UsageError, describe_error
from harness.measure.metrics.interface import OF_THE_VERIFIER, Column, Metric, Metrics, Source, owner_of
from harness.measure.metrics.pairs import Pairs
from harness.sweep.conditions import Condition
from harness.sweep.schema import MetricEntry

ENTRY_POINT_GROUP = "gpress.metrics"
ALWAYS = (MetricEntry(name="pearson"), MetricEntry(name="histogram"))
_MOST_NUMBERS = 32  # of one metric, since each gets a table and a figure


class MetricError(Exception):
    """A metric gave no number. The message says why."""


def registered_names() -> list[str]:
    return plugin_names(ENTRY_POINT_GROUP)


def name_of(entry: MetricEntry) -> str:
    """The name under which its results are recorded."""
    return entry.column or _own_name(entry).replace("-", "_")


def _own_name(entry: MetricEntry) -> str:
    if ":" in entry.name:
        return entry.name.rpartition(":")[2]
    return owner_of(entry.name.lower().replace("-", "_"), registered_names()) or entry.name.lower()


def is_built_in(entry: MetricEntry) -> bool:
    if ":" in entry.name or (name := _own_name(entry)) not in registered_names():
        return entry.name.lower() in OF_THE_VERIFIER
    return entry_point(ENTRY_POINT_GROUP, name, "metric").module.startswith("harness.")


def load_metric(entry: MetricEntry, folder: Path = Path()) -> Metric:
    """Raises UnavailableError if its code fails to import, and CodecError if there is no such metric."""
    place, _, name = entry.name.rpartition(":")
    if entry.name.endswith(".py"):
        raise CodecError(f"write {entry.name}:FUNCTION, with the name of a function in that file")
    if name.lower() in OF_THE_VERIFIER and not place:  # every case has it, so there is nothing to compute
        return Metric(lambda _: {}, takes="pairs")
    if place:
        module = import_named(entry.name, place, folder.absolute())
        if not callable(found := getattr(module, name, None)):
            functions = [key for key, each in vars(module).items() if callable(each) and key[0] != "_"]
            raise CodecError(f"{place} has no function {name!r}. {did_you_mean(name, functions)}")
    else:
        point = entry_point(ENTRY_POINT_GROUP, _own_name(entry), "metric")
        try:
            found = point.load()
        except Exception as error:  # a plugin can raise anything while it is imported
            raise UnavailableError(entry.name, describe_error(error)) from error
        # A metric may also be named by one of its columns.
        if name.lower() != point.name.lower() and name.lower().replace("-", "_") not in getattr(
            found, "columns", ()
        ):
            raise CodecError(f"unknown metric {name!r}. {did_you_mean(point.name, registered_names())}")
    return found if isinstance(found, Metric) else Metric(found)


def declared_columns(entry: MetricEntry, folder: Path = Path()) -> dict[str, Column]:
    """A plugin may return more."""
    found = load_metric(entry, folder)
    return dict(_described(entry, found, key) for key in found.columns or [""] * (found.takes != "pairs"))


def _described(entry: MetricEntry, found: Metric, key: str) -> tuple[str, Column]:
    """The column for one key of the function's result. The sweep file prevails over the function."""
    name, suffix = name_of(entry), re.sub(r"\W+", "_", key, flags=re.ASCII).strip("_")[:60]
    column = suffix if owner_of(suffix, [name]) else "_".join(filter(None, [name, suffix]))
    described = found.columns.get(key, found.column)
    label = entry.label or described.label or name
    if key and key != name and (entry.label or not (key in found.columns and described.label)):
        label = f"{label}, {key}"
    return column, described.model_copy(update={"label": label, "better": entry.better or described.better})


def metrics_for(
    conditions: Sequence[Condition], entries: Sequence[MetricEntry], folder: Path = Path()
) -> list[MetricEntry]:
    """Those that give the conditions' columns: of the sweep's `entries`, or else registered ones."""
    known = {name_of(each): each for each in (*(MetricEntry(name=n) for n in registered_names()), *entries)}
    needed = {}
    for condition in conditions:
        if (column := condition.column) in OF_THE_VERIFIER:
            continue
        if (name := owner_of(column, known)) and is_built_in(known[name]):
            check_condition(condition, declared_columns(known[name], folder), conditions)
        elif name:
            with contextlib.suppress(CodecError):  # `check_metrics` reports one that cannot be loaded
                declared = declared_columns(known[name], folder)
                if described := declared.get(column) or declared.get(name):  # it may return more
                    _check_sides(condition, described, conditions)
        else:
            columns = (declared_columns(each) if is_built_in(each) else [key] for key, each in known.items())
            hint = did_you_mean(column, itertools.chain(OF_THE_VERIFIER, *columns))
            raise UsageError(f"unknown metric {column!r}. {hint} A function of yours goes under `metrics`")
        needed[name] = known[name]
    return list(needed.values())


def check_condition(condition: Condition, columns: Mapping[str, Column], every: Iterable[Condition]) -> None:
    """Its column must be one of these. `ks >= 0.05` is refused, since the p-value must be meant."""
    if (name := condition.column) not in columns:
        raise UsageError(f"there is no column {name!r}. {did_you_mean(name, columns)}")
    _check_sides(condition, columns[name], every)
    asked = {">": "higher", "<": "lower"}.get(condition.sign[0])
    meant = [key for key, each in columns.items() if key.startswith(f"{name}_") and each.better == asked]
    if asked and meant and columns[name].better not in (asked, None, "zero"):
        raise UsageError(
            f"{condition} asks for a worse result, since {name} is the {columns[name].label}. "
            f"For the {columns[meant[0]].label}, write {condition._replace(column=meant[0])}"
        )


def _check_sides(condition: Condition, column: Column, every: Iterable[Condition]) -> None:
    """`bias < 0.001` alone would pass a bias of -100."""
    own = [each for each in every if each.column == condition.column]
    if column.better == "zero" and all(each.sign[0] == "<" and not each.absolute for each in own):
        raise UsageError(
            f"{condition} lets any negative {condition.column} pass. "
            f"Write {condition._replace(absolute=True)}, or give a lower limit too"
        )


def check_arguments(entry: MetricEntry, found: Metric) -> None:
    """That the function takes two arrays and the entry's further keys."""
    try:
        signature = inspect.signature(found.function, follow_wrapped=False)
    except ValueError:  # a compiled function may not say
        return
    given = entry.model_extra or {}
    try:
        signature.bind(None, None, **given)
    except TypeError as error:
        keys = [*MetricEntry.model_fields, *list(signature.parameters)[2:]]
        if "unexpected keyword" in str(error) and (unknown := [key for key in given if key not in keys]):
            raise CodecError(f"unknown key {unknown[0]!r}. {did_you_mean(unknown[0], keys)}") from None
        raise CodecError(
            f"it is called with (original, decoded) and the entry's further keys: {error}"
        ) from None


def compute_metrics(
    original: Array,
    decoded: Array,
    value_range: ValueRange,
    error_limit: float,
    entries: Iterable[MetricEntry],
    folder: Path = Path(),
) -> Metrics:
    """Of two C-contiguous arrays of one shape and dtype, on one device. A metric that fails costs no other.

    `value_range` is the original's. The histogram spans ±`error_limit`, or the largest finite error
    if that limit is smaller or infinite.
    """
    pairs, values, sources = None, dict[str, Any](), {}
    for name, entry in {name_of(each): each for each in entries}.items():
        try:
            with np.errstate(all="ignore"):  # NaN and infinity are valid data
                if (found := load_metric(entry, folder)).takes == "pairs":
                    if original.size:
                        pairs = pairs or Pairs(as_real(original), as_real(decoded), value_range, error_limit)
                    own = dict.fromkeys(found.columns) | (found(pairs) if pairs and pairs.count else {})
                    source = Source(columns=dict(found.columns))
                else:
                    own, source = _run_plugin(entry, found, original, decoded)
        except (Exception, SystemExit) as error:
            own, source = {}, Source(entry=entry.as_typed, problem=_why(error))
        values, sources[name] = values | own, source
    return Metrics(**values, sources=sources)


def failed(entry: MetricEntry, problem: str) -> Metrics:
    return Metrics(sources={name_of(entry): Source(entry=entry.as_typed, problem=problem)})


def _why(error: BaseException) -> str:
    if isinstance(error, UnavailableError):
        return f"cannot be loaded: {error.reason}"
    return str(error) if isinstance(error, MetricError) else f"raised {describe_error(error)}"


def _run_plugin(
    entry: MetricEntry, found: Metric, original: Array, decoded: Array
) -> tuple[dict[str, float | None], Source]:
    """It gets copies, so it may write to them."""
    if is_narrow(original.dtype):  # CuPy cannot compute in float8, and sums in any of them would round
        original, decoded = as_real(original), as_real(decoded)
    on_host = found.takes == "numpy" and device_of(original) == "gpu"
    arrays = (move(each, "cpu") if on_host else each.copy() for each in (original, decoded))
    numbers = _numbers(found(*arrays, **entry.model_extra or {}))
    columns = dict(_described(entry, found, key) for key in numbers)
    if len(columns) < len(numbers):
        raise MetricError(f"returned keys that would share a column: {', '.join(numbers)}")
    values = {name: None if math.isnan(x) else x for name, x in zip(columns, numbers.values(), strict=True)}
    problem = ""
    if None in values.values() and bool((original != original).any()):
        problem = "gave NaN. Masked and fill values reach it as NaN; leave them out, as numpy.nanmean does"
    return values, Source(entry=entry.as_typed, columns=columns, problem=problem)


def _numbers(result: Any) -> dict[str, float]:
    """By key, which is empty for a single number."""
    if isinstance(result, tuple) and hasattr(result, "_fields"):  # SciPy's `_asdict` adds private keys
        result = dict(zip(result._fields, result, strict=True))
    elif getattr(result, "ndim", 0) == 1 and hasattr(result, "items") and not result.index.has_duplicates:
        result = dict(itertools.islice(result.items(), _MOST_NUMBERS + 1))  # a pandas Series
    elif isinstance(result, list | tuple) or (getattr(result, "ndim", 0) == 1 and len(result) > 1):
        result = dict(enumerate(result[: _MOST_NUMBERS + 1]))
    if not isinstance(result, Mapping):
        return {"": _number(result)}
    if not 0 < len(result) <= _MOST_NUMBERS:
        raise MetricError(f"must return from 1 to {_MOST_NUMBERS} numbers")
    return {str(key): _number(value) for key, value in result.items()}


def _number(value: Any) -> float:
    if value is np.ma.masked:
        return math.nan
    shape = tuple(getattr(value, "shape", ()))
    if math.prod(shape) != 1:
        raise MetricError(f"returned an array of shape {shape}, not a number")
    value = value.item() if hasattr(value, "item") else value
    if not hasattr(value, "__float__"):
        raise MetricError(f"returned {value!r:.60}, not a real number")
    return float(value)


def measure_columns(
    columns: Collection[str],
    verifier: Verifier,
    decoded: Array,
    entries: Sequence[MetricEntry],
    folder: Path = Path(),
) -> dict[str, float | None]:
    """Computes only what these need. `entries` are from `metrics_for`. Raises MetricError if one fails."""
    values: dict[str, Any] = {}
    if own := [name for name in columns if name in OF_THE_VERIFIER]:
        quality = verifier.compare(decoded)
        values = {name: getattr(quality, name) for name in own}
    by_name = {name_of(each): each for each in entries}
    needed = [by_name[name] for each in columns if each not in values and (name := owner_of(each, by_name))]
    metrics = compute_metrics(verifier.data, decoded, verifier.value_range, math.inf, needed, folder)
    if metrics.problems:
        raise MetricError(metrics.problems[0])
    values |= {name: value for name, value in metrics if name in metrics.columns}
    if missing := [name for name in columns if name not in values]:
        raise MetricError(f"no metric gave the column {missing[0]!r}. {did_you_mean(missing[0], values)}")
    return {name: values[name] for name in columns}
