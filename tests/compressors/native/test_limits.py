"""At every limit of the two formats the bound holds, and the GPU agrees with the CPU."""

import numpy as np
import pytest

import compressors
from compressors.native.cuszi.reference import coder
from compressors.native.cuszp.reference import modes, tiles
from tests.compressors.native import fuzz, limits
from tests.compressors.native.inputs import SETTINGS, create, read
from tests.compressors.native.limits import AIMS, KINDS, case_of, check_case
from tests.helpers import assert_within_bound, compress_with_guard

# The default mode has the most limits, and the entropy decoder of cuszi is slow in NumPy.
ROUNDS = dict.fromkeys(SETTINGS, 2) | {"tiled": 12, "spline": 3, "lorenzo": 4, "spline_once": 1}


def cases(aim, setting):
    kinds = [number for number, kind in enumerate(KINDS) if kind[:2] == (aim, setting)]
    return [case_of(turn * len(KINDS) + kind) for turn in range(ROUNDS[setting]) for kind in kinds]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("aim", AIMS)
def test_limit(aim, setting, device):
    for case in cases(aim, setting):
        print(case.name)
        check_case(case, device)


def seen_by(module, function, measure, aim, setting):
    """All that `measure(result, *arguments)` finds in the encoder's calls of a function."""
    seen, original = set(), getattr(module, function)

    def watched(*arguments):
        seen.update(np.ravel(measure(result := original(*arguments), *arguments)).tolist())
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, function, watched)
        for _, _, data, bound in cases(aim, setting):
            compress_with_guard(create(setting).prepare(data.shape, data.dtype, bound, "cpu"), data)
    return seen


def test_cases_reach_the_limits_of_cuszp():
    codes = seen_by(
        tiles, "quantise", lambda both, *_: both[0][both[1]].view("i4"), limits.ends_of_the_codes, "tiled"
    )
    assert {-(2**22), 2**22 - 1, -(2**31), 2**31 - 1} <= codes
    classes = seen_by(modes, "_parameters", lambda _, classes: classes, limits.largest_residuals, "tiled")
    assert max(classes) == modes.DENSE + 32
    words = seen_by(modes, "_string_section", lambda s, *_: s.lengths, limits.longest_unary_strings, "tiled")
    assert max(words) == 32 + 55
    assert {959, 960, 961} <= seen_by(
        tiles, "_by_tile", lambda _, s, __: s.lengths, limits.full_sheets, "tiled"
    )


def test_cases_reach_the_limits_of_cuszi():
    for setting in ("spline", "lorenzo"):
        codes = seen_by(coder, "_choose_modes", lambda _, codes, *__: codes, limits.every_width, setting)
        assert {15, 16, 17, 253, 254, 255, 256} <= codes
    for aim, wanted in ((limits.every_width, range(8)), (limits.largest_residuals, [coder.LAST_MODE])):
        assert set(wanted) <= seen_by(coder, "_choose_modes", lambda chosen, *_: chosen, aim, "lorenzo")


def test_long_run_finds_a_wrong_rice_parameter(monkeypatch, capfd):
    """The encoder writes 32 planes where the decoder reads 31."""
    sound, pack = modes._parameters, modes.pack_rice

    def faulty(residuals):
        with monkeypatch.context() as patch:
            patch.setattr(
                modes, "_parameters", lambda classes: sound(classes) + (classes == modes.DENSE + 32)
            )
            return pack(residuals)

    first = KINDS.index((limits.largest_residuals, "tiled", "float64"))
    runs = [
        ["limits", "--seconds=0", f"--seed={first + turn * len(KINDS)}"] for turn in range(ROUNDS["tiled"])
    ]
    assert not any(map(fuzz.main, runs))
    monkeypatch.setattr(modes, "pack_rice", faulty)
    failing = next(run for run in runs if fuzz.main(run))
    assert f"seed {failing[-1].removeprefix('--seed=')} failed" in capfd.readouterr().out


def test_codes_that_wrap_round_in_a_smooth_field(device):
    check_case(("a line", "tiled", np.linspace(-1, 1, 500), 2e-10), device)


def test_real_field_at_the_end_of_the_codes(samples, device):
    data = read(samples, "isabel").astype("f8")
    stream = compressors.compress(data, abs_bound=2e-7, device=device)
    assert_within_bound(data, compressors.decompress(stream, device=device), 2e-7)
    assert device == "cpu" or stream == compressors.compress(data, abs_bound=2e-7, device="cpu")
