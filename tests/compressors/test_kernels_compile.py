"""Every kernel compiles for every supported GPU generation. NVRTC needs no GPU for that."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import compressors
import harness
from compressors.cuda.nvrtc import C_TYPES, Source, compile_source
from compressors.native.cuszi import gpu as cuszi
from compressors.native.cuszi.layout import choose_layout
from compressors.native.cuszp.geometry import choose_geometry
from compressors.native.cuszp.gpu import kernel_source
from tests.compressors.native.inputs import DTYPES, MODES

pytest.importorskip("cuda.bindings.nvrtc", reason="needs the nvrtc extra")
pytestmark = pytest.mark.parametrize("architecture", ["75", "80", "90"])


def cuszp_variants():
    """Each layout that some shape is given, with each mode and dtype that it serves."""
    shapes = [(*depth, 7680, width) for depth in ((), (2,)) for width in range(1, 33)]
    shapes += [(*depth, height, 1024 // height) for depth in ((), (2,)) for height in (8, 16)]
    sources = {
        kernel_source(direction, choose_geometry(shape, dtype.itemsize, mode), dtype, mode)
        for direction, mode, dtype, shape in itertools.product(
            ("compress", "decompress"), MODES, map(np.dtype, DTYPES), shapes
        )
    }
    return sorted(sources, key=repr)


def cuszi_variants():
    kernels = [path.stem for path in Path(cuszi.__file__).parent.glob("kernels/*.cu")]
    layouts = [choose_layout((9,) * rank, itemsize, "spline") for rank in (1, 2, 3) for itemsize in (4, 8)]
    return sorted({cuszi.kernel_source(name, layout) for name in kernels for layout in layouts}, key=repr)


def other_kernels():
    for package in (compressors, harness):
        for path in sorted(Path(package.__file__).parent.rglob("*.cu")):
            if "reduction.cuh" in path.read_text():
                yield from (Source.of(path, VALUE=name) for name in C_TYPES.values())
            elif path.parent.name != "kernels":
                yield Source(path)


@pytest.mark.parametrize(
    "source",
    [*cuszp_variants(), *cuszi_variants(), *other_kernels()],
    ids=lambda source: "-".join([source.path.stem, *(m.split("=")[1] for m in source.macros)]),
)
def test_compiles(source, architecture):
    assert compile_source(source, architecture).startswith(b"\x7fELF")
