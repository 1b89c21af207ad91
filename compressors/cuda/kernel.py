"""Loads compiled kernels on the current GPU and launches them on the current stream."""

from functools import cache
from typing import Any

import numpy as np

from compressors.arrays import array_module
from compressors.cuda.nvrtc import Source, compile_cubin


class Kernel:
    def __init__(self, module: Any, name: str, dynamic_shared: bool) -> None:
        cupy = array_module("gpu")
        self._function = module.get_function(name)
        self._shared_bytes = 0
        if dynamic_shared:
            memory = cupy.cuda.UnownedMemory(module.get_global_var("shared_bytes"), 4, module)
            self._shared_bytes = int(cupy.ndarray((), np.uint32, cupy.cuda.MemoryPointer(memory, 0)))
            limit = cupy.cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            cupy.cuda.driver.funcSetAttribute(self._function.ptr, limit, self._shared_bytes)

    def launch(self, blocks: int, threads: int, *arguments: Any) -> None:
        self._function((blocks,), (threads,), arguments, self._shared_bytes)

    def resident_blocks(self, threads: int) -> int:
        """How many blocks the GPU can run at once."""
        cuda = array_module("gpu").cuda
        per_processor = cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            self._function.ptr, threads, self._shared_bytes
        )
        return int(per_processor * cuda.Device().attributes["MultiProcessorCount"])


def load_kernel(source: Source, name: str | None = None, dynamic_shared: bool = False) -> Kernel:
    """The kernel called `name`, or else after its file.

    With `dynamic_shared`, the source states its need in a device variable, `shared_bytes`.
    """
    return _kernel(source, name or source.path.stem, dynamic_shared, array_module("gpu").cuda.Device().id)


@cache
def _kernel(source: Source, name: str, dynamic_shared: bool, device_id: int) -> Kernel:
    cuda = array_module("gpu").cuda
    module = cuda.Module()
    module.load(compile_cubin(source, cuda.Device(device_id).compute_capability))
    return Kernel(module, name, dynamic_shared)
