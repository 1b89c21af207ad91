"""The calls that run where the data is: in a worker process, with `ranks` None, or on all ranks."""

import contextlib
import socket
from dataclasses import dataclass
from typing import Any

import numpy as np

from compressors.arrays import Array, Device, array_module, as_bytes, move
from compressors.cuda import gpu_problem
from harness.data import Field
from harness.errors import SkipError
from harness.measure.gpu_state import gpu_state
from harness.measure.machine import Machine, device_name, survey_machine
from harness.results.record import Placement, Record
from harness.sweep.codec_entry import CodecSetting
from harness.sweep.schema import TimingSettings
from harness.workloads.compression import Compression
from harness.workloads.interface import Trial, Workload
from harness.workloads.ranks import Ranks, cuda_aware, pieces, synchronise
from harness.workloads.verdict import verdict

_held: dict[tuple[str, str, Device], Array] = {}  # one field


@dataclass(frozen=True)
class Site:
    """Where a case would run."""

    device_name: str | None = None
    placement: Placement | None = None
    skip_reason: str | None = None
    failure: str | None = None


def examine(ranks: Ranks | None, device: Device) -> Site:
    """Also gives each rank its GPU. The ranks of a host take them in turn, and share them if they must."""
    problem = gpu_problem() if device == "gpu" else None
    if not ranks:
        return Site(skip_reason=problem) if problem else Site(device_name(device))
    from mpi4py import MPI

    hosts = ranks.comm.allgather(socket.gethostname())
    gpu = None
    try:
        with ranks.together():
            if problem:
                raise SkipError(f"on rank {ranks.rank}, {problem}")
            if device == "gpu":
                gpu = hosts[ranks.rank], _take_gpu(hosts[: ranks.rank].count(hosts[ranks.rank]))
            name = device_name(device)
    except SkipError as error:
        return Site(skip_reason=str(error))
    vendor, version = MPI.get_vendor()
    placement = Placement(
        ranks=ranks.size,
        hosts=len(set(hosts)),
        gpus=len(set(ranks.comm.allgather(gpu)) - {None}),
        mpi=f"{vendor} {'.'.join(map(str, version))}",
        cuda_aware=all(ranks.comm.allgather(cuda_aware())),
    )
    return Site(" and ".join(sorted(set(ranks.comm.allgather(name)))), placement)


def _take_gpu(turn: int) -> str:
    cuda = array_module("gpu").cuda
    gpu = cuda.Device(turn % cuda.runtime.getDeviceCount())
    gpu.use()
    return str(gpu.pci_bus_id)


def survey(ranks: Ranks | None) -> Machine | None:
    return survey_machine() if not ranks or ranks.rank == 0 else None


def hold(ranks: Ranks | None, field: Field, device: Device) -> None:
    """Rank 0 alone reads the field, which spares the file system and gives all ranks the same values."""
    key = field.dataset, field.name, device
    if not ranks:
        if key not in _held:
            _held.clear()
            _held[key] = field.load(device)
    elif not all(ranks.comm.allgather(key in _held)):
        _held.clear()
        with ranks.together():
            values = np.empty(field.shape, field.dtype) if ranks.rank else np.array(field.load("cpu"))
        for piece in pieces(values.nbytes):
            ranks.comm.Bcast(as_bytes(values)[piece])
        with ranks.together():
            _held[key] = move(values, device)


def measure(
    ranks: Ranks | None,
    workload: Workload,
    codec: CodecSetting | None,
    round_trip: Record,
    timing: TimingSettings,
) -> dict[str, Any]:
    """The measured fields of the case's record, on the field that is held. No codec means the baseline."""
    (data,) = _held.values()
    compression = Compression(codec, round_trip) if codec else None
    trial = Trial(data, compression, timing, ranks)
    together = ranks.together if ranks else contextlib.nullcontext
    with compression or contextlib.ExitStack() as plans:
        try:
            with together():
                _start_afresh(trial.device)
            outcome = workload.run(trial)
        except SkipError as error:
            return {"status": "skipped", "reason": str(error)}
        with together():
            plans.close()
    share = outcome, compression.account if compression else []
    outcomes, accounts = zip(*(ranks.comm.allgather(share) if ranks else [share]), strict=True)
    packed = [each for account in accounts for each in account]
    return verdict(outcomes, packed, round_trip if codec else None) | {
        "gpu_state": gpu_state() if trial.device == "gpu" else None,
        "in_process": not compression or compression.in_process,
    }


def _start_afresh(device: Device) -> None:
    if device == "gpu":
        try:
            synchronise(device)
        except RuntimeError:  # a CUDA context that has faulted stays broken
            raise SkipError("an earlier case left the GPU unusable for this job; run it again") from None
        array_module("gpu").get_default_memory_pool().free_all_blocks()
