"""Launches the predictors, which turn an array into symbols in the workspace and back."""

import math
from typing import Any

from numpy.typing import NDArray

from compressors.arrays import address_of, array_module, divide_up, round_up
from compressors.cuda.kernel import c_struct, load_kernel
from compressors.native.cuszi.layout import CHOICE_BYTES, Layout, Level, lorenzo_tile
from compressors.native.cuszi.sources import kernel_source, tile_cells
from compressors.native.cuszi.workspace import Workspace
from compressors.native.quantiser import Steps

_LEVEL_THREADS, _LORENZO_WARPS = 256, 4
_NOWHERE = 0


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
        reader = load_kernel(kernel_source("tune", layout), "read_choices")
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
            self._points = array_module("gpu").empty((*level.extents[:2], _pitch(level)), steps.step.dtype)
            self.fine = address_of(self._points)
        constants = work.argument, _level_argument(layout, position, tiles), steps.as_struct()
        self.tune = load_kernel(kernel_source("tune", layout)).bind(level.samples, 3, *constants)
        self.encode, self.decode = (
            load_kernel(kernel_source(name, layout), dynamic_shared=True).bind(_LEVEL_THREADS, 3, *constants)
            for name in ("encode_level", "decode_level")
        )


def _pitch(level: Level) -> int:
    """Rows in scratch memory are whole quads, unless they are shorter than one."""
    width = level.extents[2]
    return round_up(width, 4) if level.number and width > 4 else width


def _level_argument(layout: Layout, position: int, tiles: tuple[int, ...]) -> NDArray[Any]:
    """`Level` in level.cuh. The anchors have no padding."""
    level = layout.levels[position]
    pitches = _pitch(level.coarser) if position else level.coarser.extents[2], _pitch(level)
    strides = (stride % 2**32 for stride in level.strides)
    return c_struct("I" * 11, *level.extents, *strides, *pitches, position * layout.rank, tiles[2], tiles[1])
