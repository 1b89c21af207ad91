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


def reduce_by_warps(
    path: Path, columns: int, data: Array, *arguments: Any, name: str | None = None
) -> NDArray[np.float64]:
    """Runs `name(data, *arguments, count, results)`, by default the file's name; returns a row per warp."""
    results = array_module("gpu").empty((_blocks(data) * _THREADS // 32, columns), np.float64)
    launch_reduction(path, data, arguments, results, name)
    return np.asarray(results.get())


def launch_reduction(
    path: Path, data: Array, arguments: tuple[Any, ...], results: Array, name: str | None = None
) -> None:
    kernel = load_kernel(Source.of(path, VALUE=C_TYPES[data.dtype.name]), name)
    kernel.launch(_blocks(data), _THREADS, data, *arguments, np.uint64(data.size), results)


def _blocks(data: Array) -> int:
    return min(divide_up(int(data.size), _THREADS), _MAX_BLOCKS)
