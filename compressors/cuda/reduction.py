"""Launches the kernels that are built on reduction.cuh."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, array_module, divide_up
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import C_TYPES, Source

_THREADS = 256
_MAX_BLOCKS = 1024


def reduce_by_warps(path: Path, columns: int, data: Array, *arguments: Any) -> NDArray[np.float64]:
    """Runs `kernel(data, *arguments, count, results)`; returns one row of results per warp."""
    kernel = load_kernel(Source.of(path, VALUE=C_TYPES[data.dtype.name]))
    blocks = min(divide_up(data.size, _THREADS), _MAX_BLOCKS)
    results = array_module("gpu").empty((blocks * _THREADS // 32, columns), np.float64)
    kernel.launch(blocks, _THREADS, data, *arguments, np.uint64(data.size), results)
    return np.asarray(results.get())
