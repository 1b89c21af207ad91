"""Empties the GPU's L2 cache, so that a sample never finds the last one's data there."""

from functools import cache
from typing import Any

import numpy as np

from compressors.arrays import Array, array_module

# Writing the cache once would do. Writing more keeps the GPU busy while the host queues the timed
# work, so that the time Python takes to make a call is not charged to the codec's kernels.
_CACHE_MULTIPLE = 4


@cache
def _buffer(device_id: int) -> Array:
    cupy = array_module("gpu")
    return cupy.empty(_CACHE_MULTIPLE * cupy.cuda.Device(device_id).attributes["L2CacheSize"], np.uint8)


def flush_l2(stream: Any) -> None:
    buffer = _buffer(array_module("gpu").cuda.Device().id)
    buffer.data.memset_async(0, buffer.size, stream)
