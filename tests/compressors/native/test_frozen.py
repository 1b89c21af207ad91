"""Stored streams, which either device must decode to the same bits and write the same way.

Never change one. To add those of new names:  python -m tests.compressors.native.test_frozen
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import compressors
from tests.compressors.native.inputs import DTYPES, MODES, PREDICTORS, SETTINGS
from tests.helpers import assert_within_bound, waves

FROZEN = Path(__file__).with_name("frozen")
BOUND = 0.01
SHAPES = {"3d": (9, 20, 61), "2d": (40, 100), "triples": (700, 3), "1d": (8250,)}
NAMES = [f"tiled-{dtype}-{shape}" for dtype in DTYPES for shape in SHAPES]
NAMES += [f"{mode}-{dtype}-1d" for mode in MODES[1:] for dtype in DTYPES]
# cuszi's first format, which is read but no longer written.
READ_ONLY = [
    f"{mode}-{dtype}-{shape}" for mode in PREDICTORS for dtype in DTYPES for shape in ("3d", "2d", "1d")
]
READ_ONLY += [f"{mode}_once-{dtype}-2d" for mode in PREDICTORS for dtype in DTYPES]
NAMES += [*READ_ONLY, *(f"{name}-format2" for name in READ_ONLY)]
NAMES += [f"{mode}-{dtype}-triples-format2" for mode in ("spline", "auto", "signs") for dtype in DTYPES]
NAMES += [f"spline-{dtype}-2d-{where}-format2" for where in ("far", "tiny") for dtype in DTYPES]


def unit(name):
    """A tiny one leaves the steps subnormal."""
    return float(np.finfo(name.split("-")[1]).smallest_normal) if "tiny" in name else 1


def original(name):
    """With outliers of both kinds. In 1D there is a constant tile, and the last is raw."""
    dtype, shape = name.split("-")[1:3]
    data = waves(SHAPES[shape], dtype) * unit(name)
    values = data.reshape(-1)
    if "far" in name:  # from zero, where the bound is a few spacings of the type's values
        values += 2**-8 / np.finfo(dtype).eps - 3
    if name.startswith("signs"):
        values[...] = np.where(values > 4, 0, values - 3)
    if shape == "1d":
        values[:4096] = 2
        values[8192:] *= 1e20
    values[-1500:-1400:3] = np.nan
    values[-1300], values[-1200] = -np.inf, 1e30
    return data


def compress(name, device):
    codec, options = SETTINGS[name.split("-")[0]]
    return compressors.compress(original(name), codec, abs_bound=BOUND * unit(name), device=device, **options)


def decoded_hash(stream, device):
    return hashlib.sha256(compressors.decompress(stream, device=device)).hexdigest()


@pytest.mark.parametrize("name", NAMES)
def test_frozen_stream(name, device):
    stream = (FROZEN / f"{name}.gprs").read_bytes()
    assert_within_bound(original(name), compressors.decompress(stream, device=device), BOUND * unit(name))
    assert decoded_hash(stream, device) == json.loads((FROZEN / "decoded.json").read_text())[name]
    assert name in READ_ONLY or compress(name, device) == stream


def freeze_new(folder, names, compress):
    hashes = json.loads((folder / "decoded.json").read_text())
    for name in (each for each in names if each not in hashes):
        stream = compress(name, None)
        (folder / f"{name}.gprs").write_bytes(stream)
        hashes[name] = decoded_hash(stream, None)
    (folder / "decoded.json").write_text(json.dumps(hashes, indent=1) + "\n")


if __name__ == "__main__":
    freeze_new(FROZEN, NAMES, compress)
