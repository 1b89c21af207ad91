"""Every kernel compiles for every supported GPU generation, and fits it. NVRTC needs no GPU for that."""

import itertools
import struct
from pathlib import Path

import numpy as np
import pytest

import compressors
import harness
from compressors.bounds import Bound
from compressors.cuda.nvrtc import C_TYPES, Source, compile_source
from compressors.native.cuszi import gpu as cuszi
from compressors.native.cuszp.geometry import choose_geometry
from compressors.native.cuszp.gpu import kernel_source
from compressors.native.cuszp.quantisers import choose_quantiser
from tests.compressors.native.inputs import DTYPES, MODES

nvrtc = pytest.importorskip("cuda.bindings.nvrtc", reason="needs the nvrtc extra")

# The most that a block can have, from the CUDA programming guide's table of compute capabilities.
SHARED_KIB = {"75": 64, "80": 163, "90": 227, "100": 227, "120": 99, "70": 96}
ASYNC_COPY, ASYNC_COPY_TO_UNIFORM_ADDRESS = 0xFAE, 0xDAE  # on Hopper
USUAL_BOUND = Bound("abs", 0.01)
CUSZI_FILES = ("schedule", "pack", "unpack", "first_format")  # those that vary only by type
USUAL = ("75", "80", "90")  # between them they take every branch on __CUDA_ARCH__


def cuszp_variants():
    """Each layout that some shape is given, with each mode and dtype that it serves. The other quantisers
    take one layout of each kind."""
    shapes = [(*depth, 7680, width) for depth in ((), (2,)) for width in range(1, 33)]
    shapes += [(*depth, height, 1024 // height) for depth in ((), (2,)) for height in (8, 16)]
    directions, few = ("compress", "decompress"), [(2, 7680, 32), (2, 8, 128), (7680, 3), (7680,)]
    others = [None, Bound("pw_rel", 0.01), Bound("abs", 1e300)]
    variants = [
        *itertools.product(directions, shapes, DTYPES, MODES),
        *itertools.product(directions, few, DTYPES, ["tiled"], others),
        *itertools.product(directions, few, DTYPES, ["tiled"], [USUAL_BOUND], [True]),
    ]
    sources = {cuszp_source(*each) for each in variants}
    return sorted(sources, key=repr)


def cuszi_variants():
    """For the spline, each set of long axes beside each kind of short one, and the switches in turn."""
    shapes = [
        (1, 1, 99),
        (1, 99, 99),
        (99, 99, 99),
        (1, 99, 3),
        (1, 9, 99),
        (99, 9, 3),
        (3, 99, 99),
        (3, 3, 99),
    ]
    switches = itertools.cycle([(False, False), (True, False), (False, True)])
    for itemsize in (4, 8):
        yield from (cuszi.kernel_source(name, itemsize) for name in CUSZI_FILES)
        yield from (cuszi.lorenzo_source(shape, itemsize) for shape in shapes[:3])
        for shape, encodes in itertools.product(shapes, (False, True)):
            yield cuszi.spline_source(shape, itemsize, encodes, *next(switches))


def kernel_files(package):
    """The template of `gpress new` is for nvcc."""
    return {path for path in Path(package.__file__).parent.rglob("*.cu") if path.parent.name != "templates"}


def other_kernels():
    for package in (compressors, harness):
        for path in sorted(kernel_files(package)):
            if "reduction.cuh" in path.read_text():
                yield from (Source.of(path, VALUE=name) for name in C_TYPES.values())
            elif path.parent.name != "kernels":
                yield Source(path)


def cuszp_source(direction, shape, dtype, mode, bound=USUAL_BOUND, batched=False):
    quantiser = choose_quantiser(np.dtype(dtype), bound)
    return kernel_source(
        direction, choose_geometry(shape, quantiser.dtype.itemsize, mode), quantiser, mode, batched
    )


LARGEST_ENCODER = cuszp_source("compress", (64, 64, 64), "float32", "tiled")
ONE_OF_EACH_FILE = [
    LARGEST_ENCODER,
    cuszp_source("decompress", (64, 64, 64), "float32", "tiled", Bound("pw_rel", 0.01)),
    cuszi.spline_source((99, 99, 99), 8, False, False, False),
    cuszp_source("compress", (64,), "float64", "outlier", None),
    cuszi.lorenzo_source((99, 99, 99), 4),
    *(cuszi.kernel_source(name, 4) for name in CUSZI_FILES),
    *{source.path: source for source in other_kernels()}.values(),
]


def variants():
    """By default each file, for one architecture after another. In full, all the variants for the usual
    architectures, and each file for the rest."""
    quick = list(zip(ONE_OF_EACH_FILE, itertools.cycle(("75", "80", "90", "120", "100"))))
    full = [
        *itertools.product([*cuszp_variants(), *cuszi_variants(), *other_kernels()], USUAL),
        *itertools.product(ONE_OF_EACH_FILE, SHARED_KIB),
    ]
    for source, architecture in dict.fromkeys(quick + full):
        name = "-".join([source.path.stem, *(macro.split("=")[1] for macro in source.macros), architecture])
        marks = () if (source, architecture) in quick else pytest.mark.full
        yield pytest.param(source, architecture, id=name, marks=marks)


def sections_of(cubin):
    """A cubin is an ELF file. Each section's name, size, contents and link to another."""
    table, count, names = struct.unpack_from("<Q12xHH", cubin, 40)
    sections = [struct.unpack_from("<II16xQQI", cubin, table + 64 * each) for each in range(count)]
    return [
        (text_at(cubin, sections[names][2] + name), size, cubin[offset : offset + size], link)
        for name, _, offset, size, link in sections
    ]


def text_at(strings, start):
    return strings[start : strings.index(0, start)]


def shared_bytes(cubin):
    """The most that one of its kernels needs. There is a section for each kernel's static shared memory. The
    dynamic part is the value of the variable `shared_bytes`."""
    sections, static, dynamic = sections_of(cubin), 0, 0
    for name, size, contents, strings in sections:
        if name.startswith(b".nv.shared."):
            static = max(static, size)
        if name == b".symtab":
            for symbol, section, place in struct.iter_unpack("<I2xHQ8x", contents):
                if text_at(sections[strings][2], symbol) == b"shared_bytes":
                    (dynamic,) = struct.unpack_from("<I", sections[section][2], place)
    return static + dynamic


def opcodes(cubin):
    """The lowest 12 bits of each instruction's 128."""
    code = b"".join(contents for name, _, contents, _ in sections_of(cubin) if name.startswith(b".text."))
    return set(np.frombuffer(code, "<u2")[::8] & 0xFFF)


@pytest.mark.parametrize(("source", "architecture"), list(variants()))
def test_compiles_and_fits(source, architecture):
    if int(architecture) not in nvrtc.nvrtcGetSupportedArchs()[1]:
        pytest.skip("this NVRTC does not know the architecture")
    cubin = compile_source(source, architecture)
    assert shared_bytes(cubin) <= 1024 * SHARED_KIB[architecture]
    if architecture == "90" and source.path == LARGEST_ENCODER.path:  # see held_by_lane in memory.cuh
        assert opcodes(cubin) & {ASYNC_COPY, ASYNC_COPY_TO_UNIFORM_ADDRESS} == {ASYNC_COPY}


def test_no_file_is_left_out_by_default():
    files = kernel_files(compressors) | kernel_files(harness)
    assert {source.path for source in ONE_OF_EACH_FILE} == files


def test_encoder_leaves_256_bytes_of_a_t4():
    assert 64 * 1024 - shared_bytes(compile_source(LARGEST_ENCODER, "75")) == 256


def test_edited_header_is_compiled_again_and_the_working_folder_is_ignored(tmp_path, monkeypatch):
    source, headers = tmp_path / "kernel" / "own.cu", tmp_path / "données à part"
    source.parent.mkdir()
    headers.mkdir()
    source.write_text(
        '#include "warp.cuh"\n#include "size.cuh"\n'
        'extern "C" __global__ void own(u8* out) {\n'
        "  __shared__ volatile u8 held[SIZE]; held[*out] = 1; *out = held[lane()]; }"
    )
    (tmp_path / "warp.cuh").write_text("#error not ours")
    monkeypatch.chdir(tmp_path)
    for size in (256, 512):
        (headers / "size.cuh").write_text(f"constexpr int SIZE = {size};")
        assert shared_bytes(compile_source(Source.of(source, headers), "75")) == size


def test_a_mistake_in_a_kernel_is_told_in_the_compilers_words(tmp_path):
    (source := tmp_path / "wrong.cu").write_text("__global__ void wrong() { unheard_of(); }")
    with pytest.raises(RuntimeError, match=r"(?s)wrong.cu does not compile.*unheard_of"):
        compile_source(Source(source), "90")
