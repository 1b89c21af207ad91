"""What a codec costs besides its kernels' time."""

import contextlib
import gc
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pydantic

from compressors import Plan
from compressors.arrays import Array, Device, array_module, device_of, empty
from compressors.verify import checked_payload_size

TRANSFERS = [f"{way}_{what}_seconds" for what in ("raw", "compressed") for way in ("upload", "download")]

_CODE_BYTES = 2**22  # at the driver, loading a few kernels cannot be told from a workspace this small

_static_bytes: Counter[str] = Counter()  # by codec, for as long as this process lives


class Costs(pydantic.BaseModel, frozen=True):
    prepare_seconds: float
    """With the code already compiled and loaded."""
    first_prepare_seconds: float
    """Of the preparation before that, which compiles and loads what no earlier case has."""
    scratch_bytes: int | None = None
    """The most device memory that the codec itself held, with what it keeps between its plans."""
    peak_device_bytes: int | None = None
    """That, the array and the buffer for its payload."""
    upload_raw_seconds: float | None = None
    download_raw_seconds: float | None = None
    upload_compressed_seconds: float | None = None
    download_compressed_seconds: float | None = None


def measure_preparation(prepare: Callable[[], Plan], data: Array, codec: str) -> Costs:
    """`codec` is the name under which its static memory is counted."""
    with counting_static_memory(codec, device := device_of(data)):
        first_seconds, buffer_bytes = _warm_up(prepare, data)
    if device == "cpu":
        return Costs(prepare_seconds=_warm_up(prepare, data)[0], first_prepare_seconds=first_seconds)
    cupy = array_module("gpu")
    buffer, decoded = cupy.empty(buffer_bytes, np.uint8), empty(data.shape, data.dtype, device)
    with _device_memory_use() as in_use:
        seconds, plan = _timed(prepare)
        with plan:
            _run_once(plan, data, buffer, decoded)
            scratch = in_use() + max(_static_bytes[codec], 0)
    return Costs(
        prepare_seconds=seconds,
        first_prepare_seconds=first_seconds,
        scratch_bytes=scratch,
        peak_device_bytes=scratch + data.nbytes + buffer_bytes,
    )


@contextlib.contextmanager
def counting_static_memory(codec: str, device: Device) -> Iterator[None]:
    """Charges the codec with the GPU memory that the block leaves allocated, such as a static workspace.

    Only the first plan allocates that, but every later one needs it.
    """
    if device == "cpu":
        yield
        return
    pooled, outside = _in_pool(), _outside_pool()
    with _pool_rounding() as rounding:
        yield
    if _in_pool() > pooled:
        gc.collect()
    kept_outside = _outside_pool() - outside - sum(rounding)
    _static_bytes[codec] += max(_in_pool() - pooled, 0) + (
        kept_outside if abs(kept_outside) > _CODE_BYTES else 0
    )


@contextlib.contextmanager
def _pool_rounding() -> Iterator[list[int]]:
    """The driver rounds up each block that the pool takes. That would look like memory outside the pool."""
    amounts: list[int] = []

    class Hook(array_module("gpu").cuda.MemoryHook):  # type: ignore[misc]
        name = "gpress rounding"

        def alloc_preprocess(self, **_: Any) -> None:
            amounts.append(_free_bytes())

        def alloc_postprocess(self, mem_size: int, mem_ptr: int, **_: Any) -> None:
            amounts[-1] -= _free_bytes() + (mem_size if mem_ptr else 0)

    with Hook():
        yield amounts


def _warm_up(prepare: Callable[[], Plan], data: Array) -> tuple[float, int]:
    """The seconds that preparing took, and the size of the largest payload."""
    seconds, plan = _timed(prepare)
    with plan:
        if plan.job.device == "gpu":  # libraries load their kernels on first use
            _run_once(plan, data, plan.new_buffer(), plan.new_array())
    return seconds, plan.max_payload_bytes


def _timed(prepare: Callable[[], Plan]) -> tuple[float, Plan]:
    started = time.perf_counter()
    plan = prepare()
    plan.settle()
    return time.perf_counter() - started, plan


def _run_once(plan: Plan, data: Array, buffer: Array, decoded: Array) -> None:
    plan.settle()
    plan.compress(data, buffer)
    plan.decompress(buffer[: checked_payload_size(plan)], decoded)
    plan.wait()


@contextlib.contextmanager
def _device_memory_use() -> Iterator[Callable[[], int]]:
    """Gives a function for the peak so far in CuPy's pool, plus what is held outside it now."""
    cupy = array_module("gpu")
    pooled, outside = [_in_pool()], _outside_pool()

    def allocate(size: int) -> Any:
        memory = cupy.get_default_memory_pool().malloc(size)
        pooled.append(_in_pool())
        return memory

    with cupy.cuda.using_allocator(allocate):
        yield lambda: max(pooled) - pooled[0] + max(_outside_pool() - outside, 0)


def _in_pool() -> int:
    return int(array_module("gpu").get_default_memory_pool().used_bytes())


def _outside_pool() -> int:
    """Only its changes mean anything."""
    return -_free_bytes() - int(array_module("gpu").get_default_memory_pool().total_bytes()) - _stack_bytes()


def _stack_bytes() -> int:
    """The driver keeps a stack for every thread that the GPU can hold, and enlarges them all for good when a
    kernel needs more. That room is shared, so no codec is charged for having come first."""
    cuda = array_module("gpu").cuda
    attributes = cuda.Device().attributes
    threads = attributes["MultiProcessorCount"] * attributes["MaxThreadsPerMultiProcessor"]
    return int(threads * cuda.runtime.deviceGetLimit(cuda.runtime.cudaLimitStackSize))


def _free_bytes() -> int:
    return int(array_module("gpu").cuda.Device().mem_info[0])
