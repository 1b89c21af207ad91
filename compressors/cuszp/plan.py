"""What the GPU's and the CPU's plans have in common."""

from compressors.arrays import Array
from compressors.codec import Job, Plan
from compressors.cuszp.geometry import choose_geometry
from compressors.cuszp.steps import choose_steps
from compressors.errors import StreamError

INDEX_ENTRY_BYTES = 8


class CuszpPlan(Plan):
    def __init__(self, job: Job, mode: str) -> None:
        assert job.abs_bound is not None
        self.geometry = choose_geometry(job.shape, job.dtype.itemsize, mode)
        self.steps = choose_steps(job.abs_bound, job.dtype)
        self.index_bytes = self.geometry.tiles * INDEX_ENTRY_BYTES
        self.alignment = job.dtype.itemsize
        # No tile is ever longer than its values.
        super().__init__(job, self.index_bytes + job.nbytes)

    def body_words(self, payload: Array) -> int:
        """The length of what follows the index."""
        if payload.size < self.index_bytes or payload.size % 4:
            raise StreamError(f"a payload of {payload.size} bytes cannot hold an array of {self.job.shape}")
        return int(payload.size - self.index_bytes) // 4
