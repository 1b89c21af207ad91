"""Which memory MPI is handed: the device's own, or pinned host memory that stands in for it."""

from typing import Any, Literal, TypeAlias

import numpy as np

from compressors.arrays import Array, Device, array_module
from harness.errors import SkipError
from harness.workloads.ranks import Ranks, pieces, synchronise

Buffers: TypeAlias = Literal["host", "device", "pinned"]

_SUM_PIECE_BYTES = 2**25


def choose_buffers(wanted: str, device: Device, awareness: list[bool | None]) -> Buffers:
    """`awareness` has every rank's answer."""
    if device == "cpu":
        return "host"
    if wanted == "device" and False in awareness:
        raise SkipError("this MPI says that it is not CUDA-aware; use buffers: auto or pinned")
    return "device" if wanted == "device" or (wanted == "auto" and all(awareness)) else "pinned"


class Transport:
    def __init__(self, buffers: Buffers) -> None:
        self.staged = buffers == "pinned"
        self.device: Device = "cpu" if buffers == "host" else "gpu"

    def new_buffer(self, size: int) -> Array:
        """Bytes that MPI can send and receive."""
        if not self.staged:
            return array_module(self.device).empty(size, np.uint8)
        import cupyx

        return cupyx.empty_pinned(size, np.uint8)

    def sum_across(self, ranks: Ranks, comm: Any, values: Array, staging: Array | None) -> None:
        """In place and uncompressed, over the ranks of `comm`."""
        from mpi4py import MPI

        for piece in pieces(values.size, _SUM_PIECE_BYTES // values.itemsize):
            part = values[piece]
            message = part if staging is None else staging[: part.nbytes].view(part.dtype)
            with ranks.deferring():
                if self.staged:
                    part.get(out=message)
                synchronise(self.device)
            comm.Allreduce(MPI.IN_PLACE, message)
            if self.staged:
                with ranks.deferring():
                    part.set(message)

    def new_sum_staging(self) -> Array | None:
        return self.new_buffer(_SUM_PIECE_BYTES) if self.staged else None
