import json

import numpy as np
import pytest

import compressors
from harness.results.folder import read_records
from tests.helpers import span, waves

COLUMNS = """dataset field origin codec options device bound_mode bound abs_bound status reason original_bytes
compressed_bytes ratio bit_rate compress_gb_s decompress_gb_s max_error psnr nrmse"""


def test_rows_agree_with_the_library(project, device):
    if device == "gpu":
        project.use_gpu()
    project.write(
        "{name: cuszp, mode: [plain, tiled]}, nvcomp-lz4",
        more="bounds: {rel: [1e-2, 1e-3]}\nmetrics: SSIM\nreport: {figures: []}",
    )
    output = project.run()
    rows, data = project.rows(), waves((24, 32))
    assert list(rows.columns[:20]) == COLUMNS.split()
    assert list(rows.status) == ["ok"] * 4 + ["ok" if device == "gpu" else "skipped"]
    assert (rows.device[:4] == device).all()
    for row in rows[:4].itertuples():
        stream = compressors.compress(data, rel_bound=row.bound, **json.loads(row.options))
        errors = data.astype(float) - compressors.decompress(stream)
        assert (row.compressed_bytes, row.original_bytes) == (len(stream), data.nbytes)
        assert row.abs_bound == pytest.approx(row.bound * span(data))
        assert row.max_error == pytest.approx(np.abs(errors).max())
        assert row.psnr == pytest.approx(20 * np.log10(span(data) / np.sqrt(np.mean(errors**2))))
        assert row.bit_rate == pytest.approx(32 / row.ratio)
        assert row.compress_gb_s == pytest.approx(data.nbytes / row.compress_seconds / 1e9)
        assert 0.9 < row.ssim < 1
    for title in ("Throughput", "Compression ratio", "PSNR", "cuSZp-like tiled"):
        assert title in output
        assert title in (project.out / "tables.md").read_text()
    assert (device == "gpu") != ("run on a machine with" in output or "CUDA_VISIBLE_DEVICES" in output)


def test_run_records_its_sweep_and_machine(project, device):
    if device == "gpu":
        project.use_gpu()
    project.write("cuszp", datasets="{path: field.npy, citation: 'Our run, 2026'}")
    project.run()
    (record,) = read_records(project.out)
    info = json.loads((project.out / "runs" / f"{record.run_id}.json").read_text())
    (machine,) = info["machines"]
    assert info["sweep"]["datasets"][0]["path"] == record.path == "field.npy"
    assert info["sweep"]["time_limit"] == 600
    assert machine["versions"]["numpy"] == np.__version__
    assert "Our run, 2026" in (project.out / "tables.md").read_text()
    if device == "gpu":
        assert machine["gpu"]["name"] == record.device_name
        assert machine["gpu"]["copy_gb_s"] > machine["gpu"]["upload_gb_s"] > 0
        assert machine["gpu"]["driver"]
        assert record.gpu_state.sm_clock_mhz > 0
    else:
        assert (machine["gpu"], machine["cpu"]) == (None, record.device_name)


def test_small_excess_is_marked_but_fails_only_a_strict_run(project):
    project.write("{name: sloppy, excess: [0.5, 1.005]}")
    assert "!" in project.run()
    assert list(project.rows().status) == ["ok", "violated"]
    assert project.rows().excess[1] == pytest.approx(1.005, rel=1e-3)
    project.run("--strict", status=1)


def test_broken_promises_fail_the_run(project):
    np.save(project.folder / "gaps.npy", np.float32([1, np.nan, 2]))
    project.write("{name: sloppy, excess: [0.5, 1.02]}, {name: moody, fault: corrupt}", "{path: '*.npy'}")
    project.run(status=1)
    reasons = list(project.rows().reason)
    assert reasons[0] == ""
    for reason, words in zip(
        reasons[1:], ["2% over the bound", "bits differ", "NaN", "NaN", "bits differ"], strict=True
    ):
        assert words in reason


def test_unsupported_data_is_skipped_with_the_reason(project):
    np.save(project.folder / "field.npy", np.arange(99, dtype="i2"))
    project.write("cuszp, moody")
    project.run()
    assert list(project.rows().reason) == ["it takes float32, float64, not int16", ""]


def test_mistake_stops_the_run_before_any_work(project):
    project.write("moody, {name: cuszp, mod: plain}")
    output = project.run(status=2)
    assert output == "gpress: sweep.yaml: codecs[1] (cuszp): unknown option 'mod'. Did you mean 'mode'?\n"
    assert not project.out.exists()


def test_codecs_are_matched_to_a_psnr_or_a_ratio(project):
    np.save(
        project.folder / "field.npy", waves((48, 64)) + np.random.default_rng(0).normal(0, 0.01, (48, 64))
    )
    project.write(
        "cuszp, levels, {name: levels, rate: 3}, moody", more="bounds: {psnr: 60, ratio: [10, 1e6]}"
    )
    assert "≠" in project.run()
    rows = project.rows()
    assert list(rows.bound_mode.fillna("")) == ["psnr", "ratio", "ratio"] * 2 + ["", ""]
    assert list(rows.match_met[:6]) == [True, True, False] * 2
    for first in (0, 3):
        assert rows.psnr[first] == rows.match_achieved[first] == pytest.approx(60, abs=0.1)
        assert rows.ratio[first + 1] == pytest.approx(10, rel=0.01)
        assert rows.ratio[first + 2] == pytest.approx(rows.match_achieved[first + 2])
    assert rows.match_setting[4] == pytest.approx(6.4, rel=0.05)
    assert list(rows.options[5:7]) == ["{}", '{"rate": 3.0}']


@pytest.mark.gpu
@pytest.mark.usefixtures("_gpu_to_itself")
def test_costs_beyond_the_kernel(project):
    project.use_gpu()
    project.write("wild, cuszp", "{path: field.npy, mirror: [4096, 4096]}")
    project.run()
    wild, cuszp = project.rows().itertuples()
    assert wild.scratch_bytes == 2**23 + 2**25
    assert wild.peak_device_bytes == wild.scratch_bytes + 2 * 2**26
    assert 0 < cuszp.scratch_bytes < 2**15
    assert 0 < cuszp.upload_compressed_seconds < cuszp.upload_raw_seconds
    assert 0 < cuszp.download_compressed_seconds < cuszp.download_raw_seconds
