"""Plans as programs use them: on whole buffers, in CUDA graphs and from new threads."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import compressors
from compressors.arrays import move
from tests.compressors.native.inputs import DTYPES, MODES, PREDICTORS, SETTINGS, create
from tests.helpers import assert_within_bound, compress_with_guard, decompress_with_guard, waves

BOUND = 1e-3


def fields(shape, dtype):
    """Coded and incompressible arrays in turn."""
    noise = np.random.default_rng(0).normal(0, 1e20, shape).astype(dtype)
    return waves(shape, dtype), noise, np.zeros(shape, dtype), -noise, 2 * waves(shape, dtype)


@pytest.mark.parametrize("mode", MODES + PREDICTORS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("shape", "spare_bytes"), [((1,), 64), ((3,), 0), ((18,), 64), ((12, 32, 64), 0)])
def test_whole_buffer_decodes_like_its_payload(spare_bytes, shape, dtype, mode, device):
    plan = create(mode).prepare(shape, dtype, BOUND, device)
    buffer = move(np.full(plan.max_payload_bytes + spare_bytes, 0xFF, np.uint8), device)
    for data in fields(shape, dtype):
        plan.compress(move(data, device), buffer)
        decoded = decompress_with_guard(plan, buffer)
        assert_within_bound(data, decoded, BOUND)
        assert decoded.tobytes() == decompress_with_guard(plan, buffer[: plan.payload_size()]).tobytes()
        assert_within_bound(data[-1:], plan.decompress_region(buffer, np.s_[-1:]), BOUND)


@pytest.mark.parametrize("mode", PREDICTORS)
def test_buffer_with_another_payload_copied_into_it_is_refused(mode, device):
    smooth, noise, zeros, *_ = fields((12, 32, 64), "float32")
    plan = create(mode).prepare(smooth.shape, smooth.dtype, BOUND, device)
    for earlier, later in ((noise, smooth), (smooth, noise), (smooth, zeros), (None, smooth), (None, noise)):
        buffer, payload = plan.new_buffer(), compress_with_guard(plan, later)
        buffer.fill(0)
        if earlier is not None:
            plan.compress(move(earlier, device), buffer)
        buffer[: payload.size] = payload
        with pytest.raises(compressors.StreamError):
            decompress_with_guard(plan, buffer)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["tiled", *PREDICTORS])
@pytest.mark.parametrize("dtype", DTYPES)
def test_graph_of_a_round_trip_replays_on_other_data(dtype, mode, cupy):
    arrays = fields((12, 32, 64), dtype)
    plan = create(mode).prepare(arrays[0].shape, dtype, BOUND, "gpu")
    data, buffer, decoded = plan.new_array(), plan.new_buffer(), plan.new_array()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        plan.compress(data, buffer)
        plan.decompress(buffer, decoded)
        graph = stream.end_capture()
        for array in 8 * arrays:
            data.set(array)
            graph.launch()
            plan.wait()
            assert_within_bound(array, decoded, BOUND)


@pytest.mark.gpu
@pytest.mark.parametrize("mode", ["tiled", *PREDICTORS])
def test_any_call_can_be_the_first_of_its_thread(mode):
    """The first round leaves CuPy's pools full and the kernels loaded, so nothing else makes a context."""
    data = waves((12, 32, 64))
    on_gpu, codec = move(data, "gpu"), create(mode)

    def in_new_thread(call, *arguments, **options):
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(call, *arguments, **options).result()

    for _ in range(3):
        plan = in_new_thread(codec.prepare, data.shape, data.dtype, BOUND, "gpu")
        buffer, decoded = plan.new_buffer(), plan.new_array()
        in_new_thread(plan.compress, on_gpu, buffer)
        in_new_thread(plan.decompress, buffer[: in_new_thread(plan.payload_size)], decoded)
        in_new_thread(plan.wait)
        assert_within_bound(data, decoded, BOUND)
        stream = in_new_thread(compressors.compress, on_gpu, SETTINGS[mode][0], rel_bound=1e-5)
        assert_within_bound(data, in_new_thread(compressors.decompress, stream), BOUND)
