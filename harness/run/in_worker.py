"""The calls that a supervisor makes where the data is: in its worker process, or on all ranks at once.

One field stays there between them.
"""

import contextlib
import socket
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.filesize import decimal

from compressors import Codec, UnavailableError
from compressors.arrays import Array, Device, array_module, as_bytes, is_narrow
from compressors.cuda import gpu_problem
from compressors.errors import BuildError
from harness.data import Field
from harness.errors import SkipError, one_line
from harness.measure.bench import Bench
from harness.measure.costs import counting_static_memory
from harness.measure.gpu_state import gpu_state, gpu_uuid
from harness.measure.machine import Machine, device_name, survey_machine, toolchain
from harness.measure.metrics.interface import Metrics
from harness.measure.metrics.registry import compute_metrics, is_built_in, name_of
from harness.results.record import Placement, Record
from harness.results.slices import Slices
from harness.run import dependencies
from harness.sweep.cases import Case
from harness.sweep.codec_entry import CodecSetting
from harness.sweep.schema import MetricEntry, Sweep, TimingSettings
from harness.workloads.accuracy import verdict
from harness.workloads.interface import Compression, Trial, Workload
from harness.workloads.ranks import Ranks, cuda_aware, pieces, synchronise

_SPARE_POOL_BYTES = 2**30

ranks: Ranks | None = None
"""Set for a call that all ranks make together."""

_benches: dict[Device, Bench] = {}
_held: tuple[str, str, str] | None = None  # the data set, name and fingerprint of their field


@dataclass(frozen=True)
class Availability:
    """Whether and where a case would run on this machine."""

    version: str | None = None
    device: Device | None = None
    """Where its arrays are."""
    device_name: str | None = None
    toolchain: str = ""
    plugins: frozenset[str] = frozenset()
    foreign_gpu: bool = False
    """It is a program that runs on another maker's GPU, while its arrays stay on the host."""
    placement: Placement | None = None
    skip_reason: str | None = None
    failure: str | None = None
    """If merely looking at it failed."""
    implementation: str | None = None


@dataclass(frozen=True)
class Measured:
    fields: dict[str, Any]
    """Of the case's record."""
    slices: Slices | None = None
    notices: Sequence[str] = ()


def examine_codec(
    setting: CodecSetting,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    metrics: frozenset[str] = frozenset(),
    is_chunked: bool = False,
) -> Availability:
    """`metrics` are the plugins that a search for its setting would call."""
    try:
        with dependencies.watching():
            with counting_static_memory(setting.name, "gpu" if _has_context() else "cpu"):
                codec = setting.create()
            plugins = dependencies.plugins_in(codec, getattr(codec, "inner", None)) | metrics
            device = codec.choose_device(setting.device)
            return Availability(
                str(codec.version),
                device,
                codec.foreign_gpu or device_name(device),
                toolchain(device),
                plugins,
                bool(codec.foreign_gpu),
                skip_reason=_unsupported(codec, shape, dtype, is_chunked),
                implementation=codec.implementation(device),
            )
    except BuildError as error:
        return Availability(failure=one_line(error.reason))
    except UnavailableError as error:
        return Availability(skip_reason=error.reason)


def _unsupported(codec: Codec, shape: tuple[int, ...], dtype: np.dtype[Any], is_chunked: bool) -> str | None:
    if is_chunked and not codec.in_process:
        return "it is a program, which would have to start again for every chunk"
    problem, is_short = codec.unsupported(shape, dtype), is_narrow(dtype) or dtype.name == "float16"
    if problem and is_short and not codec.unsupported(shape, np.dtype("float32")):
        return f"{problem}; to try it on widened values, give the data set cast: float32"
    return problem


def _has_context() -> bool:
    """A GPU that is full must not stop the codecs that do not need it."""
    with contextlib.suppress(RuntimeError):
        return not gpu_problem() and bool(array_module("gpu").cuda.Device().mem_info)
    return False


def examine_workload(workload: Workload, device: Device) -> Availability:
    """Also gives each rank its GPU. The ranks of a host take them in turn, and share them if they must."""
    hosts, gpu = _gathered(socket.gethostname()), None
    try:
        with _together():
            if device == "gpu" and (problem := gpu_problem()):
                raise SkipError(f"on rank {ranks.rank}, {problem}" if ranks else problem)
            if device == "gpu" and ranks:
                gpu = _take_gpu(hosts[: ranks.rank].count(hosts[ranks.rank]))
            name = device_name(device)
    except SkipError as error:
        return Availability(skip_reason=str(error))
    names = " and ".join(sorted(set(_gathered(name))))
    found = Availability(None, device, names, toolchain(device), dependencies.plugins_in(workload))
    if not ranks:
        return found
    from mpi4py import MPI

    vendor, release = MPI.get_vendor()
    placement = Placement(
        ranks=ranks.size,
        hosts=len(set(hosts)),
        gpus=len(set(_gathered(gpu)) - {None}),
        mpi=f"{vendor} {'.'.join(map(str, release))}",
        cuda_aware=all(_gathered(cuda_aware())),
    )
    return replace(found, placement=placement)


def _take_gpu(turn: int) -> str:
    cuda = array_module("gpu").cuda
    cuda.Device(index := turn % cuda.runtime.getDeviceCount()).use()
    return gpu_uuid(index)


def survey() -> Machine | None:
    return None if ranks and ranks.rank else survey_machine()


def fingerprint(field: Field) -> str:
    return "" if ranks and ranks.rank else field.source.fingerprint()


def hold(field: Field, expected: str, device: Device) -> None:
    """Reads the field, unless it is here already. `expected` is the fingerprint that its cases carry."""
    global _held
    dependencies.start()
    if not all(_gathered(_held == (field.dataset, field.name, expected))):
        _release()
    if all(_gathered(device in _benches)):
        return
    with _explaining_lack_of_memory(field, device):
        data = next((bench.data for bench in _benches.values()), None)
        data = _load(field, expected, device) if data is None else data
        with _together():
            _benches[device], _held = Bench(data, device), (field.dataset, field.name, expected)


def _load(field: Field, expected: str, device: Device) -> Array:
    """Rank 0 alone reads, which spares the file system and gives all ranks the same values."""
    with _together():
        if ranks and ranks.rank:
            values = np.empty(field.shape, field.dtype)
        else:
            before, values = field.source.fingerprint(), field.load("cpu" if ranks else device)
            if not before == field.source.fingerprint() == expected:
                raise RuntimeError("its data changed while the sweep ran")
    for piece in pieces(values.nbytes) if ranks else ():
        assert ranks
        ranks.comm.Bcast(as_bytes(values)[piece])
    return values


def _release() -> None:
    global _held
    had_gpu, _held = "gpu" in _benches, None
    _benches.clear()
    if had_gpu:
        array_module("gpu").get_default_memory_pool().free_all_blocks()


def measure_round_trip(case: Case, field: Field, device: Device, sweep: Sweep, sliced: bool) -> Measured:
    slices = None

    def cut(original: Array, decoded: Array) -> None:
        nonlocal slices
        slices = Slices.cut(original, decoded, sweep.report.plane)

    with _using_bench(field, device) as bench:
        fields = bench.measure(case, sweep, cut if sliced else None)
    return Measured(fields, slices)


def add_slices(case: Case, field: Field, device: Device, record: Record, sweep: Sweep) -> Measured:
    with _using_bench(field, device) as bench:
        return Measured({}, Slices.cut(bench.data, bench.revisit(case, record.match), sweep.report.plane))


def add_metric(case: Case, field: Field, device: Device, record: Record, entry: MetricEntry) -> Metrics:
    folder, name = case.codec.folder, name_of(entry)
    with _using_bench(field, device) as bench, dependencies.watching():
        decoded = bench.revisit(case, record.match)
        metrics = compute_metrics(bench.data, decoded, bench.verifier.value_range, 0, [entry], folder)
        bench.verifier.check_input()  # it also raises if the metric left the GPU unusable
    if is_built_in(entry):
        return metrics
    stamps = dependencies.stamps(folder, entry.model_extra)
    source = metrics.sources[name].model_copy(update={"dependencies": stamps})
    return metrics.model_copy(update={"sources": {name: source}})


def add_host_times(
    case: Case, field: Field, device: Device, record: Record, timing: TimingSettings
) -> Measured:
    with _using_bench(field, device) as bench:
        return Measured(bench.host_times(case, record.match, timing, record.status == "ok"))


def add_counters(case: Case, field: Field, device: Device, record: Record) -> Measured:
    with _using_bench(field, device) as bench:
        counters, problems = bench.counters(case, record.match)
    return Measured({"counters": counters}, notices=[f"{record.label}: {each}" for each in problems])


def add_kernels(case: Case, field: Field, device: Device, record: Record, timing: TimingSettings) -> Measured:
    try:
        with _using_bench(field, device) as bench:
            return Measured({"kernels": bench.kernels(case, record.match, timing)})
    except SkipError as error:
        return Measured({}, notices=[f"kernel times are missing: {error}"])


def add_regions(
    case: Case,
    field: Field,
    device: Device,
    record: Record,
    shapes: Sequence[tuple[int, ...]],
    timing: TimingSettings,
) -> Measured:
    with _using_bench(field, device) as bench:
        regions = bench.regions(case, record.match, shapes, timing)
    wrong = f"{record.label}: a region differs from that part of the whole decoding"
    return Measured(
        {"regions": [*(record.regions or ()), *regions]}, notices=[wrong for each in regions if each.wrong]
    )


@contextlib.contextmanager
def _using_bench(field: Field, device: Device) -> Iterator[Bench]:
    with _explaining_lack_of_memory(field, device):
        yield _benches[device]
    if device == "gpu":
        # The pool keeps the next case's buffers ready, but must not starve codecs that allocate outside it.
        pool = array_module("gpu").get_default_memory_pool()
        if pool.free_bytes() > 3 * field.nbytes + _SPARE_POOL_BYTES:
            pool.free_all_blocks()


def measure_workload(
    workload: Workload, codec: CodecSetting | None, round_trip: Record, device: Device, sweep: Sweep
) -> Measured:
    """No codec means the baseline."""
    bench = _benches[device]
    compression = Compression(codec, round_trip) if codec else None
    with compression or contextlib.ExitStack() as plans:
        try:
            with _together():
                _start_afresh(device)
            outcome = workload.run(Trial(bench.data, compression, sweep.timing, ranks))
            with _together():
                plans.close()
                bench.verifier.check_input()
        except SkipError as error:
            return Measured({"status": "skipped", "reason": str(error)})
        except BaseException:
            _benches.clear()  # ranks are not replaced after a failure, and their field may be spoilt
            raise
    outcomes, accounts = zip(*_gathered((outcome, compression.account if compression else [])), strict=True)
    fields = verdict(
        outcomes, [each for account in accounts for each in account], round_trip if codec else None
    )
    state = gpu_state() if device == "gpu" else None
    return Measured(fields | {"gpu_state": state, "in_process": not compression or compression.in_process})


def library_clash() -> str:
    return next(filter(None, _gathered(dependencies.library_clash())), "")


def watched(call: Callable[[], Measured], folder: Path, options: object, journal: Path | None) -> Measured:
    """Makes the call for a plugin, and adds what that depends on."""
    with dependencies.journalling(journal, folder, options), dependencies.watching():
        measured = call()
    return replace(measured, fields=measured.fields | {"dependencies": dependencies.stamps(folder, options)})


def _start_afresh(device: Device) -> None:
    if device == "gpu":
        try:
            synchronise(device)
        except RuntimeError:  # a CUDA context that has faulted stays broken
            raise SkipError("an earlier case left the GPU unusable for this job; run it again") from None
        array_module("gpu").get_default_memory_pool().free_all_blocks()


def _gathered(value: Any) -> list[Any]:
    return list(ranks.comm.allgather(value)) if ranks else [value]


def _together() -> contextlib.AbstractContextManager[None]:
    return ranks.together() if ranks else contextlib.nullcontext()


@contextlib.contextmanager
def _explaining_lack_of_memory(field: Field, device: Device) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        needed = f"the field, its payload and its reconstruction need at least {decimal(3 * field.nbytes)}"
        if device == "gpu":
            needed += f" of the GPU's {decimal(array_module('gpu').cuda.Device().mem_info[1])}"
        raise MemoryError(f"{needed}, besides the codec's scratch. {error}") from None
