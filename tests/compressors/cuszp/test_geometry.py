"""The choice of geometry is part of the format, so it is pinned."""

import numpy as np
import pytest

from compressors.native.cuszp.geometry import choose_geometry
from compressors.native.cuszp.reference.sheets import Sheets

CHOICES = {
    (512, 512, 512): ((512, 512, 512), (32, 32)),
    (449, 449, 235): ((449, 449, 235), (8, 128)),
    (100, 100, 100): ((100, 100, 100), (8, 128)),
    (100, 500, 500): ((100, 500, 500), (8, 128)),
    (10, 192, 288): ((10, 192, 288), (32, 32)),
    (5, 1, 7, 64, 64): ((35, 64, 64), (32, 32)),
    (999, 999): ((1, 999, 999), (16, 64)),
    (100000, 3): ((1, 100000, 3), (320, 3)),
    (200, 100, 3): ((1, 20000, 3), (320, 3)),
    (3, 100000): ((1, 300000, 1), (1024, 1)),
    (64, 2**24): ((1, 2**30, 1), (1024, 1)),
    (): ((1, 1, 1), (1024, 1)),
}


@pytest.mark.parametrize("shape", CHOICES, ids=str)
def test_choice(shape):
    geometry = choose_geometry(shape, 4, "tiled")
    folded, sheet = (
        (geometry.depth, geometry.height, geometry.width),
        (geometry.sheet_height, geometry.sheet_width),
    )
    assert (folded, sheet) == CHOICES[shape]


@pytest.mark.parametrize("shape", [(19, 45, 70), (3, 33, 200), (700, 13), (5000,)], ids=str)
@pytest.mark.parametrize("itemsize", [4, 8])
def test_tiles_hold_every_value_once(shape, itemsize):
    geometry = choose_geometry(shape, itemsize, "tiled")
    sheets, numbers = Sheets(geometry, np.arange(geometry.tiles)), np.arange(np.prod(shape))
    np.testing.assert_array_equal(np.sort(sheets.gather(numbers)[sheets.inside]), numbers)
