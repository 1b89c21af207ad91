"""Streams that a GPU wrote, which any machine must decode to the same bits and write the same way.

After a change of format, write them anew on a GPU:  python -m tests.compressors.cuszp.test_frozen FOLDER
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import compressors
from tests.compressors.cuszp.inputs import DTYPES, MODES
from tests.helpers import assert_within_bound, waves

FROZEN = Path(__file__).with_name("frozen")
BOUND = 0.01
SHAPES = {"3d": (9, 20, 61), "2d": (40, 100), "triples": (700, 3), "1d": (8250,)}
NAMES = [f"tiled-{dtype}-{shape}" for dtype in DTYPES for shape in SHAPES]
NAMES += [f"{mode}-{dtype}-1d" for mode in MODES[1:] for dtype in DTYPES]


def original(name):
    """With exceptions of both kinds. In 1D there is a constant tile, and the last is raw."""
    _, dtype, shape = name.split("-")
    data = waves(SHAPES[shape], dtype)
    values = data.reshape(-1)
    if shape == "1d":
        values[:4096] = 2
        values[8192:] *= 1e20
    values[-1500:-1400:3] = np.nan
    values[-1300], values[-1200] = -np.inf, 1e30
    return data


def compress(name, device):
    return compressors.compress(original(name), abs_bound=BOUND, mode=name.split("-")[0], device=device)


def decoded_hash(stream, device):
    return hashlib.sha256(compressors.decompress(stream, device=device)).hexdigest()


@pytest.mark.parametrize("name", NAMES)
def test_frozen_stream(name, device):
    stream = (FROZEN / f"{name}.gprs").read_bytes()
    assert_within_bound(original(name), compressors.decompress(stream, device=device), BOUND)
    assert decoded_hash(stream, device) == json.loads((FROZEN / "decoded.json").read_text())[name]
    assert compress(name, device) == stream


if __name__ == "__main__":
    streams = {name: compress(name, "gpu") for name in NAMES}
    for name, stream in streams.items():
        Path(sys.argv[1], f"{name}.gprs").write_bytes(stream)
    hashes = {name: decoded_hash(stream, "gpu") for name, stream in streams.items()}
    Path(sys.argv[1], "decoded.json").write_text(json.dumps(hashes, indent=1) + "\n")
