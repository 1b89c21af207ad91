"""Arrays that between them take every path through the native codecs."""

import numpy as np
import pytest

import compressors
from compressors.arrays import move
from compressors.native import library
from harness.check.inputs import HARD_VALUES
from tests.helpers import assert_within_bound, compress_with_guard, decompress_with_guard, waves

MODES = ["tiled", "fixed", "plain", "outlier"]
PREDICTORS = ["spline", "lorenzo"]
SETTINGS = {mode: ("cuszp", {"mode": mode}) for mode in MODES} | {
    predictor + suffix: ("cuszi", {"predictor": predictor, "second_pass": not suffix})
    for predictor in PREDICTORS
    for suffix in ("", "_once")
}
SETTINGS |= {"auto": ("cuszi", {"predictor": "auto"}), "signs": ("cuszi", {"keep_sign": True})}
# cuszp's other two quantisers. `prepare` turns an absolute bound into what they take.
QUANTISERS = ["lossless", "pointwise"]
SETTINGS |= {"lossless": ("cuszp", {"mode": "lossless"}), "pointwise": ("cuszp", {})}
DTYPES = ["float32", "float64"]

# One shape for each way in which the geometry can differ.
SHAPES = {
    "aligned": (11, 64, 64),
    "ragged": (10, 45, 59),
    "wide": (3, 8, 250),
    "narrow": (300, 16),
    "triples": (5000, 3),
    "stacked-narrow": (3, 250, 8),
    "line": (20003,),
}


CUSZI_SHAPES = {
    "aligned": (20, 32, 64),
    "ragged": (19, 21, 59),
    "four-planes": (4, 70, 35),
    "few-rows": (5, 1100),
    "two-rows": (60, 2, 9),
    "plane": (70, 131),
    "triples": (1500, 3),
    "line": (9003,),
}

HARD_INPUTS = HARD_VALUES | {
    "edges of the code range": (np.float32([2**22, -(2**22), 2**22 - 1, 1 - 2**22] * 64), 0.5 / (1 - 2**-8)),
    "alternating extreme codes": (np.float64([2**31 - 1, -(2**31)] + [0] * 4000), 0.5 / (1 - 2**-8)),
}


def create(setting):
    name, options = SETTINGS[setting]
    return compressors.create(name, **options)


def bound_for(setting, bound):
    """As a keyword of `prepare` and `compress`."""
    if setting == "pointwise":
        return {"pw_rel_bound": min(max(float(bound), 1e-300), 0.9)}
    return {} if setting == "lossless" else {"abs_bound": bound}


def prepare(setting, shape, dtype, bound, where):
    """`where` is a device, or one of the CPU's implementations."""
    with pytest.MonkeyPatch.context() as patch:
        if where in library.IMPLEMENTATIONS:
            patch.setenv("GPRESS_CPU", where)
        device = "gpu" if where == "gpu" else "cpu"
        return create(setting).prepare(shape, dtype, device=device, **bound_for(setting, bound))


def twins_on(device):
    """What the CPU's usual code is compared with."""
    others = [each for each in library.implementations() if each != library.implementation()]
    return ["gpu"] if device == "gpu" else others


def assert_twins_agree(data, bound, setting, name="", device="gpu", blocks=None):
    """Returns the decoded array."""
    usual = prepare(setting, data.shape, data.dtype, bound, "cpu")
    payload = compress_with_guard(usual, data)
    decoded = decompress_with_guard(usual, payload)
    for where in twins_on(device):
        twin = prepare(setting, data.shape, data.dtype, bound, where)
        if blocks:
            twin._encoder_blocks = blocks
        for _ in range(3 if where == "gpu" else 1):  # launches alternate in how they mark the ledger
            own = move(compress_with_guard(twin, data), "cpu")
            assert own.tobytes() == payload.tobytes(), f"{name}: other bytes from {where}"
        own = decompress_with_guard(twin, payload)
        assert own.tobytes() == decoded.tobytes(), f"{name}: other values from {where}"
    return decoded


def assert_kept(setting, original, decoded, bound):
    special = np.ones(original.shape, bool) if setting == "lossless" else ~np.isfinite(original)
    assert decoded[special].tobytes() == original[special].tobytes(), "a value that must be exact changed"
    if setting == "pointwise":
        bound = bound_for(setting, bound)["pw_rel_bound"] * np.abs(original[~special].astype("f8"))
    with np.errstate(invalid="ignore"):  # signalling NaNs
        assert_within_bound(original, decoded, bound)


def shapes_for(setting):
    if setting in QUANTISERS:
        return SHAPES
    if setting in ("tiled", *PREDICTORS):
        return SHAPES if setting == "tiled" else CUSZI_SHAPES
    return {"line": SHAPES["line"]} if setting in MODES else {"ragged": CUSZI_SHAPES["ragged"]}


def read_netcdf(path, variable):
    import xarray

    with xarray.open_dataset(path, decode_times=False) as file:
        return file[variable].values


def read(samples, name):
    if name == "isabel":
        return np.fromfile(samples / "isabel_pressure.raw", "f4").reshape(100, 100, 100)
    if name == "vorticity":
        return np.fromfile(samples / "vorticity.128_128_41", "f4").reshape(41, 128, 128)
    return read_netcdf(samples / "cesm_ts.nc", "TS") if name == "TS" else np.load(samples / f"{name}.npy")


def varied_fields(shape, dtype):
    """Triples of name, array and absolute bound."""
    rng, smooth = np.random.default_rng(0), waves(shape, dtype)
    for bound in (0.3, 1e-2, 1e-4, 1e-6, 1e-9, 0.0):
        yield f"smooth at {bound}", smooth, bound
    yield "noise", rng.normal(size=shape).astype(dtype), 1e-2
    yield "spikes", (100 * (rng.random(shape) < 0.002)).astype(dtype), 1e-2
    yield "masked", np.where(smooth > 3.3, np.nan, smooth), 1e-3
    specials = rng.choice([np.inf, -np.inf, np.nan, 1e30, -1e20], shape)
    yield "specials", np.where(rng.random(shape) < 0.02, specials, smooth).astype(dtype), 1e-3
    yield "subnormal", smooth * np.finfo(dtype).smallest_subnormal * 64, float(np.finfo(dtype).tiny) / 2**20
    yield "random bits", np.frombuffer(rng.bytes(smooth.nbytes), dtype).reshape(shape), 1.0
    for bound in (0.0, 1e-2):
        yield f"constant at {bound}", np.full(shape, 2.5, dtype), bound
