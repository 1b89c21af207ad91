"""The real sample files, as they are."""

import subprocess
import sys

import numpy as np
import pytest
import xarray
from numpy.testing import assert_array_equal

import compressors
from harness.results.folder import read_records
from harness.run.planning import plan_work
from harness.sweep.loading import load_sweep

RAW = {"isabel_pressure.raw": (100, 100, 100), "vorticity.128_128_41": (41, 128, 128)}
NETCDF = {"cesm_ts.nc": {"TS"}, "pop_ocean.nc": {"t", "urot", "vrot"}}
NPY = ["nyx_baryon_density.npy", "nyx_temperature.npy", "nyx_velocity_x.npy", "hacc_vx.npy"]


def entry(name):
    layout = f"shape: {list(RAW[name])}, dtype: float32" if name in RAW else ""
    return f"{{path: $GPRESS_SAMPLES/{name}, {layout}}}"


@pytest.mark.parametrize("name", [*RAW, *NPY])
def test_values_equal_numpys(samples, load, caplog, name):
    expected = (
        np.fromfile(samples / name, "f4").reshape(RAW[name]) if name in RAW else np.load(samples / name)
    )
    assert_array_equal(load(entry(name)), expected, strict=True)
    assert not caplog.text


@pytest.mark.parametrize("name", NETCDF)
def test_values_equal_xarrays(samples, fields, name):
    found = fields(entry(name))
    assert set(found) == NETCDF[name]
    with xarray.open_dataset(samples / name, decode_times=False) as dataset:
        for variable, field in found.items():
            assert_array_equal(field.load("cpu"), dataset[variable].values, strict=True)


def test_the_shape_in_vorticitys_name_is_warned_of(samples, fields, caplog):
    fields("{path: $GPRESS_SAMPLES/vorticity.128_128_41, shape: 128x128x41, dtype: f32}")
    assert "far smoother as [41, 128, 128]" in caplog.text


@pytest.mark.full
def test_every_sample_runs_through_the_command(samples, tmp_path):
    sweep = tmp_path / "all.yaml"
    sweep.write_text(
        f"datasets: [{', '.join(map(entry, [*RAW, *NPY, *NETCDF]))}]\n"
        "codecs: cuszp\nbounds: {rel: 1e-3}\ntiming: {max_seconds: 0.001}\n"
    )
    command = [sys.executable, "-m", "harness", "run", sweep, "--out", tmp_path / "out"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "gpress: cesm_ts: left out " in done.stderr
    records = {record.field: record for record in read_records(tmp_path / "out")}
    assert [record.status for record in records.values()] == ["ok"] * 10
    assert records["t"].value_range == pytest.approx(31.13 + 2.33, abs=0.01)


def test_stand_ins_compress_within_a_factor_of_one_and_a_half_of_the_samples(samples):
    def ratios(work):
        values = work.field.load("cpu")
        streams = (
            compressors.compress(values, "cuszp", rel_bound=case.bound.value, **case.codec.options)
            for case in work.cases
        )
        return np.array([values.nbytes / len(stream) for stream in streams])

    work = plan_work(load_sweep("calibration"))
    assert [each.field.origin for each in work] == ["real", "generated"] * 4
    for real, generated in zip(work[::2], work[1::2], strict=True):
        assert generated.field.shape == real.field.shape
        factors = ratios(generated) / ratios(real)
        assert np.all((factors > 1 / 1.5) & (factors < 1.5)), f"{generated.field.name}: {factors}"
