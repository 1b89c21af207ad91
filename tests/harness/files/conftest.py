import json
import shlex
import sys

import numpy as np
import pytest

from harness.cli.main import main


class Shell:
    """Runs the command in this process, in a folder of its own."""

    def __init__(self, monkeypatch, capsys):
        self._monkeypatch, self._capsys = monkeypatch, capsys

    def __call__(self, line, status=0):
        """Everything that it printed."""
        self._monkeypatch.setattr(sys, "argv", ["gpress", *shlex.split(line)])
        with pytest.raises(SystemExit) as ended:
            main()
        output = "".join(self._capsys.readouterr())
        assert ended.value.code == status, output
        return output

    def round_trip(self, source, flags):
        """The decoded array, and what `info` says. `printed` is what `compress` said."""
        self.printed = self(f"compress {source} x.gprs --force {flags}")
        self("decompress x.gprs back.npy --force")
        return np.load("back.npy"), json.loads(self("info x.gprs --json"))


@pytest.fixture
def gpress(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.Logger.callHandlers", lambda _, record: print(record.getMessage()))
    monkeypatch.setattr("harness.cli.main.show_notices", lambda: None)  # its handler would outlive the test
    return Shell(monkeypatch, capsys)
