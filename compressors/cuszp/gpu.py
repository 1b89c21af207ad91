"""Runs the `cuszp` kernels: one launch per direction."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, array_module
from compressors.codec import Job
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import C_TYPES, Source
from compressors.cuszp.geometry import LANES, Geometry
from compressors.cuszp.plan import CuszpPlan

_KERNELS = Path(__file__).with_name("kernels")
_NO_TILE_LIST = np.uint64(0)


def kernel_source(direction: str, geometry: Geometry, dtype: np.dtype[Any], mode: str) -> Source:
    return Source.of(
        _KERNELS / f"{direction}.cu",
        REAL=C_TYPES[dtype.name],
        MODE=f"{mode.capitalize()}Mode",
        PATCH_WIDTH=geometry.patch_width,
        LANES_ACROSS=geometry.lanes_across,
        STACKED=int(geometry.depth > 1),
    )


class GpuPlan(CuszpPlan):
    def __init__(self, job: Job, mode: str) -> None:
        super().__init__(job, mode)
        geometry = self.geometry
        self._encoder, self._decoder = (
            load_kernel(kernel_source(direction, geometry, job.dtype, mode), dynamic_shared=True)
            for direction in ("compress", "decompress")
        )
        self._threads = LANES * geometry.tile_sheets
        self._encoder_blocks = min(geometry.tiles, self._encoder.resident_blocks(self._threads))
        # `Ledger` in place.cuh: 16 bytes that start with the payload's size, then 4 per tile.
        self._ledger = array_module("gpu").zeros(2 + 2 * -(-geometry.tiles // 4), np.uint64)
        self.stream.synchronize()  # the caller may go on to use another stream
        self._constants = (
            _shape_argument(geometry),
            _struct("QQIIII", 0, geometry.height, 0, geometry.depth, 0, geometry.width),
            _struct(3 * job.dtype.char, *self.steps),
        )

    def encode(self, data: Array, buffer: Array) -> None:
        self._encoder.launch(
            self._encoder_blocks, self._threads, data, buffer, self._ledger, *self._constants
        )

    def payload_size(self) -> int:
        return int(self._ledger[0])

    def decode(self, payload: Array, out: Array) -> None:
        words = np.uint64(self.body_words(payload))
        self._decoder.launch(
            self.geometry.tiles, self._threads, payload, words, _NO_TILE_LIST, out, *self._constants
        )


def _struct(types: str, *values: Any) -> NDArray[np.void]:
    """A C structure to pass by value, from NumPy's one-letter type codes."""
    return np.array([values], np.dtype(",".join(types), align=True))


def _shape_argument(geometry: Geometry) -> NDArray[np.void]:
    """`Shape` in layout.cuh."""
    divisors = geometry.piles, geometry.piles_across, geometry.last_slab_depth
    return _struct(
        "QII" * 3 + "QIIII",
        *(field for divisor in divisors for field in ((2**64 - 1) // divisor, divisor, 0)),
        geometry.height,
        geometry.width,
        geometry.whole_slabs,
        geometry.sheets,
        geometry.tiles,
    )
