"""Runs the `cuszi` kernels. Nothing waits for the host.

A predictor turns the array into symbols in the workspace, and the entropy coder turns those into the payload.
"""

import itertools
import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, address_of, array_module, divide_up, round_up
from compressors.codec import Job
from compressors.cuda.kernel import BoundKernel, c_struct, load_kernel
from compressors.cuda.nvrtc import C_TYPES, Source
from compressors.errors import StreamError
from compressors.native import SHARED_HEADERS
from compressors.native.cuszi.layout import (
    BUNDLE_CHUNKS,
    CHOICE_BYTES,
    CHUNK_BRICKS,
    DAMAGED,
    CusziPlan,
    Grid,
    Layout,
    Level,
    Pass,
    Predictor,
    Triple,
    lorenzo_tile,
)
from compressors.native.quantiser import Steps

_KERNELS = Path(__file__).with_name("kernels")
_LEVEL_THREADS, _LORENZO_WARPS, _CODER_THREADS, _PLACER_THREADS = 256, 4, 128, 1024
_SECTOR_WORDS = 8
_NOWHERE = 0
_EXACT_SYMBOL = 255


def tile_cells(layout: Layout) -> Triple:
    """Of the spline kernels. A tile fits the 64 KiB of shared memory that every supported GPU has."""
    return {1: (1, 1, 2048), 2: (1, 32, 32), 3: (4, 8, 128 // layout.itemsize)}[layout.rank]


def kernel_source(name: str, layout: Layout) -> Source:
    macros: dict[str, str | int] = {"REAL": C_TYPES[f"float{8 * layout.itemsize}"]}
    if name not in ("pack", "unpack"):
        macros["RANK"] = layout.rank
    if name == "spline":
        macros.update(zip(("CELLS_Z", "CELLS_Y", "CELLS_X"), tile_cells(layout), strict=True))
    return Source.of(_KERNELS / f"{name}.cu", SHARED_HEADERS, **macros)


class Workspace:
    """The scratch memory of one plan. See `Workspace` and `Grid` in kernels/grid.cuh."""

    def __init__(self, layout: Layout, values: int) -> None:
        cupy = array_module("gpu")
        sizes = (max(map(_words, each.grids)) for each in layout.passes)
        *starts, words = itertools.accumulate(sizes, initial=0)
        candidates = np.array(list(map(_describe, layout.passes, starts)), np.uint32)
        self.symbols = cupy.empty(words, np.uint32)
        self.status = cupy.zeros(2, np.uint64)
        chunks = layout.bundles * BUNDLE_CHUNKS
        self._arrays = {
            "symbols": self.symbols,
            "wide_codes": cupy.empty(values, np.uint32),
            "grids": cupy.asarray(candidates[:, 0].copy()),
            "candidates": cupy.asarray(candidates),
            "bricks": cupy.empty(chunks * CHUNK_BRICKS, np.uint32),
            "chunk_bits": cupy.empty(chunks, np.uint32),
            "bundle_ends": cupy.empty(layout.bundles, np.uint32),
            "status": self.status,
        }
        counts = values, len(layout.passes), layout.bundles, layout.index_start
        self.argument = c_struct("Q" * 8 + "I" * 4, *map(address_of, self._arrays.values()), *counts)

    def count_exact(self) -> int:
        """In the grids that were chosen. What pads their rows holds no symbols."""
        count = 0
        for low, high, depth, height, width, pitch, *_ in self._arrays["grids"].get().tolist():
            words = self.symbols[high << 32 | low :][: depth * height * pitch]
            rows = words.view(np.uint8).reshape(depth * height, 4 * pitch)
            count += int((rows[:, :width] == _EXACT_SYMBOL).sum())
        return count


def _pitch(grid: Grid) -> int:
    """Long rows start on a sector, since writing parts of sectors is slow."""
    unit = _SECTOR_WORDS if grid.columns > 3 * _SECTOR_WORDS else 1
    return round_up(grid.columns, unit)


def _words(grid: Grid) -> int:
    return round_up(grid.depth * grid.height * _pitch(grid), _SECTOR_WORDS)


def _describe(each: Pass, first_word: int) -> list[list[int]]:
    """The fields of a `Grid` for each order of axes."""
    described = []
    for axis, grid in zip(each.axes, each.grids, strict=True):
        symbols = first_word % 2**32, first_word >> 32, grid.depth, grid.height, grid.width, _pitch(grid)
        # A stride can pass 32 bits only along an axis of one point, where it is never used.
        in_array = (number % 2**32 for number in (grid.origin, *grid.strides))
        divisors = (max(count, 1) for count in (grid.columns, grid.bricks_down, grid.column_bricks))
        stencil = padding = 0
        described.append(
            [*symbols, *in_array, each.first_chunk, grid.row_shift, *divisors, axis, stencil, padding]
        )
    return described


class Lorenzo:
    def __init__(self, layout: Layout, steps: Steps, work: Workspace) -> None:
        tiles = math.prod(map(divide_up, layout.shape, lorenzo_tile(layout.shape)))
        self._blocks = divide_up(tiles, _LORENZO_WARPS)
        self._encode, self._decode = (
            load_kernel(kernel_source("lorenzo", layout), name).bind(
                32 * _LORENZO_WARPS, 1, work.argument, steps.as_struct()
            )
            for name in ("encode_lorenzo", "decode_lorenzo")
        )

    def encode(self, array: int, payload: int) -> None:
        self._encode(self._blocks, array)

    def read_choices(self, payload: int, size: int) -> None:
        """It makes none."""

    def decode(self, array: int, payload: int) -> None:
        self._decode(self._blocks, array)


class Spline:
    """Two launches per level to encode, and one to decode."""

    def __init__(self, layout: Layout, steps: list[Steps], work: Workspace) -> None:
        self._choices_start = layout.choices_start
        self._levels = [_LevelLauncher(layout, position, each, work) for position, each in enumerate(steps)]
        reader = load_kernel(kernel_source("spline", layout), "read_choices")
        self._read_choices = reader.bind(len(layout.passes), 3, work.argument)

    def encode(self, array: int, payload: int) -> None:
        coarse = payload  # the anchors
        for position, level in enumerate(self._levels):
            level.tune(1, array, coarse, payload + self._choices_start + CHOICE_BYTES * position)
            level.encode(level.tiles, array, coarse, level.fine)
            coarse = level.fine

    def read_choices(self, payload: int, size: int) -> None:
        self._read_choices(1, payload, size, payload + self._choices_start)

    def decode(self, array: int, payload: int) -> None:
        coarse = payload
        for level in self._levels:
            level.decode(level.tiles, array, coarse, level.fine or array)
            coarse = level.fine


class _LevelLauncher:
    def __init__(self, layout: Layout, position: int, steps: Steps, work: Workspace) -> None:
        level = layout.levels[position]
        tiles = tuple(map(divide_up, level.coarser.extents, tile_cells(layout)))
        self.tiles = math.prod(tiles)
        self.fine = _NOWHERE
        """The address of the level's decoded points. The finest level's are the output."""
        if level.number:
            shape = *level.extents[:2], _point_pitch(level)
            self._points = array_module("gpu").empty(shape, steps.step.dtype)
            self.fine = address_of(self._points)
        constants = work.argument, _level_argument(layout, position, tiles), steps.as_struct()
        source = kernel_source("spline", layout)
        self.tune = load_kernel(source, "tune").bind(level.samples, 3, *constants)
        self.encode, self.decode = (
            load_kernel(source, name, dynamic_shared=True).bind(_LEVEL_THREADS, 3, *constants)
            for name in ("encode_level", "decode_level")
        )


def _point_pitch(level: Level) -> int:
    """Rows in scratch memory are whole quads, unless they are shorter than one."""
    width = level.extents[2]
    return round_up(width, 4) if level.number and width > 4 else width


def _level_argument(layout: Layout, position: int, tiles: tuple[int, ...]) -> NDArray[Any]:
    """`Level` in refine.cuh. The anchors have no padding."""
    level = layout.levels[position]
    pitches = _point_pitch(level.coarser) if position else level.coarser.extents[2], _point_pitch(level)
    strides = (stride % 2**32 for stride in level.strides)
    return c_struct("I" * 11, *level.extents, *strides, *pitches, position * layout.rank, tiles[2], tiles[1])


class GpuPlan(CusziPlan):
    def __init__(self, job: Job, predictor: Predictor, second_pass: bool) -> None:
        super().__init__(job, predictor, second_pass)
        layout = self.layout
        self.workspace = work = Workspace(layout, job.size)
        self.predictor = (
            Spline(layout, self.level_steps, work) if layout.levels else Lorenzo(layout, self.steps, work)
        )

        def coder(name: str, words: int, threads: int = _CODER_THREADS) -> BoundKernel:
            source = kernel_source("unpack" if name in ("unpack", "restore_verbatim") else "pack", layout)
            return load_kernel(source, name).bind(threads, words, work.argument)

        self._measure_bricks, self._measure_bundles = coder("measure_bricks", 2), coder("measure_bundles", 0)
        self._place_bundles = coder("place_bundles", 2, _PLACER_THREADS)
        self._start_bundles, self._write_bricks = coder("start_bundles", 1), coder("write_bricks", 2)
        self._unpack, self._restore_verbatim = coder("unpack", 3), coder("restore_verbatim", 3)
        self._chunk_blocks = divide_up(layout.bundles * BUNDLE_CHUNKS, _CODER_THREADS)
        self._brick_blocks = layout.bundles * BUNDLE_CHUNKS * CHUNK_BRICKS // _CODER_THREADS
        self._damaged = work.status.view(np.uint32)[2:3]
        self.stream.synchronize()  # the caller may go on to use another stream

    def encode(self, data: Array, buffer: Array) -> None:
        array, payload = address_of(data), address_of(buffer)
        self.predictor.encode(array, payload)
        self._measure_bricks(self._brick_blocks, array, self.second_pass)
        self._measure_bundles(self._chunk_blocks)
        self._place_bundles(1, array, payload)
        self._start_bundles(self._chunk_blocks, payload)
        self._write_bricks(self._brick_blocks, array, payload)

    def payload_size(self) -> int:
        return int(self.workspace.status[0])

    def count_outliers(self) -> int:
        return self.workspace.count_exact()

    def decode(self, payload: Array, out: Array) -> None:
        if self.is_verbatim(payload):
            out.data.copy_from_device_async(payload.data, out.nbytes, self.stream)
            return
        array, start = address_of(out), address_of(payload)
        self.predictor.read_choices(start, payload.size)
        self._unpack(self._chunk_blocks, start, payload.size, array)
        self.predictor.decode(array, start)
        if self.is_whole_buffer(payload):
            self._restore_verbatim(self._brick_blocks, start, payload.size, array)

    def wait(self) -> None:
        if int(self._damaged[0]):
            self._damaged.fill(0)
            raise StreamError(DAMAGED)
