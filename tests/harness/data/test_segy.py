"""SEG-Y files, written here byte by byte so that the reader is not compared with itself."""

import itertools
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harness.errors import UsageError

pytest.importorskip("segyio")

CUBE = [(line, across, 0) for line in (10, 12, 14) for across in (5, 6, 7, 8)]
TRACES = np.arange(12 * 7).reshape(12, 7) - 9


def save(path, traces=None, places=CUBE, code=5, order=">"):
    """`places` are each trace's inline, crossline and offset."""
    traces = TRACES.astype("f4") if traces is None else traces
    binary = bytearray(400)
    struct.pack_into(f"{order}5H", binary, 16, 4000, 0, traces.shape[1], 0, code)
    contents = b"\x40" * 3200 + binary
    for trace, (line, across, offset) in zip(traces, places, strict=True):
        header = bytearray(240)
        struct.pack_into(f"{order}i", header, 36, offset)
        struct.pack_into(f"{order}2H", header, 114, trace.size, 4000)
        struct.pack_into(f"{order}2i", header, 188, line, across)
        contents += header + trace.astype(trace.dtype.newbyteorder(order)).tobytes()
    path.write_bytes(contents)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("code", "dtype"), [(2, "i4"), (3, "i2"), (5, "f4"), (6, "f8"), (8, "i1"), (11, "u2")]
)
def test_samples_keep_their_type(tmp_path, load, order, code, dtype):
    save(tmp_path / "x.sgy", traces := TRACES.astype(dtype), code=code, order=order)
    assert_array_equal(load("{path: x.sgy}"), traces.reshape(3, 4, 7), strict=True)


@pytest.mark.parametrize("order", "<>")
def test_ibm_floats_become_float32(tmp_path, load, order):
    words = np.array([[0xC276A000, 0x41100000, 0x40280000, 0]], "u4")
    save(tmp_path / "x.SEGY", words, CUBE[:1], code=1, order=order)
    assert_array_equal(load("{path: x.SEGY}"), np.array([[-118.625, 1, 0.15625, 0]], "f4"), strict=True)


@pytest.mark.parametrize(
    ("places", "grid"),
    [
        (sorted(CUBE, key=lambda place: place[1]), (4, 3)),
        (list(itertools.product((1, 2), (1, 2, 3), (100, 200))), (2, 3, 2)),
        ([(1, across, 0) for across in range(12)], (12,)),
        ([(0, 0, 25 * (number % 4)) for number in range(12)], (12,)),
        ([(0, 0, 0)] * 12, (12,)),
        ([*CUBE[:5], (12, 7, 0), (12, 8, 0), (12, 9, 0), *CUBE[8:]], (12,)),
    ],
    ids=["by crossline", "prestack", "one line", "shots", "no numbers", "ragged"],
)
def test_the_shape_follows_the_traces(tmp_path, fields, load, places, grid):
    save(tmp_path / "x.sgy", places=places)
    assert_array_equal(whole := load("{path: x.sgy}"), TRACES.reshape(*grid, 7))
    with fields("{path: x.sgy}")["x"].source.open() as read:
        box = read(tuple(range(length > 2, length) for length in whole.shape))
    assert_array_equal(box, whole[tuple(slice(length > 2, None) for length in whole.shape)])


@pytest.mark.parametrize("length", [0, 100, 3600, 3700, -1])
def test_a_file_that_is_cut_short_is_refused(tmp_path, fields, length):
    save(file := tmp_path / "x.sgy")
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(UsageError, match="cut short"):
        fields("{path: x.sgy}")


@pytest.mark.parametrize(("code", "message"), [(4, "format 4"), (0, "no format"), (999, "no format")])
def test_other_samples_are_not_taken_for_ibm_floats(tmp_path, fields, code, message):
    save(tmp_path / "x.sgy", code=code)
    with pytest.raises(UsageError, match=message):
        fields("{path: x.sgy}")
