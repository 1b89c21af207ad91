"""A field cut into chunks of one shape, as Zarr and HDF5 cut it, and the round trip of those as a batch."""

import math
from collections.abc import Callable

import numpy as np

from compressors import ArrayList, Batch
from compressors.arrays import Array, array_module, as_bits, as_bytes, device_of, divide_up, empty, round_up
from compressors.batch import gather, packed_starts
from compressors.errors import InputChangedError
from compressors.plan import Job
from compressors.verify import Verifier, digest, fill_with_wrong_values

_ALIGNMENT = 256  # as of an allocation on the GPU


class Chunks:
    """Each is contiguous, as a store hands it to its codec. Those at the edges are padded with zeros."""

    def __init__(self, data: Array, shape: tuple[int, ...]) -> None:
        self.like = Job(shape, data.dtype, None, device_of(data))
        self._xp, self._inside = array_module(self.like.device), tuple(map(slice, data.shape))
        self._grid = tuple(map(divide_up, data.shape, shape))
        self.count = math.prod(self._grid)
        self._padded = tuple(np.multiply(self._grid, shape).tolist())
        # Of an array whose axes are in turn the grid's and the chunk's: the grid's, and then the chunk's.
        self._axes = [*range(0, 2 * len(shape), 2), *range(1, 2 * len(shape), 2)]

        padded = self._xp.zeros(self._padded, as_bits(data).dtype)
        padded[self._inside] = as_bits(data)
        in_turn = padded.reshape([length for pair in zip(self._grid, shape, strict=True) for length in pair])
        rows = self.new_rows()
        as_bytes(rows).fill(0)
        as_bits(rows)[:, : self.like.size] = in_turn.transpose(self._axes).reshape(self.count, -1)
        self.verifier = Verifier(rows)
        self.arrays = self.listed(rows)
        if self.like.device == "gpu":
            _ = self.arrays.table  # now, with the rest of its memory

    def new_rows(self) -> Array:
        """Room for a chunk in each row."""
        like = self.like
        step = round_up(like.nbytes, _ALIGNMENT if like.device == "gpu" else 1)
        return empty((self.count, step // like.dtype.itemsize), like.dtype, like.device)

    def listed(self, rows: Array) -> ArrayList:
        return ArrayList.rows(as_bytes(rows), self.count, self.like.shape, self.like.dtype)

    def joined(self, rows: Array) -> Array:
        """The field."""
        by_chunk = as_bits(rows)[:, : self.like.size].reshape(*self._grid, *self.like.shape)
        padded = by_chunk.transpose(np.argsort(self._axes).tolist()).reshape(self._padded)
        return padded[self._inside].copy().view(self.like.dtype)

    def take_payloads(self, batch: Batch, buffer: Array) -> tuple[Array, ArrayList]:
        """Of the batch's last call, copied into one block that holds nothing beyond their reported sizes."""
        payloads = batch.payloads(buffer)
        self.verifier.check_input()
        if self.like.device == "gpu":
            block, starts = gather(payloads)
        else:
            starts, total = packed_starts(payloads.sizes)
            block = np.zeros(total, np.uint8)
            for start, payload in zip(starts, payloads, strict=True):
                block[start : start + payload.size] = payload
        return block, ArrayList.within(block, starts, payloads.sizes)

    def decode(self, prepare: Callable[[], Batch], block: Array, payloads: ArrayList, rows: Array) -> Array:
        """The field, by way of `rows`. As `Verifier.decompress`, with a batch that has never compressed."""
        fill_with_wrong_values(rows, self.verifier.data)
        before = int(digest(block))
        with prepare() as reader:
            reader.plan.settle()
            reader.decompress(payloads, self.listed(rows))
            reader.wait()
        if int(digest(block)) != before:
            raise InputChangedError("decompressing changed the payload")
        self.verifier.check_input()
        return self.joined(rows)
