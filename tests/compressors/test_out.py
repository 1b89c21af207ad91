"""Decoding into the caller's array, and the copies between the host and the GPU."""

import io
import threading
import zlib

import numpy as np
import pytest

import compressors
from compressors import CodecError, arrays, parallel, transfers
from compressors.arrays import move
from compressors.native.cuszp import Cuszp
from compressors.stream import container
from tests.helpers import waves

FIELD = waves((6, 20, 30))
STREAM = compressors.compress(FIELD, abs_bound=1e-2, device="cpu")
DECODED = compressors.decompress(STREAM, device="cpu")
LAYOUTS = {
    "plain": lambda room: room[: FIELD.size].reshape(FIELD.shape),
    "offset": lambda room: room[1 : FIELD.size + 1].reshape(FIELD.shape),
    "strided": lambda room: room[::2].reshape(FIELD.shape),
    "transposed": lambda room: room[: FIELD.size].reshape(FIELD.shape[::-1]).T,
}


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def stream(request):
    header, payload = container.unpack(STREAM)
    return STREAM if request.param == "cpu" else compressors.DeviceStream(header, move(payload, "gpu"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_out_is_filled_and_nothing_beside_it(stream, device, layout):
    expected = np.full(2 * FIELD.size, -7, "f4")
    out = LAYOUTS[layout](room := move(expected.copy(), device))
    assert compressors.decompress(stream, out=out) is out
    LAYOUTS[layout](expected)[...] = DECODED
    np.testing.assert_array_equal(move(room, "cpu"), expected)


@pytest.mark.parametrize("region", [np.s_[2], np.s_[::-2, 3, 5:9], np.s_[1, 2, 3], np.s_[:0], np.s_[...]])
def test_out_has_the_shape_of_the_region(stream, device, region):
    compressors.decompress(stream, region, out=(out := move(np.zeros_like(DECODED[region]), device)))
    np.testing.assert_array_equal(move(out, "cpu"), DECODED[region])


@pytest.mark.parametrize("region", [None, np.s_[::-1, 3]])
def test_out_takes_a_stream_in_slabs(device, region):
    stream = compressors.compress(FIELD, abs_bound=1e-2, fill_value=float(FIELD[1, 3, 1]), device="cpu")
    expected = compressors.decompress(stream, region)
    compressors.decompress(stream, region, out=(out := move(np.zeros_like(expected), device)))
    np.testing.assert_array_equal(move(out, "cpu"), expected)


@pytest.mark.parametrize(("stored", "given"), [(">f4", "<f4"), (">f4", ">f4"), ("<f4", ">f4")])
def test_out_may_have_either_byte_order(stored, given):
    stream = compressors.compress(FIELD.astype(stored), abs_bound=1e-2)
    np.testing.assert_array_equal(compressors.decompress(stream, out=np.zeros(FIELD.shape, given)), DECODED)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(FIELD.size, "f4"), r"out is float32 \(3600,\), but the result is float32 \(6, 20, 30\)"),
        (np.zeros((1, *FIELD.shape), "f4"), "but the result is"),
        (np.zeros(FIELD.shape, "f8"), "out is float64"),
        (np.zeros(FIELD.shape, "i4"), "out is int32"),
        (np.frombuffer(bytes(FIELD.nbytes), "f4").reshape(FIELD.shape), "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(30, "f4"), FIELD.shape, (0, 0, 4)), "broadcast"),
        (np.ma.zeros(FIELD.shape, "f4"), "MaskedArray, but a stream holds no mask"),
        (np.zeros(FIELD.shape).tolist(), "not list"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_out_is_refused_before_anything_is_written(out, message):
    first = np.zeros_like(FIELD)
    with pytest.raises(CodecError, match=message):
        compressors.decompress(STREAM, out=out)
    with pytest.raises(CodecError, match=message):
        compressors.decompress_many([STREAM, STREAM], out=[first, out])
    assert not np.any(out)
    assert not first.any()


def test_a_codecs_own_option_called_out_still_reaches_it(monkeypatch):
    class Options(Cuszp.Options):
        out: int = 0

    monkeypatch.setattr(Cuszp, "Options", Options)
    np.testing.assert_array_equal(compressors.decompress(STREAM, out=3), DECODED)
    with pytest.raises(CodecError, match="option out"):
        compressors.decompress(STREAM, out="a word")


def test_out_may_be_a_tensor(stream, device):
    torch = pytest.importorskip("torch")
    room = torch.zeros(FIELD.shape[::-1], device="cuda" if device == "gpu" else "cpu")
    for out in (room.permute(2, 1, 0), room.reshape(FIELD.shape)):
        assert compressors.decompress(stream, out=out) is out
        np.testing.assert_array_equal(out.cpu().numpy(), DECODED)
    with pytest.raises(CodecError, match="grad"):
        compressors.decompress(stream, out=out.requires_grad_())


@pytest.mark.parametrize("length", [0, 1, 1000, 1001, 4321])
def test_checksum_in_pieces_is_zlibs(monkeypatch, length):
    monkeypatch.setattr(container, "_CHECKSUM_BATCH", 1000)
    data = np.random.default_rng(0).bytes(5000)
    assert container.checksum(data, length, 77) == zlib.crc32(data[:length], 77)


def test_shared_work_may_nest_and_keeps_its_order():
    def products(row):
        return parallel.map_in_threads(lambda column: row * column, range(20))

    assert parallel.map_in_threads(products, range(30)) == np.outer(range(30), range(20)).tolist()


def test_a_helpers_error_reaches_the_caller(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1})
    meeting = threading.Barrier(2)

    def work(_):
        meeting.wait(60)
        if threading.current_thread() is not threading.main_thread():
            raise io.UnsupportedOperation

    with pytest.raises(io.UnsupportedOperation):
        parallel.share(work, range(2))


@pytest.fixture
def _small_pieces(monkeypatch):
    for module in (transfers, arrays):
        monkeypatch.setattr(module, "PIECE_BYTES", 1000)
    monkeypatch.setattr(container, "_HUGE_PAGE", 1024)
    yield
    transfers.release()


@pytest.mark.gpu
@pytest.mark.usefixtures("_small_pieces")
def test_parts_cross_the_link_whole_wherever_the_pieces_cut_them(cupy):
    sizes = [0, 1, 999, 1000, 0, 7777, 3, 2000]
    starts = [0, 0, 1, 1000, 2500, 2500, 13000, 13016]
    parts = [np.random.default_rng(size).integers(256, size=size, dtype="u1") for size in sizes]
    transfers.Transfer(block := cupy.zeros(15016, "u1"), parts, starts).upload()
    transfers.Transfer(block, back := list(map(np.zeros_like, parts)), starts).download()
    for part, start, returned in zip(parts, starts, back, strict=True):
        assert block.get()[start : start + part.size].tobytes() == part.tobytes() == returned.tobytes()
    assert 0 < compressors.cache_info().pinned_bytes <= 2 * 1000 * parallel.MOST_THREADS
    compressors.clear_cache()
    assert compressors.cache_info().pinned_bytes == 0


@pytest.mark.gpu
@pytest.mark.usefixtures("_small_pieces")
@pytest.mark.parametrize("is_pinned", [False, True])
def test_host_array_goes_through_the_gpu_in_pieces(cupy, is_pinned):
    memory = cupy.cuda.alloc_pinned_memory(FIELD.nbytes) if is_pinned else bytearray(FIELD.nbytes)
    (field := np.frombuffer(memory, "f4", FIELD.size).reshape(FIELD.shape))[...] = FIELD
    assert compressors.compress(field, abs_bound=1e-2, device="gpu") == STREAM
    np.testing.assert_array_equal(compressors.decompress(STREAM, device="gpu"), DECODED)
    np.testing.assert_array_equal(compressors.decompress(STREAM, device="gpu", out=field), DECODED)


@pytest.mark.gpu
def test_a_transfer_follows_the_work_on_the_callers_stream(cupy):
    from harness.measure.timer import spin

    with cupy.cuda.Stream(non_blocking=True) as stream:
        values = cupy.zeros(5 * transfers.PIECE_BYTES, "u1")
        move(values, "cpu")  # allocating pinned memory might wait
        spin(stream, 0.05)
        values.data.memset_async(9, values.size, stream)
        assert (move(values, "cpu") == 9).all()
