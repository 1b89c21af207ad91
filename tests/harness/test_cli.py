import os

import pytest

import compressors
from tests.command import Command


def gpress(line, folder):
    command = Command(line.split(), folder, os.environ)
    return "".join(command.communicate(60)), command.returncode


def test_version(tmp_path):
    assert gpress("--version", tmp_path) == (f"gpress {compressors.__version__}\n", 0)


@pytest.mark.parametrize(
    ("line", "option"),
    [
        ("compress a.nc o.gprs --abs 0.01 --field t --variable urot", "--field"),
        ("compress a.npy o.gprs --abs 1 --abs=2", "--abs"),
        ("run quickstart --out a --out b", "--out"),
        ("advise a --bandwidth 1GB/s --bandwidth 2GB/s", "--bandwidth"),
    ],
)
def test_a_repeated_option_that_takes_one_value_is_refused(tmp_path, line, option):
    assert gpress(line, tmp_path) == (f"gpress: {option} is given 2 times, but takes one value\n", 2)
    assert not os.listdir(tmp_path)
