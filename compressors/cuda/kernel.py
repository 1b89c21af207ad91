"""Loads compiled kernels on the current GPU and launches them on the current stream."""

import ctypes
import os
import threading
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import array_module
from compressors.cuda.nvrtc import Source, compile_source
from compressors.parallel import map_in_threads


def c_struct(types: str, *values: Any) -> NDArray[np.void]:
    """A C structure to pass by value, from NumPy's one-letter type codes."""
    return np.array([values], _struct_type(types))


@cache
def _struct_type(types: str) -> np.dtype[np.void]:
    return np.dtype([("", code) for code in types], align=True)


def _cuda() -> Any:
    """`cupy.cuda`, ready for the driver's calls: unlike the runtime's, they give a new thread no context."""
    cuda = array_module("gpu").cuda
    cuda.runtime.setDevice(cuda.runtime.getDevice())
    return cuda


class BoundKernel:
    """Has its parameters laid out once. CuPy takes longer over structures than a small kernel runs."""

    def __init__(
        self, function: Any, threads: int, shared_bytes: int, words: int, constants: tuple[NDArray[Any], ...]
    ) -> None:
        # Not its pointer, which would not keep its module loaded.
        self._function, self._threads, self._shared_bytes = function, threads, shared_bytes
        self._words, self._constants = (ctypes.c_uint64 * words)(), constants
        addresses = [ctypes.addressof(self._words) + 8 * position for position in range(words)]
        addresses += [constant.ctypes.data for constant in constants]
        self._table = (ctypes.c_void_p * len(addresses))(*addresses)

    def __call__(self, blocks: int, *words: int) -> None:
        cuda = _cuda()
        self._words[:] = list(words)
        grid = blocks, 1, 1, self._threads, 1, 1
        stream, table = cuda.get_current_stream().ptr, ctypes.addressof(self._table)
        cuda.driver.launchKernel(self._function.ptr, *grid, self._shared_bytes, stream, table, 0)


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
        _cuda()
        self._function((blocks,), (threads,), arguments, self._shared_bytes)

    def bind(self, threads: int, words: int, *constants: NDArray[Any]) -> BoundKernel:
        """For a kernel whose parameters are so many 64-bit words, and then these structures."""
        return BoundKernel(self._function, threads, self._shared_bytes, words, constants)

    def resident_blocks(self, threads: int) -> int:
        """How many blocks the GPU can run at once."""
        cuda = _cuda()
        per_processor = cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(
            self._function.ptr, threads, self._shared_bytes
        )
        processors = cuda.runtime.deviceGetAttribute(
            cuda.runtime.cudaDevAttrMultiProcessorCount, cuda.Device().id
        )
        return int(per_processor * processors)


def load_kernel(source: Source, name: str | None = None, dynamic_shared: bool = False) -> Kernel:
    """The kernel called `name`, or else after its file.

    With `dynamic_shared`, the source states its need in a device variable, `shared_bytes`.
    """
    with _turn(source):
        return _kernel(source, name or source.path.stem, dynamic_shared, array_module("gpu").cuda.Device().id)


@cache
def _kernel(source: Source, name: str, dynamic_shared: bool, device_id: int) -> Kernel:
    cuda = _cuda()
    module = cuda.Module()
    module.load(_compiled(source, cuda.Device(device_id).compute_capability))
    return Kernel(module, name, dynamic_shared)


def compile_together(sources: Iterable[Source]) -> None:
    """For kernels that are about to be loaded. A first call then waits for the slowest, not for their sum."""
    architecture = array_module("gpu").cuda.Device().compute_capability
    missing = [each for each in dict.fromkeys(sources) if (each, architecture) not in _code]
    map_in_threads(lambda each: _compiled(each, architecture), missing)


_code: dict[tuple[Source, str], bytes] = {}
_turns: dict[Source, threading.RLock] = {}
os.register_at_fork(after_in_child=_turns.clear)


def _turn(source: Source) -> AbstractContextManager[bool]:
    """Many threads may make their first call at once. One compiles and loads, and all use its module."""
    return _turns.setdefault(source, threading.RLock())


def _compiled(source: Source, architecture: str) -> bytes:
    with _turn(source):
        if (source, architecture) not in _code:
            _code[source, architecture] = compile_source(source, architecture)
    return _code[source, architecture]
