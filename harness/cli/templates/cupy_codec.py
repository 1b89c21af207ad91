"""Example: an error-bounded codec for the GPU, with its kernels in kernels.cuh."""

from pathlib import Path
from typing import Literal

import cupy
import numpy as np

from compressors import Array, Codec, CodecOptions, Job, Kind, Plan

KERNELS = cupy.RawModule(code=Path(__file__).with_name("kernels.cuh").read_text(), options=("--std=c++17",))
BLOCK_VALUES, BLOCK_HEADER_BYTES = 256, 16


class Example(Codec):
    class Options(CodecOptions):
        threads: Literal[64, 128, 256, 512] = 256

    kind = Kind.ERROR_BOUNDED
    devices = ("gpu",)
    dtypes = ("float32",)

    def make_plan(self, job: Job) -> Plan:
        return ExamplePlan(job, self.options.threads)


class ExamplePlan(Plan):
    """The constructor compiles and allocates. `encode` and `decode` are timed, and only queue work."""

    def __init__(self, job: Job, threads: int) -> None:
        blocks = -(-job.size // BLOCK_VALUES)
        self.table_bytes = BLOCK_HEADER_BYTES * blocks
        super().__init__(job, max_payload_bytes=self.table_bytes + 4 * BLOCK_VALUES * blocks)
        self.encode_blocks, self.decode_blocks = map(KERNELS.get_function, ("encode_blocks", "decode_blocks"))
        self.grid = (-(-32 * blocks // threads),), (threads,)
        self.settings = np.uint64(job.size), np.float64(job.abs_bound)
        self.progress, self.size = cupy.zeros((), np.uint64), cupy.zeros((), np.uint64)

    def encode(self, data: Array, buffer: Array) -> None:
        self.encode_blocks(*self.grid, (data, *self.settings, buffer, self.progress, self.size))

    def payload_size(self) -> int:
        return int(self.size)

    def decode(self, payload: Array, out: Array) -> None:
        self.decode_blocks(*self.grid, (payload, *self.settings, out))

    def counters(self) -> dict[str, float]:
        return {"table_bytes": self.table_bytes, "plane_bytes": self.payload_size() - self.table_bytes}
