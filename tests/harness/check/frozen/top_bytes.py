"""A fixed-rate codec for the GPU: keeps the leading bytes of every float."""

from typing import Literal

from compressors import Array, Codec, CodecOptions, Job, Kind, Plan, as_bytes


class TopBytes(Codec):
    class Options(CodecOptions):
        rate: Literal[16, 24] = 16

    stored_options = ("rate",)
    kind = Kind.FIXED_RATE
    devices = ("gpu", "cpu")  # the slicing below is the same in CuPy and NumPy
    dtypes = ("float32",)

    def make_plan(self, job: Job) -> Plan:
        return TopBytesPlan(job, self.options.rate // 8)


class TopBytesPlan(Plan):
    def __init__(self, job: Job, kept: int) -> None:
        super().__init__(job, max_payload_bytes=kept * job.size)
        self.kept = kept

    def encode(self, data: Array, buffer: Array) -> None:
        rows = buffer[: self.max_payload_bytes].reshape(-1, self.kept)
        rows[...] = as_bytes(data).reshape(-1, 4)[:, -self.kept :]

    def payload_size(self) -> int:
        self.wait()
        return self.max_payload_bytes

    def decode(self, payload: Array, out: Array) -> None:
        rows = as_bytes(out).reshape(-1, 4)
        rows[:, : -self.kept] = 0
        rows[:, -self.kept :] = payload.reshape(-1, self.kept)
