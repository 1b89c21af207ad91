"""SZ3, through its authors' package pysz, on one thread and with its default tuning."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import FLOATS, without_unit_axes
from compressors.codec import Job, Kind
from compressors.errors import StreamError
from compressors.external.cpu.package import PackageCodec


class Sz3(PackageCodec):
    kind = Kind.ERROR_BOUNDED
    module_name = "pysz"
    dtypes = FLOATS
    dimensions = range(1, 5)

    @property
    def label(self) -> str:
        return "SZ3"

    def encode(self, data: NDArray[Any], job: Job) -> bytes:
        pysz = self.module
        config = pysz.szConfig()
        config.errorBoundMode, config.absErrorBound = pysz.szErrorBoundMode.ABS, job.abs_bound
        payload: NDArray[np.uint8] = pysz.sz.compress(data.reshape(without_unit_axes(job.shape)), config)[0]
        return payload.tobytes()

    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        try:
            values: NDArray[Any] = self.module.sz.decompress(
                np.frombuffer(payload, np.uint8), job.dtype, without_unit_axes(job.shape)
            )[0]
        except (ValueError, IndexError, RuntimeError) as error:
            raise StreamError(f"the payload is damaged: {error}") from None
        return values
