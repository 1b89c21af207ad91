"""An error-bounded codec: rounds to multiples of twice the bound, and deflates the differences."""

import zlib

import numpy as np
import pydantic

from compressors import CodecOptions, HostCodec, Job, Kind

EXACT = -(2**31)  # the code of a value that is stored as it is


class RoundedZlib(HostCodec):
    class Options(CodecOptions):
        level: int = pydantic.Field(6, ge=1, le=9)

    kind = Kind.ERROR_BOUNDED
    dtypes = ("float32", "float64")

    @np.errstate(all="ignore")
    def encode(self, data: np.ndarray, job: Job) -> bytes:
        values = data.ravel().astype(np.float64)
        codes = np.rint(values / (2 * job.abs_bound)).astype(np.int32)
        # NaN, overflow and rounding can all miss the bound, so test what the decoder will give.
        codes[~(np.abs(restore(codes, job) - values) <= job.abs_bound)] = EXACT
        steps = np.diff(codes, prepend=np.int32(0))
        return zlib.compress(steps.tobytes() + data.ravel()[codes == EXACT].tobytes(), self.options.level)

    @np.errstate(all="ignore")
    def decode(self, payload: bytes, job: Job) -> np.ndarray:
        raw = zlib.decompress(payload)
        codes = np.frombuffer(raw, np.int32, job.size).cumsum(dtype=np.int32)
        values = restore(codes, job)
        values[codes == EXACT] = np.frombuffer(raw[codes.nbytes :], job.dtype)
        return values


def restore(codes: np.ndarray, job: Job) -> np.ndarray:
    return (codes * (2 * job.abs_bound)).astype(job.dtype)
