"""A file keeps its promises whatever its codec does."""

import tracemalloc
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import compressors
from compressors.native.cuszp.reference import ReferencePlan
from compressors.stream.slabbed import SlabWriter
from tests.helpers import assert_within_bound, span, waves

FIELD = waves((20, 40, 50))
FIELD[3, 5:9], FIELD[4, 4, 4], FIELD[9, 9, 9], FIELD[12:] = np.nan, -np.inf, 1e30, FIELD[12:] * 3


def skip_unless_installed(flags):
    try:
        compressors.create(flags.split()[0]).choose_device()
    except compressors.UnavailableError as error:
        pytest.skip(str(error))


@pytest.mark.parametrize(
    "codec",
    [
        *("cuszp --option mode=plain", "cuszi", "sz3", "zfp"),
        *(
            pytest.param(f"{name} --device gpu", marks=pytest.mark.gpu)
            for name in ("cuszp", "cuszi", "nvcomp-bitcomp-lossy")
        ),
    ],
)
def test_bound_and_specials_hold(gpress, codec):
    skip_unless_installed(codec)
    np.save("x.npy", FIELD)
    decoded, info = gpress.round_trip("x.npy", f"--abs 1e-2 --slab-size 64kB --codec {codec}")
    assert_within_bound(FIELD, decoded, 1e-2)
    assert info["ratio"] > 1.5
    if not codec.startswith("nvcomp"):
        assert ("broke its guarantee" in gpress.printed) == (codec == "zfp")


@pytest.mark.parametrize("codec", ["zstd", "lz4", pytest.param("nvcomp-zstd", marks=pytest.mark.gpu)])
def test_lossless_codec_keeps_every_bit(gpress, codec):
    skip_unless_installed(codec)
    np.save("x.npy", FIELD)
    assert gpress.round_trip("x.npy", f"--slab-size 64kB --codec {codec}")[0].tobytes() == FIELD.tobytes()


def test_fixed_rate_codec_keeps_the_specials(gpress):
    skip_unless_installed("zfp")
    np.save("x.npy", data := np.where(FIELD > 1e20, np.nan, FIELD))
    decoded, info = gpress.round_trip("x.npy", "--codec zfp --option rate=8")
    assert_within_bound(data, decoded, 0.5)
    assert (info["abs_bound"], round(info["ratio"])) == (None, 4)


@pytest.mark.parametrize("shape", [(17, 64, 64), (64, 64, 17)])
def test_limits_are_checked_on_the_last_slab_before_any_work(gpress, monkeypatch, shape):
    skip_unless_installed("zfp")
    np.save("x.npy", np.asarray(waves(shape), order="C" if shape[0] == 17 else "F"))
    line = "compress x.npy x.gprs --codec zfp --option rate=0.5 --slab-size"
    gpress(f"{line} 240KiB")
    monkeypatch.setattr(SlabWriter, "parts", lambda *_: pytest.fail("it began to compress"))
    assert "no slab of [1, 64, 64]" in gpress(f"{line} 256KiB --force", 2)


@pytest.mark.parametrize(
    "error",
    [
        MemoryError("Out of memory allocating 512 bytes"),
        RuntimeError("cudaErrorMemoryAllocation: out of memory"),
        RuntimeError("CUDA_ERROR_OUT_OF_MEMORY"),
    ],
)
def test_full_gpu_is_answered_with_the_cpu(gpress, monkeypatch, error):
    np.save("x.npy", FIELD)
    gpress("compress x.npy x.gprs --abs 1")
    monkeypatch.setattr(compressors.Codec, "plan_for", mock.Mock(side_effect=error))
    for line in ("compress x.npy y --abs 1", "decompress x.gprs y"):
        assert "--device cpu" in gpress(line, 2)


def test_codec_that_refuses_the_bound_gives_an_exact_file(gpress, monkeypatch):
    def refuse(*_):
        raise compressors.BoundError("it needs a bound above 0")

    monkeypatch.setattr(compressors.Codec, "prepare", refuse)
    np.save("x.npy", data := np.full(9000, 2.5))
    decoded, info = gpress.round_trip("x.npy", "--rel 1e-3")
    assert decoded.tobytes() == data.tobytes()
    assert info["ratio"] > 100


def test_faulty_decoder_is_corrected_and_a_changed_one_is_noticed(gpress, monkeypatch):
    monkeypatch.setenv("GPRESS_CPU", "numpy")
    decode = ReferencePlan.decode

    def faulty(plan, payload, out):
        decode(plan, payload, out)
        out.flat[:3] = np.nan, 99, out.flat[2] + 0.03
        out.flat[3] = FIELD.flat[3]

    np.save("x.npy", FIELD)
    with monkeypatch.context() as patch:
        patch.setattr(ReferencePlan, "decode", faulty)
        assert "at 3 values" in gpress("compress x.npy x.gprs --abs 1e-2 --device cpu")
        assert_within_bound(FIELD, compressors.decompress(Path("x.gprs").read_bytes(), device="cpu"), 1e-2)
    assert "not the build" in gpress("decompress x.gprs back.npy --device cpu", 2)
    assert not Path("back.npy").exists()


def test_program_is_named_by_the_reader_and_never_by_the_file(gpress):
    for name, flags in (("pack", "-c"), ("unpack", "-dc")):
        Path(name).write_text(f'#!/bin/sh\ngzip {flags} < "$1" > "$2"\n')
        Path(name).chmod(0o755)
    options = """--option kind=lossless --option 'compress=[./pack, "{input}", "{stream}"]'
        --option 'decompress=[./unpack, "{stream}", "{output}"]'"""
    np.save("x.npy", FIELD)
    assert "the same --option" in gpress(f"compress x.npy x.gprs --codec command {options}")
    assert "needs the option compress" in gpress("decompress x.gprs back.npy", 2)
    gpress(f"decompress x.gprs back.npy {options}")
    assert np.load("back.npy").tobytes() == FIELD.tobytes()


def test_host_memory_follows_the_slab_and_not_the_file(gpress):
    skip_unless_installed("zstd")
    noise = np.random.default_rng(0).integers(16, size=(1, 2**25), dtype="u1")  # even one row is too large
    np.save("x.npy", noise)
    gpress("info x.npy", 2)  # imports
    tracemalloc.start()
    try:
        gpress("compress x.npy x.gprs --codec zstd --slab-size 512KiB")
        gpress("decompress x.gprs back.npy")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < Path("x.gprs").stat().st_size < noise.nbytes
    assert np.array_equal(np.load("back.npy"), noise)


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["cuszp", "cuszi"])
def test_file_larger_than_the_gpus_memory(gpress, cupy, codec):
    np.save("x.npy", data := np.tile(waves((32, 128, 128)), (16, 1, 1)))
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(size=data.nbytes // 2)
    with cupy.cuda.using_allocator(pool.malloc):
        flags = f"--abs 1e-3 --device gpu --codec {codec} --slab-size"
        assert "smaller --slab-size" in gpress(f"compress x.npy x.gprs {flags} 1GB", 2)
        decoded, info = gpress.round_trip("x.npy", f"{flags} 2MiB")
    assert info["slabs"] == 16
    assert_within_bound(data, decoded, 1e-3)


@pytest.mark.parametrize("fault", [0.03, np.nan, "fill", "input"])
def test_one_wrong_value_in_a_slab_with_none_missing_is_corrected(gpress, monkeypatch, device, fault):
    """Such slabs are verified by a quicker way, on the codec's device."""
    data, fill = np.minimum(waves((6, 30, 40)) + 1, 5), 5.0078125
    codec = compressors.create("cuszp")
    plan_type, place = type(codec.prepare(data.shape, "f4", 1e-2, device)), int(data.argmax())
    encode, decode = plan_type.encode, plan_type.decode

    def changing_its_input(plan, values, buffer):
        values.reshape(-1)[place] = 4
        encode(plan, values, buffer)

    def faulty(plan, payload, out):
        decode(plan, payload, out)
        out.reshape(-1)[place] = fill if fault == "fill" else 5 + fault

    monkeypatch.setattr(
        plan_type, *(("encode", changing_its_input) if fault == "input" else ("decode", faulty))
    )
    np.save("x.npy", data)
    gpress(f"compress x.npy x.gprs --abs 1e-2 --fill-value {fill} --device {device}")
    decoded = compressors.decompress(Path("x.gprs").read_bytes(), device=device)
    assert_within_bound(data, decoded, 1e-2)
    assert decoded.flat[place] == 5


@pytest.mark.parametrize("odd", [np.nan, -np.inf, -999, 3.25])
def test_one_missing_value_is_kept_and_stays_out_of_the_range(gpress, device, odd):
    data = waves((6, 30, 40))
    data[data == 3.25] = 3
    spread, data[-1, -1, -1] = span(data.ravel()[:-1]), odd
    np.save("x.npy", data)
    decoded, info = gpress.round_trip("x.npy", f"--rel 1e-2 --fill-value {odd} --device {device}")
    assert info["abs_bound"] == 1e-2 * spread
    assert decoded[-1, -1, -1].tobytes() == data[-1, -1, -1].tobytes()
