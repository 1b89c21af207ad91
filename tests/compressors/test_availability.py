"""Each way in which an installation can be wrong gives one line with its fix. The packages are mocks."""

import multiprocessing
import subprocess
import sys
import tomllib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import compressors
from compressors.cuda import availability
from compressors.external.nvcomp import library

REINSTALL = "run: pip uninstall cupy-cuda13x && pip install 'gpress[cuda{}-base]'"
FIELD = np.linspace(0, 1, 500)


class CudaError(RuntimeError):
    pass


def mock_machine(
    monkeypatch,
    driver=13,
    cupy="14.2.0",
    runtime=13020,
    nvrtc=13,
    gpu="90",
    present=True,
    started=False,
    minor=3,
):
    def answering(value, status=0):
        def function(answer):
            answer._obj.value = value
            return status

        return function

    def count():
        if not gpu:
            raise CudaError("cudaErrorNoDevice")

    calls = SimpleNamespace(
        runtimeGetVersion=lambda: runtime, getDeviceCount=count, CUDARuntimeError=CudaError
    )
    cuda = SimpleNamespace(runtime=calls)
    compiler = SimpleNamespace(
        nvrtcVersion=lambda: (0, nvrtc, minor),
        nvrtcGetSupportedArchs=lambda: (0, [60, 70] * (nvrtc == 12) + [75, 90]),
    )
    monkeypatch.setitem(sys.modules, "cupy", cupy and SimpleNamespace(__version__=cupy, cuda=cuda))
    monkeypatch.setitem(sys.modules, "cuda.bindings", nvrtc and SimpleNamespace(nvrtc=compiler))
    libcuda = driver and SimpleNamespace(
        cuDriverGetVersion=answering(1000 * driver + 20), cuDeviceGetCount=answering(1, 0 if started else 3)
    )
    monkeypatch.setattr(availability, "_driver", lambda: libcuda)
    monkeypatch.setattr(availability, "device_attribute", lambda at: int(gpu[:-1] if at == 75 else gpu[-1]))
    monkeypatch.setattr(availability, "installed", lambda _: ["cupy-cuda13x"] if present else [])
    monkeypatch.setattr(availability, "_problem", cache(availability._problem.__wrapped__))


@pytest.mark.parametrize(
    ("machine", "line"),
    [
        ({}, None),
        ({"runtime": 12090, "nvrtc": 12}, None),
        ({"driver": None}, "no NVIDIA driver was found; run on a machine with an NVIDIA GPU"),
        ({"driver": 11}, "the NVIDIA driver supports only CUDA 11; update it to CUDA 12 or later"),
        ({"cupy": None, "present": False}, "CuPy is not installed; run: pip install 'gpress[cuda13-base]'"),
        ({"cupy": None}, f"CuPy does not load; {REINSTALL.format(13)}"),
        ({"cupy": "13.6.0"}, f"CuPy 13.6.0 is older than 14; {REINSTALL.format(13)}"),
        ({"driver": 12}, f"CuPy is built for CUDA 13 but the driver has 12; {REINSTALL.format(12)}"),
        ({"nvrtc": None}, "NVRTC is not installed; run: pip install 'gpress[cuda13-base]'"),
        (
            {"driver": 12, "runtime": 12090},
            "NVRTC is for CUDA 13 but the driver has 12; run: pip install 'gpress[cuda12-base]'",
        ),
        ({"gpu": None}, "no GPU is usable (cudaErrorNoDevice); check nvidia-smi and CUDA_VISIBLE_DEVICES"),
        ({"runtime": 12090, "nvrtc": None}, "NVRTC is not installed; run: pip install 'gpress[cuda12-base]'"),
        (
            {"nvrtc": 12, "minor": 2},
            "NVRTC 12.2 is too old for the kernels; run: pip install 'gpress[cuda12-base]'",
        ),
        ({"gpu": "70"}, f"this NVRTC cannot compile for compute capability 7.0; {REINSTALL.format(12)}"),
        ({"gpu": "70", "runtime": 12090, "nvrtc": 12}, None),
        *(
            (
                {"gpu": "60", "nvrtc": nvrtc},
                "this GPU has compute capability 6.0; use one with 7.0 or later, such as a V100",
            )
            for nvrtc in (12, 13)
        ),
        (
            {"gpu": "120"},
            "this NVRTC cannot compile for compute capability 12.0; upgrade cuda-toolkit with pip",
        ),
    ],
)
def test_driver_cupy_and_nvrtc(monkeypatch, machine, line):
    mock_machine(monkeypatch, **machine)
    assert availability.gpu_problem() == line


NEW_ENVIRONMENT = "another package may need that one, so install 'gpress[cuda12]' in a new environment"


@pytest.mark.parametrize(
    ("driver", "packages", "versions", "line"),
    [
        (12, ["theirs"], (6000, 12090), None),
        (13, [], None, "nvCOMP is not installed; run: pip install 'gpress[cuda12]'"),
        (12, ["theirs"], None, f"nvCOMP does not load; {NEW_ENVIRONMENT}"),
        (12, ["theirs"], (5300, 12090), f"nvCOMP 5 is installed, but gpress needs 6; {NEW_ENVIRONMENT}"),
        (
            12,
            ["theirs"],
            (6000, 13040),
            f"nvCOMP is built for CUDA 13 but the driver has 12; {NEW_ENVIRONMENT}",
        ),
    ],
)
def test_nvcomp_hint_fits_cupy_and_never_removes_a_package(monkeypatch, driver, packages, versions, line):
    monkeypatch.setattr(library, "driver_major_version", lambda: driver)
    monkeypatch.setattr(library, "cupy_cuda_version", lambda: 12)
    monkeypatch.setattr(library, "load_library", lambda: versions)
    monkeypatch.setattr(library, "_versions", lambda: versions)
    monkeypatch.setattr(library, "installed", lambda _: packages)
    assert library.library_problem.__wrapped__() == line


@pytest.mark.parametrize("cuda", [12, 13])
def test_base_extras_lack_only_nvcomp(cuda):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    base, whole = (project["optional-dependencies"][f"cuda{cuda}{end}"] for end in ("-base", ""))
    assert not any("nvcomp" in each for each in base + project["dependencies"])
    assert [each.partition("==")[0] for each in whole] == [
        f"gpress[cuda{cuda}-base]",
        f"nvidia-libnvcomp-cu{cuda}",
    ]


def in_forked_process(function):
    """What it returns there, or the message of its CodecError."""

    def attempt():
        try:
            results.put(function())
        except compressors.CodecError as error:
            results.put(str(error))

    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    (process := context.Process(target=attempt)).start()
    process.join()
    assert process.exitcode == 0
    return results.get()


def compress_on_any_device():
    return compressors.compress(FIELD, abs_bound=0.01)


@pytest.mark.parametrize("asked_before", [False, True], ids=["by another library", "by gpress"])
def test_fork_after_cuda_has_started_is_an_error_that_names_spawn(monkeypatch, asked_before):
    mock_machine(monkeypatch, started=True)
    if asked_before:
        assert availability.gpu_problem() is None
    assert "'spawn'" in in_forked_process(compress_on_any_device)
    assert "'spawn'" in in_forked_process(lambda: in_forked_process(compress_on_any_device))
    assert in_forked_process(lambda: compressors.create("cuszp").choose_device("cpu")) == "cpu"
    assert availability.gpu_problem() is None


@pytest.mark.parametrize(
    ("machine", "device"),
    [({}, "gpu"), ({"started": True, "cupy": None}, "cpu"), ({"started": True, "gpu": "60"}, "cpu")],
)
def test_fork_that_costs_no_gpu_is_no_error(monkeypatch, machine, device):
    mock_machine(monkeypatch, **machine)
    if machine:
        assert availability.gpu_problem()
    assert in_forked_process(compressors.create("cuszp").choose_device) == device


@pytest.mark.gpu
def test_fork_works_before_the_first_gpu_call_and_names_spawn_after_it():
    script = """
import compressors
from tests.compressors.test_availability import FIELD, compress_on_any_device, in_forked_process
before = in_forked_process(lambda: compressors.compress(FIELD, abs_bound=0.01, device="gpu"))
assert before == compress_on_any_device(), before
assert "'spawn'" in in_forked_process(compress_on_any_device)
assert in_forked_process(lambda: compressors.compress(FIELD, abs_bound=0.01, device="cpu")) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2], timeout=300)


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
