"""The kernels number bricks in 32 bits, and keep a record of each."""

import itertools
import math

import pytest

from compressors.native.cuszi.layout import BUNDLE_CHUNKS, CHUNK_BRICKS, MAX_BYTES, choose_layout
from tests.compressors.native.inputs import PREDICTORS


@pytest.mark.parametrize("predictor", PREDICTORS)
def test_bricks_of_the_largest_arrays_are_few_however_thin(predictor):
    for short, position in itertools.product(
        itertools.product((1, 2, 3, 4, 5, 9, 17, 65), repeat=2), range(3)
    ):
        shape = list(short)
        shape.insert(position, MAX_BYTES // 4 // math.prod(short))
        bricks = choose_layout(tuple(shape), 4, predictor).bundles * BUNDLE_CHUNKS * CHUNK_BRICKS
        assert bricks < math.prod(shape) / 4 < 2**32, shape
