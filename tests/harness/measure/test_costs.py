"""What is counted as a codec's memory."""

import numpy as np
import pytest

from harness.measure import costs

DEEP_STACK = """
extern "C" __global__ void deep(int* out, int step) {
  volatile int values[2048];
  for (int i = 0; i < 2048; ++i) values[i * step % 2048] = i;
  *out = values[step];
}"""


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
def test_growth_of_the_threads_stacks_is_charged_to_nobody(cupy):
    kernel, out = cupy.RawKernel(DEEP_STACK, "deep"), cupy.zeros(1, np.int32)
    free = cupy.cuda.Device().mem_info[0]
    with costs.counting_static_memory("deep stack", "gpu"):
        kernel((1,), (1,), (out, np.int32(1)))
        assert out.item() == 1
    assert free - cupy.cuda.Device().mem_info[0] > 2**26
    assert costs._static_bytes["deep stack"] == 0
