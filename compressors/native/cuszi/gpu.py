"""Runs the `cuszi` kernels. Nothing waits for the host, except to read a payload of the first format.

The first kernel of each direction leaves a schedule of passes in the workspace. A predictor turns the array
into symbols there, and the entropy coder turns those into the payload.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, address_of, array_module, divide_up, round_up, without_unit_axes
from compressors.cuda.kernel import Kernel, c_struct, compile_together, load_kernel
from compressors.cuda.nvrtc import C_TYPES, Source
from compressors.errors import StreamError
from compressors.native import SHARED_HEADERS
from compressors.native.cuszi import first_format
from compressors.native.cuszi.layout import (
    BRICK_SLOTS,
    BUNDLE_BRICKS,
    BUNDLE_GROUPS,
    DAMAGED,
    CusziPlan,
    Grid,
    Predictor,
    SplineSteps,
    Triple,
    count_bricks,
    depths,
    lorenzo_tile,
    most_bricks,
)
from compressors.native.cuszi.reference.predictors import SAMPLERS, count_samples
from compressors.native.quantiser import Steps
from compressors.plan import Job

_KERNELS = Path(__file__).with_name("kernels")
_SCHEDULE_THREADS, _SPLINE_THREADS, _LORENZO_WARPS, _CODER_THREADS = 64, 256, 4, 128
_PLACER_THREADS = 32 * BUNDLE_GROUPS
_TILE_BYTES = 2**15  # with its halo, a tile fits the 64 KiB of shared memory that every supported GPU has

# Of kernels/grid.cuh.
_SPLINE, _LORENZO = 2, 3
_STATE_BYTES = 8192
_OUTCOME = np.dtype([("payload_bytes", "u8"), ("summary", "u4", 3)], align=True)


@lru_cache(maxsize=64)
def spline_tile(shape: Triple, itemsize: int) -> Triple:
    """A side spans a short axis, and the long axes share the rest. So few tiles need compiling."""
    sides = [1 if length == 1 else 4 if length <= 4 else 16 for length in shape]
    longest = shape.index(max(shape))
    long_axes = [axis for axis in (2, 1, 0) if shape[axis] > 16] or [longest]
    while math.prod(sides) * itemsize < _TILE_BYTES:
        sides[min(long_axes, key=sides.__getitem__)] *= 2
    depth, height, width = sides
    return depth, height, width


@cache
def kernel_source(name: str, itemsize: int, **macros: int) -> Source:
    real = C_TYPES[f"float{8 * itemsize}"]
    return Source.of(_KERNELS / f"{name}.cu", SHARED_HEADERS, REAL=real, **macros)


def spline_source(shape: Triple, itemsize: int, encodes: bool, keep_sign: bool, is_scaled: bool) -> Source:
    tile = dict(zip(("TILE_Z", "TILE_Y", "TILE_X"), spline_tile(shape, itemsize), strict=True))
    switches = {"ENCODES": int(encodes), "KEEP_SIGN": int(keep_sign), "IS_SCALED": int(is_scaled)}
    return kernel_source("spline", itemsize, **tile, **switches)


def _spline_sources(shape: Triple, steps: Sequence[SplineSteps], keep_sign: bool) -> list[Source]:
    """The encoder's and the decoder's."""
    scale = steps[-1].scale
    return [spline_source(shape, scale.itemsize, encodes, keep_sign, scale != 1) for encodes in (True, False)]


def lorenzo_source(shape: Triple, itemsize: int) -> Source:
    return kernel_source("lorenzo", itemsize, RANK=len(without_unit_axes(shape)))


@cache
def _resident_blocks(kernel: Kernel, threads: int) -> int:
    return kernel.resident_blocks(threads)


def _shape_argument(shape: Triple, itemsize: int) -> NDArray[Any]:
    return c_struct("I" * 6, *shape, *depths(spline_tile(shape, itemsize)))


class Workspace:
    """The scratch memory for so many bricks. See `Workspace` in kernels/grid.cuh."""

    def __init__(self, job: Job, bricks: int) -> None:
        cupy = array_module("gpu")
        self.bundles = divide_up(bricks, BUNDLE_BRICKS)
        slots, groups = self.bundles * BUNDLE_BRICKS * BRICK_SLOTS, self.bundles * BUNDLE_GROUPS
        self.state = cupy.zeros(_STATE_BYTES, np.uint8)
        self.symbols = cupy.empty(slots, np.uint8)
        # A stage keeps at most 3/5 of the points of the one after it.
        odd_stages = round_up(job.nbytes * 3 // 5 + 1, 256)
        # Groups that do not fit this, in whole words, would not fit the array's bytes either.
        staging_words = job.nbytes // 4 + groups
        sizes = (
            4 * slots,
            round_up(max(4 * staging_words + 4, 2 * odd_stages - job.nbytes // 5), 256),
            8 * groups,
        )
        self._others = cupy.empty(sum(sizes) + 8 * self.bundles, np.uint8)
        wide_codes = address_of(self._others)
        points, records = wide_codes + sizes[0], wide_codes + sizes[0] + sizes[1]
        addresses = address_of(self.state), address_of(self.symbols), wide_codes, points + odd_stages, points
        counts = job.size, self.bundles, staging_words
        self.argument = c_struct("Q" * 7 + "I" * 3, *addresses, records, records + sizes[2], *counts)
        self._damaged = self.state[2 * _OUTCOME.itemsize :][:1]

    def outcome(self, trial: int) -> Any:
        return self.state[: 2 * _OUTCOME.itemsize].get().view(_OUTCOME)[trial]

    def report_damage(self) -> None:
        if int(self._damaged[0]):
            self._damaged.fill(0)
            raise StreamError(DAMAGED)


class Spline:
    def __init__(
        self, job: Job, shape: Triple, steps: Sequence[SplineSteps], keep_sign: bool, work: Workspace
    ) -> None:
        itemsize, real = job.dtype.itemsize, job.dtype.char
        tune = load_kernel(kernel_source("schedule", itemsize), "tune")
        constants = work.argument, _shape_argument(shape, itemsize), c_struct(real * len(steps[0]), *steps[0])
        self._tune = tune.bind(SAMPLERS, 1, *constants)
        self._tuners = sum(depths(shape)) * count_samples(job.size) // SAMPLERS
        all_steps = c_struct(
            real * len(steps[0]) * len(steps), *(scalar for each in steps for scalar in each)
        )
        kernels = [
            load_kernel(each, dynamic_shared=True) for each in _spline_sources(shape, steps, keep_sign)
        ]
        self._encode, self._decode = (
            each.bind(_SPLINE_THREADS, 1, work.argument, all_steps) for each in kernels
        )
        tiles = math.prod(map(divide_up, shape, spline_tile(shape, itemsize)))
        self._blocks = [min(2 * tiles, _resident_blocks(each, _SPLINE_THREADS)) for each in kernels]

    def encode(self, array: int) -> None:
        self._tune(self._tuners, array)
        self._encode(self._blocks[0], array)

    def decode(self, array: int) -> None:
        self._decode(self._blocks[1], array)


class Lorenzo:
    def __init__(self, job: Job, shape: Triple, steps: Steps, work: Workspace) -> None:
        itemsize = job.dtype.itemsize
        start = load_kernel(kernel_source("schedule", itemsize), "start_lorenzo")
        self._start = start.bind(_CODER_THREADS, 0, work.argument, _shape_argument(shape, itemsize))
        self._blocks = divide_up(math.prod(map(divide_up, shape, lorenzo_tile(shape))), _LORENZO_WARPS)
        self._encode, self._decode = (
            load_kernel(lorenzo_source(shape, itemsize), name).bind(
                32 * _LORENZO_WARPS, 1, work.argument, steps.as_struct()
            )
            for name in ("encode_lorenzo", "decode_lorenzo")
        )

    def encode(self, array: int) -> None:
        self._start(1)
        self._encode(self._blocks, array)

    def decode(self, array: int) -> None:
        self._decode(self._blocks, array)


@lru_cache(maxsize=64)
def _lorenzo_bricks(shape: Triple) -> int:
    return count_bricks([Grid.of_array(shape)])


class GpuPlan(CusziPlan):
    def __init__(self, job: Job, predictor: Predictor, second_pass: bool, keep_sign: bool) -> None:
        super().__init__(job, predictor, second_pass, keep_sign)
        compile_together(self._sources())
        itemsize, lorenzo_shape = job.dtype.itemsize, self.lorenzo_shape
        bricks = (
            self.tries_spline and most_bricks(self.shape),
            self.tries_lorenzo and _lorenzo_bricks(lorenzo_shape),
        )
        self.workspace = work = Workspace(job, max(1, *bricks))
        self.predictors: list[Spline | Lorenzo] = []
        if self.tries_spline and not self.is_tiny:
            self.predictors.append(Spline(job, self.shape, self.spline_steps, keep_sign, work))
        if self.tries_lorenzo and not self.is_tiny:
            self.predictors.append(Lorenzo(job, lorenzo_shape, self.steps, work))
        self._methods = self.tries_spline << _SPLINE | self.tries_lorenzo << _LORENZO

        def kernel(file: str, name: str) -> Kernel:
            return load_kernel(kernel_source(file, itemsize), name)

        shapes = (_shape_argument(shape, itemsize) for shape in (self.shape, lorenzo_shape))
        self._read_head = kernel("schedule", "read_head").bind(_SCHEDULE_THREADS, 3, work.argument, *shapes)
        self._pack = kernel("pack", "pack").bind(_CODER_THREADS, 2, work.argument)
        self._place = kernel("pack", "place").bind(_PLACER_THREADS, 3, work.argument)
        self._unpack = kernel("unpack", "unpack").bind(_CODER_THREADS, 2, work.argument)
        self._coder_blocks = work.bundles * BUNDLE_BRICKS // _CODER_THREADS
        self._placer_blocks = min(work.bundles, _resident_blocks(kernel("pack", "place"), _PLACER_THREADS))
        self.stream.synchronize()  # the caller may go on to use another stream

    def _sources(self) -> Iterator[Source]:
        itemsize = self.job.dtype.itemsize
        if self.tries_spline and not self.is_tiny:
            yield from _spline_sources(self.shape, self.spline_steps, self.keep_sign)
        if self.tries_lorenzo and not self.is_tiny:
            yield lorenzo_source(self.lorenzo_shape, itemsize)
        yield from (kernel_source(name, itemsize) for name in ("pack", "schedule", "unpack"))

    def encode(self, data: Array, buffer: Array) -> None:
        if self.is_tiny:
            buffer.data.copy_from_device_async(data.data, data.nbytes, self.stream)
        array, payload = address_of(data), address_of(buffer)
        for trial, predictor in enumerate(self.predictors):
            predictor.encode(array)
            self._pack(self._coder_blocks, array, self.second_pass)
            self._place(self._placer_blocks, array, payload, trial)

    def payload_size(self) -> int:
        outcome = self.workspace.outcome(len(self.predictors) - 1)
        return self.job.nbytes if self.is_tiny else int(outcome["payload_bytes"])

    def summary(self) -> tuple[int, int, bool]:
        exact_values, bundles, is_spline = self.workspace.outcome(len(self.predictors) - 1)[
            "summary"
        ].tolist()
        return exact_values, bundles, bool(is_spline)

    def decode(self, payload: Array, out: Array) -> None:
        array, start = address_of(out), address_of(payload)
        if (kind := self.kind_of(payload)) == "verbatim":
            out.data.copy_from_device_async(payload.data, out.nbytes, self.stream)
        elif kind == "first format":
            _decode_first_format(self.job, first_format.Payload(self, payload), payload, array)
        else:
            self.read_head(payload)
            self._unpack(self._coder_blocks, start, array)
            for predictor in self.predictors:
                predictor.decode(array)

    def read_head(self, payload: Array) -> None:
        self._read_head(1, address_of(payload), payload.size, self._methods)

    def wait(self) -> None:
        self.workspace.report_damage()


def _decode_first_format(job: Job, head: first_format.Payload, payload: Array, array: int) -> None:
    """It takes its own scratch memory, so it waits for the end."""
    cupy, itemsize, start = array_module("gpu"), job.dtype.itemsize, address_of(payload)
    work, source = Workspace(job, count_bricks(head.grids)), kernel_source("first_format", itemsize)
    passes = cupy.asarray(np.array([each.as_byte() for each in head.passes] or [0], np.uint8))
    chunks = cupy.asarray(np.array(head.chunks, np.uint32))
    work.symbols.fill(0)
    adopt = load_kernel(source, "adopt_passes")
    adopt.bind(_SCHEDULE_THREADS, 4, work.argument, _shape_argument(head.shape, itemsize))(
        1, start, head.choices_start // itemsize, address_of(passes), len(head.passes)
    )
    blocks = divide_up(head.bundles * first_format.BUNDLE_CHUNKS, _CODER_THREADS)
    body_words = (payload.size - head.index_start) // 4 - head.bundles
    load_kernel(source, "unpack_chunks").bind(_CODER_THREADS, 5, work.argument)(
        blocks, start + head.index_start, head.bundles, body_words, address_of(chunks), array
    )
    if head.is_spline:
        Spline(job, head.shape, head.steps, False, work).decode(array)
    else:
        Lorenzo(job, head.shape, head.lorenzo_steps, work).decode(array)
    work.report_damage()
