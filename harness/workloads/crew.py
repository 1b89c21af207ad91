"""Lets rank 0 call a function on all the ranks of the job, as it would call one in a worker."""

import contextlib
import faulthandler
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from harness.errors import SkipError
from harness.worker import WorkerError
from harness.workloads.ranks import RankError, Ranks

_Result = TypeVar("_Result")
_POLL_SECONDS = 0.01  # a blocking receive would spin, on a core that a worker may need
_GRACE_SECONDS = 10
_FOREVER = 1e8  # seconds; timers refuse much more


class Crew:
    """Rank 0's end. The other ranks are in `follow`."""

    def __init__(self) -> None:
        from mpi4py import MPI

        self._world = MPI.COMM_WORLD

    def call(
        self,
        function: Callable[..., _Result],
        *arguments: Any,
        time_limit: float | None = None,
        on_overrun: Callable[[str], object] | None = None,
    ) -> _Result:
        """`function` gets the `Ranks` first. Raises WorkerError if it raises on any rank.

        A rank cannot be replaced, so the time limit ends the job, after `on_overrun` has had the reason.
        """

        def overrun() -> None:
            reason = f"it passed the time limit of {time_limit:g} s"
            try:
                if on_overrun:
                    on_overrun(reason)
                print(
                    f"gpress: a case ended the job: {reason}. The same command goes on from the next one",
                    file=sys.stderr,
                    flush=True,
                )
            finally:
                self._world.Abort(1)

        watchdog = threading.Timer(min(time_limit or _FOREVER, _FOREVER), overrun)
        watchdog.start()
        try:
            _tell(self._world, (function, arguments, time_limit))
            return _obey(self._world, function, arguments, time_limit)
        except (RankError, SkipError) as error:
            raise WorkerError(str(error)) from None
        except BaseException:  # a signal; the other ranks are in the middle of the call
            self._world.Abort(130)
            raise
        finally:
            watchdog.cancel()


def follow(world: Any) -> None:
    """For every rank but 0, until it is dismissed.

    No rank may just leave on Ctrl-C: rank 0 would wait for it inside MPI, where no signal is handled.
    """
    while True:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # rank 0 gets it too, and dismisses this one
        while not world.iprobe(source=0):
            time.sleep(_POLL_SECONDS)
        if (order := world.recv(source=0)) is None:
            return
        signal.signal(signal.SIGINT, lambda *_: world.Abort(130))
        with contextlib.suppress(RankError, SkipError):  # rank 0 has it too
            _obey(world, *order)


def dismiss(world: Any) -> None:
    _tell(world, None)


def _tell(world: Any, order: Any) -> None:
    for rank in range(1, world.size):
        world.send(order, dest=rank)


def _obey(world: Any, function: Callable[..., _Result], arguments: Any, time_limit: float | None) -> _Result:
    # On a communicator of its own, a message that a failed call left behind cannot reach the next one.
    own = world.Dup()
    try:
        with _last_resort(time_limit), Ranks(world).together():
            result = function(Ranks(own), *arguments)
    finally:
        own.Free()
    return result


@contextlib.contextmanager
def _last_resort(time_limit: float | None) -> Iterator[None]:
    """Ends a rank even if the watchdog cannot run, as when a codec hangs while it holds the GIL."""
    if time_limit:
        faulthandler.dump_traceback_later(min(time_limit, _FOREVER) + _GRACE_SECONDS, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
