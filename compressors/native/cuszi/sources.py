"""The variants of the kernels that a layout needs."""

from pathlib import Path

from compressors.cuda.nvrtc import C_TYPES, Source
from compressors.native.cuszi.grid import Triple
from compressors.native.cuszi.layout import Layout

_KERNELS = Path(__file__).with_name("kernels")


def tile_cells(layout: Layout) -> Triple:
    """Of the spline kernels. A tile fits the 64 KiB of shared memory that every supported GPU has."""
    return {1: (1, 1, 2048), 2: (1, 32, 32), 3: (4, 8, 128 // layout.itemsize)}[layout.rank]


def kernel_source(name: str, layout: Layout) -> Source:
    macros: dict[str, str | int] = {"REAL": C_TYPES[f"float{8 * layout.itemsize}"]}
    if name not in ("pack", "unpack"):
        macros["RANK"] = layout.rank
    if name.endswith("_level"):
        macros.update(zip(("CELLS_Z", "CELLS_Y", "CELLS_X"), tile_cells(layout), strict=True))
    return Source.of(_KERNELS / f"{name}.cu", **macros)
