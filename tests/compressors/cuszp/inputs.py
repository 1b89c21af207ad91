"""Arrays that between them take every path through the codec."""

import numpy as np

from tests.helpers import waves

MODES = ["tiled", "fixed", "plain", "outlier"]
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
