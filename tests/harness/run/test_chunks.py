"""Sweeps that cut their fields into chunks, and host-to-host times."""

import itertools

import numpy as np
import pytest

import compressors
from compressors import Kind
from compressors.arrays import dtype_named, move
from compressors.bounds import Bound
from compressors.errors import InputChangedError
from harness.errors import UsageError
from harness.measure.bench import Bench
from harness.measure.chunks import Chunks
from harness.results.folder import read_records
from harness.sweep.cases import Case
from harness.sweep.codec_entry import CodecSetting
from harness.sweep.loading import load_sweep
from harness.sweep.schema import Sweep
from tests.helpers import span, waves

SWEEP = Sweep(datasets="zeros", codecs="cuszp", timing={"min_samples": 1, "max_seconds": 0.01})


def as_a_store_cuts(field, shape):
    padded = np.pad(field, [(0, -length % side) for length, side in zip(field.shape, shape, strict=True)])
    corners = itertools.product(*map(range, [0] * len(shape), field.shape, shape))
    return [padded[tuple(map(slice, corner, np.add(corner, shape)))] for corner in corners]


@pytest.mark.parametrize("dtype", ["float32", "uint8", "complex64", "float8_e4m3fn"])
@pytest.mark.parametrize("shape", [(2, 3, 4), (5, 7, 9), (1, 8, 1)])
def test_cutting_and_joining(device, dtype, shape):
    field = np.arange(315).reshape(5, 7, 9).astype(dtype_named(dtype))
    chunks = Chunks(move(field, device), shape)
    expected = [each.tobytes() for each in as_a_store_cuts(field, shape)]
    assert [move(each, "cpu").tobytes() for each in chunks.arrays] == expected
    joined = move(chunks.joined(chunks.verifier.data), "cpu")
    assert (joined.dtype, joined.shape, joined.tobytes()) == (field.dtype, field.shape, field.tobytes())


@pytest.mark.parametrize("codec", ["cuszp", "cuszi"])
def test_size_and_error_are_those_of_each_chunks_own_stream(device, codec):
    field, shape = waves((10, 20, 30)), (4, 20, 16)
    case, bench = Case(CodecSetting(codec, {}, codec), Bound("rel", 1e-3), chunks=shape), Bench(field, device)
    measured, bound = bench.measure(case, SWEEP), 1e-3 * span(field)
    streams = [
        compressors.compress(each, codec, abs_bound=bound, device="cpu")
        for each in as_a_store_cuts(field, shape)
    ]
    assert (measured["status"], measured["compressed_bytes"]) == ("ok", sum(map(len, streams)))
    assert 0 < measured["max_error"] <= measured["abs_bound"] == bound
    first = compressors.decompress(streams[0], device="cpu")
    np.testing.assert_array_equal(move(bench.revisit(case, None), "cpu")[:4, :, :16], first)
    for each in (case, Case(case.codec, case.bound)):
        assert bench.host_times(each, None, SWEEP.timing, True).keys() == {"host_compress", "host_decompress"}


def test_a_target_is_matched_with_the_chunks_own_size():
    case = Case(CodecSetting("cuszp", {}, "cuszp"), Bound("ratio", 4), chunks=(16, 32))
    measured = Bench(field := waves((48, 64)), "cpu").measure(case, SWEEP)
    assert measured["match"].achieved == field.nbytes / measured["compressed_bytes"]


class Careless(compressors.HostCodec):
    kind, fault = Kind.LOSSLESS, ""

    def encode(self, data, job):
        payload = data.tobytes()
        if self.fault == "input":
            data[...] = 0
        return payload

    def decode(self, payload, job):
        values = np.frombuffer(payload, job.dtype)
        return values + (values == 11) if self.fault == "value" else values


def test_a_fault_in_one_chunk_is_found(monkeypatch):
    case = Case(CodecSetting(f"{__name__}:Careless", {}, "Careless"), None, chunks=(2, 2))
    bench = Bench(np.arange(12).reshape(3, 4), "cpu")
    assert bench.measure(case, SWEEP)["status"] == "ok"
    monkeypatch.setattr(Careless, "fault", "value")
    assert bench.measure(case, SWEEP)["status"] == "violated"
    with pytest.raises(RuntimeError, match="by way of the host"):
        bench.host_times(case, None, SWEEP.timing, True)
    monkeypatch.setattr(Careless, "fault", "input")
    with pytest.raises(InputChangedError):
        bench.measure(case, SWEEP)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[16, 64, 64]", ((16, 64, 64),)),
        ("16x64", ((16, 64),)),
        ("4096", ((4096,),)),
        ("[Whole, 8x8, [4, 2], 9]", (None, (8, 8), (4, 2), (9,))),
        ("[0x8]", "chunks.*than 0"),
        ("[]", "chunks"),
        ("[(8, 8), (4, 4)]", "chunks: .*write a shape as 16x64x64"),
        ("[null, 8, 8]", "chunks: give every axis a length"),
        ("[8x8]\nworkloads: ring", "add `whole`"),
    ],
)
def test_forms_of_the_key(tmp_path, text, expected):
    (path := tmp_path / "sweep.yaml").write_text(f"datasets: zeros\ncodecs: lz4\nchunks: {text}")
    if isinstance(expected, str):
        with pytest.raises(UsageError, match=expected):
            load_sweep(str(path))
    else:
        assert load_sweep(str(path)).sweep.chunks == expected


def test_adding_them_to_a_sweep_repeats_no_timing(project):
    project.write("cuszp")
    project.run()
    (before,) = read_records(project.out)
    more = "bounds: {abs: 0.01}\nchunks: [whole, 12x32, 8x8, 4x4x4, 500x32]\nhost_to_host: true"
    project.write("cuszp", more=f"{more}\nreport: {{figures: [], tables: [chunk-shape, host-to-host]}}")
    assert "chunks 8x8" in project.run("--dry-run")
    assert "1 of them from earlier runs" in project.run()
    whole, halves, small, wrong, huge = read_records(project.out)
    assert whole.model_copy(update={"host_compress": None, "host_decompress": None}) == before
    assert whole.compressed_bytes < halves.compressed_bytes < small.compressed_bytes
    assert (wrong.status, wrong.reason) == ("skipped", "chunks of 4x4x4 do not have the 2 axes of the field")
    assert "would pad the field" in huge.reason
    rows = project.rows()
    assert list(rows.chunks.fillna("")) == ["", "12x32", "8x8", "4x4x4", "500x32"]
    assert rows.host_compress_gb_s[2] == pytest.approx(
        small.original_bytes / small.host_compress.seconds / 1e9
    )
    assert all((project.out / f"tables/{name}.csv").exists() for name in ("chunk-shape", "host-to-host"))
