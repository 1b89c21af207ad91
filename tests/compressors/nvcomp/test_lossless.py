import numpy as np
import pytest

import compressors
from compressors.arrays import DTYPES, NARROW_FLOATS, dtype_named, move
from compressors.external.nvcomp import batched, library
from compressors.stream.container import pack, unpack
from tests.helpers import compress_with_guard, decompress_with_guard

NAMES = [name for name in compressors.names() if name.startswith("nvcomp-") and "lossy" not in name]
WITH_ENGINE = ["nvcomp-lz4", "nvcomp-snappy", "nvcomp-deflate", "nvcomp-gzip"]
RNG = np.random.default_rng(0)
STEPS = np.repeat(np.array([0, 9, 0], "i4"), 16384)
WIDE = np.arange(9000, dtype="i8") * (2**33 + 1)
FLOATS = np.sin(np.arange(2**17) / 99).astype("f4")

OPTION_SETS = [
    *(("nvcomp-lz4", {"bitshuffle": mode}) for mode in ("msb-first", "lsb-first")),
    *((f"nvcomp-{name}", {"level": level}) for name in ("deflate", "gdeflate", "gzip") for level in range(6)),
    *(("nvcomp-cascaded", {"level": level}) for level in (0, 1, 7)),
    *(("nvcomp-cascaded", {"encodings": chosen}) for chosen in (["for"], ["delta", "for"], ["rle", "for"])),
    *(
        ("nvcomp-cascaded", {"mode": "symmetric", "encodings": e})
        for e in ([], ["delta"], ["delta", "rle", "for"])
    ),
    ("nvcomp-ans", {"states_per_lane": 1, "max_sub_chunk_count": 4, "skip_validate": True}),
    ("nvcomp-ans", {"histogram_reduction_log2": 3, "max_sub_chunk_count": 64}),
    ("nvcomp-bitcomp", {"algorithm": "sparse"}),
    *((name, {"chunk_size": size}) for name in NAMES if "bitcomp" not in name for size in (256, "16MiB")),
]


def assert_round_trip(name, data, **options):
    """Also through the host, where the payload follows a header of odd length."""
    with compressors.create(name, **options).prepare(data.shape, data.dtype) as plan:
        assert decompress_with_guard(plan, compress_with_guard(plan, data)).tobytes() == data.tobytes()
    stream = compressors.compress(data, name, **options)
    decoded = compressors.decompress(stream)
    assert (decoded.dtype, decoded.shape, decoded.tobytes()) == (data.dtype, data.shape, data.tobytes())
    return data.nbytes / len(stream)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_odd_sizes_and_incompressible_bytes(name):
    for length in (1, 3, 7, 37):
        assert_round_trip(name, np.arange(length, dtype="u1"))
    for length in (65535, 65536, 65537):
        assert 0.85 < assert_round_trip(name, RNG.integers(0, 256, length, dtype="u1")) < 1
    assert compressors.decompress(compressors.compress(np.empty(0, "u1"), name)).shape == (0,)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(name, dtype):
    assert_round_trip(name, (50 * FLOATS[:40001] + 60).astype(dtype_named(dtype)))


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "options"), OPTION_SETS, ids=str)
def test_options(name, options):
    for data in (STEPS, WIDE, FLOATS):
        assert_round_trip(name, data, **options)


@pytest.mark.parametrize("name", ["nvcomp-lz4", "nvcomp-ans", "nvcomp-cascaded", "nvcomp-bitcomp"])
@pytest.mark.gpu
def test_each_data_type_works_or_is_refused_at_once(name):
    accepted = []
    for data_type in DTYPES:
        try:
            compressors.create(name, data_type=data_type)
        except compressors.CodecError:
            continue
        accepted.append(data_type)
        assert_round_trip(name, WIDE, data_type=data_type)
    assert len(accepted) >= 4


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["nvcomp-ans", "nvcomp-bitcomp", "nvcomp-cascaded"])
def test_element_type_is_taken_from_the_data(name):
    assert assert_round_trip(name, FLOATS) > assert_round_trip(name, FLOATS, data_type="uint8")


@pytest.mark.parametrize(
    ("dtype", "nbytes", "told"),
    [
        ("bfloat16", 64, ["float16", "uint16", "uint64", "uint32"]),
        ("bfloat16", 66, ["float16", "uint16", "uint16", "uint16"]),
        ("float8_e4m3fn", 64, ["float8_e4m3fn", "uint32", "uint64", "uint32"]),
        ("float8_e5m2", 64, ["uint8", "uint32", "uint64", "uint32"]),
        ("float8_e5m2", 65, ["uint8", "uint8", "uint8", "uint8"]),
        ("complex64", 64, ["float32", "uint64", "int64", "uint32"]),
        ("complex128", 64, ["float32", "uint64", "int64", "uint16"]),
        ("float32", 64, ["float32", "float32", "int32", "uint32"]),
    ],
)
def test_default_types_stay_since_streams_depend_on_them(dtype, nbytes, told):
    codecs = [compressors.create(f"nvcomp-{name}") for name in ("ans", "bitcomp", "cascaded", "lz4")]
    assert [each.element_type(dtype_named(dtype), nbytes).name for each in codecs] == told


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["nvcomp-ans", "nvcomp-bitcomp"])
def test_bfloat16_weights_lose_their_exponents_redundancy(name):
    assert assert_round_trip(name, RNG.normal(0, 0.02, 2**20).astype(dtype_named("bfloat16"))) > 1.3


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", NARROW_FLOATS[:3])
@pytest.mark.parametrize("name", ["nvcomp-ans", "nvcomp-bitcomp"])
def test_float_modes_keep_any_bits_at_any_length(name, dtype):
    for length in (1, 3, 37, 65537):
        narrow = dtype_named(dtype)
        assert_round_trip(name, RNG.integers(0, 256, length * narrow.itemsize, dtype="u1").view(narrow))


@pytest.mark.gpu
def test_payload_that_is_cut_short_is_refused():
    header, payload = unpack(compressors.compress(FLOATS, "nvcomp-lz4"))
    for length in (8, payload.size // 2):
        with pytest.raises(compressors.StreamError):
            compressors.decompress(pack(header, move(payload[:length], "cpu")))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nvcomp-lz4", {"data_type": "int64"}, "choose from int8"),
        ("nvcomp-ans", {"data_type": "float64"}, "choose from uint8"),
        ("nvcomp-bitcomp", {"data_type": "complex64"}, "choose from uint8"),
        ("nvcomp-bitcomp", {"data_type": "float"}, "write float32 or float64"),
        ("nvcomp-lz4", {"chunk_size": "512,000"}, "write a size such as"),
        ("nvcomp-lz4", {"chunk_size": "32MiB"}, "chunk_size"),
        ("nvcomp-zstd", {"chunk_size": 1000}, "multiple of 16"),
        ("nvcomp-zstd", {"level": 3}, "unknown option"),
        ("nvcomp-gdeflate", {"backend": "hardware"}, "unknown option"),
        ("nvcomp-lz4", {"backend": "default"}, "'cuda' or 'hardware'"),
        ("nvcomp-cascaded", {"encodings": ["delta"]}, "needs 'for'"),
        ("nvcomp-cascaded", {"mode": "symmetric", "data_type": "int16"}, "32 or 64"),
    ],
)
def test_bad_options_are_refused_without_a_gpu(name, options, message):
    with pytest.raises(compressors.CodecError, match=message):
        compressors.create(name, **options)


@pytest.mark.parametrize("name", WITH_ENGINE)
def test_backend_is_never_left_to_nvcomp_and_is_recorded_but_not_stored(name):
    # The numbers are those of nvcompDecompressBackend_t, the first field of every decoder's options.
    for options, backend, number in (({}, "cuda", 2), ({"backend": "hardware"}, "hardware", 1)):
        codec = compressors.create(name, **options)
        assert codec.option_fields(np.dtype("u1"))[1][:4] == number.to_bytes(4, "little")
        assert codec.options.model_dump()["backend"] == backend
        assert "backend" not in codec.stored_options


@pytest.mark.parametrize(
    ("limit", "options", "problem"),
    [
        (0, {}, None),
        (0, {"backend": "hardware"}, "this GPU has no decompression engine; use the backend cuda"),
        (2**22, {"backend": "hardware"}, None),
        (2**22, {"chunk_size": "8MiB"}, None),
        (
            2**22,
            {"backend": "hardware", "chunk_size": "8MiB"},
            "the decompression engine takes chunks under 4194304 bytes; use a smaller chunk_size",
        ),
    ],
)
def test_hardware_backend_needs_an_engine_that_takes_the_chunks(monkeypatch, limit, options, problem):
    monkeypatch.setattr(library.NvcompCodec, "unavailable", lambda *_: None)
    monkeypatch.setattr(batched, "device_attribute", lambda _: limit)
    assert compressors.create("nvcomp-lz4", **options).unavailable("gpu") == problem


@pytest.mark.gpu
@pytest.mark.parametrize("name", WITH_ENGINE)
def test_hardware_backend_decodes_the_same_stream_or_is_unavailable(name):
    from cuda.bindings import driver

    stream = compressors.compress(FLOATS, name)
    engines = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MEM_DECOMPRESS_ALGORITHM_MASK
    if driver.cuDeviceGetAttribute(engines, driver.cuDeviceGet(0)[1])[1]:
        np.testing.assert_array_equal(compressors.decompress(stream, backend="hardware"), FLOATS)
    else:
        with pytest.raises(compressors.UnavailableError, match="no decompression engine"):
            compressors.decompress(stream, backend="hardware")


def test_size_must_be_a_multiple_of_the_element():
    codec = compressors.create("nvcomp-lz4", data_type="<i4", chunk_size="16 KiB")
    assert (codec.options.data_type, codec.options.chunk_size) == ("int32", 16384)
    assert "whole number of int32" in codec.unsupported((7,), np.dtype("u1"))


@pytest.mark.gpu
@pytest.mark.parametrize("name", [name for name in NAMES if "bitcomp" not in name])  # its bytes always vary
def test_a_stream_holds_no_stale_memory(name, cupy):
    def stream_from_memory_full_of(byte):
        def allocate(size):
            memory = cupy.get_default_memory_pool().malloc(size)
            if size:
                memory.memset_async(byte, size)
            return memory

        with cupy.cuda.using_allocator(allocate):
            return compressors.compress(FLOATS, name)

    assert stream_from_memory_full_of(0xA5) == stream_from_memory_full_of(0)
