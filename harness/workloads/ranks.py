"""The ranks of a job, as a workload sees them: they fail together, and the slowest sets the time."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any

from compressors.arrays import Device, array_module
from compressors.parallel import cut
from harness.errors import SkipError, describe_error
from harness.measure.timer import Timing, flush_l2, host_seconds, sample_until_steady
from harness.sweep.schema import TimingSettings

MAX_MESSAGE_BYTES = 2**30  # before MPI 4, a count is a 32-bit integer


class RankError(Exception):
    """Raised on every rank at once. The message gives the first one's cause."""


class Ranks:
    """A rank that left an exchange by an exception would leave the others waiting for ever.

    So whatever can raise goes inside `together` or `deferring`, and MPI calls stay outside them.
    """

    def __init__(self, comm: Any) -> None:
        self.comm = comm
        self.rank: int = comm.rank
        self.size: int = comm.size
        self._problem: SkipError | RankError | None = None

    @contextlib.contextmanager
    def deferring(self) -> Iterator[None]:
        """Keeps an exception for the next `agree`, so that this rank can go on passing messages."""
        try:
            yield
        except (SkipError, RankError) as error:
            self._problem = self._problem or error
        except Exception as error:
            self._problem = self._problem or RankError(f"on rank {self.rank}, {describe_error(error)}")

    def agree(self) -> None:
        """Collective. Raises on all ranks if any has deferred an exception."""
        problems, self._problem = self.comm.allgather(self._problem), None
        if first := next(filter(None, problems), None):
            raise first

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        """Collective. If the block raises on any rank, it raises on all."""
        with self.deferring():
            yield
        self.agree()

    def time(self, call: Callable[[], object], device: Device, settings: TimingSettings) -> Timing:
        """Collective. Each sample runs from a barrier until the slowest rank's device is idle again."""

        def call_and_wait() -> None:
            call()
            with self.deferring():
                synchronise(device)

        def sample() -> float:
            if device == "gpu":
                with self.deferring():
                    flush_l2(array_module("gpu").cuda.get_current_stream())
                    synchronise(device)
            self.comm.Barrier()
            seconds = host_seconds(call_and_wait)
            self.agree()
            return float(max(self.comm.allgather(seconds)))

        def order_sample() -> float:
            self.comm.bcast(None)
            return sample()

        sample()  # warms up, which also opens the connections
        timing: Timing | None = None
        if self.rank == 0:  # it alone decides when to stop, since clocks differ
            timing = self.comm.bcast(sample_until_steady(order_sample, settings, device))
        while timing is None:
            if (timing := self.comm.bcast(None)) is None:
                sample()
        return timing


def cuda_aware() -> bool | None:
    """None if the MPI does not say. Open MPI and MPICH do, by an extension that mpi4py does not wrap."""
    from mpi4py import MPI

    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return bool(query()) if query else None


def synchronise(device: Device) -> None:
    if device == "gpu":
        array_module("gpu").cuda.get_current_stream().synchronize()


def pieces(size: int, longest: int | None = None) -> list[slice]:
    """Cuts so many items into runs, by default into messages that any MPI takes."""
    return cut(size, longest or MAX_MESSAGE_BYTES)
