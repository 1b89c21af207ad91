"""nvCOMP's chunked lossless algorithms, and their options as its C headers lay them out.

Decoding is given all that is known of the stream, since nvCOMP then picks more specialised kernels.
"""

import struct
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from compressors.arrays import INTEGERS
from compressors.external.nvcomp.batched import BatchedCodec, ChunkOptions
from compressors.options import CodecOptions, DtypeName

_TYPE_CODES = {name: code for code, name in enumerate(INTEGERS)} | {"float16": 10, "float32": 11}
_DEFAULT_BACKEND = struct.pack("<i", 0)


class _TypedOptions(ChunkOptions):
    data_type: DtypeName | None = None
    """By default, the type of the data or the nearest that the algorithm knows."""
    known_types: ClassVar[tuple[str, ...]]

    @pydantic.field_validator("data_type")
    @classmethod
    def _is_known(cls, name: str | None) -> str | None:
        if name not in (None, *cls.known_types):
            raise ValueError(f"choose from {', '.join(cls.known_types)}")
        return name


class Lz4Options(_TypedOptions):
    known_types = INTEGERS[:6]
    bitshuffle: Literal["none", "msb-first", "lsb-first"] = "none"


class Lz4(BatchedCodec):
    symbol = "LZ4"
    Options = Lz4Options
    stored_options = ("chunk_size", "data_type", "bitshuffle")

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        return f"u{min(dtype.itemsize, 4)}"

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        shuffle = ("none", "msb-first", "lsb-first").index(self.options.bitshuffle)
        common = struct.pack("<ii", _TYPE_CODES[element.name], shuffle)
        return common, _DEFAULT_BACKEND + struct.pack("<i", 0) + common


class Snappy(BatchedCodec):
    symbol = "Snappy"


class Zstd(BatchedCodec):
    symbol = "Zstd"


class DeflateOptions(ChunkOptions):
    level: Annotated[int, pydantic.Field(ge=0, le=5)] = 1
    """nvCOMP's `algorithm`: 0 codes entropy only, and higher levels are slower and denser."""


class Deflate(BatchedCodec):
    symbol = "Deflate"
    Options: ClassVar[type[CodecOptions]] = DeflateOptions

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        return struct.pack("<i", self.options.level), _DEFAULT_BACKEND


class Gdeflate(Deflate):
    symbol = "Gdeflate"

    @property
    def label(self) -> str:
        return "nvCOMP GDeflate"


class Gzip(Deflate):
    symbol = "Gzip"


class AnsOptions(_TypedOptions):
    known_types = ("uint8", "int8", "float16", "float32")
    max_sub_chunk_count: Literal[4, 8, 16, 32, 64] = 8
    states_per_lane: Literal[1, 2] = 2
    histogram_reduction_log2: Annotated[int, pydantic.Field(ge=0, le=8)] = 0
    skip_validate: bool = False


class Ans(BatchedCodec):
    symbol = "ANS"
    Options = AnsOptions
    stored_options = ("chunk_size", "data_type", "max_sub_chunk_count", "states_per_lane")

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        return str(dtype.name) if dtype.name in AnsOptions.known_types else "uint8"

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        options, rans = self.options, struct.pack("<i", 0)
        common = struct.pack(
            "<iBB", _TYPE_CODES[element.name], options.max_sub_chunk_count, options.states_per_lane
        )
        return (
            rans + common + bytes([options.histogram_reduction_log2]),
            _DEFAULT_BACKEND + common + bytes([options.skip_validate]),
        )


_ENCODINGS = ("delta", "rle", "for")


class CascadedOptions(_TypedOptions):
    known_types = INTEGERS
    mode: Literal["asymmetric", "symmetric"] = "asymmetric"
    level: Annotated[int, pydantic.Field(ge=0, le=7)] = 3
    encodings: tuple[Literal["delta", "rle", "for"], ...] = ("delta", "rle", "for")

    @pydantic.model_validator(mode="after")
    def _suits_the_mode(self) -> Self:
        if self.mode == "asymmetric" and "for" not in self.encodings:
            raise ValueError("asymmetric mode needs 'for' among its encodings")
        if self.mode == "symmetric" and self.data_type and np.dtype(self.data_type).itemsize < 4:
            raise ValueError("symmetric mode needs a data_type of 32 or 64 bits")
        return self


class Cascaded(BatchedCodec):
    symbol = "Cascaded"
    Options = CascadedOptions
    stored_options = ("chunk_size", "data_type", "mode")

    def natural_type(self, dtype: np.dtype[Any]) -> str:
        smallest = 4 if self.options.mode == "symmetric" else 1
        return f"{'u' if dtype.kind == 'u' else 'i'}{max(dtype.itemsize, smallest)}"

    def option_fields(self, element: np.dtype[Any]) -> tuple[bytes, bytes]:
        mode, bitpack, no_coarse_encoding = 1 if self.options.mode == "asymmetric" else 2, 1, 0
        common = struct.pack("<iiQQ", _TYPE_CODES[element.name], mode, bitpack, no_coarse_encoding)
        encodings = sum(1 << _ENCODINGS.index(name) for name in set(self.options.encodings))
        encoding = common + struct.pack("<QB", encodings, self.options.level)
        return encoding, _DEFAULT_BACKEND + bytes(4) + common
