import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from compressors.arrays import move
from harness.data import resolve_fields
from harness.data.generators import cache, volumes
from harness.data.generators.noise import Piece, Spectrum
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry

SMALL = ["{name: hurricane-like, shape: 20x120x130}", "{name: nyx-like, shape: 9x33x70}"]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GPRESS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "SLOW_SECONDS", np.inf)


@pytest.mark.parametrize(("generated", "real"), [("hurricane-like", "hurricane"), ("nyx-like", "nyx")])
def test_stand_ins_have_the_real_names_and_shapes(tmp_path, fields, generated, real):
    expected = [
        (each.name, each.shape, each.dtype, "generated")
        for each in resolve_fields(DatasetEntry(name=real), tmp_path)
    ]
    assert [
        (each.name, each.shape, each.dtype, each.origin) for each in fields(generated).values()
    ] == expected


@pytest.mark.parametrize("entry", SMALL)
def test_every_field_is_finite_and_its_own(fields, entry):
    values = [field.load("cpu") for field in fields(entry).values()]
    assert all(np.isfinite(each).all() and np.ptp(each) > 0 for each in values)
    assert len({each.tobytes() for each in values}) == len(values)


@pytest.mark.gpu
@pytest.mark.parametrize("entry", SMALL)
def test_the_gpu_agrees_with_the_cpu(fields, monkeypatch, entry):
    for field in fields(entry).values():
        on_gpu = field.source.read("gpu").get()
        with monkeypatch.context() as patch:
            patch.setattr(volumes, "generating_device", lambda: "cpu")
            on_cpu = field.load("cpu")
        assert_allclose(on_gpu, on_cpu, rtol=0, atol=1e-4 * np.ptp(on_cpu), err_msg=field.name)


@pytest.mark.parametrize("name", ["hurricane-like, fields: P", "nyx-like, fields: temperature"])
@pytest.mark.parametrize("shape", [(1,), (37,), (5, 3), (2, 1, 7)])
def test_any_shape(load, name, shape):
    values = load(f"{{name: {name}, shape: {list(shape)}, dtype: f64}}")
    assert (values.shape, values.dtype) == (shape, np.float64)
    assert np.isfinite(values).all()


@pytest.mark.parametrize("keys", ["name: nyx-like, fields: velocity_x, shape: 8x8", "name: random, size: 99"])
def test_the_seed_decides_values_and_fingerprint(fields, keys):
    first, again, other = (next(iter(fields(f"{{{keys}, seed: {seed}}}").values())) for seed in (1, 1, 2))
    assert_array_equal(first.load("cpu"), again.load("cpu"))
    assert not np.array_equal(first.load("cpu"), other.load("cpu"))
    assert first.source.fingerprint() == again.source.fingerprint() != other.source.fingerprint()


def test_a_small_field_is_a_piece_of_a_large_one_made_in_slabs(load, monkeypatch):
    strip = load("{name: nyx-like, fields: temperature, shape: 20x50}")
    eye = load("{name: hurricane-like, fields: P, shape: 7x10x10}")
    monkeypatch.setattr(volumes, "_SLAB_CELLS", {"cpu": 3000, "gpu": 3000})
    assert_allclose(
        load("{name: nyx-like, fields: temperature, shape: 5x40x60}")[0, :20, :50], strip, rtol=1e-6
    )
    assert_allclose(
        load("{name: hurricane-like, fields: P, shape: 7x30x30}")[:, 10:20, 10:20], eye, atol=0.01
    )


def test_the_storm_has_an_eye_a_circling_wind_and_sparse_clouds(fields):
    storm = fields("{name: hurricane-like, shape: 20x300x300}")
    pressure, northward, cloud = (storm[name].load("cpu") for name in ("P", "V", "CLOUD"))
    assert np.hypot(*(np.array(np.unravel_index(pressure[0].argmin(), (300, 300))) - 150)) < 25
    assert northward[0, 150, 180] > 40 > -40 > northward[0, 150, 120]
    assert 0.8 < np.mean(cloud == 0) < 0.99


def test_noise_has_the_slope_that_was_asked_for():
    """Differences over a lag grow as lag^slope."""
    values = Piece((range(4), range(512), range(512)), 0, "cpu").noise("test", Spectrum(0.5, 0, 9))
    near, far = (np.std(values[..., lag:] - values[..., :-lag]) for lag in (4, 32))
    assert np.log(far / near) / np.log(8) == pytest.approx(0.5, abs=0.12)


def test_values_change_only_with_the_version(load):
    """If this fails, raise VERSION too, or cached fields and resumed runs will mix old values with new."""
    pressure = load("{name: hurricane-like, fields: P, shape: 4x9x9}")
    density = load("{name: nyx-like, fields: baryon_density, shape: 4x9x9}")
    assert (volumes.VERSION, pressure.mean(), density.mean()) == pytest.approx(
        (1, -2231.03, 0.194421), rel=1e-4
    )


def test_byte_patterns(fields, load):
    assert_array_equal(load("{name: zeros, size: 1 kB}"), np.zeros(1000, "u1"), strict=True)
    assert list(fields("{name: random, size: [64KiB, 64 kB, 1.5MB, 7]}")) == ["64KiB", "64kB", "1500kB", "7B"]
    mixed = load("{name: mixed, size: 100001}")
    assert_array_equal(mixed[:70000], np.arange(70000) % 256)
    for noise in (mixed[70000:], load("{name: random, size: 30001}")):
        assert np.bincount(np.diff(noise)).max() < 170


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{name: zeros, shape: 8}", "shape does not apply to zeros"),
        ("{name: nyx-like, size: 8}", "size does not apply to nyx-like"),
        ("{name: nyx-like, fill_value: 0}", "fill_value does not apply"),
        ("{name: nyx-like, shape: 2x2x2x2}", "one to three lengths"),
        ("{name: nyx-like, fields: temprature}", "Did you mean 'temperature'"),
    ],
)
def test_mistakes_are_named(fields, entry, message):
    with pytest.raises(UsageError, match=message):
        fields(entry)


def test_only_slow_fields_are_cached_and_damage_is_survived(tmp_path, monkeypatch, device):
    def fill(value):
        return move(cache.cached("key", lambda: move(np.full(4, value), device)), "cpu")[0]

    assert [fill(1), fill(2)] == [1, 2]
    monkeypatch.setattr(cache, "SLOW_SECONDS", 0)
    assert [fill(3), fill(4)] == [3, 3]
    (kept,) = (tmp_path / "cache" / "fields").iterdir()
    kept.write_bytes(kept.read_bytes()[:-1])
    assert [fill(5), fill(6)] == [5, 5]


def test_the_cache_stays_under_its_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "SLOW_SECONDS", 0)
    monkeypatch.setattr(cache, "LIMIT_BYTES", 25_000)
    for key, count in zip("abcde", [1000, 1000, 1000, 1000, 9000], strict=True):
        cache.cached(key, lambda count=count: np.ones(count))
    assert [path.stat().st_size for path in (tmp_path / "cache" / "fields").iterdir()] == [8128] * 3
    assert cache.cached("d", lambda: np.zeros(1))[0] == 1
