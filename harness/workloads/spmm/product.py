"""Y = A·X, with X held whole or as compressed panels: by cuSPARSE on the GPU, and by SciPy on the CPU."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from compressors import Plan
from compressors.arrays import Array, Device, array_module, device_of
from harness.workloads.interface import Compression, decompress_in_order

# CUSPARSE_SPMM_CSR_ALG1 and ALG2, which NVIDIA recommends for column-major and for row-major operands.
_ALGORITHMS = {False: 4, True: 6}


def matrix_on(device: Device, matrix: Any) -> Any:
    """From a SciPy CSR array."""
    if device == "cpu":
        return matrix
    import cupyx.scipy.sparse

    return cupyx.scipy.sparse.csr_matrix(matrix)


class Product:
    """Bound to `x`, which is contiguous and has a row per vector, or if `interleaved` a column per vector.

    Calling it leaves the result in `y`, in the same layout.
    """

    def __init__(self, matrix: Any, x: Array, interleaved: bool) -> None:
        self._matrix, self._x, self._interleaved = matrix, x, interleaved
        shape = (matrix.shape[0], x.shape[1]) if interleaved else (len(x), matrix.shape[0])
        self.y = array_module(device_of(x)).zeros(shape, x.dtype)
        self._on_gpu = _Cusparse(matrix, x, self.y, interleaved) if device_of(x) == "gpu" else None

    def __call__(self) -> None:
        if self._on_gpu:
            self._on_gpu()
        elif self._interleaved:
            self.y = self._matrix @ self._x
        else:  # SciPy would transpose a block of them, which takes longer than their products
            for number, vector in enumerate(self._x):
                self.y[number] = self._matrix @ vector


class _Cusparse:
    """CuPy's own `spmm` takes only column-major operands, and describes and allocates on every call."""

    def __init__(self, matrix: Any, x: Array, y: Array, interleaved: bool) -> None:
        import cupy
        from cupy_backends.cuda.libs import cusparse
        from cupyx.cusparse import BaseDescriptor, SpMatDescriptor

        runtime = cupy.cuda.runtime
        value_type = runtime.CUDA_R_32F if x.dtype == np.float32 else runtime.CUDA_R_64F

        def dense(array: Array) -> Any:
            shape = array.shape if interleaved else array.shape[::-1]
            order = cusparse.CUSPARSE_ORDER_ROW if interleaved else cusparse.CUSPARSE_ORDER_COL
            described = cusparse.createDnMat(*shape, array.shape[1], array.data.ptr, value_type, order)
            return BaseDescriptor(described, destroyer=cusparse.destroyDnMat)

        # cuSPARSE holds bare pointers to all of these.
        self._descriptors = a, b, c = SpMatDescriptor.create(matrix), dense(x), dense(y)
        self._scalars = one, zero = np.ones(1, x.dtype), np.zeros(1, x.dtype)
        plain = cusparse.CUSPARSE_OPERATION_NON_TRANSPOSE
        self._arguments = (
            *(cupy.cuda.Device().cusparse_handle, plain, plain),
            *(one.ctypes.data, a.desc, b.desc, zero.ctypes.data, c.desc),
            *(value_type, _ALGORITHMS[interleaved]),
        )
        self._workspace = cupy.empty(cusparse.spMM_bufferSize(*self._arguments), np.uint8)
        self._multiply = cusparse.spMM

    def __call__(self) -> None:
        self._multiply(*self._arguments, self._workspace.data.ptr)


_MOST_AXES = 3  # few codecs take more


def vectors_in(shape: tuple[int, ...], grid: tuple[int, ...]) -> int:
    """How many vectors of that grid a field of this shape gives."""
    if len(grid) != len(shape):
        return math.prod(shape) // math.prod(grid)
    return math.prod(length // side for length, side in zip(shape, grid, strict=True))


def take_vectors(field: Array, grid: tuple[int, ...], count: int) -> list[Array]:
    """Views of boxes that do not overlap, or of runs of values if the grid has another number of axes.

    They are spread evenly over the field, since its first ones are often its emptiest.
    """
    available, cells = vectors_in(field.shape, grid), math.prod(grid)
    chosen = [(2 * number + 1) * available // (2 * count) for number in range(count)]
    if len(grid) != field.ndim:
        return [field.reshape(-1)[each * cells : (each + 1) * cells].reshape(grid) for each in chosen]
    boxes = [length // side for length, side in zip(field.shape, grid, strict=True)]
    corners = (np.multiply(np.unravel_index(each, boxes), grid).tolist() for each in chosen)
    return [field[tuple(map(slice, corner, map(operator.add, corner, grid)))] for corner in corners]


def panel_of(vectors: list[Array], interleaved: bool) -> Array:
    """A new contiguous array, as a codec is given it: leading axes are folded, and the rest kept."""
    stacked = array_module(device_of(vectors[0])).stack(vectors, axis=-1 if interleaved else 0)
    shape = [length for length in stacked.shape if length > 1] or [1]
    return (
        array_module(device_of(stacked)).ascontiguousarray(stacked).reshape(-1, *shape[1:][1 - _MOST_AXES :])
    )


def as_operand(panel: Array, width: int, interleaved: bool) -> Array:
    return panel.reshape((-1, width) if interleaved else (width, -1))


@dataclass(frozen=True)
class Panel:
    vectors: list[Array]
    """As they are in the field."""
    work: Array
    """What the product reads. Compressed panels share it."""
    product: Product
    plan: Plan | None = None
    payload: Array | None = None


class Block:
    def __init__(
        self,
        matrix: Any,
        vectors: list[Array],
        width: int,
        interleaved: bool,
        compression: Compression | None,
    ) -> None:
        """Uncompressed, there is nothing to gain by panels, and all the vectors are multiplied at once."""
        self.panels: list[Panel] = []
        if not compression:
            whole = panel_of(vectors, interleaved)
            operand = as_operand(whole, len(vectors), interleaved)
            self.panels.append(Panel(vectors, whole, Product(matrix, operand, interleaved)))
            self.held_bytes = self.memory_bytes = int(whole.nbytes)
            return

        plans: dict[int, Plan] = {}  # by width; the last panel may be narrower
        self.held_bytes = self.memory_bytes = 0
        for start in range(0, len(vectors), width):
            own = vectors[start : start + width]
            data = panel_of(own, interleaved)
            if not plans:
                shared = data.copy().reshape(-1)
                self.memory_bytes += shared.nbytes
            if len(own) not in plans:
                self.memory_bytes += compression.scratch_bytes(data)
                plans[len(own)] = compression.prepare(data)
            plan, work = plans[len(own)], shared[: data.size].reshape(data.shape)
            product = Product(matrix, as_operand(work, len(own), interleaved), interleaved)
            payload = compression.pack(plan, data)
            self.panels.append(Panel(own, work, product, plan, payload))
            self.held_bytes += payload.size
        self.memory_bytes += self.held_bytes

    def multiply(self) -> None:
        for panel in self.panels:
            if panel.plan:
                decompress_in_order(panel.plan, panel.payload, panel.work)
            panel.product()

    def multiply_without_decompressing(self) -> None:
        """The same products, on whatever the shared array holds. Only their time means anything."""
        for panel in self.panels:
            panel.product()

    def wait(self) -> None:
        for panel in self.panels:
            if panel.plan:
                panel.plan.wait()
