"""A serializer for Zarr 3."""

import asyncio
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.core.buffer import gpu

from compressors.arrays import empty, move
from compressors.storage.chunks import ChunkSetting


@dataclass(frozen=True)
class ZarrCodec(ArrayBytesCodec):  # type: ignore[misc]
    """Takes a codec's name and options, `abs_bound` or `pw_rel_bound`, `fill_value` and `write_once`."""

    is_fixed_size = False
    configuration: str
    """As JSON, since Zarr compares and hashes codecs by their fields."""

    def __init__(self, codec: str = "cuszp", **keywords: Any) -> None:
        config = ChunkSetting(codec, **keywords).as_config()
        object.__setattr__(self, "configuration", json.dumps(config, sort_keys=True))

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data["configuration"])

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

    @cached_property
    def _setting(self) -> ChunkSetting:
        config = json.loads(self.configuration)
        return ChunkSetting(config.pop("codec"), **config)

    def _encode(self, chunks: list[Any], specs: list[Any]) -> list[Any]:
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
