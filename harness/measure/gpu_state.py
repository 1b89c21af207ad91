"""What NVML knows of the current GPU that could have disturbed a measurement."""

from collections.abc import Callable
from functools import cache
from typing import Any

import pydantic

from compressors.arrays import array_module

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


def gpu_state() -> GpuState:
    """For a process that has a context on the GPU."""
    reasons = ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu))
    # Process numbers cannot be compared across containers, so this one is taken to be among them.
    processes = ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetComputeRunningProcesses(gpu))
    return GpuState(
        sm_clock_mhz=ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_SM)),
        memory_clock_mhz=ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetClockInfo(gpu, nvml.NVML_CLOCK_MEM)),
        throttling=None
        if reasons is None
        else ", ".join(why for bit, why in _THROTTLE_BITS.items() if reasons & bit),
        other_processes=len(processes) - 1 if processes else None,
    )
