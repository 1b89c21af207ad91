"""Values that a slab stores exactly, in place of what its codec decodes."""

import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.errors import StreamError
from compressors.rounding import divide_up


def pack_corrections(values: NDArray[Any], chosen: NDArray[np.bool_]) -> bytes:
    """Deflates a bit for each value, and then the chosen values. Masks and fill values nearly vanish."""
    if not chosen.any():
        return b""
    packer, exact = zlib.compressobj(), values[chosen].astype(values.dtype.newbyteorder("<"), copy=False)
    return packer.compress(np.packbits(chosen).data) + packer.compress(exact.data) + packer.flush()


def apply_corrections(packed: bytes | memoryview, out: NDArray[Any]) -> None:
    if not packed:
        return
    unpacker, mask_bytes = zlib.decompressobj(), divide_up(out.size, 8)
    try:
        raw = np.frombuffer(unpacker.decompress(packed, mask_bytes + out.nbytes + 1), np.uint8)
    except zlib.error as error:
        raise StreamError(f"the stream is damaged: {error}") from None
    chosen = np.unpackbits(raw[:mask_bytes])[: out.size].view(bool)
    whole = unpacker.eof and not unpacker.unused_data
    if not whole or raw.size != mask_bytes + np.count_nonzero(chosen) * out.itemsize:
        raise StreamError("the stream is damaged: a slab's exact values do not fit their mask")
    out[chosen.reshape(out.shape)] = raw[mask_bytes:].view(out.dtype.newbyteorder("<"))
