"""What every built-in codec owes its caller: the checks of `gpress check`, and a little more."""

import numpy as np
import pytest

import compressors
from compressors import Kind
from compressors.registry import codec_class
from harness.check.checker import Checker
from harness.check.round_trips import Verdict
from harness.run.worker import Worker
from tests.compressors.native.inputs import MODES, PREDICTORS
from tests.helpers import assert_within_bound, waves

NVCOMP = [name for name in compressors.names() if name.startswith("nvcomp-")]
BUILT_IN = ["cuszp", "cuszi", *NVCOMP]
NATIVE = [
    *(f"cuszp mode={mode}" for mode in [*MODES, "lossless"]),
    *(f"cuszi predictor={name}" for name in PREDICTORS),
]
SETTINGS = [
    *(pytest.param(each, "cpu", marks=() if each.endswith("tiled") else pytest.mark.full) for each in NATIVE),
    *(pytest.param(setting, "gpu", marks=pytest.mark.gpu) for setting in NATIVE + NVCOMP),
]


@pytest.fixture(scope="module")
def checker():
    with Worker() as worker, Worker() as reader:
        yield Checker(worker, 120, reader)


def find(checker, setting, device):
    name, *options = setting.split()
    return checker.find(name, options, device)


def bound_for(name):
    return 1e-3 if codec_class(name).kind is Kind.ERROR_BOUNDED else None


def round_trip(name, data):
    return compressors.decompress(compressors.compress(data, name, abs_bound=bound_for(name)))


@pytest.mark.parametrize(("setting", "device"), SETTINGS)
def test_contract_holds(checker, setting, device):
    outcomes = dict(checker.check(find(checker, setting, device), leaks=False))
    assert not {name: detail for name, (verdict, detail) in outcomes.items() if verdict is Verdict.FAILS}
    assert not [detail for _, detail in outcomes.values() if "refuses" in detail]
    assert outcomes["decodes in a fresh process"] == (Verdict.HOLDS, "")
    if device == "gpu":
        assert outcomes["keeps order on a non-default stream"] == (Verdict.HOLDS, "")


@pytest.mark.parametrize(("setting", "device"), SETTINGS)
def test_memory_stays_flat(checker, setting, device, request):
    if device == "gpu":
        request.getfixturevalue("_gpu_to_itself")
    verdict, detail = checker.check_leaks(find(checker, setting, device))
    assert verdict is Verdict.HOLDS, detail


@pytest.mark.gpu
@pytest.mark.parametrize("name", BUILT_IN)
def test_misaligned_slice(name, cupy):
    data = cupy.arange(4099, dtype="f4")[1:]
    assert_within_bound(data, round_trip(name, data), bound_for(name) or 0)


@pytest.mark.gpu
@pytest.mark.parametrize("name", BUILT_IN)
def test_running_neither_waits_nor_allocates(name, cupy):
    """A stream capture fails on any call that does either."""
    data = cupy.asarray(waves((64, 64, 64)))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        plan = compressors.create(name).prepare(data.shape, data.dtype, bound_for(name))
        buffer, decoded = plan.new_buffer(), plan.new_array()
        plan.compress(data, buffer)
        payload = buffer[: plan.payload_size()]
        in_pool = cupy.get_default_memory_pool().used_bytes()
        stream.begin_capture()
        try:
            plan.compress(data, buffer)
            plan.decompress(payload, decoded)
        finally:
            graph = stream.end_capture()
        assert cupy.get_default_memory_pool().used_bytes() == in_pool
        for _ in range(3):
            buffer.fill(0)
            decoded.fill(np.nan)
            graph.launch(stream)
            assert_within_bound(data, decoded, bound_for(name) or 0)
        plan.close()
