"""The `numcodecs` codec and its presets, against the real packages."""

import os
import pickle
import struct
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import netCDF4
import numpy as np
import pytest

import compressors
from compressors import BoundError, CodecError, Kind, StreamError, UnavailableError
from compressors.external.chain.stages import LISTED, Stage, check_option_names
from compressors.stream import container
from harness.check.checker import Checker
from harness.check.round_trips import Verdict
from harness.run.worker import Worker
from tests.helpers import assert_within_bound, waves

numcodecs = pytest.importorskip("numcodecs")
for package in ("imagecodecs", "pcodec", "zfpy"):
    pytest.importorskip(package)

ZLIB = {"id": "zlib", "level": 4}
EVERY_LISTED = {
    **{name: {} for name in ("blosc", "bz2", "gzip", "lz4", "lzma", "pcodec", "zlib", "zstd")},
    "astype": {"encode_dtype": "f2", "decode_dtype": "f4"},
    "bitround": {"keepbits": 10},
    "delta": {"dtype": "i4"},
    "fixedscaleoffset": {"offset": 0, "scale": 1000, "dtype": "f4", "astype": "i2"},
    "imagecodecs_sperr": {"level": 1e-3, "mode": "pwe"},
    "quantize": {"digits": 3, "dtype": "f4"},
    "shuffle": {"elementsize": 4},
    "zfpy": {"tolerance": 1e-3},
}
# It keeps its bound in float64, and then rounds to float32.
SPERR_FAULTS = {"ramp beyond float32's resolution", "incompressible data", "relative bounds 1e-1 to 1e-16"}


@pytest.fixture(autouse=True)
def _pickle_is_enabled(monkeypatch):
    """As it is in all but the latest numcodecs."""
    monkeypatch.setattr(numcodecs.pickles, "ALLOW_UNSAFE_PICKLE_DECODE", True, raising=False)


def stream_of(data, *chain):
    return compressors.compress(data, "numcodecs", chain=list(chain), kind="fixed-rate")


def forged(stream, payload=None, **changes):
    header, own = container.unpack(stream)
    return container.pack(replace(header, **changes), own if payload is None else payload)


def plan_after(data, name, bound=None, **options):
    with compressors.create(name, **options).prepare(data.shape, data.dtype, bound) as plan:
        plan.compress(data, plan.new_buffer())
    return plan


@pytest.mark.parametrize("name", LISTED)
def test_listed_codec_writes_what_numcodecs_reads(name):
    data, config = waves((40, 50)), {"id": name, **EVERY_LISTED[name]}
    decoded = compressors.decompress(stream := stream_of(data, config))
    own = numcodecs.get_codec(config).decode(container.unpack(stream)[1].tobytes())
    assert decoded.tobytes() == numcodecs.compat.ensure_bytes(own)
    assert_within_bound(data, decoded, 5e-3)
    assert_within_bound(data, compressors.decompress(stream_of(data, config, ZLIB)), 5e-3)


@pytest.mark.parametrize("name", LISTED)
def test_payload_of_another_size_is_refused_without_allocating(name):
    config, large = {"id": name, **EVERY_LISTED[name]}, np.zeros((512, 1024), "f4")
    if name == "lzma":
        config["preset"] = 0  # its dictionary would count
    small, bomb = stream_of(large[:4, :8], config), stream_of(large, config)
    with pytest.raises(StreamError, match="damaged"):
        compressors.decompress(forged(small, shape=(4, 9)))
    bomb = forged(bomb, shape=(4, 8))
    tracemalloc.start()
    try:
        with pytest.raises(StreamError, match="damaged"):
            compressors.decompress(bomb)
        assert tracemalloc.get_traced_memory()[1] < large.nbytes / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(20, 30), (6, 10, 10)])
@pytest.mark.parametrize("constant", [False, True])
def test_sizes_inside_a_sperr_payload_are_checked(shape, constant):
    stream = compressors.compress(waves(shape) * (not constant), "sperr", abs_bound=1e-3)
    payload = bytearray(container.unpack(stream)[1])
    struct.pack_into("<Q", payload, (10 if len(shape) == 2 else 18) + (1 if constant else 18), 2**45)
    with pytest.raises(StreamError, match="damaged"):
        compressors.decompress(forged(stream, payload))


def test_forged_sizes_between_stages_and_forged_dtypes_are_refused():
    stream = stream_of(waves((99,)), {"id": "astype", "encode_dtype": "f2", "decode_dtype": "f4"}, ZLIB)
    rest = bytes(container.unpack(stream)[1][10:])
    for code, size in [(b"f2", 2**50), (b"O8", 99), (b"f2", 0)]:
        with pytest.raises(StreamError, match="damaged"):
            compressors.decompress(forged(stream, struct.pack("<2sQ", code, size) + rest))
    for dtype in ("S2000000000", "O", "(9999,9999)f8"):
        chain = [{"id": "astype", "encode_dtype": "f2", "decode_dtype": dtype}, ZLIB]
        with pytest.raises(StreamError, match="damaged"):
            compressors.decompress(forged(stream, options={"chain": chain}))


class _Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    "options",
    [
        {"chain": [{"id": "pickle"}]},
        {"chain": [ZLIB, {"id": "pickle"}]},
        {"chain": [{"id": ["pickle"]}]},
        {"chain": ["pickle"]},
        {"chain": [{"id": "zlib", "level": {"id": "pickle"}}]},
        {"chain": [{"id": "lzma", "format": 3, "filters": [{"id": 33, "dict_size": 2**30}]}]},
        {"chain": [{"id": "fixedscaleoffset", "offset": [[1], [2]], "scale": 1, "dtype": "f4"}]},
        {"chain": [ZLIB], "bound_option": "id"},
        {"chain": [{"id": "imagecodecs_sperr"}], "bound_option": "numthreads"},
        {"chain": [{"id": "blosc"}], "threads": 2},
        {"chain": [ZLIB] * 9},
    ],
)
def test_stream_names_only_what_is_listed(options, tmp_path):
    payload = pickle.dumps(_Trap(tmp_path / "ran"))
    with pytest.raises(StreamError, match="the stream"):
        compressors.decompress(forged(stream_of(waves((9,)), ZLIB), payload, options=options))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["pickle", "imagecodecs_brotli"])
def test_unlisted_chain_runs_but_its_reader_gives_it_again(name):
    data, chain = waves((9, 11)), [{"id": "shuffle", "elementsize": 4}, {"id": name}]
    stream = compressors.compress(data, "numcodecs", chain=chain)
    assert container.unpack(stream)[0].options == {}
    with pytest.raises(CodecError, match=r"chain=\[\.\.\.\]"):
        compressors.decompress(stream)
    np.testing.assert_array_equal(compressors.decompress(stream, chain=chain), data)
    assert plan_after(data, "numcodecs", chain=chain).threads() is None


def test_bound_or_rate_goes_to_the_named_option():
    data, options = waves((64, 64)), {"chain": [{"id": "zfpy"}, ZLIB], "bound_option": "zfpy.tolerance"}
    loose, tight = (
        compressors.compress(data, "numcodecs", abs_bound=each, **options) for each in (0.1, 1e-5)
    )
    assert len(loose) < len(tight) / 2
    assert_within_bound(data, compressors.decompress(tight), 1e-5)
    options = {"chain": [{"id": "zfpy", "mode": 2}], "bound_option": "rate", "kind": "fixed-rate"}
    stream = compressors.compress(data, "numcodecs", rate=8, **options)
    assert 0 < len(stream) - data.size < 200
    assert_within_bound(data, compressors.decompress(stream), 0.5)
    with pytest.raises(BoundError, match="both rate and"):
        compressors.compress(data, "numcodecs", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chain": [{"level": 4}]}, "needs an id"),
        ({"chain": [{"id": "zlibb"}]}, "Did you mean 'zlib'"),
        ({"chain": [{"id": "zlib", "levle": 4}]}, "zlib refuses its options.*levle"),
        ({"chain": [{"id": "quantize", "digits": 1, "dtype": "i4"}]}, "quantize refuses its options"),
        ({"chain": [{"id": "shuffle", "elementsize": 7}]}, "shuffle cannot encode float32"),
        ({"chain": [ZLIB, {"id": "zfpy"}], "bound_option": "tolerance"}, r"zfpy\.tolerance"),
        ({"chain": [ZLIB], "bound_option": "level"}, "leave it out"),
        ({"chain": [ZLIB], "kind": "error-bounded"}, "name the option"),
        ({"chain": [ZLIB], "threads": 2}, "chain with blosc"),
    ],
)
def test_bad_chain_names_the_cause(options, message):
    with pytest.raises(CodecError, match=message):
        compressors.compress(waves((9,)), "numcodecs", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chain": ["shuffle", {"id": "zlib", "levle": 4}]}, "zlib refuses.*'levle'; it takes level$"),
        ({"chain": [{"id": "imagecodecs_brotli", "levle": 4}]}, "imagecodecs_brotli refuses.*'levle'"),
        ({"chain": [{"id": "base64", "level": 4}]}, "base64 refuses.*'level'; it takes none"),
        ({"chain": ["zfpy"], "bound_option": "tolerence"}, "zfpy refuses.*'tolerence'.* tolerance,"),
        ({"chain": ["delta"]}, "delta refuses.*missing.*'dtype'"),
    ],
)
def test_misspelt_or_missing_option_is_refused_when_the_codec_is_made(options, message):
    with pytest.raises(CodecError, match=message):
        compressors.create("numcodecs", **options)


def test_making_the_codec_makes_no_stage_and_needs_no_package(monkeypatch):
    check_option_names.cache_clear()
    monkeypatch.setattr(numcodecs.Pickle, "__init__", lambda self: pytest.fail("it was made"))
    compressors.create("numcodecs", chain="pickle")
    monkeypatch.setitem(sys.modules, "numcodecs.registry", None)
    assert "gpress[numcodecs]" in compressors.create("numcodecs", chain=[ZLIB]).unavailable("cpu")


def test_unlisted_codec_in_a_stream_is_not_even_looked_up(monkeypatch):
    stream = forged(stream_of(waves((9,)), ZLIB), options={"chain": [{"id": "imagecodecs_brotli"}]})
    check_option_names.cache_clear()
    monkeypatch.setattr(Stage, "unavailable", lambda *_: pytest.fail("it was looked up"))
    with pytest.raises(StreamError, match="never runs from a stream"):
        compressors.decompress(stream)


@pytest.mark.parametrize(
    ("name", "module"), [("blosc", "numcodecs.registry"), ("sperr", "imagecodecs"), ("pcodec", "pcodec")]
)
def test_missing_package_names_the_extra(monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UnavailableError, match=r"pip install 'gpress\[numcodecs\]'"):
        compressors.create(name).choose_device()
    assert compressors.create(name).version == "not installed"


@pytest.mark.parametrize(
    ("name", "library"), [("sperr", "SPERR"), ("blosc", "c-blosc"), ("bitround", "pcodec")]
)
def test_version_names_the_libraries(name, library):
    version = compressors.create(name).version
    assert version.startswith(f"numcodecs-{numcodecs.__version__},")
    assert f",{library}-" in version


@pytest.mark.parametrize("shape", [(1, 1), (1, 16, 16), (1, 1, 9), (3, 1, 9), (2, 3, 9, 10)])
def test_sperr_takes_the_shapes_that_its_library_aborts_on(shape):
    data = waves(shape, dtype="f8")
    assert_within_bound(
        data, compressors.decompress(compressors.compress(data, "sperr", abs_bound=0.01)), 0.01
    )


@pytest.mark.parametrize("value", [np.nan, -np.inf, 9.97e36, 1e308])
def test_sperr_refuses_what_would_crash_it(value):
    data = waves((9, 9, 9), dtype="f8")
    data[4, 4, 4] = value
    with pytest.raises(BoundError, match="SPERR"):
        compressors.compress(data, "sperr", abs_bound=1e-3)


@pytest.mark.parametrize("name", ["pcodec", "blosc"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "i8", "f8", "c8"])
def test_lossless_presets_take_every_width(name, dtype):
    data = np.arange(300).astype(dtype)
    np.testing.assert_array_equal(compressors.decompress(compressors.compress(data, name)), data)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("bound", [0.6, 2**-7, 1e-2, 1e-4])
def test_bitround_keeps_the_fewest_bits_that_meet_the_bound(dtype, bound):
    data = np.random.default_rng(0).uniform(-300, 300, 5000).astype(dtype)
    for mode, scale in [("pw_rel", abs(data)), ("abs", 1)]:

        def error(stream, scale=scale):
            return (abs(compressors.decompress(stream).astype("f8") - data) / scale).max()

        codec = compressors.create("bitround")
        with codec.prepare(data.shape, data.dtype, **{f"{mode}_bound": bound}) as plan:
            plan.compress(data, plan.new_buffer())
            keepbits = plan.counters()["keepbits"]
        assert (
            error(compressors.compress(data, "bitround", **{f"{mode}_bound": bound})) <= plan.effective_bound
        )
        assert plan.effective_bound <= bound
        assert not keepbits or error(compressors.compress(data, "bitround", keepbits=keepbits - 1)) > bound
    assert compressors.create("bitround", keepbits=0).kind is Kind.FIXED_RATE


@pytest.mark.parametrize("value", [1e-41, 3.4e38, np.nan])
def test_bitround_keeps_more_bits_for_extreme_values(value):
    data = np.array([0, 1.3, value], "f4")
    decoded = compressors.decompress(compressors.compress(data, "bitround", pw_rel_bound=0.5))
    np.testing.assert_allclose(decoded.astype("f8"), data.astype("f8"), rtol=0.5)


def test_blosc_runs_the_threads_that_it_reports(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    data, options = np.arange(2**20, dtype="f4"), {"compressor": "lz4", "level": 1}
    monkeypatch.setattr(numcodecs.blosc, "use_threads", None)
    before = numcodecs.blosc.set_nthreads(1)
    numcodecs.blosc.set_nthreads(7)  # which ends any pool
    idle = len(os.listdir("/proc/self/task"))
    for asked, ran in [(1, 1), (2, 2), (8, 3), ("all", 3)]:
        with compressors.create("blosc", threads=asked, **options).prepare(data.shape, data.dtype) as plan:
            plan.compress(data, plan.new_buffer())
            assert plan.threads() == (ran, ran)
            assert len(os.listdir("/proc/self/task")) - idle == (ran if ran > 1 else 0)
    assert (numcodecs.blosc.set_nthreads(before), numcodecs.blosc.use_threads) == (7, None)
    assert plan_after(data[:999], "blosc", threads=3).threads() == (1, 1)
    monkeypatch.setenv("BLOSC_NTHREADS", "5")
    assert "unset it" in compressors.create("blosc", threads=2).unavailable("cpu")
    assert compressors.create("blosc").unavailable("cpu") is None


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "options", "faults"),
    [
        ("pcodec", [], set()),
        ("blosc", [], set()),
        ("blosc", ["shuffle=bytedelta"], set()),
        ("numcodecs", ["chain=[{id: zlib}]"], set()),
        ("bitround", [], set()),
        ("sperr", [], SPERR_FAULTS),
    ],
)
def test_contract(name, options, faults):
    with Worker() as worker, Worker() as reader:
        checker = Checker(worker, 120, reader)
        outcomes = dict(checker.check(checker.find(name, options, None), leaks=False))
    assert {check for check, (verdict, _) in outcomes.items() if verdict is Verdict.FAILS} == faults


def sample(samples, name):
    if name == "cesm_ts":
        with netCDF4.Dataset(samples / "cesm_ts.nc") as file:
            return np.asarray(file["TS"][:])
    if name == "isabel_pressure":
        return np.fromfile(samples / "isabel_pressure.raw", "<f4").reshape(100, 100, 100)
    return np.load(samples / f"{name}.npy")


@pytest.mark.parametrize(
    ("field", "name", "options", "ratio"),
    [
        ("isabel_pressure", "sperr", {"rel_bound": 1e-2}, 171.072),
        ("cesm_ts", "sperr", {"rel_bound": 1e-3}, 10.472),
        ("nyx_baryon_density", "sperr", {"rel_bound": 1e-4}, 30.083),
        ("cesm_ts", "pcodec", {"level": 12}, 1.957),
        ("hacc_vx", "pcodec", {"level": 12}, 1.205),
        ("nyx_temperature", "blosc", {"level": 9, "shuffle": "bytedelta"}, 1.487),
    ],
)
def test_presets_reach_the_ratios_of_the_libraries_alone(samples, field, name, options, ratio):
    data = sample(samples, field)
    payload = container.unpack(compressors.compress(data, name, **options))[1]
    assert data.nbytes / payload.size == pytest.approx(ratio, rel=0.01)


def test_a_chain_may_be_ids_or_codec_objects():
    data = waves((24, 32))
    expected = compressors.compress(data, "numcodecs", chain=[{"id": "zlib"}])
    for chain in ("zlib", ["zlib"], {"id": "zlib"}):
        assert compressors.compress(data, "numcodecs", chain=chain) == expected
    objects = compressors.compress(data, "numcodecs", chain=(numcodecs.Shuffle(4), numcodecs.Zlib(4)))
    assert objects == compressors.compress(
        data, "numcodecs", chain=[{"id": "shuffle", "elementsize": 4}, ZLIB]
    )
