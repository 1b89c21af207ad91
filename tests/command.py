"""Runs `gpress` in a process of its own, forked from one that has done the slow imports."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.command", "harness.cli.main", "harness.cli.run", "pytest"])


class Command:
    """With as much of `subprocess.Popen` as the tests use."""

    def __init__(self, arguments, folder, environment, preexec_fn=None):
        self._printed = tempfile.TemporaryDirectory()
        log = Path(self._printed.name, "log")
        self._process = _CONTEXT.Process(
            target=_main, args=(arguments, folder, dict(environment), log, preexec_fn)
        )
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self, timeout):
        self._process.join(timeout)
        with self._printed as folder:
            return [Path(folder, "log").read_text()]


def _main(arguments, folder, environment, log, preexec_fn):
    from harness.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    with log.open("w") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    sys.dont_write_bytecode |= "PYTHONDONTWRITEBYTECODE" in environment
    sys.argv = ["gpress", *map(str, arguments)]
    if preexec_fn:
        preexec_fn()
    main()
