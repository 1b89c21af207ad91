"""The kernels number symbols in 32 bits, and their scratch memory must hold any sound list of passes."""

import itertools
import math

import numpy as np
import pytest

import compressors
from compressors.arrays import move
from compressors.native.cuszi import layout
from compressors.native.cuszi.layout import BRICK_SLOTS, MAX_BYTES, Grid, Pass
from tests.helpers import compress_with_guard, decompress_with_guard, waves


def test_symbols_of_the_largest_arrays_are_few_however_thin():
    for short, position in itertools.product(itertools.product((1, 2, 3, 4, 5, 9, 17), repeat=2), range(3)):
        shape = list(short)
        shape.insert(position, MAX_BYTES // 4 // math.prod(short))
        lorenzo = layout.count_bricks([Grid.of_array(layout.fold_components(tuple(shape)))])
        bricks = max(layout.most_bricks(layout.fold(tuple(shape))), lorenzo)
        assert bricks * BRICK_SLOTS < 3 * math.prod(shape) < 4 * 2**32, shape
        assert sum(layout.depths(shape)) <= 34, shape


@pytest.mark.parametrize("shape", [(100, 100, 100), (10, 192, 288), (5, 6, 999), (1, 5000, 3), (4, 2, 77)])
def test_any_sound_passes_fit_the_scratch_memory(shape):
    rng = np.random.default_rng(0)
    for _ in range(20):
        halvings, passes, liking = [0, 0, 0], [], rng.dirichlet([0.3] * 3) + 1e-9
        for _ in range(sum(layout.depths(shape))):
            chances = liking * [layout.may_halve(layout.extents(shape, halvings), axis) for axis in range(3)]
            passes.insert(0, Pass(int(rng.choice(3, p=chances / chances.sum())), 0, 0))
            halvings[passes[0].axis] += 1
        assert layout.are_sound(shape, passes)
        grids = [Grid.of_pass(shape, each.axis, at) for each, at in layout.with_halvings(passes)]
        assert sum(math.prod(grid.points) for grid in grids) == math.prod(shape) - 1
        assert layout.count_bricks(grids) <= layout.most_bricks(shape)


@pytest.mark.parametrize(
    "damage",
    [
        lambda passes: passes[::-1],  # the short axis comes too late
        lambda passes: [passes[1], *passes[1:]],
        lambda passes: [passes[0]._replace(axis=3), *passes[1:]],
        lambda passes: [passes[0]._replace(stencil=5), *passes[1:]],
        lambda passes: [passes[0]._replace(tightening=5), *passes[1:]],
    ],
)
def test_unsound_passes_are_refused(damage, device):
    data = waves((2, 4096))
    plan = compressors.create("cuszi").prepare(data.shape, data.dtype, 1e-2, device)
    payload = move(compress_with_guard(plan, data), "cpu").copy()
    passes = sorted(map(Pass.from_byte, payload[4:17].tolist()))
    assert layout.are_sound((1, 2, 4096), passes)
    payload[4:17] = [each.as_byte() for each in damage(passes)]
    with pytest.raises(compressors.StreamError):
        decompress_with_guard(plan, payload)
