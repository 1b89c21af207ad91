"""Runs `gpress` in a process of its own. It and its workers are forked after the slow imports.

The tests under MPI start theirs as the product does.
"""

import multiprocessing
import multiprocessing.forkserver
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


class _Forked:
    """With as much of `subprocess.Popen` as is used."""

    def __init__(self, *arguments):
        self._process = _CONTEXT.Process(target=_enter, args=arguments)
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)

    def send_signal(self, number):
        os.kill(self.pid, number)


class Command(_Forked):
    def __init__(self, arguments, folder, environment, preexec_fn=None):
        self._printed = tempfile.TemporaryDirectory()
        (log := Path(self._printed.name, "log")).touch()
        super().__init__(partial(_main, arguments, log, preexec_fn), folder, dict(environment), log)

    def communicate(self, timeout):
        self.wait(timeout)
        with self._printed as folder:
            return [Path(folder, "log").read_text()]


def run_gpress(arguments, folder=".", status=0, **variables):
    """Everything that it printed."""
    command = Command(arguments, os.path.abspath(folder), os.environ | variables)
    try:
        (printed,) = command.communicate(300)
    finally:
        command.kill()
    assert command.returncode == status, printed
    return printed


def fork_worker(connection, environment, log=None):
    return _Forked(partial(_serve, connection), os.getcwd(), environment, log)


def _enter(function, folder, environment, log):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.dont_write_bytecode |= "PYTHONDONTWRITEBYTECODE" in environment
    if log:
        with log.open("a") as file:
            for descriptor in (1, 2):
                os.dup2(file.fileno(), descriptor)
    function()


def _main(arguments, log, preexec_fn):
    from harness.cli.main import main
    from harness.run import worker

    multiprocessing.forkserver._forkserver.ensure_running = lambda: None  # it would start a server of its own
    worker._spawn = partial(fork_worker, log=log)
    sys.argv = ["gpress", *map(str, arguments)]
    if preexec_fn:
        preexec_fn()
    main()


def _serve(connection):
    from harness.measure import machine
    from harness.run import worker

    machine._COPY_BYTES["cpu"] = 2**22  # no test needs the true bandwidth, which takes each worker a while
    os.setsid()
    worker._serve(connection)
