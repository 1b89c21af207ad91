import bz2
import gzip
import io
import tarfile
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from harness.errors import UsageError
from harness.workloads.spmm.matrix_market import read_matrix

BANNER = "%%MatrixMarket matrix coordinate real general\n"
CLEAN = BANNER + "% a comment\n2 3 3\n1 1 150\n2 3 -0.5\n1 2 4\n"
SQUARE = np.array([[1, 2, 0], [0, 0, -7], [4, 0, 5]])


@pytest.fixture
def read(tmp_path):
    def read(contents, name="a.mtx"):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return read_matrix(tmp_path / name).toarray().tolist()

    return read


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
@pytest.mark.parametrize("scale", [1, 0.1])
@pytest.mark.parametrize(
    ("symmetry", "matrix"),
    [("general", SQUARE[:2]), ("symmetric", SQUARE + SQUARE.T), ("skew-symmetric", SQUARE - SQUARE.T)],
)
def test_what_scipy_writes_is_read_back(read, form, scale, symmetry, matrix):
    scipy.io.mmwrite(file := io.BytesIO(), form(matrix * scale), symmetry=symmetry, precision=17)
    assert read(file.getvalue()) == (matrix * scale).tolist()


@pytest.mark.parametrize(
    ("contents", "name"),
    [
        (CLEAN.replace("\n", "\r\n"), "a.mtx"),
        (CLEAN.replace("\n", "\r"), "a.mtx"),
        ("\ufeff" + CLEAN.upper(), "a.mtx"),
        (CLEAN.replace(" ", " \t").replace("\n", "\n\n  "), "a.mtx"),
        (CLEAN.rstrip() + " ", "a.mtx"),
        (CLEAN + "% the end\n", "a.mtx"),
        (CLEAN.replace("150", "+1.5D+02"), "a.mtx"),
        (CLEAN.replace("1 1 150", "1.0e0 1.0e0 150"), "a.mtx"),
        (CLEAN.replace("3 3", "3 4").replace("150", "100\n1 1 50"), "a.mtx"),
        (CLEAN.replace("comment", "café").encode("latin-1"), "a.mtx"),
        (gzip.compress(CLEAN.encode(), mtime=0), "a.mtx.gz"),
        (bz2.compress(CLEAN.encode()), "a.mtx.bz2"),
    ],
)
def test_files_as_they_are_really_saved(read, contents, name):
    assert read(contents, name) == [[150, 4, 0], [0, 0, -0.5]]


@pytest.mark.parametrize("entry", ["2 1", "1 2"])
def test_symmetric_pattern_may_list_either_triangle(read, entry):
    assert read(f"%%MatrixMarket matrix coordinate pattern symmetric\n2 2 2\n1 1\n{entry}\n") == [
        [1, 1],
        [1, 0],
    ]


@pytest.mark.parametrize(
    ("symmetry", "lines", "entries"),
    [
        ("general", ["1 1 5", "2 1 0", "2 2 1"], 3),
        ("symmetric", ["1 1 5", "2 1 0", "2 2 1"], 4),
        ("symmetric", ["1 1 0", "2 1 3", "2 1 -3"], 3),
        ("symmetric", ["2 1 0", "1 2 7"], 2),
        ("skew-symmetric", ["1 1 0", "2 1 0"], 3),
    ],
)
def test_explicit_zeros_are_entries_as_in_scipy(tmp_path, symmetry, lines, entries):
    path = tmp_path / "a.mtx"
    path.write_text(BANNER.replace("general", symmetry) + "\n".join([f"2 2 {len(lines)}", *lines, ""]))
    ours, theirs = read_matrix(path).tocsr(), scipy.io.mmread(path).tocsr()
    assert ours.nnz == theirs.nnz == entries
    np.testing.assert_array_equal(ours.toarray(), theirs.toarray())


def test_memory_follows_the_entries_and_not_the_stated_size(tmp_path):
    side = 2**31 - 1
    (tmp_path / "a.mtx").write_text(BANNER.replace("general", "symmetric") + f"{side} {side} 1\n{side} 1 2\n")
    tracemalloc.start()
    try:
        matrix, peak = read_matrix(tmp_path / "a.mtx"), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (matrix.row.tolist(), matrix.col.tolist()) == ([side - 1, 0], [0, side - 1])
    assert peak < 2**24


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "line 1 must be like"),
        (CLEAN.encode("utf-16"), "in ASCII or UTF-8"),
        (CLEAN.removeprefix(BANNER), "line 1 must be like"),
        (CLEAN.replace("real", "complex"), "it is complex"),
        (BANNER, "must give the numbers of rows, columns and entries"),
        (CLEAN.replace("2 3 3", "2 3"), "line 3, '2 3', must give"),
        (CLEAN.replace("2 3 3", "2 3 99999999999"), "line 3: .* from 1 to 2,147,483,647"),
        (CLEAN.replace("2 3 3", "2 3 4"), "calls for 4 entries, but it has only 3"),
        (CLEAN.replace("2 3 3", "2 3 2"), "calls for 2 entries, but it has more"),
        (BANNER + "2 2 0\n", "no entries"),
        (CLEAN.replace("-0.5", "-0,5"), "line 5, '2 3 -0,5': expected row, column, value"),
        (CLEAN.replace("-0.5", "1 2"), "line 5, .* expected row, column, value"),
        (CLEAN.replace("-0.5", "nan"), "line 5, .* must be finite"),
        (CLEAN + "\0\0", "line 7"),
        (CLEAN.replace("1 2 4", "0 2 4"), "line 6, .* rows must be from 1 to 2"),
        (CLEAN.replace("1 2 4", "1 4 4"), "columns from 1 to 3"),
        (CLEAN.replace("general", "symmetric"), "must be square, not 2 × 3"),
        (BANNER.replace("general", "symmetric") + "2 2 2\n1 2 1\n2 1 1\n", r"both \(1, 2\) and \(2, 1\)"),
        (BANNER.replace("general", "skew-symmetric") + "2 2 1\n1 1 1\n", "zeros on its diagonal"),
        ("%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\n", "calls for 3 entries"),
    ],
)
def test_malformed_file_is_refused_with_its_cause(read, contents, message):
    with pytest.raises(UsageError, match=message):
        read(contents)


def test_archives_that_cannot_be_used(read):
    with pytest.raises(UsageError, match="cannot be read"):
        read(gzip.compress(CLEAN.encode())[:-12], "a.mtx.gz")
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a/a.mtx"))
    with pytest.raises(UsageError, match="tar archive; unpack it"):
        read(file.getvalue(), "a.tar.gz")
