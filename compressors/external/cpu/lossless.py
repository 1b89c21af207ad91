"""Zstandard and LZ4, on one thread. A payload is a frame that the `zstd` or `lz4` program reads."""

from typing import Annotated, Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from compressors.arrays import as_bytes
from compressors.codec import Job, Kind
from compressors.errors import StreamError
from compressors.external.cpu.package import PackageCodec
from compressors.options import CodecOptions


class ZstdOptions(CodecOptions):
    level: Annotated[int, pydantic.Field(ge=-(2**17), le=22)] = 3


class Lz4Options(CodecOptions):
    level: Annotated[int, pydantic.Field(ge=1, le=12)] = 1


class Zstd(PackageCodec):
    Options = ZstdOptions
    kind = Kind.LOSSLESS
    module_name = "zstandard"

    @property
    def label(self) -> str:
        return "Zstd"

    def encode(self, data: NDArray[Any], job: Job) -> bytes:
        payload: bytes = self.module.compress(as_bytes(data), self.options.level)
        return payload

    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        try:
            _check_size(self.module.frame_content_size(payload), job)
            return np.frombuffer(self.module.decompress(payload), job.dtype)
        except self.module.ZstdError as error:
            raise StreamError(f"the payload is damaged: {error}") from None


class Lz4(PackageCodec):
    Options = Lz4Options
    kind = Kind.LOSSLESS
    module_name = "lz4.frame"

    @property
    def label(self) -> str:
        return "LZ4"

    def encode(self, data: NDArray[Any], job: Job) -> bytes:
        payload: bytes = self.module.compress(as_bytes(data), compression_level=self.options.level)
        return payload

    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        try:
            _check_size(self.module.get_frame_info(payload)["content_size"], job)
            # A frame can hold more than it states.
            decoded = self.module.LZ4FrameDecompressor().decompress(payload, max_length=job.nbytes + 1)
            _check_size(len(decoded), job)
            return np.frombuffer(decoded, job.dtype)
        except RuntimeError as error:
            raise StreamError(f"the payload is damaged: {error}") from None


def _check_size(nbytes: int, job: Job) -> None:
    if nbytes != job.nbytes:
        raise StreamError(f"the payload holds {nbytes} bytes, not the array's {job.nbytes}")
