"""What the GPU's and the CPU's plans have in common."""

from compressors.arrays import Array
from compressors.codec import Job, Plan
from compressors.errors import StreamError
from compressors.native.cuszi.layout import Predictor, choose_layout
from compressors.native.quantiser import choose_steps

DAMAGED = "the stream is damaged: its codes do not fit their index, its length or the array"
_FOOTER_BYTES = 8


class CusziPlan(Plan):
    """An array that coding would not shrink is stored verbatim, and the payload's length says so.

    A CUDA graph cannot cut a buffer to its payload. So a buffer is longer than any payload, and ends with a
    footer that gives the length. See `Footer` in kernels/grid.cuh.
    """

    def __init__(self, job: Job, predictor: Predictor, second_pass: bool) -> None:
        assert job.abs_bound is not None
        self.layout = layout = choose_layout(job.shape, job.dtype.itemsize, predictor)
        self.second_pass = second_pass
        self.steps = choose_steps(job.abs_bound, job.dtype)
        self.level_steps = [choose_steps(level.bound(job.abs_bound), job.dtype) for level in layout.levels]
        self.min_payload_bytes = min(layout.body_start, job.nbytes)
        self.alignment = job.dtype.itemsize
        self.footer_start = max(layout.body_start, job.nbytes)
        super().__init__(job, self.footer_start + _FOOTER_BYTES)

    def is_whole_buffer(self, payload: Array) -> bool:
        return bool(payload.size >= self.max_payload_bytes)

    def is_verbatim(self, payload: Array) -> bool:
        """Whether its length alone shows that. A whole buffer's does only for an array too small to code."""
        if self.is_whole_buffer(payload):
            return self.layout.body_start >= self.job.nbytes
        if payload.size % 4 or payload.size > self.job.nbytes:
            raise StreamError(f"the stream is damaged: no payload of this array has {payload.size} bytes")
        return bool(payload.size == self.job.nbytes)
