"""A closer look at a case that has been timed: its kernels, its counters, and decoding a region."""

import contextlib
import itertools
import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import SupportsFloat

import numpy as np
import pydantic

from compressors import Plan
from compressors.arrays import Array, as_bits, as_bytes, device_of, empty
from harness.errors import SkipError
from harness.measure.cupti import Activity, short_names, tracing
from harness.measure.timer import Timing, flush_l2, time_call
from harness.sweep.schema import TimingSettings

SECTION_SUFFIX = "_bytes"

_TRACED_CALLS = 9
_POSITIONS = 32


class KernelTime(pydantic.BaseModel, frozen=True):
    """Of one kernel, or one kind of copy or fill, in one call."""

    name: str
    launches: float
    seconds: float
    """Of all its launches together."""


class RegionTime(pydantic.BaseModel, frozen=True):
    """Of decoding one region."""

    shape: tuple[int, ...]
    time: Timing
    time_doubt: str = ""
    kernel_seconds: float | None = None
    """Of its kernels, copies and fills, if CUPTI traced them. A small region's `time` is the host's."""
    decodes_all: bool = False
    """The codec has no random access, and decodes the whole array for any region."""
    wrong: bool = False
    """A region differed from that part of the whole decoding."""


def _within(seconds: float, most: int) -> Iterator[int]:
    """Counts to `most`, or until the time is up, but at least once."""
    deadline = time.perf_counter() + seconds
    return itertools.takewhile(lambda count: not count or time.perf_counter() < deadline, range(most))


def time_kernels(
    plan: Plan, calls: Mapping[str, Callable[[], object]], settings: TimingSettings
) -> dict[str, list[KernelTime]]:
    """Of each call, from a cold cache as under the timer. Raises SkipError if they cannot be traced."""
    with tracing() as take:

        def trace(call: Callable[[], object]) -> list[Activity]:
            flush_l2(plan.stream)
            take()  # the flush is no part of the call
            call()
            return take()

        traces = {}
        for name, call in calls.items():
            trace(call)  # CUPTI prepares each kernel at its first launch
            traces[name] = [trace(call) for _ in _within(settings.max_seconds, _TRACED_CALLS)]
    if not any(map(any, traces.values())):
        raise SkipError("CUPTI saw no work on the GPU")
    return {name: kernel_times(own) for name, own in traces.items()}


def kernel_times(traces: list[list[Activity]]) -> list[KernelTime]:
    """The medians over the traces of several calls, in the order of first launch."""
    launches = [Counter(each.symbol for each in trace) for trace in traces]
    nanoseconds = [Counter[str]() for _ in traces]
    for trace, sums in zip(traces, nanoseconds, strict=True):
        for each in trace:
            sums[each.symbol] += each.end_ns - each.start_ns
    symbols = list(dict.fromkeys(itertools.chain(*launches)))
    names = short_names(symbols)
    return [
        KernelTime(
            name=names[symbol],
            launches=statistics.median(each[symbol] for each in launches),
            seconds=statistics.median(each[symbol] for each in nanoseconds) / 1e9,
        )
        for symbol in symbols
    ]


def checked_counters(reported: object, payload_bytes: int) -> tuple[dict[str, float], list[str]]:
    """Those that a record can hold, and why each of the others is left out."""
    if not isinstance(reported, Mapping):
        return {}, [f"counters() must return a dict, not {type(reported).__name__}"]
    counters, problems = {}, []
    for name, value in reported.items():
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            problems.append(f"the name of a counter must be printable text, not {name!r}")
        elif not math.isfinite(number := _number(value)):
            problems.append(f"the counter {name!r} is not a finite number")
        else:
            counters[name] = number
    sections = {name: size for name, size in counters.items() if name.endswith(SECTION_SUFFIX)}
    if sections and (min(sections.values()) < 0 or sum(sections.values()) > payload_bytes + 0.5):
        problems.append(
            f"the counters that end in {SECTION_SUFFIX} are the payload's sections, "
            "but they are negative or add up to more than the payload"
        )
        counters = {name: value for name, value in counters.items() if name not in sections}
    return counters, problems


def _number(value: object) -> float:
    """NumPy's and CuPy's scalars count too."""
    try:
        return float(value) if isinstance(value, SupportsFloat) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


def region_shapes(sizes: Iterable[tuple[int, ...]], field: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The distinct shapes of a sweep's regions in this field.

    One length is the side along every axis. Several are those of the last axes: axes before them get 1, and
    lengths that are left over multiply the first. No region passes the field's edges.
    """
    shapes = []
    for size in sizes if field else ():
        lengths = size * len(field) if len(size) == 1 else (1,) * (len(field) - len(size)) + size
        folded = len(lengths) - len(field) + 1
        shapes.append(tuple(map(min, (math.prod(lengths[:folded]), *lengths[folded:]), field)))
    return list(dict.fromkeys(shapes))


def time_region(
    plan: Plan, payload: Array, decoded: Array, shape: tuple[int, ...], settings: TimingSettings
) -> RegionTime:
    """The samples take turns at random positions, which are the same for every codec and every run.

    Each position is first checked against `decoded`, the whole array.
    """
    random, regions, wrong = np.random.default_rng([*shape, *decoded.shape]), [], False
    for _ in _within(settings.max_seconds, _POSITIONS):
        corner = random.integers(np.subtract(decoded.shape, shape), endpoint=True).tolist()
        regions.append(tuple(slice(at, at + length) for at, length in zip(corner, shape, strict=True)))
        plan.settle()
        values = plan.decompress_region(payload, regions[-1])
        plan.wait()
        wrong |= not _identical(as_bits(values), as_bits(decoded)[regions[-1]])
    turns, out = itertools.cycle(regions), as_bits(empty(shape, decoded.dtype, plan.job.device))

    def call() -> Array:
        return plan.decompress_region(payload, next(turns))

    def call_into_out() -> None:
        values = call()
        with plan.stream:
            out[...] = as_bits(values)

    timing = time_call(plan, call, plan.wait, settings, out, call_into_out)
    kernel_seconds = None
    if plan.job.device == "gpu":
        with contextlib.suppress(SkipError):
            kernel_seconds = sum(each.seconds for each in time_kernels(plan, {"": call}, settings)[""])
    return RegionTime(
        shape=shape,
        time=timing.model_copy(update={"doubt": ""}),
        time_doubt=timing.doubt,
        kernel_seconds=kernel_seconds,
        decodes_all=getattr(plan.decode_region, "__func__", None) is Plan.decode_region,
        wrong=wrong,
    )


def _identical(values: Array, expected: Array) -> bool:
    if (device_of(values), values.shape, values.dtype) != (
        device_of(expected),
        expected.shape,
        expected.dtype,
    ):
        return False
    return bool((as_bytes(values.copy()) == as_bytes(expected.copy())).all())
