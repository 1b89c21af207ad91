"""What every built-in codec owes its caller on the GPU."""

import numpy as np
import pytest

import compressors
from compressors import Kind
from compressors.registry import codec_class
from tests.helpers import assert_within_bound, waves

BUILT_IN = [name for name in compressors.names() if name == "cuszp" or name.startswith("nvcomp-")]

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("name", BUILT_IN)]


def bound_for(name):
    return 1e-3 if codec_class(name).kind is Kind.ERROR_BOUNDED else None


def round_trip(name, data):
    return compressors.decompress(compressors.compress(data, name, abs_bound=bound_for(name)))


def test_host_bytes_round_trip(name):
    data = waves((33, 70, 90))
    assert_within_bound(data, round_trip(name, data), bound_for(name) or 0)


def test_misaligned_slice(name, cupy):
    data = cupy.arange(4099, dtype="f4")[1:]
    assert_within_bound(data, round_trip(name, data), bound_for(name) or 0)


def test_work_is_ordered_on_the_callers_stream(name, cupy):
    delay = cupy.RawKernel(
        'extern "C" __global__ void delay() { for (long long t = clock64(); clock64() - t < 5e7;); }', "delay"
    )
    data = cupy.zeros(2**24, "f4")
    plan = compressors.create(name).prepare(data.shape, data.dtype, bound_for(name))
    buffer, decoded = plan.new_buffer(), plan.new_array()
    cupy.cuda.Device().synchronize()
    with plan, cupy.cuda.Stream(non_blocking=True):
        delay((1,), (1,), ())
        data.fill(7)
        plan.compress(data, buffer)
        payload = buffer[: plan.payload_size()]
        delay((1,), (1,), ())
        decoded.fill(0)
        plan.decompress(payload, decoded)
        assert (abs(decoded - 7) <= 1e-3).all()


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


@pytest.mark.usefixtures("_gpu_to_itself")
def test_device_memory_stays_flat(name, cupy):
    data = cupy.asarray(np.sin(np.arange(2**20) / 99).astype("f4"))
    codec = compressors.create(name)

    def free_after(cycles):
        for cycle in range(cycles):
            with codec.prepare(data.shape, data.dtype, bound_for(name)) as plan:
                buffer = plan.new_buffer()
                plan.compress(data, buffer)
                plan.decompress(buffer[: plan.payload_size()], plan.new_array())
            if cycle % 3 == 0:
                with (
                    pytest.raises(compressors.CodecError),
                    codec.prepare((9,), "f4", bound_for(name)) as plan,
                ):
                    plan.compress(data, buffer)
        cupy.cuda.Device().synchronize()
        cupy.get_default_memory_pool().free_all_blocks()
        return cupy.cuda.Device().mem_info[0]

    assert free_after(5) <= free_after(100)
