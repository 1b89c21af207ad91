"""The self-describing wrapper around any codec's payload. docs/stream-format.md describes it."""

import json
import struct
import zlib
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pydantic

from compressors.arrays import Array
from compressors.codec import NUMBERS, Codec
from compressors.errors import StreamError

MAGIC = b"GPRS"
VERSION = 1

_PREFIX = struct.Struct("<4sBHd")  # magic, version, length of the description, bound
_CHECKSUM = struct.Struct("<I")
_NO_BOUND = -1.0
_DTYPES = {each.str for name in NUMBERS for each in (np.dtype(name), np.dtype(name).newbyteorder())}
_Length = Annotated[int, pydantic.Field(ge=0, lt=2**63)]
_DESCRIPTION = pydantic.TypeAdapter(tuple[str, str, tuple[_Length, ...], dict[str, Any]])


@dataclass(frozen=True)
class Header:
    codec: str
    options: dict[str, Any]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    abs_bound: float | None

    @classmethod
    def describing(
        cls, name: str, codec: Codec, shape: tuple[int, ...], dtype: np.dtype[Any], bound: float | None
    ) -> Self:
        stored = codec.options.model_dump(mode="json", include=set(codec.stored_options))
        return cls(name.lower(), stored, shape, dtype, bound)

    def __bytes__(self) -> bytes:
        fields = [self.codec, self.dtype.str, self.shape, self.options]
        description = json.dumps(fields, separators=(",", ":"), sort_keys=True).encode()
        bound = _NO_BOUND if self.abs_bound is None else self.abs_bound
        return _PREFIX.pack(MAGIC, VERSION, len(description), bound) + description

    def stream_size(self, payload_size: int) -> int:
        """The length of the whole stream on the host: all that decoding needs."""
        return len(bytes(self)) + payload_size + _CHECKSUM.size


@dataclass(frozen=True, eq=False)
class DeviceStream:
    """A stream whose payload is in GPU memory. `bytes(stream)` brings it to the host."""

    header: Header
    payload: Array

    def __len__(self) -> int:
        return self.header.stream_size(self.payload.size)

    def __bytes__(self) -> bytes:
        return pack(self.header, self.payload.get())


def pack(header: Header, payload: Array) -> bytes:
    front = bytes(header)
    return b"".join((front, payload, _CHECKSUM.pack(zlib.crc32(payload, zlib.crc32(front)))))


def unpack(stream: bytes | bytearray | memoryview) -> tuple[Header, Array]:
    """The header, and a view of the payload, of a stream that passes its checksum."""
    view = memoryview(stream).cast("B")
    if view[: len(MAGIC)] != MAGIC[: len(view)]:
        raise StreamError(f"this is not a gpress stream: it does not start with {MAGIC.decode()}")
    if len(view) < _PREFIX.size + _CHECKSUM.size:
        raise StreamError(f"the stream is cut short: it has only {len(view)} bytes")
    _, version, length, bound = _PREFIX.unpack_from(view)
    if version != VERSION:
        raise StreamError(
            f"the stream has format version {version} and this gpress reads version {VERSION}: "
            "it is from a later release, or damaged"
        )
    body, checksum = view[: -_CHECKSUM.size], view[-_CHECKSUM.size :]
    if _CHECKSUM.pack(zlib.crc32(body)) != checksum:
        raise StreamError("the stream fails its checksum: it is damaged or cut short")

    description, payload = body[_PREFIX.size :][:length], body[_PREFIX.size + length :]
    try:
        codec, dtype, shape, options = _DESCRIPTION.validate_json(bytes(description))
    except pydantic.ValidationError as error:
        raise StreamError(f"the stream's header is malformed: {error.errors()[0]['msg']}") from None
    if dtype not in _DTYPES:
        raise StreamError(f"the stream's header names an unknown dtype, {dtype!r}")
    header = Header(codec, options, shape, np.dtype(dtype), None if bound == _NO_BOUND else bound)
    return header, np.frombuffer(payload, np.uint8)
