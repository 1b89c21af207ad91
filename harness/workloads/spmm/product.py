"""Y = A·X for one panel of vectors: by cuSPARSE on the GPU, and by SciPy on the CPU."""

from typing import Any

import numpy as np

from compressors.arrays import Array, Device, array_module, device_of
from harness.errors import SkipError

# CUSPARSE_SPMM_CSR_ALG1 and ALG2, which NVIDIA recommends for column-major and for row-major operands.
_ALGORITHMS = {False: 4, True: 6}


def matrix_on(device: Device, matrix: Any) -> Any:
    """From a SciPy CSR array."""
    if device == "cpu":
        return matrix
    try:
        import cupyx.cusparse
    except ImportError as error:
        raise SkipError(f"cuSPARSE cannot be loaded ({error}); install the cuda12 or cuda13 extra") from None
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
