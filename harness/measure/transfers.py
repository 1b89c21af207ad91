"""Times copies between the GPU and pinned host memory."""

import statistics
from functools import cache
from typing import Any

from compressors.arrays import Array, array_module
from harness.measure.clocks import event_seconds

_STAGING_BYTES = 2**28  # longer copies go through it piece by piece
_SAMPLES = 3


@cache
def _staging() -> Any:
    return array_module("gpu").cuda.alloc_pinned_memory(_STAGING_BYTES)


def transfer_seconds(scratch: Array, nbytes: int) -> tuple[float, float]:
    """To upload and to download so many bytes. The start of `scratch` is overwritten."""
    stream, host = array_module("gpu").cuda.get_current_stream(), _staging().ptr
    pieces = [
        (scratch.data + at, min(nbytes - at, _STAGING_BYTES)) for at in range(0, nbytes, _STAGING_BYTES)
    ]

    def upload() -> None:
        for memory, size in pieces:
            memory.copy_from_host_async(host, size, stream)

    def download() -> None:
        for memory, size in pieces:
            memory.copy_to_host_async(host, size, stream)

    up, down = (
        statistics.median(event_seconds(copy, stream) for _ in range(_SAMPLES)) for copy in (upload, download)
    )
    return up, down
