"""At every limit of the two formats the bound holds, and the kernels, the C++ and the NumPy code agree."""

import numpy as np
import pytest

import compressors
from compressors.native.cuszi.reference import coder
from compressors.native.cuszp.plan import BEYOND_PLAIN, EXTENDED
from compressors.native.cuszp.reference import modes, tiles
from tests.compressors.native import fuzz, limits
from tests.compressors.native.inputs import SETTINGS, prepare, read
from tests.compressors.native.limits import AIMS, KINDS, case_of, check_case
from tests.helpers import assert_within_bound, compress_with_guard, in_full

# The default mode has the most limits.
ROUNDS = dict.fromkeys(SETTINGS, 2) | {"tiled": 12, "spline": 3, "lorenzo": 4, "spline_once": 1}
USUAL = ["tiled", "lossless", "pointwise", "outlier", "spline", "lorenzo"]


def cases(aim, setting):
    kinds = [number for number, kind in enumerate(KINDS) if kind[:2] == (aim, setting)]
    return [case_of(turn * len(KINDS) + kind) for turn in range(ROUNDS[setting]) for kind in kinds]


@pytest.mark.parametrize("setting", [*USUAL, *in_full(*(each for each in SETTINGS if each not in USUAL))])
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
            compress_with_guard(prepare(setting, data.shape, data.dtype, bound, "numpy"), data)
    return seen


def test_cases_reach_the_limits_of_cuszp():
    def traits(labels_and_words, *_):
        return labels_and_words[0] & 7

    assert {0, BEYOND_PLAIN, BEYOND_PLAIN | EXTENDED} <= seen_by(
        tiles, "encode_tiles", traits, limits.ends_of_the_codes, "tiled"
    )
    classes = seen_by(modes, "_parameters", lambda _, classes: classes, limits.largest_residuals, "tiled")
    assert max(classes) == modes.DENSE + 32
    words = seen_by(modes, "_string_section", lambda s, *_: s.lengths, limits.longest_unary_strings, "tiled")
    assert max(words) == 32 + 55
    assert {959, 960, 961} <= seen_by(
        tiles, "_by_tile", lambda _, s, __: s.lengths, limits.full_sheets, "tiled"
    )


def test_cases_reach_the_limits_of_cuszi():
    for setting in ("spline", "lorenzo"):
        codes = seen_by(coder, "_classify", lambda _, codes, *__: codes, limits.every_width, setting)
        assert {253, 254, 255, 256} <= codes
    for aim, wanted in (
        (limits.every_width, range(coder.DENSE + 9)),
        (limits.largest_residuals, [coder.LAST_CLASS]),
    ):
        seen = (
            seen_by(coder, "_classify", lambda both, *_: both[0], aim, s) for s in ("lorenzo", "lorenzo_once")
        )
        assert set(wanted) <= set.union(*seen)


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


@pytest.mark.parametrize("shift", [0, 8, 16, 24])
def test_float64_codes_at_both_sides_of_each_shift(shift, device):
    """One sheet, whose extension starts after the index and the directory."""
    for excess in (-1, 0):
        offsets = np.zeros(1024, np.uint64)
        offsets[:3] = 1, 2 ** (32 + shift) + excess, 3
        data = (np.float64(1).view(np.uint64) + offsets).view(np.float64)
        check_case(("a frame", "lossless", data, 0), device)
        payload = compress_with_guard(prepare("lossless", data.shape, data.dtype, 0, "cpu"), data)
        assert payload[17] == payload[18] == shift + 8 * (excess + 1)


@pytest.mark.parametrize("words", [1023, 1024, 1920, 1921])
def test_longest_float64_sheets(words, device):
    """Seven words, a mask for each patch with literals, and two words for each literal."""
    patches = 31 + words % 2
    literals, data = (words - 7 - patches) // 2, np.zeros((32, 32))
    data.view(np.uint64)[:patches].T.flat[: literals + 1] = 0x7FF8 * 2**48 + np.arange(literals + 1)
    check_case(("a long sheet", "tiled", data.ravel(), 0.1), device)
    payload = compress_with_guard(prepare("tiled", (1024,), "f8", 0.1, "cpu"), data.ravel())
    assert payload.size == 8 + (8 + 4 * words if words <= 1920 else data.nbytes)


def test_codes_that_wrap_round_in_a_smooth_field(device):
    check_case(("a line", "tiled", np.linspace(-1, 1, 500), 2e-10), device)


def test_real_field_at_the_end_of_the_codes(samples, device):
    data = read(samples, "isabel").astype("f8")
    stream = compressors.compress(data, abs_bound=2e-7, device=device)
    assert_within_bound(data, compressors.decompress(stream, device=device), 2e-7)
    assert device == "cpu" or stream == compressors.compress(data, abs_bound=2e-7, device="cpu")
