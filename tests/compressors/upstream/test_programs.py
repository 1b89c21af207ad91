"""The presets of `command`, against stand-ins."""

import numpy as np
import pytest

import compressors
from compressors import CodecError, UnavailableError
from compressors.external.command.program import ProgramError
from compressors.plan import Job
from tests.compressors.measuring import measure
from tests.helpers import waves

pytestmark = pytest.mark.usefixtures("_on_the_host")

FIELD = waves((5, 6, 7))


def entry(name, programs, more="runs: 1"):
    return f"{{name: upstream-{name}, path: '{programs}', {more}}}"


def calls(programs):
    return (programs / "log").read_text().splitlines()


@pytest.mark.parametrize("predictor", ["spline", "lorenzo"])
def test_cuszi(programs, tmp_path, predictor):
    record, _ = measure(tmp_path, FIELD, entry("cuszi", programs, f"predictor: {predictor}, runs: 2"))
    assert (record["status"], record["timed_by"], record["verified"]) == ("ok", "self-reported", True)
    assert 0.0045 < record["max_error"] < 0.00501  # the stand-in's step is the bound
    assert (record["compress"].seconds, record["decompress"].seconds) == pytest.approx((0.0025, 0.004))
    assert record["compress"].samples == 2
    assert f"-l 7x6x5 -p {predictor} -z" in calls(programs)[0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_pfpl_leaves_out_its_cold_time(programs, tmp_path, dtype):
    record, _ = measure(tmp_path, FIELD.astype(dtype), entry("pfpl", programs))
    assert (record["status"], record["verified"]) == ("ok", True)
    assert (record["compress"].seconds, record["decompress"].seconds) == (0.002, 0.005)
    assert (record["compress"].samples, len(calls(programs))) == (3, 2)


@pytest.mark.parametrize("shape", [(5, 6, 7), (2, 1024)], ids=["padded", "whole chunks"])
def test_fzgpu_gets_the_same_bound_and_stays_unverified(programs, tmp_path, shape):
    sizes = [
        measure(tmp_path, waves(shape) + 100, entry("fzgpu", programs), f"{{abs: {bound}}}")[0]
        for bound in (0.01, 0.03)
    ]
    assert sizes[1]["compressed_bytes"] - sizes[0]["compressed_bytes"] == 20000
    assert (sizes[0]["status"], sizes[0]["verified"], "max_error" in sizes[0]) == ("ok", False, False)
    assert (sizes[0]["compress"].seconds, sizes[0]["decompress"].seconds) == (2e-5, 3e-5)
    assert calls(programs)[0].split()[-4:-1] == [str(length) for length in (*shape[::-1], 1)[:3]]


def test_fzgpu_is_believed_when_it_admits_a_fault(programs, tmp_path):
    record, _ = measure(tmp_path, FIELD, entry("fzgpu", programs), "{abs: 1e-9}")
    assert record["status"] == "violated"
    assert record["reason"] == "its own check printed: pre-quantization verification fail"


def test_fzgpu_cannot_match_a_psnr(programs, tmp_path):
    assert measure(tmp_path, FIELD, entry("fzgpu", programs), "{psnr: 60}")[0]["status"] == "skipped"


@pytest.mark.parametrize("name", ["cuszi", "fzgpu", "pfpl", "cuszhi", "sleek", "fpcompress"])
def test_path_comes_from_the_environment_or_is_asked_for(programs, monkeypatch, name):
    codec = compressors.create(f"upstream-{name}")
    with pytest.raises(UnavailableError, match=rf"in the option path or in \$GPRESS_{name.upper()}"):
        codec.choose_device()
    monkeypatch.setenv(f"GPRESS_{name.upper()}", str(programs))
    assert codec.choose_device() == "cpu"


def test_version_covers_every_program_that_was_built(programs):
    codec = compressors.create("upstream-pfpl", path=str(programs))
    versions = [codec.version]
    (programs / "bin/f32/gpu/f32_abs_decompress_cuda").write_text("another build")
    versions.append(codec.version)
    (programs / "bin/f64/gpu/f64_abs_compress_cuda").unlink()
    versions.append(codec.version)
    (programs / "bin/f32/gpu/f32_rel_compress_cuda").write_text("another build")
    assert len({*versions, codec.version}) == 4


def test_pfpl_uses_its_own_pointwise_mode(programs, tmp_path):
    record, _ = measure(tmp_path, FIELD, entry("pfpl", programs), "{pw_rel: 1e-2}")
    assert (record["status"], record["max_pw_rel_error"]) == ("ok", 0)
    (compressor, *_, bound), (decompressor, *_) = map(str.split, calls(programs))
    assert (compressor, decompressor) == ("f32_rel_compress_cuda", "f32_rel_decompress_cuda")
    assert 1.01 - 2**-23 < float(np.float32(1) + np.float32(bound)) <= 1.01
    assert measure(tmp_path, FIELD, entry("pfpl", programs), "{pw_rel: 1e-8}")[0]["status"] == "skipped"


def test_command_with_a_pointwise_bound(programs, tmp_path):
    compress, decompress = (f"builds/bin/f32/gpu/f32_rel_{way}compress_cuda" for way in ("", "de"))
    (tmp_path / "builds").symlink_to(programs)
    codec = (
        f"{{name: command, compress: [{compress}, '{{input}}', '{{stream}}', '{{pw_rel_bound}}'], "
        f"decompress: [{decompress}, '{{stream}}', '{{output}}']}}"
    )
    assert measure(tmp_path, FIELD, codec, "{pw_rel: 1e-2}")[0]["status"] == "ok"
    assert calls(programs)[0].endswith(" 0.01")
    assert measure(tmp_path, FIELD, codec, "{abs: 1e-2}")[0]["status"] == "skipped"
    with pytest.raises(CodecError, match="an entry of its own"):
        compressors.create("command", compress=["x", "{stream}", "{abs_bound}", "{pw_rel_bound}"])


def test_cuszhi(programs, tmp_path):
    record, _ = measure(tmp_path, FIELD, entry("cuszhi", programs, "mode: speed, runs: 1"))
    assert (record["status"], record["verified"], record["compress"].seconds) == ("ok", True, 0.0025)
    assert calls(programs)[0].endswith("-s tp -a 0")


@pytest.mark.parametrize(
    ("shape", "axes", "tuning"),
    [
        ((17, 20, 30), "30 20 17", "rd-first"),
        ((10, 192, 288), "288 192 10", "0"),
        ((64, 1, 512), "512 64 1", "rd-first"),
        ((63, 512), "512 63 1", "0"),
    ],
)
def test_cuszhi_tunes_only_where_that_ends(programs, shape, axes, tuning):
    codec = compressors.create("upstream-cuszhi", path=str(programs), tuning="rd-first")
    values = codec.values_for(Job(shape, np.dtype("f4"), 1.0, "cpu"))
    assert (values["shape_reversed"], values["tuning"]) == (axes.split(), tuning)


@pytest.mark.parametrize(("dtype", "bound", "used"), [("f4", 2**-7, 2**-7), ("f8", 2**-7 - 1e-12, 2**-8)])
def test_sleek_works_to_the_power_of_two_that_is_recorded(programs, tmp_path, dtype, bound, used):
    record, _ = measure(tmp_path, FIELD.astype(dtype), entry("sleek", programs), f"{{abs: {bound!r}}}")
    assert (record["status"], record["verified"], record["effective_bound"]) == ("ok", True, used)
    assert 0.9 * used < record["max_error"] <= used
    assert (record["compress"].seconds, record["decompress"].seconds) == (0.000727, 0.000456)


def test_sleek_refuses_what_it_cannot_do(programs, tmp_path):
    record, _ = measure(tmp_path, np.append(FIELD, np.float32("nan")), entry("sleek", programs))
    assert (record["status"], "NaN" in record["reason"]) == ("skipped", True)
    with pytest.raises(CodecError, match="can only be benchmarked"):
        compressors.compress(FIELD, "upstream-sleek", abs_bound=1, path=str(programs))


@pytest.mark.parametrize(("name", "mode"), [("sleek", "lossless"), ("fpcompress", "ratio")])
@pytest.mark.parametrize(("dtype", "precision"), [("f4", "single"), ("f8", "double")])
def test_lossless_peers(programs, name, mode, dtype, precision):
    codec, data = compressors.create(f"upstream-{name}", path=str(programs), mode=mode), FIELD.astype(dtype)
    job = codec.job_for(data.shape, data.dtype, None, None)
    report = codec.run_program(job, data, timed=False)
    assert report.seconds == {"compress": [0.000727], "decompress": [0.000456]}
    np.testing.assert_array_equal(report.decoded, data)
    assert precision in codec.values_for(job)["decoder"].removeprefix(str(programs))


def test_fpcompress_overrun_is_named(programs):
    with pytest.raises(ProgramError, match=r"overruns its shared array.*illegal memory access"):
        compressors.compress(FIELD, "upstream-fpcompress", path=str(programs), mode="speed")
