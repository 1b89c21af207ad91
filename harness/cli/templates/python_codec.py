"""Example: rounds each value to a multiple of twice the bound, and deflates the steps between them."""

import zlib
from typing import Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from compressors import CodecOptions, HostCodec, Job, Kind

OUTLIER = -(2**31)  # the code of a value that is stored as it is


class Example(HostCodec):
    class Options(CodecOptions):
        level: int = pydantic.Field(default=1, ge=1, le=9)

    kind = Kind.ERROR_BOUNDED
    dtypes = ("float32", "float64")

    def encode(self, data: NDArray[Any], job: Job) -> bytes:
        codes = quantise(data.ravel(), job)
        steps = np.diff(codes, prepend=np.int32(0))
        outliers = data.ravel()[codes == OUTLIER]
        return zlib.compress(steps.tobytes() + outliers.tobytes(), self.options.level)

    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        raw = zlib.decompress(payload)
        codes = np.frombuffer(raw, np.int32, job.size).cumsum(dtype=np.int32)
        values = dequantise(codes, job)
        values[codes == OUTLIER] = np.frombuffer(raw[codes.nbytes :], job.dtype)
        return values


@np.errstate(all="ignore")
def quantise(values: NDArray[Any], job: Job) -> NDArray[np.int32]:
    bound, exact = job.abs_bound or 0.0, values.astype(np.float64)
    codes: NDArray[np.int32] = np.rint(exact / (2 * bound)).astype(np.int32)
    # NaN, overflow and rounding can all miss the bound, so test what the decoder will give.
    codes[~(np.abs(dequantise(codes, job) - exact) <= bound)] = OUTLIER
    return codes


@np.errstate(all="ignore")
def dequantise(codes: NDArray[np.int32], job: Job) -> NDArray[Any]:
    return (codes * (2 * (job.abs_bound or 0.0))).astype(job.dtype)
