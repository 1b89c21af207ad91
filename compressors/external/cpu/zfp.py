"""zfp, through its authors' package zfpy, on one thread."""

from typing import Any, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray

from compressors.arrays import FLOATS, without_unit_axes
from compressors.codec import Job, Kind
from compressors.errors import StreamError
from compressors.external.cpu.package import PackageCodec
from compressors.external.zfp_blocks import DEFAULT_RATE, Rate, block_count, block_size, rate_problem
from compressors.options import CodecOptions

_SHAPE_BITS = 48  # in zfp's header, shared equally by the axes
_HEADER_BYTES = 32
_MOST_BITS_PER_VALUE = 72  # 64 planes, their run lengths, and a share of the block's exponent


class ZfpOptions(CodecOptions):
    mode: Literal["accuracy", "rate"] = "accuracy"
    rate: Rate | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _rate_and_mode_imply_each_other(cls, values: dict[str, Any]) -> dict[str, Any]:
        if values.get("rate") is None:
            return values | {"rate": DEFAULT_RATE} if values.get("mode") == "rate" else values
        if values.get("mode") == "accuracy":
            raise ValueError("mode accuracy takes a bound and no rate; give the rates an entry of their own")
        return {"mode": "rate"} | values


class Zfp(PackageCodec):
    Options = ZfpOptions
    stored_options = ("mode",)
    kinds = (Kind.ERROR_BOUNDED, Kind.FIXED_RATE)
    module_name = "zfpy"
    dtypes = FLOATS
    dimensions = range(1, 5)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.kind = Kind.FIXED_RATE if self.options.mode == "rate" else Kind.ERROR_BOUNDED

    @property
    def label(self) -> str:
        return "zfp"

    def unsupported(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> str | None:
        if problem := super().unsupported(shape, dtype):
            return problem
        axes = without_unit_axes(shape)
        if max(axes) > (longest := 2 ** (_SHAPE_BITS // len(axes))):
            return f"in {len(axes)}D its header holds axes of up to {longest} values, not {max(axes)}"
        return rate_problem(shape, dtype, self.options.rate) if self.options.rate else None

    def max_payload_bytes(self, job: Job) -> int:
        return _HEADER_BYTES + block_count(job.shape) * block_size(job.shape) * _MOST_BITS_PER_VALUE // 8

    def encode(self, data: NDArray[Any], job: Job) -> bytes:
        # With neither setting zfp is reversible. At a tolerance of 0 it would only come close.
        setting = {"tolerance": job.abs_bound} if job.abs_bound else {}
        if self.options.rate:
            setting = {"rate": self.options.rate}
        payload: bytes = self.module.compress_numpy(data.reshape(without_unit_axes(job.shape)), **setting)
        return payload

    def decode(self, payload: bytes, job: Job) -> NDArray[Any]:
        try:
            stated = self.module.header(payload)  # zfpy would allocate whatever this says
            shape = tuple(filter(None, (stated[axis] for axis in ("nw", "nz", "ny", "nx"))))
            if (shape, stated["type"]) == (without_unit_axes(job.shape), job.dtype):
                values: NDArray[Any] = self.module.decompress_numpy(payload)
                return values
        except (ValueError, IndexError, RuntimeError) as error:
            raise StreamError(f"the payload is damaged: {error}") from None
        raise StreamError(
            f"the payload holds {np.dtype(stated['type'])} {shape}, not {job.dtype} {job.shape}"
        )
