"""Reads Matrix Market files, strictly.

SciPy's reader takes 1.5D+02 for 1.5 and 1,5 for 1, doubles a symmetric matrix that lists both
triangles, and crashes on some files whose last line has no end.
"""

import bz2
import contextlib
import gzip
import itertools
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from harness.errors import UsageError

MAX_COUNT = 2**31 - 1  # of rows, columns and entries: indices are 32-bit

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_MIRROR_SIGNS = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}
_BANNER = re.compile(
    r"%%?matrixmarket\s+matrix\s+(coordinate|array)\s+(real|double|integer|unsigned-integer|pattern|complex)"
    rf"\s+({'|'.join(_MIRROR_SIGNS)})"
)
_LONGEST_BANNER = 1024
_BATCH_LINES = 2**16
_FORTRAN_EXPONENTS = str.maketrans("dD", "eE")

_Lines = Iterator[tuple[int, str]]


class _Header(NamedTuple):
    dense: bool
    pattern: bool
    mirror_sign: int
    shape: tuple[int, int]
    entries: int


def read_shape(path: Path) -> tuple[int, int]:
    with _opened(path) as (header, _):
        return header.shape


def read_matrix(path: Path) -> Any:
    """A COO array of float64, whose memory follows the entries that the file holds, whatever size it states.

    Repeated entries are summed, and a zero that a coordinate file lists is an entry.
    """
    with _opened(path) as (header, lines):
        return _assemble(header, _entries(header, lines))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[_Header, _Lines]]:
    """Errors leave naming the file to the caller."""
    try:
        with _OPENERS.get(path.suffix.lower(), open)(
            path, "rt", encoding="utf-8-sig", errors="replace"
        ) as file:
            banner = file.readline(_LONGEST_BANNER)
            lines = ((number, text) for number, line in enumerate(file, 2) if (text := _content(line)))
            yield _header(banner, lines), lines
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"it cannot be read: {getattr(error, 'strerror', None) or error}") from None
    except MemoryError:
        raise UsageError("it is too large for this machine's memory") from None


def _content(line: str) -> str:
    return line.partition("%")[0].strip()


def _header(banner: str, lines: _Lines) -> _Header:
    if not (found := _BANNER.fullmatch(banner.strip().lower())):
        if "ustar" in banner:
            raise UsageError("it is a tar archive; unpack it, and name the .mtx file inside")
        raise UsageError(
            "line 1 must be like '%%MatrixMarket matrix coordinate real general', "
            f"in ASCII or UTF-8, but is {banner.strip()[:60]!r}"
        )
    dense, pattern, sign = found[1] == "array", found[2] == "pattern", _MIRROR_SIGNS[found[3]]
    if found[2] == "complex":
        raise UsageError("it is complex, and spmm takes real matrices; save its real part")
    if dense and pattern:
        raise UsageError("line 1: an array cannot be a pattern")
    number, text = next(lines, (0, ""))
    if not re.fullmatch(r"\d{1,30}" + r"\s+\d{1,30}" * (1 if dense else 2), text):
        sizes = "rows and columns" if dense else "rows, columns and entries"
        place = f"line {number}, {text[:60]!r}," if number else "a line after the first"
        raise UsageError(f"{place} must give the numbers of {sizes}")
    rows, columns, *stated = map(int, text.split())
    if sign and rows != columns:
        raise UsageError(f"line {number}: a {found[3]} matrix must be square, not {rows} × {columns}")
    entries = stated[0] if stated else rows * (rows + sign) // 2 if sign else rows * columns
    if not (rows and columns and max(rows, columns, entries) <= MAX_COUNT):
        raise UsageError(f"line {number}: rows, columns and entries must be from 1 to {MAX_COUNT:,}")
    return _Header(dense, pattern, sign, (rows, columns), entries)


def _entries(header: _Header, lines: _Lines) -> Any:
    batches, count = [], 0
    while count <= header.entries and (batch := list(itertools.islice(lines, _BATCH_LINES))):
        try:
            batches.append(_parse(header, (text for _, text in batch)))
        except ValueError:
            _report_bad_line(header, batch)
            raise
        count += len(batch)
    if count != header.entries:
        found = (
            f"only {count:,}; is it cut short?" if count < header.entries else "more; correct the size line"
        )
        raise UsageError(f"its size line calls for {header.entries:,} entries, but it has {found}")
    if not count:
        raise UsageError("it has no entries, so there is no product to time")
    return np.concatenate(batches)


def _parse(header: _Header, texts: Iterable[str]) -> Any:
    """A row of numbers for each line."""
    names = ["value"] if header.dense else ["row", "column", "value"][: 3 - header.pattern]
    expected = f"expected {', '.join(names)}, separated by spaces and with a decimal point"
    try:
        with warnings.catch_warnings(action="ignore"):
            table = np.loadtxt(
                "\n".join(texts).translate(_FORTRAN_EXPONENTS).split("\n"), comments=None, ndmin=2
            )
    except ValueError:
        raise ValueError(expected) from None
    if table.shape[1] != len(names):
        raise ValueError(expected)
    if not np.isfinite(table).all():
        raise ValueError("every number must be finite")
    places = table[:, :2]
    if not header.dense and ((places < 1) | (places > header.shape) | (places % 1 != 0)).any():
        raise ValueError("rows must be from 1 to {}, and columns from 1 to {}".format(*header.shape))
    return table


def _report_bad_line(header: _Header, batch: list[tuple[int, str]]) -> None:
    for number, text in batch:
        try:
            _parse(header, [text])
        except ValueError as error:
            raise UsageError(f"line {number}, {text[:60]!r}: {error}") from None


def _assemble(header: _Header, table: Any) -> Any:
    sign, (height, width) = header.mirror_sign, header.shape
    if not header.dense:
        rows, columns = table[:, :2].T.astype(np.int32) - 1
    elif sign:  # an array runs down its columns, here from the diagonal or just below it
        columns, rows = np.triu_indices(height, int(sign < 0))
    else:
        columns, rows = np.divmod(np.arange(height * width), height)
    values = np.ones(len(table)) if header.pattern else table[:, -1]
    matrix = scipy.sparse.coo_array((values, (rows, columns)), header.shape)
    matrix.sum_duplicates()
    if header.dense:
        matrix.eliminate_zeros()
    return _mirrored(matrix, sign) if sign else matrix


def _mirrored(triangle: Any, sign: int) -> Any:
    """By joining lists of entries, since adding two sparse arrays would drop the zeros that they list."""
    rows, columns, values = triangle.row, triangle.col, triangle.data
    beside = rows != columns
    if sign < 0 and values[~beside].any():
        raise UsageError("a skew-symmetric matrix has zeros on its diagonal; correct line 1")
    nonzero = beside & (values != 0)
    listed = np.ravel_multi_index((rows[nonzero], columns[nonzero]), triangle.shape)
    implied = np.ravel_multi_index((columns[nonzero], rows[nonzero]), triangle.shape)
    if (twice := np.intersect1d(listed, implied, assume_unique=True)).size:
        row, column = np.add(np.unravel_index(twice[0], triangle.shape), 1)
        raise UsageError(
            f"it lists both ({row}, {column}) and ({column}, {row}), but line 1 says that one stands for "
            "both; keep one triangle, or call it general"
        )
    both = np.r_[rows, columns[beside]], np.r_[columns, rows[beside]]
    return scipy.sparse.coo_array((np.r_[values, sign * values[beside]], both), triangle.shape)
