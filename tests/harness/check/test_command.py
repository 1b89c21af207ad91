import io
import re
from pathlib import Path

import pytest
from rich.console import Console

from harness.cli.check import run_checks
from harness.errors import UsageError

pytestmark = pytest.mark.usefixtures("_faulty_codecs")


def run(name, *options, time_limit=120):
    console = Console(file=io.StringIO(), width=200)
    return run_checks(name, list(options), "cpu", False, time_limit, console), console.file.getvalue()


def test_failure_is_shown_with_its_cause():
    passed, table = run("LosesNan")
    assert not passed
    assert re.search(r"NaN +FAILS +float32 100: a NaN or an infinity appeared, vanished", table)
    assert re.search(r"non-default stream +does not apply +it runs on the CPU", table)
    assert re.search(r"leaks no memory +holds", table)
    assert "FAILS: 1," in table


def test_library_path_is_given_to_the_fresh_decoder():
    passed, table = run("NeedsALibrary", "library=libpeer.so")
    assert passed
    assert re.search(r"fresh process +holds +given library", table)


def test_options_are_read_as_in_a_sweep_file(checker, worker):
    tested = checker.find("NeedsALibrary", ["library=a=1.10", "passes=2", "stages=[delta, rle]"], None)
    options = worker.call(tested.create).options
    assert (options.library, options.passes, options.stages) == (Path("a=1.10"), 2, ("delta", "rle"))


@pytest.mark.parametrize(
    ("name", "options", "device", "message"),
    [
        ("cuzsp", [], None, "Did you mean 'cuszp'"),
        ("cuszp", ["mode"], None, "KEY=VALUE"),
        ("cuszp", ["mod=plain"], None, "Did you mean 'mode'"),
        ("cuszp", ["mode=best"], None, "option mode = 'best'"),
        ("cuszp", ["mode=[plain"], None, "not a YAML list"),
        ("cuszp", ["mode=[plain, fixed]"], None, "one at a time"),
        ("cuszp", ["mode=plain", "mode=fixed"], None, "one at a time"),
        ("nvcomp-lz4", [], "cpu", "does not run on the CPU"),
        ("NeedsALibrary", [], None, "unavailable: give the option library"),
        ("CrashesOnLoading", [], None, "could not be loaded: its process exited with status 3"),
    ],
)
def test_mistakes(checker, name, options, device, message):
    with pytest.raises(UsageError, match=message):
        checker.find(name, options, device)


def test_time_limit_must_be_positive():
    with pytest.raises(UsageError, match="positive"):
        run("Copy", time_limit=0)
