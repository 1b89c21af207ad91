"""The device that a case runs on, and how fast it can move memory."""

import platform
import re
from functools import cache
from pathlib import Path

import numpy as np

from compressors.arrays import Device, array_module
from harness.measure.clocks import device_seconds, host_seconds
from harness.measure.sampling import sample_until_steady
from harness.sweep.schema import TimingSettings

_COPY_BYTES = {"gpu": 2**29, "cpu": 2**26}  # well beyond the caches


@cache
def device_name(device: Device) -> str:
    if device == "gpu":
        cuda = array_module("gpu").cuda
        return str(cuda.runtime.getDeviceProperties(cuda.Device().id)["name"].decode())
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return model[1] if model else platform.processor() or platform.machine()


@cache
def copy_bandwidth(device: Device) -> float:
    """Bytes read plus bytes written per second, in GB/s; on the CPU, by one thread."""
    xp, size = array_module(device), _COPY_BYTES[device]
    source, target = xp.ones(size, np.uint8), xp.zeros(size, np.uint8)

    def copy() -> None:
        xp.copyto(target, source)

    def sample() -> float:
        return host_seconds(copy) if device == "cpu" else device_seconds(copy, xp.cuda.get_current_stream())

    copy()
    return 2 * size / sample_until_steady(sample, TimingSettings(max_seconds=0.1)).seconds / 1e9
