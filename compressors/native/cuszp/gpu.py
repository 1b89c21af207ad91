"""Runs the `cuszp` kernels: one launch per direction."""

from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, address_of, array_module, divide_up
from compressors.cuda.kernel import BoundKernel, c_struct, load_kernel
from compressors.cuda.nvrtc import C_TYPES, Source
from compressors.errors import StreamError
from compressors.native import SHARED_HEADERS
from compressors.native.cuszp.geometry import LANES, Geometry
from compressors.native.cuszp.plan import CuszpPlan, Window
from compressors.native.cuszp.quantisers import Quantiser
from compressors.plan import Job

_KERNELS = Path(__file__).with_name("kernels")
_ALL_TILES = 0  # a null list


def kernel_source(direction: str, geometry: Geometry, quantiser: Quantiser, mode: str) -> Source:
    return Source.of(
        _KERNELS / f"{direction}.cu",
        SHARED_HEADERS,
        REAL=C_TYPES[quantiser.dtype.name],
        QUANTISER=quantiser.c_type,
        MODE=f"{mode.capitalize()}Mode",
        PATCH_WIDTH=geometry.patch_width,
        LANES_ACROSS=geometry.lanes_across,
        STACKED=int(geometry.depth > 1),
    )


def ledger_bytes(tiles: int) -> int:
    """All the scratch memory there is. `Ledger` in manage_tiles.cuh starts with the payload's size."""
    return 128 + 2 * divide_up(tiles, 32) * (32 + 1) * 4


class GpuPlan(CuszpPlan):
    tiles_per_call = 4096

    def __init__(self, job: Job, mode: str) -> None:
        super().__init__(job, mode)
        geometry = self.geometry
        encoder, decoder = (
            load_kernel(kernel_source(direction, geometry, self.quantiser, mode), dynamic_shared=True)
            for direction in ("compress", "decompress")
        )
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
        if int(self._damaged):
            self._damaged.fill(0)
            raise StreamError("the stream is damaged: a tile does not fit its index or its directory")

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
