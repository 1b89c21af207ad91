"""A serializer for Zarr 3."""

import asyncio
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.buffer import gpu

from compressors.arrays import empty, move
from compressors.errors import CodecError
from compressors.storage.chunks import ChunkSetting


@dataclass(frozen=True)
class ZarrCodec(ArrayBytesCodec):  # type: ignore[misc]
    """Takes a codec's name and options, `abs_bound` or `pw_rel_bound`, `fill_value` and `write_once`."""

    is_fixed_size = False
    configuration: str
    """As JSON, since Zarr compares and hashes codecs by their fields."""
    _setting: ChunkSetting = field(compare=False, repr=False)

    def __init__(self, codec: str = "cuszp", **keywords: Any) -> None:
        self._take(codec, **keywords)
        self._setting.check_writable()

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        """Readers come this way, so an unstable setting is refused only when it writes."""
        self = cls.__new__(cls)
        self._take(**data["configuration"])
        return self

    def to_dict(self) -> dict[str, Any]:
        return {"name": "gpress", "configuration": json.loads(self.configuration)}

    def evolve_from_array_spec(self, array_spec: Any) -> Self:
        self._setting.check_chunks(array_spec.shape, array_spec.dtype.to_native_dtype())
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError  # as for Zarr's own compressors

    async def encode(self, chunks_and_specs: Iterable[tuple[Any, Any]]) -> list[Any]:
        return await _for_those_present(self._encode, chunks_and_specs)

    async def decode(self, chunks_and_specs: Iterable[tuple[Any, Any]]) -> list[Any]:
        return await _for_those_present(self._decode, chunks_and_specs)

    def _take(self, codec: str = "cuszp", **keywords: Any) -> None:
        object.__setattr__(self, "_setting", setting := ChunkSetting(codec, **keywords))
        object.__setattr__(self, "configuration", json.dumps(setting.as_config(), sort_keys=True))

    def _encode(self, chunks: list[Any], specs: list[Any]) -> list[Any]:
        if chunks[0].shape != specs[0].shape or chunks[0].dtype.kind != _dtype(specs[0]).kind:
            raise CodecError("a filter before gpress changed the chunk's shape or type; remove that filter")
        arrays = [each.as_ndarray_like().astype(_dtype(specs[0]), order="C", copy=False) for each in chunks]
        streams = self._setting.encode(arrays, specs[0].fill_value)
        return list(map(specs[0].prototype.buffer.from_bytes, streams))

    def _decode(self, chunks: list[Any], specs: list[Any]) -> list[Any]:
        buffer_type = specs[0].prototype.nd_buffer
        outs = [empty(each.shape, _dtype(each), "gpu" if _is_on_gpu(each) else "cpu") for each in specs]
        # Headers and checksums are read on the host.
        self._setting.decode([move(each.as_array_like(), "cpu").data for each in chunks], outs)
        return list(map(buffer_type.from_ndarray_like, outs))


async def _for_those_present(work: Any, chunks_and_specs: Iterable[tuple[Any, Any]]) -> list[Any]:
    """As one batch on a GPU, or else each in a thread of its own."""
    pairs = list(chunks_and_specs)
    present = [pair for pair in pairs if pair[0] is not None]
    batches = [present] if present and _is_on_gpu(present[0][1]) else [[pair] for pair in present]
    done = await asyncio.gather(*(asyncio.to_thread(work, *zip(*each, strict=True)) for each in batches))
    results = (result for batch in done for result in batch)
    return [None if chunk is None else next(results) for chunk, _ in pairs]


def _is_on_gpu(spec: Any) -> bool:
    return issubclass(spec.prototype.nd_buffer, gpu.NDBuffer)


def _dtype(spec: Any) -> np.dtype[Any]:
    """Zarr 3 leaves the byte order to the serializer."""
    dtype: np.dtype[Any] = spec.dtype.to_native_dtype().newbyteorder("=")
    return dtype
