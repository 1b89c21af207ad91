import math

import pytest

from harness.errors import UsageError
from harness.sweep.conditions import Condition, parse_conditions

BOTH = Condition("dssim", ">=", 0.995), Condition("bias", "<", 1e-3, absolute=True)


@pytest.mark.parametrize(
    "typed",
    [
        "dssim>=0.995,abs(bias)<1e-3",
        " dssim ≥ .995 and abs( bias ) < 0.001",
        ["dssim >= 0.995", {"abs(bias)": "< 1e-3"}, "dssim>=0.995"],
        {"dssim": ">= 0.995", "abs(bias)": ["<1e-3"]},
        list(map(str, BOTH)),
    ],
)
def test_every_way_to_write_them(typed):
    assert parse_conditions(typed) == BOTH


def test_an_interval():
    low, high = parse_conditions({"bias": ">= -1, <= +2"})
    assert (str(low), str(high)) == ("bias >= -1", "bias <= 2")


@pytest.mark.parametrize(
    "typed",
    ["", "dssim", "dssim 0.9", ">= 1", "a => 1", "a > nan", "a > 0,5", "a > 1 or b > 1", {"a": "0.9"}],
)
def test_a_mistake_is_shown_the_form(typed):
    with pytest.raises(UsageError, match=r"cannot read the condition .* as in 'dssim >= 0.995'"):
        parse_conditions(typed)


def test_what_passes():
    values = [-2, 0, 1, 2, None, math.nan]
    passing = {"x>=1": [1, 2], "x>1": [2], "x<=1": [-2, 0, 1], "x<1": [-2, 0], "x=0": [0], "abs(x)<2": [0, 1]}
    for text, expected in passing.items():
        assert list(filter(parse_conditions(text)[0].holds, values)) == expected
