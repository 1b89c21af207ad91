"""What the GPU's and the CPU's plans have in common."""

from compressors.arrays import Array
from compressors.codec import Job, Plan
from compressors.errors import StreamError
from compressors.native.cuszi.layout import Predictor, choose_layout
from compressors.native.quantiser import choose_steps

DAMAGED = "the stream is damaged: its codes do not fit their index or the array"


class CusziPlan(Plan):
    """An array that coding would not shrink is stored verbatim, and the payload's length says so."""

    def __init__(self, job: Job, predictor: Predictor, second_pass: bool) -> None:
        assert job.abs_bound is not None
        self.layout = layout = choose_layout(job.shape, job.dtype.itemsize, predictor)
        self.second_pass = second_pass
        self.steps = choose_steps(job.abs_bound, job.dtype)
        self.level_steps = [choose_steps(level.bound(job.abs_bound), job.dtype) for level in layout.levels]
        self.min_payload_bytes = min(layout.body_start, job.nbytes)
        self.alignment = job.dtype.itemsize
        super().__init__(job, max(layout.body_start, job.nbytes))

    def is_verbatim(self, payload: Array) -> bool:
        if payload.size % 4 or payload.size > self.job.nbytes:
            raise StreamError(f"the stream is damaged: no payload of this array has {payload.size} bytes")
        return bool(payload.size == self.job.nbytes)
