"""A short way to write a codec that runs on the CPU: two functions, between arrays and bytes."""

from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Device
from compressors.codec import Codec, Job, Plan
from compressors.errors import PayloadOverflowError


class HostCodec(Codec):
    devices: ClassVar[tuple[Device, ...]] = ("cpu",)

    @abstractmethod
    def encode(self, data: NDArray[Any], job: Job) -> bytes: ...

    @abstractmethod
    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        """The values in C order; any shape of the right size will do."""

    def max_payload_bytes(self, job: Job) -> int:
        return 2 * job.nbytes + 4096

    def make_plan(self, job: Job) -> Plan:
        return _HostPlan(self, job)


class _HostPlan(Plan):
    def __init__(self, codec: HostCodec, job: Job) -> None:
        super().__init__(job, codec.max_payload_bytes(job))
        self._codec = codec
        self._size = 0

    def encode(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        payload = np.frombuffer(self._codec.encode(data, self.job), np.uint8)
        if payload.size > self.max_payload_bytes:
            raise PayloadOverflowError(
                f"{self._codec.label} wrote {payload.size} bytes, "
                f"more than its max_payload_bytes of {self.max_payload_bytes}"
            )
        self._size = payload.size
        buffer[: self._size] = payload

    def payload_size(self) -> int:
        return self._size

    def decode(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None:
        out[...] = self._codec.decode(payload.tobytes(), self.job).reshape(out.shape)
