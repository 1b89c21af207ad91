"""Which GPU this is, and what NVML knows of it that could have disturbed a measurement."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import pydantic

from compressors.arrays import array_module
from compressors.cuda import gpu_problem

# NVML's reasons for lowered clocks, less "idle".
_THROTTLE_BITS = {
    0x2: "application clocks",
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x10: "sync boost",
    0x20: "thermal (software)",
    0x40: "thermal (hardware)",
    0x80: "power brake",
}
_SLOWDOWNS = 0xEC  # those that are no setting of the user's
# Many cards run into their power cap under any load, and lose a little of their clock to it.
_LEAST_CLOCK_SHARE = 0.75


class GpuState(pydantic.BaseModel, frozen=True):
    """A field is None where NVML will not say, as in some containers."""

    sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    throttling: str | None = None
    other_processes: int | None = None


def ask_nvml(question: Callable[[Any, Any], Any]) -> Any:
    """`question` gets the pynvml module and the current GPU's handle."""
    import pynvml

    try:
        return question(pynvml, _handle(array_module("gpu").cuda.Device().pci_bus_id))
    except pynvml.NVMLError:
        return None


@cache
def _handle(pci_bus_id: str) -> Any:
    """By bus, since NVML numbers the GPUs without regard to CUDA_VISIBLE_DEVICES."""
    import pynvml

    pynvml.nvmlInit()
    return pynvml.nvmlDeviceGetHandleByPciBusId(pci_bus_id)


def visible_gpus() -> list[str]:
    """Their UUIDs, in CUDA's order."""
    return (
        [] if gpu_problem() else list(map(gpu_uuid, range(array_module("gpu").cuda.runtime.getDeviceCount())))
    )


def gpu_uuid(index: int) -> str:
    """Unlike the bus address, it tells the MIG slices of one card apart. Asking makes no context."""
    driver, device, uuid = ctypes.CDLL("libcuda.so.1"), ctypes.c_int(), ctypes.create_string_buffer(16)
    if status := (
        driver.cuInit(0)
        or driver.cuDeviceGet(ctypes.byref(device), index)
        or driver.cuDeviceGetUuid_v2(uuid, device)
    ):
        raise RuntimeError(f"the driver gives no UUID for GPU {index} (status {status})")
    return uuid.raw.hex()


def throttling() -> str:
    """Why the GPU is much slower right now than it can be, and by how much; empty if it is not."""
    reasons = ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu) & _SLOWDOWNS)
    if not reasons:
        return ""
    clock = ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM))
    most = ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_SM))
    slow = clock and most and clock < _LEAST_CLOCK_SHARE * most
    return f"{_named(reasons)}: {clock} of {most} MHz" if slow else ""


def _named(reasons: int) -> str:
    return ", ".join(why for bit, why in _THROTTLE_BITS.items() if reasons & bit)


def gpu_state() -> GpuState:
    """For a process that has a context on the GPU."""
    reasons = ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu))
    # Process numbers cannot be compared across containers, so this one is taken to be among them.
    processes = ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetComputeRunningProcesses(gpu))
    return GpuState(
        sm_clock_mhz=ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM)),
        memory_clock_mhz=ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_MEM)),
        throttling=None if reasons is None else _named(reasons),
        other_processes=len(processes) - 1 if processes else None,
    )
