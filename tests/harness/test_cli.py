import os

import pytest

import compressors
from tests.command import run_gpress


def test_version():
    assert run_gpress(["--version"]) == f"gpress {compressors.__version__}\n"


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
    assert (
        run_gpress(line.split(), tmp_path, 2) == f"gpress: {option} is given 2 times, but takes one value\n"
    )
    assert not os.listdir(tmp_path)
