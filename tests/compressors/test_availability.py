"""Each way in which an installation can be wrong gives one line with its mend. The packages are mocks."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from compressors.cuda import availability
from compressors.external.nvcomp import library

REINSTALL = "run: pip uninstall cupy-cuda13x && pip install 'gpress[cuda{}]'"


class CudaError(RuntimeError):
    pass


def gpu_problem(monkeypatch, driver=13, cupy="14.2.0", runtime=13020, nvrtc=13, gpu="90", present=True):
    def count():
        if not gpu:
            raise CudaError("cudaErrorNoDevice")

    calls = SimpleNamespace(
        runtimeGetVersion=lambda: runtime, getDeviceCount=count, CUDARuntimeError=CudaError
    )
    calls.deviceGetAttribute = lambda attribute, _: int(gpu[:-1] if attribute == 75 else gpu[-1])
    cuda = SimpleNamespace(runtime=calls)
    compiler = SimpleNamespace(
        nvrtcVersion=lambda: (0, nvrtc, 0), nvrtcGetSupportedArchs=lambda: (0, [75, 90])
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy and SimpleNamespace(__version__=cupy, cuda=cuda))
    monkeypatch.setitem(sys.modules, "cuda.bindings", nvrtc and SimpleNamespace(nvrtc=compiler))
    monkeypatch.setattr(availability, "driver_major_version", lambda: driver)
    monkeypatch.setattr(availability, "installed", lambda _: ["cupy-cuda13x"] if present else [])
    return availability.gpu_problem.__wrapped__()


@pytest.mark.parametrize(
    ("machine", "line"),
    [
        ({}, None),
        ({"runtime": 12090, "nvrtc": 12}, None),
        ({"driver": None}, "no NVIDIA driver was found; run on a machine with an NVIDIA GPU"),
        ({"driver": 11}, "the NVIDIA driver supports only CUDA 11; update it to CUDA 12 or later"),
        ({"cupy": None, "present": False}, "CuPy is not installed; run: pip install 'gpress[cuda13]'"),
        ({"cupy": None}, f"CuPy does not load; {REINSTALL.format(13)}"),
        ({"cupy": "13.6.0"}, f"CuPy 13.6.0 is older than 14; {REINSTALL.format(13)}"),
        ({"driver": 12}, f"CuPy is built for CUDA 13 but the driver has 12; {REINSTALL.format(12)}"),
        ({"nvrtc": None}, "NVRTC is not installed; run: pip install 'gpress[cuda13]'"),
        (
            {"driver": 12, "runtime": 12090},
            "NVRTC is for CUDA 13 but the driver has 12; run: pip install 'gpress[cuda12]'",
        ),
        ({"gpu": None}, "no GPU is usable (cudaErrorNoDevice); check nvidia-smi and CUDA_VISIBLE_DEVICES"),
        ({"gpu": "70"}, "this NVRTC cannot compile for compute capability 7.0; use a Turing or later GPU"),
        (
            {"gpu": "120"},
            "this NVRTC cannot compile for compute capability 12.0; upgrade cuda-toolkit with pip",
        ),
    ],
)
def test_driver_cupy_and_nvrtc(monkeypatch, machine, line):
    assert gpu_problem(monkeypatch, **machine) == line


@pytest.mark.parametrize(
    ("versions", "problem"),
    [
        ((6000, 12090), None),
        (None, "nvCOMP does not load"),
        ((5100, 12090), "nvCOMP 5 is installed, but gpress needs 6"),
        ((6000, 13040), "nvCOMP is built for CUDA 13 but the driver has 12"),
    ],
)
def test_nvcomp(monkeypatch, versions, problem):
    for module in (availability, library):
        monkeypatch.setattr(module, "driver_major_version", lambda: 12)
    monkeypatch.setattr(library, "load_library", lambda: versions)
    monkeypatch.setattr(library, "_versions", lambda: versions)
    monkeypatch.setattr(library, "installed", lambda _: ["theirs"])
    mend = "run: pip uninstall theirs && pip install 'gpress[cuda12]'"
    assert library.library_problem.__wrapped__() == (problem and f"{problem}; {mend}")


@pytest.mark.gpu
def test_asking_whether_codecs_can_run_makes_no_context():
    """A sweep's parent asks, and would then be counted as another process on its worker's GPU."""
    script = """
import compressors
from cuda.bindings import driver
for name in ("cuszp", "cuszi", "nvcomp-lz4"):
    assert compressors.create(name).choose_device() == "gpu" and compressors.create(name).version
status, _, active = driver.cuDevicePrimaryCtxGetState(driver.cuDeviceGet(0)[1])
assert (status, active) == (driver.CUresult.CUDA_SUCCESS, 0)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
