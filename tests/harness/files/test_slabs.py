"""A file's bytes in the library, sound and damaged."""

import itertools
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

import compressors
from compressors import LimitError, StreamError
from compressors.stream import container
from compressors.stream.slabbed import SlabbedStream, slab_parts
from compressors.stream.slabs import Slabbing, choose_slab_shape
from tests.helpers import assert_within_bound, waves

FROZEN = Path(__file__).with_name("frozen.gprs")


def frozen_field():
    """A slab with corrections, one with none, and one that is all corrections."""
    data = waves((3, 12, 20))
    data[0, 2:5], data[0, 7, 7], data[2] = -999, np.nan, np.nan
    return np.asfortranarray(data.T, ">f4")


def split(stream):
    """The header, and each slab with its record."""
    header, payload = container.check(stream)
    ends = [slab.corrections.stop for slab in SlabbedStream(stream, header, payload).slabs()]
    return header, [stream[start:end] for start, end in itertools.pairwise([payload.start, *ends])]


@pytest.fixture
def no_decoder(monkeypatch):
    return lambda: monkeypatch.setattr(SlabbedStream, "decode", lambda *_: pytest.fail("a decoder ran"))


def test_frozen_file(gpress, device):
    """Never change it."""
    decoded = compressors.decompress(FROZEN.read_bytes(), device=device)
    assert_within_bound(frozen_field(), decoded, 0.01)
    assert (decoded.dtype.str, decoded.flags.f_contiguous, (decoded == -999).sum()) == (">f4", True, 60)
    np.save("x.npy", frozen_field())
    gpress(f"compress x.npy x.gprs --abs 0.01 --fill-value -999 --slab-size 1KiB --device {device}")
    assert container.unpack(Path("x.gprs").read_bytes())[0] == container.unpack(FROZEN.read_bytes())[0]
    assert compressors.decompress(Path("x.gprs").read_bytes()).tobytes() == decoded.tobytes()


@pytest.mark.parametrize("shape", [(700,), (5, 70), (40, 3, 5), (2, 1, 3, 50), (1, 1)])
@pytest.mark.parametrize("most", [1, 7, 64, 300, 10**6])
def test_slabs_cover_the_array_in_order(shape, most):
    slabbing, numbers = Slabbing(slab_shape=choose_slab_shape(shape, most)), np.arange(np.prod(shape))
    slabs = [numbers.reshape(shape)[np.ix_(*box)].ravel() for box in slabbing.boxes(shape)]
    assert slabbing.fits(shape)
    assert max(map(len, slabs)) <= most
    np.testing.assert_array_equal(np.concatenate(slabs), numbers)


@pytest.mark.parametrize("order", "CF")
def test_region_decodes_only_its_slabs(gpress, order):
    np.save("x.npy", np.asarray(waves((6, 30, 20)), order=order))
    whole, _ = gpress.round_trip("x.npy", "--abs 1e-3 --slab-size 1KiB")
    stream = Path("x.gprs").read_bytes()
    for region in (np.s_[2], np.s_[..., -1], np.s_[::-2, 7:29:5, 3:], np.s_[1, 2, 3], np.s_[:, 5:5]):
        np.testing.assert_array_equal(compressors.decompress(stream, region), whole[region], strict=True)
    with pytest.raises(LimitError, match=f"pass max_bytes={whole.nbytes}"):
        compressors.decompress(stream, max_bytes=1024)
    assert compressors.decompress(stream, np.s_[4, 4], max_bytes=1024).shape == (20,)


def test_every_cut_and_every_flipped_bit_is_refused(no_decoder):
    no_decoder()
    stream = FROZEN.read_bytes()
    for position, byte in enumerate(stream):
        front, rest = stream[:position], stream[position + 1 :]
        for damaged in (front, *(front + bytes([byte ^ 1 << bit]) + rest for bit in range(8))):
            with pytest.raises(StreamError):
                compressors.decompress(damaged)


def test_dropped_repeated_or_reordered_slab_is_refused_even_behind_a_valid_checksum(no_decoder):
    no_decoder()
    header, slabs = split(stream := FROZEN.read_bytes())
    for count in range(5):
        for chosen in set(itertools.product(slabs, repeat=count)) - {tuple(slabs)}:
            with pytest.raises(StreamError, match="checksum"):
                compressors.decompress(bytes(header) + b"".join(chosen) + stream[-4:])
            with pytest.raises(StreamError, match="slab"):
                compressors.decompress(container.pack(header, b"".join(chosen)))


def test_damage_behind_a_valid_checksum_never_gives_wrong_values():
    header, payload = container.unpack(stream := FROZEN.read_bytes())
    expected, refused = compressors.decompress(stream).tobytes(), 0
    for position in range(0, payload.size, 2):
        damaged = payload.copy()
        damaged[position] ^= 1 << position // 2 % 8
        try:
            assert compressors.decompress(container.pack(header, damaged), device="cpu").tobytes() == expected
        except StreamError:
            refused += 1
    assert refused > payload.size // 3


def test_corrections_cannot_inflate_past_their_slab():
    header, slabs = split(FROZEN.read_bytes())
    bomb = b"".join(slab_parts(2, b"", zlib.compress(bytes(10**7)), np.zeros(1)))
    with pytest.raises(StreamError, match="do not fit their mask"):
        compressors.decompress(container.pack(header, b"".join([*slabs[:2], bomb])))


def test_nothing_may_follow_the_corrections():
    header, slabs = split(FROZEN.read_bytes())
    padded = b"".join(slab_parts(2, b"", slabs[2][28:] + b"\0", frozen_field().T[2]))
    with pytest.raises(StreamError, match="do not fit their mask"):
        compressors.decompress(container.pack(header, b"".join([*slabs[:2], padded])))


def test_record_cannot_point_past_the_stream():
    header, slabs = split(FROZEN.read_bytes())
    with pytest.raises(StreamError, match="slab 0"):
        compressors.decompress(
            container.pack(header, struct.pack("<QQ", 0, 2**64 - 1) + b"".join(slabs)[16:])
        )


@pytest.mark.parametrize("codec", ["cuszi", "cuszp"])
def test_a_pointwise_bound_holds_in_every_slab(gpress, codec):
    data = np.sinh(8 * (waves((40, 300)) - 3))
    data[7], data[9, ::5] = 0, np.nan
    np.save("x.npy", data)
    decoded, info = gpress.round_trip("x.npy", f"--pw-rel 1e-2 --codec {codec} --slab-size 16kB")
    np.testing.assert_allclose(decoded, data, rtol=1e-2, atol=0)
    assert (info["pw_rel_bound"], info["abs_bound"], info["slabs"]) == (1e-2, None, 4)
    assert info["ratio"] > 2
    assert "errors at most 0.01 of each value" in gpress.printed
    assert "broke" not in gpress.printed
    assert "--pw-rel must be below 1" in gpress("compress x.npy y --pw-rel 5", 2)
