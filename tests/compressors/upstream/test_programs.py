"""The presets of `command`, against stand-ins."""

import pytest

import compressors
from compressors import UnavailableError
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


@pytest.mark.parametrize("name", ["cuszi", "fzgpu", "pfpl"])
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
    assert len({*versions, codec.version}) == 3
