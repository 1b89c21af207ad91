"""Whether this machine can run CUDA code, and if not, how to fix that."""

import ctypes
import os
from functools import cache
from importlib.metadata import distributions

from compressors.errors import UnavailableError

_OLDEST_CUDA, _OLDEST_CUPY = 12, 14
_OLDEST_NVRTC = 12, 3  # earlier ones lack __dp4a
_OLDEST_ARCHITECTURE = 70  # the kernels use __grid_constant__
_CAPABILITY_ATTRIBUTES = 75, 76  # cudaDevAttrComputeCapabilityMajor and Minor

_cuda_started_before_fork = _forked_from_cuda = False


def gpu_problem() -> str | None:
    """One line on why no GPU can be used; None if one can.

    Raises in a process that lost its GPU by a fork, so that the far slower CPU is not chosen unnoticed.
    """
    problem = _problem()
    if _forked_from_cuda and not problem:
        raise UnavailableError(
            "the GPU",
            "this process was forked after CUDA had started; "
            "start it with multiprocessing's 'spawn' method, or pass device='cpu'",
        )
    return problem


@cache
def _driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _ask_driver(function: str, *arguments: int) -> int:
    """The integer that a driver function gives through its first parameter; 0 if it fails."""
    answer, driver = ctypes.c_int(), _driver()
    return 0 if not driver or getattr(driver, function)(ctypes.byref(answer), *arguments) else answer.value


def driver_major_version() -> int:
    """The newest major CUDA version that the driver runs; 0 without a driver."""
    return _ask_driver("cuDriverGetVersion") // 1000


def device_attribute(attribute: int) -> int:
    """A CUdevice_attribute of the first GPU, once `gpu_problem` has found one; 0 if the driver lacks it."""
    return _ask_driver("cuDeviceGetAttribute", attribute, _ask_driver("cuDeviceGet", 0))


def compute_capability() -> int:
    """Of the first GPU, such as 90. Not through cupy.cuda.Device, whose context would make a sweep's
    parent share its workers' GPU."""
    major, minor = map(device_attribute, _CAPABILITY_ATTRIBUTES)
    return 10 * major + minor


def cupy_cuda_version() -> int:
    """The major CUDA version that CuPy is built for."""
    import cupy

    return int(cupy.cuda.runtime.runtimeGetVersion()) // 1000


def installed(prefix: str) -> list[str]:
    """The packages whose names start so."""
    names = {(each.name or "").lower().replace("_", "-") for each in distributions()}
    return sorted(name for name in names if name.startswith(prefix))


def install_hint(extra: str, *conflicting: str) -> str:
    # Builds for different CUDA versions share their files, so the wrong one has to go first.
    first = f"pip uninstall {' '.join(conflicting)} && " if conflicting else ""
    return f"run: {first}pip install 'gpress[{extra}]'"


def _base_hint(cuda: int, *conflicting: str) -> str:
    """Names an extra without nvCOMP, which leaves another package's nvCOMP alone."""
    return install_hint(f"cuda{min(cuda, 13)}-base", *conflicting)


@cache
def _problem() -> str | None:
    driver = driver_major_version()
    if not driver:
        return "no NVIDIA driver was found; run on a machine with an NVIDIA GPU"
    if driver < _OLDEST_CUDA:
        return f"the NVIDIA driver supports only CUDA {driver}; update it to CUDA {_OLDEST_CUDA} or later"
    problem = _cupy_problem(driver) or _nvrtc_problem(driver)
    return problem if problem or _forked_from_cuda else _device_problem()


def _cupy_problem(driver: int) -> str | None:
    try:
        import cupy

        built_for = cupy_cuda_version()
    except (ImportError, RuntimeError, AttributeError):  # the last, if an uninstall left its folder behind
        problem = "CuPy does not load" if installed("cupy") else "CuPy is not installed"
    else:
        if built_for > driver:
            problem = f"CuPy is built for CUDA {built_for} but the driver has {driver}"
        elif int(cupy.__version__.partition(".")[0]) < _OLDEST_CUPY:
            problem = f"CuPy {cupy.__version__} is older than {_OLDEST_CUPY}"
        else:
            return None
    return f"{problem}; {_base_hint(driver, *installed('cupy'))}"


def _nvrtc_problem(driver: int) -> str | None:
    try:
        from cuda.bindings import nvrtc

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        return f"NVRTC is not installed; {_base_hint(cupy_cuda_version())}"
    if (major, minor) < _OLDEST_NVRTC:
        return f"NVRTC {major}.{minor} is too old for the kernels; {_base_hint(_OLDEST_CUDA)}"
    if major > driver:
        return f"NVRTC is for CUDA {major} but the driver has {driver}; {_base_hint(driver)}"
    return None


def _device_problem() -> str | None:
    import cupy
    from cuda.bindings import nvrtc

    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"no GPU is usable ({error}); check nvidia-smi and CUDA_VISIBLE_DEVICES"
    architecture, known = compute_capability(), nvrtc.nvrtcGetSupportedArchs()[1]
    major, minor = divmod(architecture, 10)
    if architecture < _OLDEST_ARCHITECTURE:
        return f"this GPU has compute capability {major}.{minor}; use one with 7.0 or later, such as a V100"
    if architecture in known:
        return None
    fix = _base_hint(12, *installed("cupy")) if architecture < min(known) else "upgrade cuda-toolkit with pip"
    return f"this NVRTC cannot compile for compute capability {major}.{minor}; {fix}"


def _before_fork() -> None:
    global _cuda_started_before_fork
    # This call fails until some library has started CUDA, and does not start it.
    _cuda_started_before_fork = _forked_from_cuda or _ask_driver("cuDeviceGetCount") > 0


def _after_fork() -> None:
    global _forked_from_cuda
    _forked_from_cuda = _cuda_started_before_fork


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
