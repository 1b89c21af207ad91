"""The machine that a worker runs on, and how fast it can move memory."""

import contextlib
import platform
import re
from functools import cache
from importlib.metadata import PackageNotFoundError, distributions, version
from pathlib import Path

import numpy as np
import pydantic

import compressors
from compressors.arrays import Device, array_module
from compressors.cuda import gpu_problem
from harness.measure.gpu_state import GpuState, ask_nvml, gpu_state
from harness.measure.timer import device_seconds, host_seconds, sample_until_steady, transfer_seconds
from harness.sweep.schema import TimingSettings

_COPY_BYTES = {"gpu": 2**29, "cpu": 2**26}  # well beyond the caches
CORE_PACKAGES = (
    *("gpress", "numpy", "scipy", "mpi4py", "sdrbench", "cuda-bindings"),
    *(
        f"{name}{major}{end}"
        for name, end in (("cupy-cuda", "x"), ("nvidia-libnvcomp-cu", ""))
        for major in (12, 13)
    ),
)
_LINK_BYTES = 2**27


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
    return 2 * size / sample_until_steady(sample, TimingSettings(max_seconds=0.1), device).seconds / 1e9


class Gpu(pydantic.BaseModel, frozen=True):
    name: str
    compute_capability: str
    pci_bus_id: str
    memory_bytes: int
    driver: str | None
    max_sm_clock_mhz: int | None
    power_limit_watts: float | None
    state: GpuState
    copy_gb_s: float
    upload_gb_s: float
    download_gb_s: float


class Machine(pydantic.BaseModel, frozen=True):
    host: str
    system: str
    cpu: str
    gpu: Gpu | None
    versions: dict[str, str]


def survey_machine() -> Machine:
    versions = {"python": platform.python_version()}
    for package in CORE_PACKAGES:
        with contextlib.suppress(PackageNotFoundError):
            versions[package] = version(package)
    gpu = None if gpu_problem() else _survey_gpu()
    return Machine(
        host=platform.node(),
        system=platform.platform(),
        cpu=device_name("cpu"),
        gpu=gpu,
        versions=versions | (_cuda_versions() if gpu else {}),
    )


@cache
def installed_packages() -> tuple[dict[str, str], set[str]]:
    """The version of each, and the names of those that register a plugin."""
    versions: dict[str, str] = {}
    plugins = set()
    for package in distributions():
        about = package.metadata
        if "Name" in about and "Version" in about:  # an uninstall can leave an empty folder
            name = re.sub(r"[-_.]+", "-", about["Name"]).lower()
            versions.setdefault(name, about["Version"])  # the first on the path is the one that is imported
            if any(entry.group.startswith("gpress.") for entry in package.entry_points):
                plugins.add(name)
    return dict(sorted(versions.items())), plugins


@cache
def toolchain(device: Device) -> str:
    """The versions of the libraries that every codec on that device runs on."""
    versions = {"gpress": compressors.__version__, "numpy": np.__version__}
    if device == "gpu":
        versions |= {"cupy": array_module("gpu").__version__} | _cuda_versions()
    return repr(versions)


def _cuda_versions() -> dict[str, str]:
    from cuda.bindings import nvrtc

    major, rest = divmod(array_module("gpu").cuda.runtime.runtimeGetVersion(), 1000)
    return {"cuda": f"{major}.{rest // 10}", "nvrtc": ".".join(map(str, nvrtc.nvrtcVersion()[1:]))}


def _survey_gpu() -> Gpu:
    cupy = array_module("gpu")
    device, copy_gb_s = cupy.cuda.Device(), copy_bandwidth("gpu")
    upload, download = transfer_seconds(cupy.empty(_LINK_BYTES, np.uint8), _LINK_BYTES)
    return Gpu(
        name=device_name("gpu"),
        compute_capability=device.compute_capability,
        pci_bus_id=device.pci_bus_id,
        memory_bytes=device.mem_info[1],
        driver=ask_nvml(lambda nvml, _: nvml.nvmlSystemGetDriverVersion()),
        max_sm_clock_mhz=ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetMaxClockInfo(gpu, nvml.NVML_CLOCK_SM)),
        power_limit_watts=ask_nvml(lambda nvml, gpu: nvml.nvmlDeviceGetEnforcedPowerLimit(gpu) / 1000),
        state=gpu_state(),
        copy_gb_s=copy_gb_s,
        upload_gb_s=_LINK_BYTES / upload / 1e9,
        download_gb_s=_LINK_BYTES / download / 1e9,
    )
