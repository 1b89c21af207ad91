"""Damage is refused before any decoder runs, and a header with a valid checksum cannot exhaust memory."""

import json
import math
import struct
import tracemalloc
import zlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import compressors
from compressors import CodecError, LimitError, StreamError, UnavailableError
from compressors.stream.container import Header, pack, unpack
from compressors.stream.payloads import WORKING_ALLOWANCE, WORKING_FACTOR
from tests.helpers import waves

STREAM = compressors.compress(waves((40,)), abs_bound=1e-2, device="cpu")
HEADER, PAYLOAD = unpack(STREAM)


def forged(description, bound=1e-2, length=None):
    text = description if isinstance(description, bytes) else json.dumps(description).encode()
    body = struct.pack("<4sBHd", b"GPRS", 1, length or len(text), bound) + text + PAYLOAD.tobytes()
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.fixture
def _no_decoder(monkeypatch):
    monkeypatch.setattr(compressors.Codec, "prepare", lambda *_: pytest.fail("a decoder was prepared"))


@pytest.mark.usefixtures("_no_decoder")
def test_every_cut_and_every_value_of_every_byte_is_refused():
    for position, byte in enumerate(STREAM):
        front, rest = STREAM[:position], STREAM[position + 1 :]
        changed = (front + bytes([value]) + rest for value in range(256) if value != byte)
        for damaged in (front, front + rest, STREAM + front + b"\0", *changed):
            with pytest.raises(StreamError):
                compressors.decompress(damaged)


def test_later_format_is_named():
    with pytest.raises(StreamError, match=r"version 2 .* later release"):
        compressors.decompress(STREAM[:4] + b"\2" + STREAM[5:])


@pytest.mark.usefixtures("_no_decoder")
@pytest.mark.parametrize(
    ("stream", "message"),
    [
        *((forged(["cuszp", "<f4", [40], {}], bound), "its bound is") for bound in (np.nan, -2, np.inf)),
        (forged(["cuszp", "<f4", [40], {}], -1), "bound does not suit"),
        (forged(["nvcomp-lz4", "<f4", [40], {}]), "bound does not suit"),
        (forged(["cuszp", "<f4", [1] * 65, {}]), "at most 64"),
        (forged(["cuszp", "<f4", [2**62] * 3000, {}]), "at most 64"),
        (forged(["cuszp", "<f4", [2**62] * 64, {}]), "no array can have"),
        (forged(["cuszp", "<f4", [0, 2**62, 2**62], {}]), "no array can have"),
        (forged(["cuszp", "<f4", [-1], {}]), "malformed"),
        (forged(["cuszp", "<f4", [2**30 + 1], {}]), "max_bytes=4294967296"),
        (forged(["cuszi", "<f8", [2] * 50, {}]), "max_bytes"),
        (forged(["cuszp", "O", [40], {}]), "unknown dtype"),
        (forged(["cuszp", "<i4", [40], {}]), "not int32"),
        (forged(["\x1b[2J", "<f4", [40], {}]), "not text"),
        (forged(["cuszp", "<f4", [40], {"mode": "best"}]), "option mode"),
        (forged(["cuszp", "<f4", [40], {"library": "planted.so"}]), "'library'"),
        (forged(["command", "<f4", [40], {"decompress": ["true"]}]), "'decompress'"),
        *(
            (forged(["nvcomp-lz4", "<f4", [40], {"chunk_size": size}], -1), "option chunk_size")
            for size in (0, -16, 16, 2**40, "1EB", math.inf, None, [])
        ),
        (forged(["cuszp", "<f4", [40], {}], length=60000), "longer than the stream"),
        (forged(b"[" * 60000), "malformed"),
        *(
            (forged(["cuszp", "<f4", [4, 10], {}, {"slab_shape": shape}]), "malformed")
            for shape in ([], [4], [0, 10], [2, 5], [5, 10], [1, 11])
        ),
        (forged(["cuszp", "<f4", [2**60], {}, {"slab_shape": [1]}]), "slab 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hostile_header_is_refused(stream, message):
    with pytest.raises(StreamError, match=message):
        compressors.decompress(stream)


def test_stream_of_a_plugin_that_is_not_installed():
    with pytest.raises(UnavailableError, match=r"'theirs'.*install the package"):
        compressors.decompress(forged(["theirs", "<f4", [40], {}]))


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(
    st.sampled_from([("cuszp", "mode", "tiled"), ("cuszi", "predictor", "spline")]),
    st.sampled_from(["<f4", ">f4", "<f8", "<f2"]),
    st.lists(st.sampled_from([0, 1, 1, 2, 3, 40, 2**31, 2**63 - 1]), max_size=66),
    st.floats(),
)
def test_any_header_gives_its_array_or_a_stream_error(setting, dtype, shape, bound):
    codec, option, value = setting
    try:
        out = compressors.decompress(
            forged([codec, dtype, shape, {option: value}], bound), device="cpu", max_bytes=2**16
        )
    except StreamError:
        return
    assert (out.shape, out.dtype.str) == (tuple(shape), dtype)


def test_limit_is_exact_and_can_be_raised():
    with pytest.raises(LimitError, match="pass max_bytes=160"):
        compressors.decompress(STREAM, max_bytes=159)
    for limit in (160, np.int64(160), 10**400, math.inf):
        assert compressors.decompress(STREAM, max_bytes=limit).nbytes == 160
    for limit in (-1, math.nan, "4GiB"):
        with pytest.raises(CodecError, match="max_bytes must be"):
            compressors.decompress(STREAM, max_bytes=limit)


def test_header_that_promises_more_than_its_payload_allocates_nothing():
    with pytest.raises(StreamError, match="cannot hold"):
        compressors.decompress(pack(replace(HEADER, shape=(2**50,)), PAYLOAD), device="cpu", max_bytes=2**60)


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("codec", "module"), [("zstd", "zstandard"), ("lz4", "lz4"), ("zfp", "zfpy")])
def test_payload_cannot_outgrow_its_header(codec, module):
    pytest.importorskip(module)
    bound = {"abs_bound": 1} if codec == "zfp" else {}
    header, payload = unpack(compressors.compress(np.zeros(2**22, "f4"), codec, **bound))
    stream = pack(replace(header, shape=(8,)), payload)

    def refuse():
        with pytest.raises(StreamError):
            compressors.decompress(stream)

    assert peak_bytes(refuse) < 2**22


def test_working_memory_of_the_hungriest_decoder():
    """The Lorenzo twin holds several whole arrays, and pads them to its tiles."""
    data = np.zeros((17, 33, 16000), "f4")
    stream = compressors.compress(data, "cuszi", abs_bound=1, predictor="lorenzo", device="cpu")
    peak = peak_bytes(lambda: compressors.decompress(stream, device="cpu", max_bytes=data.nbytes))
    assert peak <= (1 + WORKING_FACTOR) * data.nbytes


@pytest.mark.gpu
def test_gpu_scratch_counts_against_the_limit(monkeypatch):
    data = waves((64, 64, 64))
    stream = compressors.compress(data, "nvcomp-lz4", chunk_size=256)
    np.testing.assert_array_equal(compressors.decompress(stream, max_bytes=data.nbytes), data)
    monkeypatch.setattr("compressors.stream.payloads.WORKING_FACTOR", 1)
    monkeypatch.setattr("compressors.stream.payloads.WORKING_ALLOWANCE", 0)
    with pytest.raises(LimitError, match="scratch"):
        compressors.decompress(stream, max_bytes=data.nbytes)


@pytest.mark.gpu
@pytest.mark.parametrize("codec", ["nvcomp-zstd", "nvcomp-gdeflate"])
def test_smallest_chunks_cannot_exhaust_the_gpu(codec, cupy):
    header = Header(codec, {"chunk_size": 256}, (2**26,), np.dtype("u1"), None)
    (pool := cupy.get_default_memory_pool()).free_all_blocks()
    before = pool.total_bytes()
    with pytest.raises(StreamError, match=r"scratch|cannot hold"):
        compressors.decompress(pack(header, PAYLOAD), max_bytes=2**26)
    assert pool.total_bytes() - before <= WORKING_FACTOR * 2**26 + WORKING_ALLOWANCE + 2**20
