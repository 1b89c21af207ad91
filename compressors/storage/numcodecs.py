"""A codec for numcodecs, and so for Zarr 2."""

from typing import Any, Self

import numpy as np
from numcodecs.abc import Codec
from numcodecs.compat import ensure_contiguous_ndarray, ensure_ndarray, ndarray_copy

from compressors.errors import StreamError
from compressors.storage.chunks import ChunkSetting


class NumcodecsCodec(Codec):  # type: ignore[misc]
    """Takes what `ZarrCodec` does. Zarr 2 does not tell a codec its fill value, so give that too."""

    codec_id = "gpress"

    def __init__(self, codec: str = "cuszp", **keywords: Any) -> None:
        self._setting = ChunkSetting(codec, **keywords)
        self._setting.check_writable()

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """Readers come this way too, so an unstable setting is refused only when it writes."""
        self, keywords = cls.__new__(cls), dict(config)
        self._setting = ChunkSetting(keywords.pop("codec", "cuszp"), **keywords)
        return self

    def get_config(self) -> dict[str, Any]:
        return {"id": self.codec_id, **self._setting.as_config()}

    def encode(self, buf: Any) -> bytes:
        chunk = ensure_ndarray(buf)
        # Values come back in the order of their memory.
        chunk = chunk.T if chunk.flags.f_contiguous and not chunk.flags.c_contiguous else chunk
        self._setting.check_chunks(chunk.shape, chunk.dtype.newbyteorder("="))
        return self._setting.encode([np.require(chunk, requirements=["C", "A"])], stores_fill=0)[0]

    def decode(self, buf: Any, out: Any = None) -> Any:
        values = self._setting.decode_alone(ensure_contiguous_ndarray(buf).data)
        if out is not None and ensure_ndarray(out).nbytes != values.nbytes:
            raise StreamError(f"the chunk has {values.nbytes} bytes, not {ensure_ndarray(out).nbytes}")
        return ndarray_copy(values.reshape(-1), out) if out is not None else values

    def __repr__(self) -> str:
        arguments = (f"{key}={each!r}" for key, each in self._setting.as_config().items())
        return f"NumcodecsCodec({', '.join(arguments)})"
