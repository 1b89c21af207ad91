"""The `spmm` workload: the sparse-matrix multi-vector product of Hong et al., HPDC 2018."""

import math
from collections.abc import Callable, Mapping
from functools import cache, lru_cache, reduce
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import numpy as np
import pydantic
import scipy.sparse

from compressors.codec import source_hash
from harness.data import Field
from harness.data.files import expand_path
from harness.data.hashing import file_sha256
from harness.errors import UsageError
from harness.sweep.values import Shape
from harness.workloads.accuracy import largest_magnitude, refuse_overflow, result_error, rounding_allowance
from harness.workloads.interface import Count, Outcome, Trial, Workload, WorkloadOptions
from harness.workloads.spmm.matrix_market import MAX_COUNT, read_matrix, read_shape
from harness.workloads.spmm.product import (
    Block,
    Product,
    as_operand,
    matrix_on,
    panel_of,
    take_vectors,
    vectors_in,
)

_SLABS = 32  # so that up to so many vectors share one matrix

_Read = TypeVar("_Read")


class SpmmOptions(WorkloadOptions):
    matrix: Annotated[str, pydantic.Field(min_length=1)] | None = None
    """A Matrix Market file. Without one, A is a stencil."""
    stencil: Count | None = None
    """Its number of points. By default, a star."""
    grid: Shape | None = None
    """The shape of one vector."""
    vectors: Count = 16
    panel: Count = 4
    """How many vectors are compressed together, and decompressed at a time."""
    layout: Literal["separate", "interleaved"] = "separate"

    @pydantic.model_validator(mode="after")
    def _has_one_matrix(self) -> Self:
        if self.matrix is not None and self.stencil:
            raise ValueError("give matrix or stencil, not both")
        return self


class Spmm(Workload):
    Options = SpmmOptions
    description = "A sparse matrix times a block of vectors that are held compressed"
    axis = "vectors"
    headings: ClassVar[Mapping[str, str]] = {
        "gflop_s": "GFLOP/s",
        "product_gflop_s": "GFLOP/s alone",
    }
    time_note = "Time is one product Y = A·X, with X decompressed panel by panel. Alone leaves that out."
    memory_note = (
        "Memory is that of X: its payloads, one decompressed panel and a GPU codec's scratch. A and Y are "
        "the same either way, and are not counted."
    )

    @property
    def version(self) -> str:
        contents = f"+{file_sha256(self._path)[:12]}" if self.options.matrix is not None else ""
        return source_hash(Path(__file__).parent) + contents

    @property
    def _path(self) -> Path:
        return expand_path(self.options.matrix, self.folder)

    def check(self, field: Field) -> None:
        options, grid, name = self.options, self._grid(field.shape), f"{field.dataset} {field.name}"
        cells = math.prod(grid)
        if options.matrix is None:
            if stencil_points(options.stencil, len(grid)) * cells > MAX_COUNT:
                raise UsageError(
                    f"a stencil on {list(grid)} has over {MAX_COUNT:,} entries; use a smaller grid"
                )
        elif cells != (columns := self._from_file(read_shape)[1]):
            raise UsageError(
                f"grid {list(grid)} has {cells:,} cells, but {options.matrix} has {columns:,} columns; "
                "correct the grid or remove it"
            )
        if (available := vectors_in(field.shape, grid)) < options.vectors:
            each = f"the {cells:,} columns of {options.matrix}" if options.matrix else "the stencil"
            raise UsageError(
                f"{name}, of shape {list(field.shape)}, gives {available:,} vectors of shape {list(grid)} "
                f"for {each}, not {options.vectors:,}; use fewer vectors, a smaller matrix or a larger field"
            )
        if options.matrix and (largest := self._from_file(_largest_entry)) > float(np.finfo(field.dtype).max):
            raise UsageError(f"{options.matrix} holds {largest:g}, too much for the {field.dtype} of {name}")

    def run(self, trial: Trial) -> Outcome:
        field, compression, options = trial.data, trial.compression, self.options
        grid, interleaved = self._grid(field.shape), options.layout == "interleaved"
        points = None if options.matrix else stencil_points(options.stencil, len(grid))
        source = self._path if options.matrix else (grid, points)
        matrix, exact_matrix, norm, longest_row = _operator(source, field.dtype.name, trial.device)

        magnitude = largest_magnitude(field)
        refuse_overflow(field.dtype, norm * magnitude)
        vectors = take_vectors(field, grid, options.vectors)
        block = Block(matrix, vectors, options.panel, interleaved, compression)
        with np.errstate(all="ignore"):
            alone = trial.time(block.multiply_without_decompressing) if compression else None
            time = trial.time(block.multiply)
            block.wait()
            error = _error(block, exact_matrix, interleaved)

        magnitude += compression.max_error if compression else 0.0
        gflop = 2 * matrix.nnz * options.vectors / 1e9
        return Outcome(
            time=time,
            memory_bytes=block.memory_bytes,
            result_error=error,
            gain=norm,
            rounding=rounding_allowance(field.dtype, longest_row, norm, magnitude),
            figures={
                "gflop_s": gflop / time.seconds,
                "product_gflop_s": gflop / (alone or time).seconds,
                "held_bytes": block.held_bytes,
                "matrix_rows": matrix.shape[0],
                "matrix_columns": matrix.shape[1],
                "matrix_entries": int(matrix.nnz),
                "matrix_norm": norm,
            },
        )

    def _grid(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """By default a file's vectors are flat, and a stencil's are slabs of the field."""
        if self.options.grid:
            return tuple(self.options.grid)
        if self.options.matrix is not None:
            return (self._from_file(read_shape)[1],)
        first, *others = shape or (1,)
        return max(first // max(self.options.vectors, _SLABS), 1), *others

    def _from_file(self, read: Callable[[Path], _Read]) -> _Read:
        try:
            return read(self._path)
        except UsageError as error:
            raise UsageError(f"matrix {self.options.matrix}: {error}") from None


@cache
def _largest_entry(path: Path) -> float:
    """Reads all of the file, and so finds any fault in it."""
    return float(np.abs(read_matrix(path).data).max(initial=0))


@lru_cache(maxsize=1)
def _operator(source: Any, dtype: str, device: Any) -> tuple[Any, Any, float, int]:
    """A in the field's type, the same values in float64, ‖A‖∞, and the most entries in a row."""
    if isinstance(source, Path):
        matrix = read_matrix(source).tocsr().astype(dtype)
    else:
        matrix = stencil_matrix(dtype, *source)
    matrix.sum_duplicates()
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    exact = matrix.astype(np.float64)
    norm, longest_row = float(abs(exact).sum(axis=1).max()), int(np.diff(matrix.indptr).max())
    return matrix_on(device, matrix), matrix_on(device, exact), norm, longest_row


def _error(block: Block, exact_matrix: Any, interleaved: bool) -> float:
    errors = []
    for panel in block.panels:
        original = as_operand(panel_of(panel.vectors, interleaved), len(panel.vectors), interleaved)
        exact = Product(exact_matrix, original.astype(np.float64), interleaved)
        exact()
        errors.append(result_error(exact.y, panel.product.y))
    return max(errors)


def stencil_points(points: int | None, axes: int) -> int:
    """A star, which is the default, or a full box."""
    choices = dict.fromkeys([2 * axes + 1, 3**axes])
    if points is not None and points not in choices:
        fitting = " or ".join(map(str, choices))
        raise UsageError(f"a stencil on a grid of {axes} axes has {fitting} points, not {points}")
    return points or 2 * axes + 1


def stencil_matrix(dtype: str, grid: tuple[int, ...], points: int) -> Any:
    """A Laplacian with zeros beyond the edges: −1 for each neighbour, and points − 1 for the centre."""
    cells = math.prod(grid)
    if points == 2 * len(grid) + 1:
        strides = [math.prod(grid[axis + 1 :]) for axis in range(len(grid))]
        neighbours = sum(
            _kron(
                [_eye(cells // (length * stride), dtype), _band(length, (-1, 1), dtype), _eye(stride, dtype)]
            )
            for length, stride in zip(grid, strides, strict=True)
        )
        matrix = (points - 1) * _eye(cells, dtype) - neighbours
    else:
        matrix = points * _eye(cells, dtype) - _kron([_band(length, (-1, 0, 1), dtype) for length in grid])
    return matrix.astype(dtype, copy=False)  # SciPy widens a product with no entries, as along a single cell


def _eye(length: int, dtype: str, offset: int = 0) -> Any:
    return scipy.sparse.eye_array(length, k=offset, dtype=dtype, format="csr")


def _band(length: int, offsets: tuple[int, ...], dtype: str) -> Any:
    return sum(_eye(length, dtype, offset) for offset in offsets)


def _kron(factors: list[Any]) -> Any:
    return reduce(lambda left, right: scipy.sparse.kron(left, right, format="csr"), factors)
