"""A batch gives what single calls give."""

import numpy as np
import pytest

import compressors
from compressors import ArrayList, CodecError, DeviceStream, LimitError, StreamError
from compressors.api import _by_batches
from compressors.arrays import device_of, move
from compressors.stream import batches
from compressors.stream.container import pack, unpack
from tests.helpers import compress_with_guard, decompress_with_guard, waves

ON_GPU = pytest.mark.gpu


def fields(count, shape, dtype="f4"):
    """Their payloads differ in size, and have tiles of every kind."""
    noise = np.random.default_rng(0).standard_normal((count, *shape))
    scales = [0.01, 0, 1e9, 1, 0.1]
    made = [waves(shape, "f8") * (n % 5 != 1) + noise[n] * scales[n % 5] + n for n in range(count)]
    return [np.asarray(each, dtype) for each in made]


def assert_as_single_calls(arrays, codec, **arguments):
    streams = compressors.compress_many(arrays, codec, **arguments)
    expected = [compressors.compress(each, codec, **arguments) for each in arrays]
    assert list(map(type, streams)) == list(map(type, expected))
    assert list(map(bytes, streams)) == list(map(bytes, expected))
    for stream, decoded in zip(streams, compressors.decompress_many(streams), strict=True):
        alone = compressors.decompress(stream)
        assert (type(decoded), decoded.dtype, decoded.shape) == (type(alone), alone.dtype, alone.shape)
        assert move(decoded, "cpu").tobytes() == move(alone, "cpu").tobytes()


@pytest.mark.parametrize(
    ("codec", "arguments"),
    [
        ("cuszp", {"abs_bound": 1e-2}),
        ("cuszp", {"rel_bound": 1e-2}),
        ("cuszp", {"pw_rel_bound": 1e-2}),
        ("cuszp", {"abs_bound": 1e-2, "fill_value": 1.0}),
        ("cuszi", {"abs_bound": 1e-2}),
    ],
    ids=str,
)
def test_streams_are_those_of_single_calls(device, codec, arguments):
    assert_as_single_calls([move(each, device) for each in fields(3, (5, 21, 33))], codec, **arguments)


def test_any_mixture_keeps_its_order(device, monkeypatch):
    monkeypatch.setattr(batches, "MOST_ARRAYS", 3)
    views = [move(each, device).T for each in fields(2, (33, 21))]
    own = [*fields(5, (21, 33)), *fields(2, (21, 33), "f8"), *fields(2, ()), *fields(2, (0, 4))]
    arrays = [*(move(each, device) for each in own), *views, *fields(2, (21, 33), ">f4"), [1.0, 2.0]]
    order = np.random.default_rng(0).permutation(len(arrays))
    assert_as_single_calls([arrays[each] for each in order], "cuszp", abs_bound=1e-2)


def test_batches_shrink_until_they_fit_the_memory():
    def work(chosen):
        if len(chosen) > room:
            raise MemoryError
        return [(each, len(chosen)) for each in chosen]

    room = 2
    assert _by_batches("aabaaa", lambda _: 8, work) == [(0, 2), (1, 2), (2, 1), (3, 2), (4, 2), (5, 1)]
    room = 0
    with pytest.raises(MemoryError):
        _by_batches("aa", lambda _: 8, work)


@ON_GPU
def test_more_host_arrays_than_the_gpu_has_room_for(cupy):
    arrays, pool = [waves((16, 64, 64)) + step for step in range(32)], cupy.cuda.MemoryPool()
    pool.set_limit(size=16 * arrays[0].nbytes)
    with cupy.cuda.using_allocator(pool.malloc):
        assert_as_single_calls(arrays, "cuszp", abs_bound=1e-2)


def test_no_arrays_give_no_streams():
    assert compressors.compress_many([], abs_bound=1) == compressors.decompress_many(iter([])) == []


@pytest.mark.parametrize("source", ["cpu", pytest.param("gpu", marks=ON_GPU)])
@pytest.mark.parametrize("step", [1, 2])
def test_out_has_an_array_for_each(device, source, step):
    streams = compressors.compress_many([move(each, source) for each in fields(3, (9, 31))], abs_bound=1e-2)
    outs = [move(np.zeros((9, 31 * step), "f4"), device)[:, ::step] for _ in streams]
    returned = compressors.decompress_many(streams, out=outs)
    for stream, out, same in zip(streams, outs, returned, strict=True):
        assert out is same
        np.testing.assert_array_equal(move(out, "cpu"), compressors.decompress(bytes(stream), device="cpu"))


def test_a_generator_may_refill_one_buffer():
    def refilling(buffer, contents):
        for each in contents:
            buffer[:] = each
            yield buffer

    arrays = [np.full(40, number, "f4") for number in range(3)]
    streams = compressors.compress_many(refilling(np.empty(40, "f4"), arrays), mode="lossless")
    assert streams == [compressors.compress(each, mode="lossless") for each in arrays]
    np.testing.assert_array_equal(compressors.decompress_many(refilling(bytearray(), streams)), arrays)
    with pytest.raises(CodecError, match="a list of arrays, not a generator"):
        ArrayList(refilling(np.empty(40, "f4"), arrays))


@pytest.mark.parametrize(("codec", "bound"), [("cuszp", 1), ("cuszi", 1), ("lz4", None)])
def test_plans_and_batches_write_to_nothing_that_is_read_only(codec, bound):
    def frozen(array):
        return np.frombuffer(array.tobytes(), array.dtype)

    batch = compressors.create(codec).prepare_batch(1, (40,), "f4", bound, "cpu")
    data, buffer = waves((40,)), batch.new_buffer()
    batch.compress([data], buffer)
    (payload,) = batch.payloads(buffer)
    for call, *arguments in [
        (batch.compress, [data], frozen(buffer)),
        (batch.plan.compress, data, frozen(buffer)),
        (batch.decompress, [payload], [frozen(data)]),
        (batch.plan.decompress, payload, frozen(data)),
    ]:
        with pytest.raises(CodecError, match="read-only"):
            call(*arguments)
    with pytest.raises(CodecError, match="flat array of uint8"):
        batch.compress([data], bytearray(buffer))


def test_mistakes_name_their_cause():
    streams = compressors.compress_many(fields(2, (40,)), abs_bound=1)
    with pytest.raises(CodecError, match="a list of streams, not one bytes"):
        compressors.decompress_many(streams[0])
    with pytest.raises(CodecError, match="2 streams, but out has 1"):
        compressors.decompress_many(streams, out=[np.zeros(40, "f4")])
    with pytest.raises(StreamError, match="checksum"):
        compressors.decompress_many([streams[0], streams[1][:-1]])
    with pytest.raises(LimitError):
        compressors.decompress_many(streams, max_bytes=159)
    with pytest.raises(CodecError, match="needs a bound"):
        compressors.compress_many(fields(2, (40,)))
    with pytest.raises(CodecError, match="not int32"):
        compressors.compress_many(fields(2, (40,), "i4"), abs_bound=1)
    with pytest.raises(CodecError, match=r"arrays\[1\]"):
        compressors.compress_many([waves((9,)), np.zeros(9, "i4")], abs_bound=1, device="cpu")


@pytest.mark.parametrize("kept", [0, 8, 21, 40])
@pytest.mark.parametrize("position", [0, 2])
def test_a_payload_that_is_cut_short_fails_its_batch_and_no_later_one(device, position, kept):
    sound = compressors.compress_many([waves((30, 40))] * 3, abs_bound=1e-3, device="cpu")
    header, payload = unpack(sound[position])
    streams = [*sound[:position], pack(header, payload[:kept]), *sound[position + 1 :]]
    with pytest.raises(StreamError):
        compressors.decompress_many(streams, device=device)
    assert len({each.tobytes() for each in compressors.decompress_many(sound, device=device)}) == 1


def scattered(arrays, device):
    """In descending order of address, with gaps that leave them aligned only to their values."""
    room = move(np.zeros(len(arrays) * (step := arrays[0].size + 3), arrays[0].dtype), device)
    places = [room[start : start + step - 3].reshape(arrays[0].shape) for start in range(0, room.size, step)]
    for place, array in zip(places[::-1], arrays, strict=True):
        place[...] = move(array, device)
    return places[::-1]


@pytest.mark.parametrize(
    ("shape", "dtype", "count", "options", "bound"),
    [
        ((9, 40, 50), "f4", 7, {}, 1e-2),
        ((70,), "f4", 70, {}, 1e-2),
        ((50, 130), "f8", 5, {}, 1e-2),
        ((9000,), "f4", 5, {"mode": "outlier"}, 1e-2),
        ((9, 40, 50), "f4", 1, {}, 1e-2),
        pytest.param((34 * 8192,), "f4", 3, {}, 1e-2, marks=pytest.mark.full),  # tiles in several groups
    ],
    ids=str,
)
def test_prepared_batch_gives_the_plans_payloads_again_and_again(device, shape, dtype, count, options, bound):
    codec, originals = compressors.create("cuszp", **options), fields(count, shape, dtype)
    plan = codec.prepare(shape, dtype, bound, "cpu")
    expected = [compress_with_guard(plan, each) for each in originals]
    with codec.prepare_batch(count, shape, dtype, bound, device) as batch:
        arrays, buffer = scattered(originals, device), batch.new_buffer()
        outs = ArrayList(scattered(list(map(np.zeros_like, originals)), device))
        for order in (1, -1, 1):
            batch.compress(ArrayList(arrays[::order]), buffer)
            payloads = batch.payloads(buffer)
            assert [move(each, "cpu").tobytes() for each in payloads] == list(map(bytes, expected[::order]))
        batch.decompress(payloads, outs)
        batch.wait()
    for out, payload in zip(outs, expected, strict=True):
        assert move(out, "cpu").tobytes() == decompress_with_guard(plan, payload).tobytes()


def test_prepared_batch_refuses_what_it_was_not_made_for(device):
    codec = compressors.create("cuszp")
    batch, (a, b) = codec.prepare_batch(2, (8, 8), "f4", 1, device), fields(2, (8, 8))
    a, b, buffer = move(a, device), move(b, device), batch.new_buffer()
    for arrays, message in [
        ([a], "for 2 arrays, not 1"),
        ([a, b[1:]], "one shape and type"),
        ([a, b.view("i4")], "one shape and type"),
        ([a[1:], b[1:]], r"not float32 \(7, 8\)"),
        ([a, b.T], "C-contiguous"),
        ([a, b.tolist()], "NumPy arrays alone"),
        ([a.tolist(), b], "NumPy arrays alone"),
    ]:
        with pytest.raises(CodecError, match=message):
            batch.compress(arrays, buffer)
    with pytest.raises(CodecError, match="the buffer has"):
        batch.compress([a, b], buffer[:-1])
    with pytest.raises(CodecError, match="flat array of uint8"):
        batch.decompress([a, b], batch.new_arrays())
    with pytest.raises(CodecError, match="positive integer"):
        codec.prepare_batch(0, (8, 8), "f4", 1, device)


@ON_GPU
@pytest.mark.parametrize(
    "name", ["lz4", "snappy", "zstd", "deflate", "gdeflate", "ans", "cascaded", "bitcomp"]
)
@pytest.mark.parametrize("shape", [(7, 99), (300, 301)])
def test_nvcomp(device, name, shape):
    arrays = [move(each, device) for each in fields(5, shape)]
    for _ in range(2):
        streams = compressors.compress_many(arrays := arrays[::-1], f"nvcomp-{name}")
        assert all(isinstance(each, DeviceStream) == (device == "gpu") for each in streams)
        for array, stream, decoded in zip(arrays, streams, compressors.decompress_many(streams), strict=True):
            assert device_of(decoded) == device
            assert move(decoded, "cpu").tobytes() == move(array, "cpu").tobytes()
            assert compressors.decompress(bytes(stream)).tobytes() == move(array, "cpu").tobytes()
            if name != "bitcomp":  # whose blocks land in the order in which they end
                assert bytes(stream) == bytes(compressors.compress(array, f"nvcomp-{name}"))
