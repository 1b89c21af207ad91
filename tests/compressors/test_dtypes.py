"""bfloat16, float8 and complex arrays reach every lossless codec in their own width, and no lossy one."""

import sys
import zlib

import ml_dtypes  # noqa: F401  (NumPy then knows its types by name)
import numpy as np
import pytest

import compressors
from compressors import CodecError, HostCodec, Kind
from compressors.arrays import CARRIED, COMPLEX, NARROW_FLOATS, as_bytes, as_real, move
from compressors.bounds import Bound, value_range
from compressors.stream import container
from compressors.verify import Verifier, compare, wrong_values

SOME = ("bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64", "complex128")


def random_bits(shape, dtype):
    """They include every kind of NaN."""
    nbytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(0).integers(0, 256, nbytes, np.uint8).view(dtype).reshape(shape)


def assert_same(decoded, original):
    assert (decoded.dtype, decoded.shape) == (original.dtype, original.shape)
    assert move(decoded, "cpu").tobytes() == original.tobytes()


class Floats(HostCodec):
    """A user's codec that has never heard of the other types."""

    kind = Kind.LOSSLESS
    dtypes = ("float32", "float64")

    def encode(self, data, job):
        assert data.dtype == job.dtype
        assert data.dtype.name in self.dtypes
        return data.tobytes()

    def decode(self, payload, job):
        return np.frombuffer(payload, job.dtype)

    def counters(self, payload, job):
        return {"values": job.size}


class Numbers(Floats):
    dtypes = HostCodec.dtypes


class Rounding(HostCodec):
    kind = Kind.ERROR_BOUNDED
    dtypes = ("bfloat16", "complex64")

    def encode(self, data, job):
        return zlib.compress(np.rint(data).tobytes())

    def decode(self, payload, job):
        return np.frombuffer(zlib.decompress(payload), job.dtype)


@pytest.mark.parametrize("dtype", CARRIED)
@pytest.mark.parametrize("codec", ["zstd", "lz4", f"{__name__}:Floats"])
def test_every_bit_comes_back(codec, dtype):
    for shape in [(), (0, 3), (7,), (5, 8), (3, 5, 7)]:
        data = random_bits(shape, dtype)
        stream = compressors.compress(data, codec)
        assert_same(compressors.decompress(stream, codec=codec), data)
    for region in (np.s_[1, ::-2, 2:5], np.s_[2:2]):
        assert_same(compressors.decompress(stream, region, codec=codec), data[region])
    assert_same(compressors.decompress(compressors.compress(data.T, codec), codec=codec), data.T)


@pytest.mark.parametrize("dtype", [*SOME, "float16", "uint8", "int64"])
def test_cuszp_takes_them_in_their_own_width(dtype, device):
    codec = compressors.create("cuszp", mode="lossless")
    for data in (random_bits((3, 5, 7), dtype), (np.arange(4098) // 50).astype(dtype).reshape(3, -1)):
        seen = codec.carrying(compressors.Job(data.shape, data.dtype, None, device))
        assert data.nbytes <= seen.nbytes < data.nbytes + 4
        stream = compressors.compress(data, "cuszp", mode="lossless", device=device)
        assert_same(compressors.decompress(stream, device=device), data)
        assert_same(compressors.decompress(stream, np.s_[1:, 2:5], device=device), data[1:, 2:5])
        assert container.unpack(stream)[1].size <= seen.nbytes + 8
    assert len(stream) < data.nbytes


@pytest.mark.parametrize(
    ("codec", "dtype", "shape", "seen"),
    [
        ("zstd", "bfloat16", (3, 5), ((3, 5), "uint16")),
        ("zstd", "float8_e5m2", (3, 5), ((3, 5), "uint8")),
        ("zstd", "complex64", (3, 5), ((3, 10), "float32")),
        ("zstd", "complex128", (), ((2,), "float64")),
        ("zstd", "float16", (3, 5), ((3, 5), "float16")),
        (f"{__name__}:Floats", "bfloat16", (3, 6), ((3, 3), "float32")),
        (f"{__name__}:Floats", "bfloat16", (3, 5), ((1, 8), "float32")),
    ],
)
def test_what_a_codec_sees_is_fixed_since_streams_depend_on_it(codec, dtype, shape, seen):
    job = compressors.create(codec).carrying(compressors.Job(shape, np.dtype(dtype), None, "cpu"))
    assert (job.shape, job.dtype.name) == seen


@pytest.mark.parametrize("dtype", SOME)
def test_nothing_is_widened(dtype):
    data = random_bits((1001,), dtype)
    header, payload = container.unpack(compressors.compress(data, f"{__name__}:Floats"))
    assert header.nbytes == data.nbytes <= payload.size < data.nbytes + 4


def test_counters_are_the_codecs_own():
    data = random_bits((10,), "bfloat16")
    with Floats().prepare(data.shape, data.dtype) as plan:
        plan.compress(data, buffer := plan.new_buffer())
        assert plan.counters() == {"values": 5}
    assert buffer[:20].tobytes() == data.tobytes()


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64"])
def test_big_endian_values_are_kept(dtype):
    data = np.arange(9).astype(dtype)
    unit = f"u{2 if dtype == 'bfloat16' else 4}"
    swapped = data.view(unit).byteswap().view(data.dtype.newbyteorder(">"))
    assert (
        compressors.decompress(compressors.compress(swapped, "zstd")).astype(dtype).tolist() == data.tolist()
    )


@pytest.mark.parametrize("dtype", SOME)
@pytest.mark.parametrize("codec", ["cuszp", "cuszi", "sz3"])
def test_lossy_codecs_refuse_them(codec, dtype):
    with pytest.raises(CodecError, match=f"not {dtype}"):
        compressors.compress(np.ones((8, 8), dtype), codec, abs_bound=0.1)


def test_a_lossy_codec_may_list_a_narrow_type_but_not_a_complex_one():
    data, name = np.array([0.25, 1.5, -999, 7.125] * 500, "bfloat16"), f"{__name__}:Rounding"
    stream = compressors.compress(data, name, abs_bound=0.3, fill_value=-999)
    assert compressors.decompress(stream, codec=name)[:4].tolist() == [0, 1.5, -1000, 7]
    with pytest.raises(CodecError, match="imaginary part as two arrays"):
        compressors.compress(np.ones(3, "c8"), name, abs_bound=1)


@pytest.mark.parametrize(("dtype", "fill"), [("float8_e4m3fn", 1e6), ("complex64", 0)])
def test_a_fill_value_that_cannot_apply_is_refused(dtype, fill):
    with pytest.raises(CodecError, match="fill_value"):
        compressors.compress(np.ones(3, dtype), "zstd", fill_value=fill)


def test_a_program_gets_a_type_of_its_own():
    copy = [sys.executable, "-S", "-c", "import shutil, sys; shutil.copy(*sys.argv[1:])"]
    codec = compressors.create(
        "command",
        kind="lossless",
        dtypes="float32",
        compress=[*copy, "{input}", "{stream}"],
        decompress=[*copy, "{stream}", "{output}"],
    )
    data = random_bits((3, 5), "bfloat16")
    report = codec.run_program(codec.job_for(data.shape, data.dtype, None, "cpu"), data, timed=False)
    assert report.payload_bytes == 32
    assert_same(report.decoded, data)


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_every_narrow_value_is_measured_exactly_and_apart(device, dtype):
    size = np.dtype(dtype).itemsize
    every = np.arange(256**size, dtype=f"u{size}").view(dtype)
    real = move(as_real(move(every, device)), "cpu")
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(real, every.astype("f8"))
    assert np.unique(real.view("u4")).size == every.size


@pytest.mark.parametrize("dtype", SOME)
def test_the_verifier_sees_an_error(device, dtype):
    data, other = np.array([1, 2, np.nan, 4], dtype), np.array([1, 2.5, np.nan, 4], dtype)
    there = move(data, device)
    assert value_range(there) == (0 if dtype in COMPLEX else 1, 4)
    quality = compare(there, move(other, device), value_range(there))
    assert (quality.max_error, quality.identical) == (0.5, False)
    assert Verifier(there).compare(move(data.copy(), device)).identical
    assert wrong_values(data, other, Kind.LOSSLESS, None).tolist() == [False, True, False, False]
    if dtype not in COMPLEX:
        assert wrong_values(data, other, Kind.ERROR_BOUNDED, Bound("abs", 0.4)).sum() == 1


@pytest.mark.parametrize("dtype", SOME)
def test_the_verifier_sees_any_changed_byte(dtype):
    data = as_bytes(random_bits((4,), dtype)) | 0x7E  # mostly NaN
    for place in range(data.size):
        other = data.copy()
        other[place] ^= 1
        assert not Verifier(data.view(dtype)).compare(other.view(dtype)).identical
        assert wrong_values(data.view(dtype), other.view(dtype), Kind.LOSSLESS, None).sum() == 1


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", CARRIED)
def test_arrays_on_the_gpu_stay_there(dtype):
    data = random_bits((3, 5, 7), dtype)
    there = move(data, "gpu")
    for codec in (f"{__name__}:Numbers", f"{__name__}:Floats"):
        stream = compressors.compress(there.T, codec)
        assert isinstance(stream, compressors.DeviceStream)
        assert_same(compressors.decompress(stream, codec=codec), data.T)
        assert_same(compressors.decompress(stream, np.s_[1:, ::-2], codec=codec), data.T[1:, ::-2])
