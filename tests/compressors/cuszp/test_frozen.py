"""Stored streams of each quantiser and of the logarithmic wrapper. Either device must decode them to the
same bits and write them the same way. native/test_frozen.py has those of the usual absolute bounds.

Never change one. To add those of new names:  python -m tests.compressors.cuszp.test_frozen
"""

import json
from pathlib import Path

import numpy as np
import pytest

import compressors
from compressors.native.cuszp.plan import CODED, CONSTANT, KIND_SHIFT, RAW
from compressors.stream.container import unpack
from tests.compressors.native.inputs import DTYPES, assert_kept
from tests.compressors.native.test_frozen import decoded_hash, freeze_new
from tests.helpers import waves

FROZEN = Path(__file__).with_name("frozen")
SHAPES = {"3d": (3, 16, 61), "1d": (16500,)}
# The setting whose promise it keeps, and the options.
KINDS = {
    "lossless": ("lossless", {"mode": "lossless"}),
    "widened": ("lossless", {"mode": "lossless"}),
    "pointwise": ("pointwise", {"pw_rel_bound": 1e-2}),
    "pointwise_linear": ("pointwise", {"pw_rel_bound": 1e-5}),
    "logarithm": ("pointwise", {"pw_rel_bound": 1e-2, "mode": "outlier"}),
    "binades": ("tiled", {"abs_bound": 2.0**-7}),
    "tiny": ("tiled", {}),
    "huge": ("tiled", {}),
}
NAMES = [f"{kind}-{dtype}-3d" for kind in KINDS for dtype in DTYPES]
NAMES += [f"{kind}-{dtype}-1d" for kind in ("lossless", "pointwise") for dtype in DTYPES]


def original(name):
    """And its options. With both signs, zeros and outliers. In 1D there are tiles of every kind."""
    kind, dtype, shape = name.split("-")
    real, options = np.finfo(dtype), KINDS[kind][1]
    data = waves(SHAPES[shape], "f8") - 3
    if kind == "binades":  # from the multiples of the step to beyond the bound's resolution
        data = np.ldexp(data, np.arange(data.shape[-1]) // 4 + real.nmant - 19)
    if kind in ("tiny", "huge"):
        unit = 2.0 ** (real.minexp if kind == "tiny" else real.maxexp - 2)
        data, options = data * unit, {"abs_bound": unit / 128}
    data = data.astype(dtype)
    values = data.reshape(-1)
    if kind == "widened":
        values.view(f"u{data.itemsize}")[...] &= 2**real.bits - 2 ** (real.nmant - 7)
    values[:976] = -np.abs(values[:976])
    values[-500:-300] = 0
    values[-1500:-1400:3] = np.nan
    values[-1300], values[-1200], values[-1100] = -np.inf, 1e30, -0.0
    if shape == "1d":
        values[:15000] = 2
        values[16384:] = np.nan
        values[16384:].view(f"u{data.itemsize}")[...] += np.arange(116, dtype=np.uint8)
    return data, options


def compress(name, device):
    data, options = original(name)
    return compressors.compress(data, "cuszp", device=device, **options)


@pytest.mark.parametrize("name", NAMES)
def test_frozen_stream(name, device):
    stream, (data, options) = (FROZEN / f"{name}.gprs").read_bytes(), original(name)
    bound = options.get("pw_rel_bound") or options.get("abs_bound", 0)
    assert_kept(KINDS[name.split("-")[0]][0], data, compressors.decompress(stream, device=device), bound)
    assert decoded_hash(stream, device) == json.loads((FROZEN / "decoded.json").read_text())[name]
    assert compress(name, device) == stream


@pytest.mark.parametrize("name", NAMES)
def test_stream_holds_what_its_name_says(name):
    header, payload = unpack((FROZEN / f"{name}.gprs").read_bytes())
    assert (header.wrapper == "log") == name.startswith("logarithm")
    if not header.wrapper:
        options = {"mode": KINDS[name.split("-")[0]][1].get("mode", "tiled")}
        plan = compressors.create("cuszp", **options).plan_for(header, header.bound, "cpu")
        kinds = set(np.frombuffer(payload[: plan.index_bytes], np.uint64) >> KIND_SHIFT)
        assert kinds == ({CODED, RAW, CONSTANT} if name.endswith("1d") else {CODED})


if __name__ == "__main__":
    freeze_new(FROZEN, NAMES, compress)
