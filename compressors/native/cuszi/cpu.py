"""Runs the C++ form of `cuszi`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.native.cuszi.layout import HostPlan, Predictor
from compressors.native.library import Library, switches
from compressors.options import ThreadCount
from compressors.plan import Job, Threads


class CpuPlan(HostPlan):
    def __init__(
        self, job: Job, predictor: Predictor, second_pass: bool, keep_sign: bool, threads: ThreadCount
    ) -> None:
        super().__init__(job, predictor, second_pass, keep_sign)
        self._library = Library(job, predictor, threads, switches(second_pass, keep_sign))

    def encode_payload(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        self._library.encode(data, buffer)

    def payload_size(self) -> int:
        return int(self._library.encoded.payload_bytes)

    def summary(self) -> tuple[int, int, bool]:
        exact_values, bundles, is_spline = self._library.encoded.summary
        return exact_values, bundles, bool(is_spline)

    def decode_payload(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None:
        self._library.decode(payload, out)

    def threads(self) -> Threads:
        return self._library.threads()
