"""Runs the `cuszi` kernels: a predictor, then the entropy coder. Nothing waits for the host."""

import numpy as np

from compressors.arrays import Array, address_of, divide_up
from compressors.codec import Job
from compressors.cuda.kernel import BoundKernel, load_kernel
from compressors.errors import StreamError
from compressors.native.cuszi.gpu_predictors import Lorenzo, Spline
from compressors.native.cuszi.grid import BUNDLE_CHUNKS, CHUNK_BRICKS
from compressors.native.cuszi.layout import Predictor
from compressors.native.cuszi.plan import DAMAGED, CusziPlan
from compressors.native.cuszi.sources import kernel_source
from compressors.native.cuszi.workspace import Workspace

_CODER_THREADS, _PLACER_THREADS = 128, 1024


class GpuPlan(CusziPlan):
    def __init__(self, job: Job, predictor: Predictor, second_pass: bool) -> None:
        super().__init__(job, predictor, second_pass)
        layout = self.layout
        self.workspace = work = Workspace(layout, job.size)
        self.predictor = (
            Spline(layout, self.level_steps, work) if layout.levels else Lorenzo(layout, self.steps, work)
        )

        def coder(name: str, words: int, threads: int = _CODER_THREADS) -> BoundKernel:
            source = kernel_source("unpack" if name in ("unpack", "restore_verbatim") else "pack", layout)
            return load_kernel(source, name).bind(threads, words, work.argument)

        self._measure_bricks, self._measure_bundles = coder("measure_bricks", 2), coder("measure_bundles", 0)
        self._place_bundles = coder("place_bundles", 2, _PLACER_THREADS)
        self._start_bundles, self._write_bricks = coder("start_bundles", 1), coder("write_bricks", 2)
        self._unpack, self._restore_verbatim = coder("unpack", 3), coder("restore_verbatim", 3)
        self._chunk_blocks = divide_up(layout.bundles * BUNDLE_CHUNKS, _CODER_THREADS)
        self._brick_blocks = layout.bundles * BUNDLE_CHUNKS * CHUNK_BRICKS // _CODER_THREADS
        self._damaged = work.status.view(np.uint32)[2:3]
        self.stream.synchronize()  # the caller may go on to use another stream

    def encode(self, data: Array, buffer: Array) -> None:
        array, payload = address_of(data), address_of(buffer)
        self.predictor.encode(array, payload)
        self._measure_bricks(self._brick_blocks, array, self.second_pass)
        self._measure_bundles(self._chunk_blocks)
        self._place_bundles(1, array, payload)
        self._start_bundles(self._chunk_blocks, payload)
        self._write_bricks(self._brick_blocks, array, payload)

    def payload_size(self) -> int:
        return int(self.workspace.status[0])

    def decode(self, payload: Array, out: Array) -> None:
        if self.is_verbatim(payload):
            out.data.copy_from_device_async(payload.data, out.nbytes, self.stream)
            return
        array, start = address_of(out), address_of(payload)
        self.predictor.read_choices(start, payload.size)
        self._unpack(self._chunk_blocks, start, payload.size, array)
        self.predictor.decode(array, start)
        if self.is_whole_buffer(payload):
            self._restore_verbatim(self._brick_blocks, start, payload.size, array)

    def wait(self) -> None:
        if int(self._damaged[0]):
            self._damaged.fill(0)
            raise StreamError(DAMAGED)
