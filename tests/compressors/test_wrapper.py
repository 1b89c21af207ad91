import numpy as np
import pytest

import compressors
from compressors import Job, Wrapper, registry
from compressors.arrays import move
from compressors.stream.container import Header, pack, unpack
from tests.helpers import assert_within_bound, waves


class Doubled(Wrapper):
    def inner_job(self, job):
        return Job(job.shape[::-1], job.dtype, job.abs_bound and 2 * job.abs_bound, job.device)

    def transform(self, data, out, job):
        out[...] = 2 * data.T

    def restore(self, transformed, out, job):
        out[...] = transformed.T / 2


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    entry = registry.EntryPoint("doubled", f"{__name__}:Doubled", registry.ENTRY_POINT_GROUP)
    monkeypatch.setitem(registry._entries(registry.ENTRY_POINT_GROUP), "doubled", [entry])


def wrapping(codec, **options):
    return compressors.create("doubled", codec=codec, options=options)


def test_stream_of_a_wrapper_decodes_by_itself(device):
    data = waves((40, 70))
    options = {"options": {"mode": "outlier"}}
    stream = compressors.compress(move(data, device), "doubled", abs_bound=0.01, device=device, **options)
    header, payload = unpack(bytes(stream))
    assert header.options == {"codec": "cuszp"} | options
    plain = compressors.compress(2 * data.T, abs_bound=0.02, device=device, mode="outlier")
    np.testing.assert_array_equal(payload, unpack(plain)[1])
    assert_within_bound(data, compressors.decompress(stream), 0.01)


def test_it_declares_what_its_inner_codec_does():
    pytest.importorskip("zstandard")
    zstd, cuszi = wrapping("zstd"), wrapping("cuszi")
    assert (zstd.kind, zstd.choose_device(), zstd.label) == ("lossless", "cpu", "Doubled + Zstd")
    assert "not int8" in cuszi.unsupported((9,), np.dtype("i1"))
    assert zstd.version != cuszi.version


def test_a_stream_cannot_name_a_program_through_a_wrapper():
    inner = {"codec": "command", "options": {"compress": ["true", "{stream}"], "kind": "lossless"}}
    with pytest.raises(compressors.StreamError, match="never takes from a stream"):
        compressors.decompress(pack(Header("doubled", inner, (1,), np.dtype("f4"), None), bytes(4)))
    with pytest.raises(compressors.CodecError, match="is a program"):
        wrapping("command", **inner["options"])


def test_counters_are_the_inner_codecs(device):
    data = waves((40, 70))
    data[3, 4] = np.nan
    with wrapping("cuszp").prepare(data.shape, data.dtype, 0.01, device) as plan:
        plan.compress(move(data, device), buffer := plan.new_buffer())
        assert plan.payload_size() < buffer.size
        assert plan.counters()["outlier_share"] == 1 / data.size
