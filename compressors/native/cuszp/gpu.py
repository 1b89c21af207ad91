"""Runs the `cuszp` kernels: one launch per direction, for one array or for a batch."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, address_of, array_module, divide_up
from compressors.batch import ArrayList, Batch, Counts
from compressors.cuda.kernel import BoundKernel, Kernel, c_struct, compile_together, load_kernel
from compressors.cuda.nvrtc import C_TYPES, Source
from compressors.errors import StreamError
from compressors.native import SHARED_HEADERS
from compressors.native.cuszp.geometry import LANES, Geometry
from compressors.native.cuszp.plan import CuszpPlan, Window
from compressors.native.cuszp.quantisers import Quantiser
from compressors.plan import Job

_KERNELS = Path(__file__).with_name("kernels")
_ALL_TILES = 0  # a null list


def kernel_source(
    direction: str, geometry: Geometry, quantiser: Quantiser, mode: str, batched: bool = False
) -> Source:
    return Source.of(
        _KERNELS / f"{direction}.cu",
        SHARED_HEADERS,
        REAL=C_TYPES[quantiser.dtype.name],
        QUANTISER=quantiser.c_type,
        MODE=f"{mode.capitalize()}Mode",
        PATCH_WIDTH=geometry.patch_width,
        LANES_ACROSS=geometry.lanes_across,
        STACKED=int(geometry.depth > 1),
        BATCHED=int(batched),
    )


def _load_both(geometry: Geometry, quantiser: Quantiser, mode: str, batched: bool) -> list[Kernel]:
    sources = [kernel_source(each, geometry, quantiser, mode, batched) for each in ("compress", "decompress")]
    compile_together(sources)
    return [load_kernel(each, dynamic_shared=True) for each in sources]


def ledger_bytes(tiles: int) -> int:
    """All the scratch memory there is. `Ledger` in manage_tiles.cuh starts with the payload's size."""
    return 128 + 2 * divide_up(tiles, 32) * (32 + 1) * 4


class GpuPlan(CuszpPlan):
    tiles_per_call = 4096

    def __init__(self, job: Job, mode: str) -> None:
        super().__init__(job, mode)
        geometry, self.mode = self.geometry, mode
        encoder, decoder = _load_both(geometry, self.quantiser, mode, batched=False)
        shape, quantiser = _shape_argument(geometry), self.quantiser.as_struct()
        whole, threads = _window_argument(Window.whole(geometry)), LANES * geometry.tile_sheets
        with_manager = threads + LANES
        self._encoder_blocks = min(geometry.tiles, encoder.resident_blocks(with_manager))
        self._encode = encoder.bind(with_manager, 3, shape, whole, quantiser)
        self._decoder_for, self._quantiser = partial(decoder.bind, threads, 5, shape), quantiser
        self._decode = self._decoder_for(whole, quantiser)
        self._ledger = array_module("gpu").zeros(ledger_bytes(geometry.tiles) // 8, np.uint64)
        self._damaged = self._ledger.view(np.uint32)[3]
        self.stream.synchronize()  # the caller may go on to use another stream

    def encode(self, data: Array, buffer: Array) -> None:
        self._encode(self._encoder_blocks, address_of(data), address_of(buffer), address_of(self._ledger))

    def payload_size(self) -> int:
        return int(self._ledger[0])

    def decode(self, payload: Array, out: Array) -> None:
        self._launch_decoder(self._decode, self.geometry.tiles, _ALL_TILES, payload, out)

    def decode_window(self, payload: Array, window: Window, out: Array) -> None:
        tiles = array_module("gpu").asarray(window.tiles(self.geometry).astype(np.uint32))
        decode = self._decoder_for(_window_argument(window), self._quantiser)
        self._launch_decoder(decode, tiles.size, address_of(tiles), payload, out)

    def wait(self) -> None:
        _report(self._damaged)

    def _launch_decoder(
        self, decode: BoundKernel, count: int, tiles: int, payload: Array, out: Array
    ) -> None:
        decode(
            count,
            address_of(payload),
            self.body_words(payload),
            tiles,
            address_of(out),
            address_of(self._damaged),
        )


class GpuBatch(Batch):
    """The tiles of all arrays pass through the same blocks. See `ManyArrays` in arrays.cuh."""

    plan: GpuPlan

    def __init__(self, plan: GpuPlan, count: int) -> None:
        super().__init__(plan, count)
        cupy, geometry = array_module("gpu"), plan.geometry
        encoder, decoder = _load_both(geometry, plan.quantiser, plan.mode, batched=True)
        shift, threads = max(geometry.tiles - 1, 31).bit_length(), LANES * geometry.tile_sheets
        self._ledger = cupy.zeros(ledger_bytes(count << shift) // 8, np.uint64)
        self._damaged, self._payload_bytes = self._ledger.view(np.uint32)[3], cupy.zeros(count, np.int64)
        layout = address_of(self._payload_bytes), self.slot_bytes, count, geometry.tiles, shift
        self._many = c_struct("QQQQIII", 0, 0, *layout)
        self._addresses = self._many.view(np.uint64)[:2]  # of the arrays' table, and of the buffer
        constants = (
            _shape_argument(geometry),
            _window_argument(Window.whole(geometry)),
            plan.quantiser.as_struct(),
        )
        self._tiles = count * geometry.tiles
        self._encoder_blocks = min(self._tiles, encoder.resident_blocks(threads + LANES))
        self._encode = encoder.bind(threads + LANES, 1, self._many, *constants)
        self._decode = decoder.bind(threads, 4, *constants)
        plan.stream.synchronize()  # the caller may go on to use another stream

    def encode(self, arrays: ArrayList, buffer: Array) -> None:
        self._addresses[:] = address_of(arrays.table), address_of(buffer)
        self._encode(self._encoder_blocks, address_of(self._ledger))

    def payload_sizes(self) -> Counts:
        return np.asarray(self._payload_bytes.get())

    def decode(self, payloads: ArrayList, outs: ArrayList) -> None:
        if (ragged := payloads.sizes & 3).any():
            self.plan.body_words(payloads[int(ragged.argmax())])  # which raises
        table = address_of(payloads.table)
        self._decode(
            self._tiles, table, table + 8 * self.count, address_of(outs.table), address_of(self._damaged)
        )

    def wait(self) -> None:
        _report(self._damaged)


def _report(damaged: Array) -> None:
    if int(damaged):
        damaged.fill(0)
        raise StreamError("the stream is damaged: a tile does not fit its index or its directory")


def _window_argument(window: Window) -> NDArray[np.void]:
    """`Window` in layout.cuh."""
    spans = window.rows, window.planes, window.columns
    return c_struct("QQIIII", *(field for span in spans for field in (span.start, len(span))))


def _shape_argument(geometry: Geometry) -> NDArray[np.void]:
    """`Shape` in layout.cuh."""
    divisors = geometry.piles, geometry.piles_across, geometry.last_layer_depth
    return c_struct(
        "QII" * 3 + "QIIII",
        *(field for divisor in divisors for field in ((2**64 - 1) // divisor, divisor, 0)),
        geometry.height,
        geometry.width,
        geometry.whole_layers,
        geometry.sheets,
        geometry.tiles,
    )
