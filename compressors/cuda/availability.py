"""Whether this machine can run CUDA code, and if not, the mend."""

import ctypes
from functools import cache


def driver_major_version() -> int | None:
    """The newest major CUDA version that the driver runs; None without a driver."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000 or None


def install_hint() -> str:
    extra = "cuda12" if driver_major_version() == 12 else "cuda13"
    return f"in the gpress folder, run: pip install '.[{extra}]'"


@cache
def gpu_problem() -> str | None:
    """One line on why no GPU can be used; None if one can."""
    driver = driver_major_version()
    if driver is None:
        return "no NVIDIA driver was found; run on a machine with an NVIDIA GPU"
    if driver < 12:
        return f"the NVIDIA driver supports only CUDA {driver}; update it to CUDA 12 or later"
    try:
        import cupy
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError) as error:
        return f"CuPy or NVRTC is missing ({str(error).strip().splitlines()[0]}); {install_hint()}"
    if (runtime := cupy.cuda.runtime.runtimeGetVersion() // 1000) > driver:
        return f"CuPy needs CUDA {runtime} but the driver has {driver}; uninstall it and, {install_hint()}"
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return f"no GPU is usable ({error}); check nvidia-smi and CUDA_VISIBLE_DEVICES"
    return None
