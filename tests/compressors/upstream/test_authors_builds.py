"""The real peers, where their environment variables name them.

authors_ratios.csv holds what their own code reached on the samples, at three relative bounds, on an H100.
A lossless codec has one ratio, in the first column.
"""

import csv
from pathlib import Path

import numpy as np
import pytest

import compressors
from compressors.bounds import Bound
from compressors.external.command import Command
from harness.check.inputs import HARD_VALUES, Sample, find_codec, smooth_field
from harness.check.round_trips import Invariant, try_sample
from tests.helpers import assert_within_bound, compress_with_guard, decompress_with_guard, span, waves

pytestmark = pytest.mark.gpu

RATIOS = list(csv.DictReader(Path(__file__).with_name("authors_ratios.csv").read_text().splitlines()))


def create(setting):
    name, *options = setting.split()
    codec = compressors.create(name, **dict(option.split("=") for option in options))
    if problem := codec.unavailable("gpu"):
        pytest.skip(problem)
    return codec


def load(samples, field):
    if field == "isabel_pressure":
        return np.fromfile(samples / "isabel_pressure.raw", "<f4").reshape(100, 100, 100)
    if field == "vorticity":
        return np.fromfile(samples / "vorticity.128_128_41", "<f4").reshape(41, 128, 128)
    if field == "cesm_ts":
        import h5py

        with h5py.File(samples / "cesm_ts.nc") as file:
            return file["TS"][...]
    return np.load(samples / f"{field}.npy")


def payload_bytes(codec, data, bound):
    if isinstance(codec, Command):
        asked = None if codec.kind is compressors.Kind.LOSSLESS else Bound("abs", bound)
        return codec.run_compress(data, codec.job_for(data.shape, data.dtype, asked, "gpu")).payload_bytes
    with codec.prepare(data.shape, data.dtype, bound) as plan:
        return compress_with_guard(plan, data).size


@pytest.mark.parametrize("row", RATIOS, ids=lambda row: f"{row['codec']} {row['field']}")
def test_ratios_equal_the_authors_own(samples, row):
    codec, data = create(row["codec"]), load(samples, row["field"])
    bounds = [rel for rel in ("1e-2", "1e-3", "1e-4") if row[rel]]
    # Their code took the nearest float32, and PFPL's ratio moves by up to 1% with the bound's last bit.
    ratios = [
        data.nbytes / payload_bytes(codec, data, float(np.float32(float(rel) * span(data)))) for rel in bounds
    ]
    # The figures were rounded to three decimals, and then to two.
    varying = 1e-3 * ("cuszhi" in row["codec"])  # its size differs a little from run to run
    assert ratios == pytest.approx([float(row[rel]) for rel in bounds], abs=0.0055, rel=varying)


@pytest.mark.parametrize("layout", ["1d", "2d", "3d"])
@pytest.mark.parametrize("mode", ["fixed", "plain", "outlier"])
@pytest.mark.parametrize("shape", [(9, 20, 28), (41, 60, 68)], ids=["one warp", "several"])
def test_cuszp_size_is_where_its_writing_ends(cupy, layout, mode, shape):
    data = waves(shape) * np.linspace(0, 1, shape[0], dtype="f4")[:, None, None]
    with create(f"upstream-cuszp layout={layout} mode={mode}").prepare(shape, "f4", 2**-10) as plan:
        buffers = [cupy.full(plan.max_payload_bytes, fill, np.uint8) for fill in (0, 255)]
        for buffer in buffers:
            plan.compress(cupy.asarray(data), buffer)
        size = plan.payload_size()
        assert size == 1 + np.flatnonzero((buffers[0] == buffers[1]).get())[-1]
        assert_within_bound(data, decompress_with_guard(plan, buffers[0][:size].copy()), 1.001 * 2**-10)


@pytest.mark.parametrize(
    ("shape", "rate"), [((999,), 8), ((33, 35), 5), ((9, 10, 11), 4), ((9, 10, 11), 4.3)]
)
def test_cuzfp_decodes_what_zfp_does_on_the_cpu(shape, rate):
    pytest.importorskip("zfpy")
    data = waves(shape)
    with create(f"upstream-cuzfp rate={rate}").prepare(shape, "f4") as plan:
        decoded = decompress_with_guard(plan, compress_with_guard(plan, data))
    np.testing.assert_array_equal(
        decoded, compressors.decompress(compressors.compress(data, "zfp", rate=rate))
    )


def check(setting, sample):
    create(setting)
    name, *options = setting.split()
    return try_sample(find_codec(name, options, "gpu"), sample)


@pytest.mark.parametrize("name", ["upstream-cuszp", "upstream-fsz"])
def test_check_finds_the_faults_of_their_quantisers(name):
    ramp = Sample(np.linspace(0, 2.5e5, 131072, dtype="f4"), 5e-3)
    assert check(name, ramp).share_of_bound == pytest.approx(3.125)
    for values, share in (("codes that overflow", 3e13), ("fill values", 1e39), ("NaN", np.inf)):
        assert check(name, Sample(*HARD_VALUES[values])).share_of_bound == pytest.approx(share, rel=0.01)


def test_check_finds_the_faults_of_cuszp_itself():
    zeros, small = Sample(*HARD_VALUES["runs of zeros"]), smooth_field((32768,), "float32")
    assert Invariant.OUTPUT in check("upstream-cuszp workarounds=false", zeros).broken
    assert check("upstream-cuszp workarounds=false", small).share_of_bound > 100
    assert not check("upstream-cuszp", zeros).broken
    assert check("upstream-cuszp", small).share_of_bound < 1.01
    assert check("upstream-cuszp layout=2d", smooth_field((999, 999), "float32")).share_of_bound > 100
    assert check("upstream-cuszp layout=2d", smooth_field((999, 1000), "float32")).share_of_bound < 1.01
