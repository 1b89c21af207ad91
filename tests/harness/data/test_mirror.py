import numpy as np
import pytest
from numpy.testing import assert_array_equal

from compressors.arrays import device_of, move
from harness.errors import UsageError


def test_a_field_is_reflected_at_its_ends(tmp_path, fields, device):
    np.save(tmp_path / "x.npy", np.array([[1, 2, 3], [4, 5, 6]], ">f4"))
    field = fields("{path: x.npy, mirror: 3x8}")["x"]
    values = field.load(device)
    assert (field.origin, field.shape, device_of(values)) == ("mirrored", (3, 8), device)
    assert_array_equal(move(values, "cpu"), [[1, 2, 3, 3, 2, 1, 1, 2]] + 2 * [[4, 5, 6, 6, 5, 4, 4, 5]])


def test_origin_changes_only_when_real_data_grows(tmp_path, fields):
    np.save(tmp_path / "x.npy", np.ones(4))
    assert fields("{path: x.npy, mirror: 4}")["x"].origin == "real"
    assert fields("{name: zeros, size: 4, mirror: 8}")["4B"].origin == "generated"


@pytest.mark.parametrize("shape", ["8", "8x3"])
def test_a_mirror_cannot_shrink_or_change_the_rank(tmp_path, fields, shape):
    np.save(tmp_path / "x.npy", np.ones((4, 4)))
    with pytest.raises(UsageError, match="one length per axis, none shorter"):
        fields(f"{{path: x.npy, mirror: {shape}}}")
