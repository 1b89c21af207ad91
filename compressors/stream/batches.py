"""From many arrays of one shape to their streams and back, through a batch on the GPU.

The arrays or payloads of a batch cross the link together, and its results share one allocation.
"""

from collections.abc import Sequence

import numpy as np

from compressors.arrays import Array, array_module, as_bytes, copy_into, device_of, is_laid_out, move
from compressors.batch import ArrayList, Batch, gather, packed_starts
from compressors.errors import CodecError
from compressors.plan import PAYLOAD_ALIGNMENT
from compressors.stream import container
from compressors.stream.container import DeviceStream, Header
from compressors.transfers import Transfer

# Enough to fill any GPU. Buffers and scratch grow with it.
MOST_BYTES, MOST_ARRAYS = 2**29, 2**14


def most_arrays(nbytes: int) -> int:
    """For one batch of arrays of this size."""
    return min(MOST_BYTES // nbytes or 1, MOST_ARRAYS) if nbytes else 1


def encode(batch: Batch, header: Header, arrays: Sequence[Array]) -> list[bytes] | list[DeviceStream]:
    are_on_host, buffer = device_of(arrays[0]) == "cpu", batch.new_buffer()
    values = _uploaded(batch, arrays) if are_on_host else _laid_out(arrays, batch.plan.alignment)
    if batch.plan.leaves_gaps:
        buffer.fill(0)
    batch.forget()
    batch.plan.settle()
    batch.compress(values, buffer)
    block, starts = gather(payloads := batch.payloads(buffer))
    if are_on_host:
        downloaded = ArrayList.within(move(block, "cpu"), starts, payloads.sizes)
        return [container.pack(header, each) for each in downloaded]
    streams = [DeviceStream(header, each) for each in ArrayList.within(block, starts, payloads.sizes)]
    batch.plan.settle()
    return streams


def decode(batch: Batch, payloads: Sequence[Array], outs: Sequence[Array] | None) -> Sequence[Array]:
    """Into `outs`, which are on one device, or else to new arrays where the payloads are."""
    job, place = batch.job, device_of((outs or payloads)[0])
    staged = _staged(payloads)
    batch.check_lengths(staged.sizes)
    is_direct = outs and all(is_laid_out(each, place, batch.plan.alignment) for each in outs)
    if outs and is_direct and place == "gpu":
        return _decoded(batch, staged, ArrayList(outs))
    rows = ArrayList.rows(block := batch.new_block(), batch.count, job.shape, job.dtype)
    if not outs and place == "gpu":
        return _decoded(batch, staged, rows)
    batch.plan.settle()
    batch.decompress(staged, rows)
    batch.wait()
    if not outs:
        return ArrayList.rows(move(block, "cpu"), batch.count, job.shape, job.dtype).arrays
    if is_direct:
        _by_rows(block, outs).download()
    else:
        for out, values in zip(outs, rows, strict=True):
            copy_into(out, values)
    return outs


def _decoded(batch: Batch, payloads: ArrayList, outs: ArrayList) -> list[Array]:
    batch.plan.settle()
    batch.decompress(payloads, outs)
    arrays = outs.arrays  # the views are made while the GPU works
    batch.wait()
    return arrays


def _uploaded(batch: Batch, arrays: Sequence[Array]) -> ArrayList:
    _by_rows(block := batch.new_block(), [move(each, "cpu") for each in arrays]).upload()
    return ArrayList.rows(block, batch.count, batch.job.shape, batch.job.dtype)


def _by_rows(block: Array, arrays: Sequence[Array]) -> Transfer:
    return Transfer(block, list(map(as_bytes, arrays)), range(0, block.size, block.size // len(arrays)))


def _staged(payloads: Sequence[Array]) -> ArrayList:
    if device_of(payloads[0]) == "gpu":
        return _laid_out(payloads, PAYLOAD_ALIGNMENT)
    starts, total = packed_starts(sizes := np.array([each.size for each in payloads]))
    Transfer(block := array_module("gpu").empty(total, np.uint8), payloads, starts.tolist()).upload()
    return ArrayList.within(block, starts, sizes)


def _laid_out(arrays: Sequence[Array], alignment: int) -> ArrayList:
    """Copies those that are not contiguous and aligned. That is rare, and too slow to ask of each first."""
    try:
        if (listed := ArrayList(arrays)).is_aligned(alignment):
            return listed
    except CodecError:
        pass
    return ArrayList([move(each, "gpu", alignment) for each in arrays])
