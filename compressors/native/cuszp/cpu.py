"""Runs the C++ form of `cuszp`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.native.cuszp.plan import CuszpPlan, Window
from compressors.native.library import Library
from compressors.options import ThreadCount
from compressors.plan import Job, Threads


class CpuPlan(CuszpPlan):
    tiles_per_call = 8

    def __init__(self, job: Job, mode: str, threads: ThreadCount) -> None:
        super().__init__(job, mode)
        self._library = Library(job, mode, threads)

    def encode(self, data: NDArray[Any], buffer: NDArray[np.uint8]) -> None:
        self._library.encode(data, buffer)

    def payload_size(self) -> int:
        return int(self._library.encoded.payload_bytes)

    def decode(self, payload: NDArray[np.uint8], out: NDArray[Any]) -> None:
        self._library.decode(payload, out)

    def decode_window(self, payload: NDArray[np.uint8], window: Window, out: NDArray[Any]) -> None:
        self._library.decode_window(payload, window, window.tiles(self.geometry), out)

    def threads(self) -> Threads:
        return self._library.threads()
