"""A long-lived process that runs codecs, so that a crash or a hang costs one call and no more."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, Self, TypeVar

from compressors.external.command.program import describe_status
from harness.errors import describe_error, show_notices

_Result = TypeVar("_Result")
# Its input ends however this process does. So not even kill -9 leaves a hung codec or its children behind.
_KILL_GROUP_AT_END_OF_INPUT = 'read _; kill -9 "-$0" 2>/dev/null'
_POLL_SECONDS = 0.2


class WorkerError(Exception):
    """The call raised, crashed or ran out of time. The message gives the cause."""


class Worker:
    """Starts its process on the first call, and a new one after each that it had to give up.

    `gpu` is an index among the visible GPUs, and the process sees that one alone.
    """

    def __init__(self, gpu: int | None = None) -> None:
        self._gpu = gpu
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        self._closed = False

    def call(
        self, function: Callable[..., _Result], *arguments: Any, time_limit: float | None = None
    ) -> _Result:
        """The function, its arguments and its result travel by pickle. Importing it is not timed."""
        process, connection = self._running = self._running or self._start()
        try:
            connection.send((function, arguments))
            _await_message(connection, process, math.inf)
            connection.recv()
            if not _await_message(connection, process, time_limit or math.inf):
                self.stop()
                raise WorkerError(f"it passed the time limit of {time_limit:g} s")
            problem, result = connection.recv()
        except (EOFError, OSError):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout=5)
            self.stop()
            if process.returncode in (-signal.SIGTERM, -signal.SIGKILL):
                # A batch system ends a job by signalling all its processes. If this one's turn is
                # coming, the case must not go on record as failed.
                time.sleep(1)
            raise WorkerError(_cause_of_death(process.returncode)) from None
        if problem:
            self.stop()  # a CUDA context that has faulted stays broken
            raise WorkerError(problem)
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        """Another thread may call this, to break off a call. Every later one raises RuntimeError."""
        self._closed = True
        self._kill()

    def _kill(self) -> None:
        if running := self._running:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(running[0].pid, signal.SIGKILL)

    def stop(self) -> None:
        """Ends the process and whatever it started."""
        self._kill()
        if (running := self._running) and self._guard:
            self._running = None
            self._guard.communicate()
            running[0].wait()
            running[1].close()

    def _start(self) -> tuple[subprocess.Popen[bytes], Connection]:
        if self._closed:
            raise RuntimeError("the worker has been closed")
        environment = dict(os.environ)
        if self._gpu is not None:
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[self._gpu] if visible else str(self._gpu)
        ours, theirs = Pipe()
        with theirs:
            process = _spawn(theirs, environment)
        guard = ["/bin/sh", "-c", _KILL_GROUP_AT_END_OF_INPUT, str(process.pid)]
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, start_new_session=True)
        return process, ours

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def _spawn(connection: Connection, environment: dict[str, str]) -> "subprocess.Popen[bytes]":
    """In a session of its own, it is spared the terminal's Ctrl-C and can be killed as a group."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(connection.fileno()), environment.get("PYTHONPATH", "")],
        env=environment | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        pass_fds=[connection.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=2,  # what a codec prints stays out of the tables
        start_new_session=True,
    )


def _await_message(connection: Connection, process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    """Watches the process too: a child of a crashed codec can keep the pipe open."""
    deadline = time.monotonic() + seconds
    while not connection.poll(_POLL_SECONDS):
        if process.poll() is not None:
            raise EOFError
        if time.monotonic() > deadline:
            return False
    return True


def _cause_of_death(status: int) -> str:
    hint = ", as happens when the host runs out of memory" if status == -signal.SIGKILL else ""
    return f"its process {describe_status(status)}{hint}"


def _hush_cuda_finalisers() -> None:
    """After a fault on the GPU, every array that is freed prints it again. The caller is told once."""

    def unless_echo(kind: type[BaseException], hook: Callable[..., Any], *arguments: Any) -> None:
        if kind.__name__ not in ("CUDARuntimeError", "CUDADriverError"):
            hook(*arguments)

    sys.excepthook = lambda *error: unless_echo(error[0], sys.__excepthook__, *error)
    sys.unraisablehook = lambda error: unless_echo(error.exc_type, sys.__unraisablehook__, error)


def _serve(connection: Connection) -> None:
    show_notices()
    _hush_cuda_finalisers()
    while True:
        try:
            function, arguments = connection.recv()
        except EOFError:
            return
        connection.send("started")
        try:
            connection.send((None, function(*arguments)))
        except Exception as error:
            connection.send((describe_error(error), None))


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = sys.argv[2]  # ours would break a program that runs on another Python
    _serve(Connection(int(sys.argv[1])))
