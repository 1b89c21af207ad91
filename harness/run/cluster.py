"""A run on the ranks of an MPI job, in two phases.

First rank 0 deals out the round trips and writes their records. A crash in a rank would end the whole job,
so each other rank supervises a worker process, as a local run does. Then all ranks together are the
executor of the workloads that use them.
"""

import contextlib
import faulthandler
import logging
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from harness.errors import SkipError, UsageError
from harness.measure.gpu_state import visible_gpus
from harness.run import dependencies, in_worker
from harness.run.runner import RunTasks
from harness.run.supervisor import CaseEnded, Emit, RankExecutor, Supervisor, Task
from harness.run.worker import Worker, WorkerError
from harness.workloads.ranks import RankError, Ranks

_Result = TypeVar("_Result")
_GRACE_SECONDS = 10
_FOREVER = 1e8  # seconds; timers refuse much more
_SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_POLL_SECONDS = 0.005  # a blocking receive would spin, on a core that a worker may need

_log = logging.getLogger(__name__)
# Set on the serving ranks, for the function that mpi4py.futures calls there by name.
_serving: tuple[Supervisor, Any] | None = None


def launched_ranks() -> int:
    return next((int(os.environ[name]) for name in _SIZE_VARIABLES if name in os.environ), 1)


def assign_gpus(seen: list[tuple[str, list[str]]]) -> dict[int, int | None]:
    """From each rank's host and visible GPUs, the ranks that work and the index of each one's GPU."""
    assigned: dict[int, int | None] = {}
    taken: set[tuple[str, str]] = set()
    # Ranks that were bound to a GPU choose before those that see several.
    for rank in sorted(range(1, len(seen)), key=lambda rank: len(seen[rank][1])):
        host, gpus = seen[rank]
        if free := [index for index, gpu in enumerate(gpus) if (host, gpu) not in taken]:
            assigned[rank] = free[0]
            taken.add((host, gpus[free[0]]))
    return assigned or dict.fromkeys(range(1, len(seen)))


def run_on_ranks(lead: Callable[[RunTasks, RankExecutor], int]) -> int:
    """Every rank calls this. Rank 0 runs `lead` and returns its exit status; the others serve it."""
    mpi, executor_type = _import_mpi()
    dependencies.start()  # rank 0 loads codecs as it plans, and later runs workloads with them
    try:
        return _pool_ranks(lead, mpi, executor_type)
    finally:  # the pool ends with the round trips, so that a workload can have the ranks to itself
        if mpi.COMM_WORLD.rank:
            _follow(mpi.COMM_WORLD)
        else:
            _tell(mpi.COMM_WORLD, None)


def _pool_ranks(lead: Callable[[RunTasks, RankExecutor], int], mpi: Any, executor_type: Any) -> int:
    global _serving
    world = mpi.COMM_WORLD
    assigned = assign_gpus(world.allgather((socket.gethostname(), visible_gpus())))
    team = world.Split(0 if world.rank == 0 or world.rank in assigned else mpi.UNDEFINED, world.rank)
    if team == mpi.COMM_NULL:
        return 0
    if world.rank == 0 and team.size < world.size:
        _log.info("%d of the ranks have no GPU of their own and stay idle", world.size - team.size)

    channel = team.Dup()  # records come back on it as they end, and not with their task's result
    with Worker(assigned.get(world.rank)) as worker:
        _serving = Supervisor(worker), channel
        with executor_type(team) as executor:
            if executor is None:
                return 0
            dealer = _Dealer(executor, channel)
            status = lead(dealer.run, _AllRanks(world))
            if dealer.cases_out:  # stopped early; the ranks would go on with no one to write for them
                world.Abort(status)
    return status


class _Dealer:
    def __init__(self, executor: Any, channel: Any) -> None:
        self._executor, self._channel = executor, channel
        self.cases_out = 0

    def run(self, tasks: list[Task], emit: Emit) -> None:
        errors: list[BaseException] = []
        self.cases_out = sum(len(task.cases) for task in tasks)
        for task in tasks:
            future = self._executor.submit(_serve, task)
            future.add_done_callback(lambda ended: errors.extend(filter(None, [ended.exception()])))
        while self.cases_out:
            if errors:
                raise errors[0]
            if message := self._channel.improbe():
                event = message.recv()
                self.cases_out -= isinstance(event, CaseEnded)
                emit(event)
            else:
                time.sleep(_POLL_SECONDS)
        self._executor.shutdown()


def _serve(task: Task) -> None:
    assert _serving is not None
    supervisor, channel = _serving
    supervisor.run(task, lambda event: channel.send(event, dest=0))


class _AllRanks:
    """Lets rank 0 call a function on all ranks, as it would call one in a worker. They are in `_follow`."""

    def __init__(self, world: Any) -> None:
        self._world = world
        self.on_overrun: Callable[[str], object] | None = None

    def call(self, function: Callable[[], _Result], *, time_limit: float | None = None) -> _Result:
        """Returns rank 0's result. Raises WorkerError if the function raises on any rank."""
        watchdog = threading.Timer(min(time_limit or _FOREVER, _FOREVER), self._overrun, [time_limit])
        watchdog.start()
        try:
            _tell(self._world, (function, time_limit))
            return _execute(self._world, function, time_limit)
        except (RankError, SkipError) as error:
            raise WorkerError(str(error)) from None
        except BaseException:  # a signal; the other ranks are in the middle of the call
            self._world.Abort(130)
            raise
        finally:
            watchdog.cancel()

    def _overrun(self, time_limit: float) -> None:
        reason = f"it passed the time limit of {time_limit:g} s"
        try:
            if self.on_overrun:
                self.on_overrun(reason)
            _log.error("a case ended the job: %s. The same command goes on from the next one", reason)
        finally:
            self._world.Abort(1)


def _follow(world: Any) -> None:
    """For every rank but 0, until rank 0 tells it None.

    No rank may just leave on Ctrl-C: rank 0 would wait for it inside MPI, where no signal is handled.
    """
    while True:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # rank 0 gets it too, and then ends this one
        while not world.iprobe(source=0):
            time.sleep(_POLL_SECONDS)
        if (order := world.recv(source=0)) is None:
            return
        signal.signal(signal.SIGINT, lambda *_: world.Abort(130))
        with contextlib.suppress(RankError, SkipError):  # rank 0 has it too
            _execute(world, *order)


def _tell(world: Any, order: Any) -> None:
    for rank in range(1, world.size):
        world.send(order, dest=rank)


def _execute(world: Any, function: Callable[[], _Result], time_limit: float | None) -> _Result:
    # On a communicator of its own, a message that a failed call left behind cannot reach the next one.
    own = world.Dup()
    in_worker.ranks = Ranks(own)
    if time_limit:  # ends a rank even if the watchdog cannot run, as when a codec hangs and holds the GIL
        faulthandler.dump_traceback_later(min(time_limit, _FOREVER) + _GRACE_SECONDS, exit=True)
    try:
        with Ranks(world).together():
            result = function()
    finally:
        faulthandler.cancel_dump_traceback_later()
        own.Free()
    return result


def _import_mpi() -> tuple[Any, Any]:
    try:
        from mpi4py import MPI
        from mpi4py.futures import MPICommExecutor
    except ModuleNotFoundError:
        raise UsageError("a run on several ranks needs mpi4py; pip install 'gpress[mpi]'") from None
    except (ImportError, RuntimeError) as error:
        raise UsageError(
            f"mpi4py cannot load an MPI library, libmpi.so ({str(error).splitlines()[0]}); load your "
            "cluster's MPI module, put its library on LD_LIBRARY_PATH, or pip install mpich"
        ) from None
    if MPI.COMM_WORLD.size != launched_ranks():
        raise UsageError(
            f"{launched_ranks()} ranks were launched but MPI sees {MPI.COMM_WORLD.size}; "
            "use the launcher of the MPI that mpi4py loads, or give srun its --mpi option"
        )
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise UsageError("this MPI was built without MPI_THREAD_MULTIPLE, which mpi4py.futures needs")
    return MPI, MPICommExecutor
