"""The self-describing wrapper around any codec's payload. docs/stream-format.md describes it."""

import ctypes
import json
import math
import mmap
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from types import SimpleNamespace
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self

import numpy as np
import pydantic
from zlib_ng import zlib_ng

from compressors.arrays import (
    COMPLEX,
    NARROW_FLOATS,
    NUMBERS,
    Array,
    array_module,
    copy_into,
    copy_of,
    dtype_named,
    is_narrow,
    move,
    round_up,
)
from compressors.bounds import Bound
from compressors.codec import Codec
from compressors.errors import StreamError
from compressors.parallel import cut, map_in_threads
from compressors.registry import name_in_stream
from compressors.stream.slabs import Slabbing

MAGIC = b"GPRS"
VERSION = 1

_PREFIX = struct.Struct("<4sBHd")  # magic, version, length of the description, bound
_CHECKSUM = struct.Struct("<I")
_CHECKSUM_BATCH = 2**21
_HUGE_PAGE = 2**21
_NO_BOUND = -1.0
_MOST_AXES = 64  # as in NumPy
_DTYPES = {np.dtype(name).newbyteorder(order).str for name in (*NUMBERS, *COMPLEX) for order in ("<", ">")}
_Shape = Annotated[
    tuple[Annotated[int, pydantic.Field(ge=0, lt=2**63)], ...], pydantic.Field(max_length=_MOST_AXES)
]


class _Description(NamedTuple):
    codec: str
    dtype: str
    shape: _Shape
    options: dict[str, Any]
    slabbing: Slabbing | None = None
    bound_mode: Literal["abs", "pw_rel"] = "abs"
    wrapper: Literal["log"] | None = None


_DESCRIPTION = pydantic.TypeAdapter(_Description)


class Stored(Protocol):
    """A stream's bytes, which need not all be in memory."""

    def __len__(self) -> int: ...

    def __getitem__(self, part: slice, /) -> bytes | memoryview: ...


@dataclass(frozen=True)
class Header:
    codec: str
    options: dict[str, Any]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    bound: Bound | None
    slabbing: Slabbing | None = None
    wrapper: Literal["log"] | None = None
    """The stream says so itself, since a later release of its codec may need no wrapper."""

    @classmethod
    def describing(
        cls, name: str, codec: Codec, shape: tuple[int, ...], dtype: np.dtype[Any], bound: Bound | None
    ) -> Self:
        dtype = np.dtype(dtype.type) if is_narrow(dtype) else dtype  # their names have no byte order
        options, wrapper = codec.options_for_stream(), codec.wrapper_for(bound)
        return cls(name_in_stream(name, codec), options, shape, dtype, bound, wrapper=wrapper)

    @cached_property
    def identity(self) -> str:
        """Equal for equal headers, and quick to hash."""
        return repr(self)

    @cached_property
    def nbytes(self) -> int:
        """Of the decoded array."""
        return math.prod(self.shape) * self.dtype.itemsize

    def __bytes__(self) -> bytes:
        return self._packed

    @cached_property
    def _packed(self) -> bytes:
        dtype = self.dtype.name if is_narrow(self.dtype) else self.dtype.str
        fields: list[Any] = [self.codec, dtype, self.shape, self.options]
        slabbing = self.slabbing and self.slabbing.model_dump()
        if self.bound and (self.bound.mode != "abs" or self.wrapper):
            fields += [slabbing, self.bound.mode, self.wrapper]
        elif slabbing:
            fields += [slabbing]
        description = json.dumps(fields, separators=(",", ":"), sort_keys=True).encode()
        bound = self.bound.value if self.bound else _NO_BOUND
        return _PREFIX.pack(MAGIC, VERSION, len(description), bound) + description

    def stream_size(self, payload_size: int) -> int:
        """The length of the whole stream on the host: all that decoding needs."""
        return len(bytes(self)) + payload_size + _CHECKSUM.size


@dataclass(frozen=True, eq=False)
class DeviceStream:
    """A stream whose payload is in GPU memory. `bytes(stream)` brings it to the host."""

    header: Header
    payload: Array

    @classmethod
    def copying(cls, header: Header, payload: Array) -> Self:
        """With a copy of the payload on the current GPU. Waits for that."""
        if isinstance(payload, np.ndarray):
            return cls(header, move(payload, "gpu", wait=True))
        own = copy_of(payload)
        array_module("gpu").cuda.get_current_stream().synchronize()
        return cls(header, own)

    def __len__(self) -> int:
        return self.header.stream_size(self.payload.size)

    def __bytes__(self) -> bytes:
        return pack(self.header, self.payload)


def checksum(stored: Stored | Array, length: int, before: int = 0) -> int:
    """The CRC-32 of its first bytes, as a continuation of `before`."""
    if length <= _CHECKSUM_BATCH:
        return zlib_ng.crc32(stored[:length], before)
    pieces = cut(length, _CHECKSUM_BATCH)
    for piece, own in zip(
        pieces, map_in_threads(lambda each: zlib_ng.crc32(stored[each]), pieces), strict=True
    ):
        before = zlib_ng.crc32_combine(before, own, piece.stop - piece.start)
    return before


def wrap(header: Header, payload_parts: Iterable[Array]) -> Iterator[Array]:
    """The parts of a stream, one at a time."""
    yield (front := bytes(header))
    total = checksum(front, len(front))
    for part in payload_parts:
        total = checksum(memoryview(part), len(part), total)
        yield part
    yield _CHECKSUM.pack(total)


def pack(header: Header, payload: Array) -> bytes:
    """The payload may be on either device."""
    if isinstance(payload, bytes | bytearray | memoryview | np.ndarray):
        return b"".join(wrap(header, [payload]))
    if payload.size < _HUGE_PAGE:
        return pack(header, move(payload, "cpu"))
    front = bytes(header)
    stream, contents = _blank_bytes(header.stream_size(payload.size))
    end = len(front) + payload.size
    contents.data[: len(front)] = front
    copy_into(contents[len(front) : end], payload)
    contents.data[end:] = _CHECKSUM.pack(checksum(contents, end))
    return stream


def _blank_bytes(size: int) -> tuple[bytes, Array]:
    """A new object and an array to fill it through, as C does it. Clearing or copying it would take longer
    than the download. So would the first touch of small pages."""
    signature: Any = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_char_p, ctypes.c_ssize_t)
    blank: bytes = signature(("PyBytes_FromStringAndSize", ctypes.pythonapi))(None, size)
    start = np.frombuffer(blank, np.uint8).ctypes.data
    first, end = round_up(start, _HUGE_PAGE), (start + size) // _HUGE_PAGE * _HUGE_PAGE
    if first < end and hasattr(mmap, "MADV_HUGEPAGE"):
        ctypes.CDLL(None).madvise(ctypes.c_void_p(first), ctypes.c_size_t(end - first), mmap.MADV_HUGEPAGE)
    interface = {"data": (start, False), "shape": (size,), "typestr": "|u1", "version": 3}
    return blank, np.asarray(SimpleNamespace(__array_interface__=interface, owner=blank))


def unpack(stream: bytes | bytearray | memoryview) -> tuple[Header, Array]:
    """The header, and a view of the payload, of a stream that passes its checksum."""
    view = memoryview(stream).cast("B")
    header, payload = check(view)
    return header, np.frombuffer(view[payload], np.uint8)


def check(stream: Stored) -> tuple[Header, slice]:
    """The header, and where the payload lies. Reads all of the stream, a little at a time."""
    if stream[: len(MAGIC)] != MAGIC[: len(stream)]:
        raise StreamError(f"this is not a gpress stream: it does not start with {MAGIC.decode()}")
    if (end := len(stream) - _CHECKSUM.size) < _PREFIX.size:
        raise StreamError(f"the stream is cut short: it has only {len(stream)} bytes")
    _, version, length, _ = _PREFIX.unpack(stream[: _PREFIX.size])
    if version != VERSION:
        raise StreamError(
            f"the stream has format version {version} and this gpress reads version {VERSION}: "
            "it is from a later release, or damaged"
        )
    if _CHECKSUM.pack(checksum(stream, end)) != stream[end:]:
        raise StreamError("the stream fails its checksum: it is damaged or cut short")
    if (start := _PREFIX.size + length) > end:
        raise _malformed("it is longer than the stream")
    return _parse(bytes(stream[:start])), slice(start, end)


@lru_cache(maxsize=256)
def _parse(front: bytes) -> Header:
    bound, description = _PREFIX.unpack_from(front)[-1], front[_PREFIX.size :]
    if not description.startswith(b"["):  # pydantic would take an object too
        raise _malformed("its description is not a JSON list")
    try:
        items = _DESCRIPTION.validate_json(description, strict=True)
    except pydantic.ValidationError as error:
        raise _malformed(error.errors()[0]["msg"]) from None
    codec, dtype, shape, options, slabbing, mode, wrapper = items
    if not codec.isprintable():
        raise _malformed("the codec's name is not text")
    if dtype not in _DTYPES and dtype not in NARROW_FLOATS:
        raise _malformed(f"it names an unknown dtype, {dtype!r}")
    stated = None if (mode, bound) == ("abs", _NO_BOUND) else Bound(mode, bound)
    if stated and not stated.is_workable:
        raise _malformed(f"its bound is {bound}")
    if wrapper and mode != "pw_rel":
        raise _malformed("it has a wrapper but no pointwise bound")
    if math.prod(filter(None, shape)) * dtype_named(dtype).itemsize >= 2**63:  # even if it is empty
        raise _malformed("no array can have its shape")
    if slabbing and not slabbing.fits(shape):
        raise _malformed("its slabs do not fit its shape")
    return Header(codec, options, shape, dtype_named(dtype), stated, slabbing, wrapper)


def _malformed(reason: str) -> StreamError:
    return StreamError(f"the stream's header is malformed: {reason}")
