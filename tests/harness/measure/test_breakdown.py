import ctypes
import shutil
import subprocess
from functools import partial

import numpy as np
import pytest

import compressors
from compressors import Job, Plan
from compressors.arrays import move
from harness.errors import SkipError, UsageError
from harness.measure import cupti
from harness.measure.breakdown import checked_counters, kernel_times, region_shapes, time_kernels, time_region
from harness.measure.cupti import Activity, short_names
from harness.measure.timer import spin
from harness.sweep.loading import load_sweep
from harness.sweep.schema import TimingSettings
from tests.helpers import waves

BRIEF = TimingSettings(min_samples=3, precision=10, max_seconds=60)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("encode_level", "encode_level"),
        ("f", "f"),  # the mangled name of the type float
        ("_Z4packPKfPhi", "pack"),
        ("_ZN4lorz6detail4scanIfLi256EEEvPT_", "scan"),
        ("_ZN12_GLOBAL__N_15quantEPf", "quant"),
        ("_Z5applyIZ4mainEUlfE_EvT_", "apply"),  # of a lambda
        ("_Z4pickIiENSt9enable_ifIXgtstT_Li2EEvE4typeES1_", "pick"),  # with a > in its return type
        ("_Z!damaged", "_Z!damaged"),
    ],
)
def test_names_are_short(symbol, name):
    assert short_names([symbol]) == {symbol: name}


def test_namesakes_are_told_apart():
    symbols = ["_Z4passILi0EEvPf", "_Z4passILi1EEvPf", "_Z4copyPf", "_Z4copyPd"]
    assert list(short_names(symbols).values()) == ["pass<0>", "pass<1>", "copy #1", "copy #2"]


def test_launches_are_summed_within_a_call_and_the_median_call_counts():
    traces = [
        [Activity(0, 10, "scan"), Activity(20, 20 + time, "memset"), Activity(900, 905, "scan")]
        for time in (3, 800, 4)
    ]
    found = [(each.name, each.launches, each.seconds) for each in kernel_times(traces)]
    assert found == [("scan", 2, 15e-9), ("memset", 1, 4e-9)]


def test_missing_cupti_says_what_to_install(monkeypatch):
    pathfinder = pytest.importorskip("cuda.pathfinder")

    def missing(name):
        raise pathfinder.DynamicLibNotFoundError(name)

    monkeypatch.setattr(pathfinder, "load_nvidia_dynamic_lib", missing)
    monkeypatch.setattr(cupti, "cupy_cuda_version", lambda: 12)
    with pytest.raises(SkipError, match=r"pip install 'gpress\[cuda12-base\]'"):
        cupti._cupti.__wrapped__()


@pytest.mark.parametrize(
    "bad",
    [
        {"x": "1"},
        {"x": None},
        {"x": np.nan},
        {"x": 10**400},
        {"x": np.ones(2)},
        {"x": 1j},
        {3: 1},
        {"a\nb": 1},
        {"a_bytes": 60, "b_bytes": 41},
        {"a_bytes": -1},
    ],
)
def test_bad_counter_costs_no_other(bad):
    counters, problems = checked_counters({"share": np.float32(0.5), **bad}, 100)
    assert (counters, len(problems)) == ({"share": 0.5}, 1)
    assert type(counters["share"]) is float


def test_sections_may_leave_a_rest_and_counters_must_be_a_dict():
    assert checked_counters({"a_bytes": 60}, 100) == ({"a_bytes": 60}, [])
    assert checked_counters([1], 100) == ({}, ["counters() must return a dict, not list"])


@pytest.mark.parametrize(
    ("sizes", "field", "shapes"),
    [
        ([(8,), (64,), (99,)], (10, 50, 60), [(8, 8, 8), (10, 50, 60)]),
        ([(4, 70)], (10, 50, 60), [(1, 4, 60)]),
        ([(2, 3, 4)], (50, 60), [(6, 4)]),
        ([(8,), (1, 4096), (16, 16, 16)], (10**6,), [(8,), (4096,)]),
        ([(8,)], (), []),
    ],
)
def test_regions_are_fitted_to_the_field(sizes, field, shapes):
    assert region_shapes(sizes, field) == shapes


class Copy(Plan):
    def __init__(self, data, device, shift=0):
        super().__init__(Job(data.shape, data.dtype, None, device), data.nbytes)
        self.shift, self.asked = shift, []

    def encode(self, data, buffer):
        buffer[:] = data.reshape(-1).view("u1")

    def payload_size(self):
        return self.job.nbytes

    def decode(self, payload, out):
        out.reshape(-1).view("u1")[:] = payload


class Seeking(Copy):
    def decode_region(self, payload, ranges):
        self.asked.append(ranges)
        values = super().decode_region(payload, ranges)
        return values + self.shift if self.shift and len(self.asked) == 20 else values


def region_time(plan, data, shape=(4, 5)):
    data, buffer = move(data, plan.job.device), plan.new_buffer()
    plan.compress(data, buffer)
    payload, decoded = buffer[: plan.payload_size()], plan.new_array()
    plan.decompress(payload, decoded)
    return time_region(plan, payload, decoded, shape, BRIEF)


def test_positions_are_random_seeded_and_all_verified(device):
    data = waves((40, 50))
    data[::2] = np.nan
    sound, faulty = Seeking(data, device), Seeking(data, device, shift=1)
    results = [region_time(plan, data) for plan in (sound, faulty, Copy(data, device))]
    assert [(each.wrong, each.decodes_all) for each in results] == [(0, 0), (1, 0), (0, 1)]
    assert sound.asked[:32] == faulty.asked[:32]
    assert len(set(sound.asked[:32])) > 25
    assert sound.asked[32:36] == sound.asked[:4]
    assert {tuple(map(len, each)) for each in sound.asked} == {(4, 5)}


def test_only_cuszp_has_random_access(device):
    data = waves((20, 40, 50))
    for name in ("cuszp", "cuszi"):
        with compressors.create(name).prepare(data.shape, data.dtype, 0.01, device) as plan:
            result = region_time(plan, data, (3, 9, 17))
        assert (result.wrong, result.time_doubt, result.decodes_all) == (False, "", name == "cuszi")
        assert bool(result.kernel_seconds) == (device == "gpu")


@pytest.mark.gpu
def test_region_that_is_decoded_outside_the_timed_stream_is_doubted(cupy):
    class Astray(Copy):
        def decode_region(self, payload, ranges):
            with cupy.cuda.Stream(non_blocking=True) as stream:
                spin(stream, 5e-3)
                return super().decode_region(payload, ranges)

        def wait(self):
            cupy.cuda.Device().synchronize()

    data = waves((40, 50))
    assert "outside the timed stream" in region_time(Astray(data, "gpu"), data).time_doubt


@pytest.mark.gpu
def test_kernels_fills_and_copies_are_traced_each_time_that_cupti_attaches(cupy):
    plan, array = Copy(np.zeros(1), "gpu"), cupy.zeros(2**20, "u1")
    other = cupy.cuda.Stream(non_blocking=True)

    def call():
        spin(plan.stream, 1e-3)
        array.data.memset_async(0, array.size, plan.stream)
        array.data.copy_from_device_async(array.data + 2**19, 2**19, plan.stream)
        array.set(array.get())
        spin(other, 2e-3)

    for _ in range(3):
        found = time_kernels(plan, {"all": call, "none": lambda: None}, BRIEF)
        copies = ["memcpy on device", "memcpy to host", "memcpy to device"]
        launches = {"spin": 2, "memset": 1} | dict.fromkeys(copies, 1)
        assert [(each.name, each.launches) for each in found["all"]] == list(launches.items())
        assert found["all"][0].seconds >= 2.9e-3
        assert found["none"] == []


LIBRARY = """
namespace mine { template <int N> __global__ void pass(float* out) { *out = N; } }
extern "C" void run(float* out) {
  cudaMemsetAsync(out, 0, 4);
  mine::pass<0><<<1, 1>>>(out);
  mine::pass<1><<<1, 1>>>(out);
}
"""


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_library_with_its_own_cuda_runtime_is_traced(cupy, tmp_path):
    (tmp_path / "mine.cu").write_text(LIBRARY)
    build = "nvcc -shared -Xcompiler -fPIC -cudart static -arch native mine.cu -o mine.so"
    subprocess.run(build.split(), cwd=tmp_path, check=True)
    out = cupy.zeros(1, "f4")
    call = partial(ctypes.CDLL(str(tmp_path / "mine.so")).run, ctypes.c_void_p(out.data.ptr))
    found = time_kernels(Copy(np.zeros(1), "gpu"), {"run": call}, BRIEF)
    assert [each.name for each in found["run"]] == ["memset", "pass<0>", "pass<1>"]


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("true", ((8,), (32,), (128,))),
        ("no", ()),
        ("4x9", ((4, 9),)),
        ("[4, [2, 3]]", ((4,), (2, 3))),
        ("[0]", None),
    ],
)
def test_sizes_in_a_sweep_file(text, sizes, tmp_path):
    (path := tmp_path / "sweep.yaml").write_text(f"datasets: zeros\ncodecs: lz4\nrandom_access: {text}")
    if sizes is None:
        with pytest.raises(UsageError, match=r"random_access.*than 0"):
            load_sweep(str(path))
    else:
        assert load_sweep(str(path)).sweep.random_access == sizes
