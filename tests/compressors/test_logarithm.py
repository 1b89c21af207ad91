"""Pointwise-relative bounds for codecs that have only an absolute one."""

import math
import os
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import compressors
from compressors import HostCodec, Kind, Plan
from compressors.arrays import as_bytes, move
from compressors.bounds import Bound, value_range
from compressors.logarithm import Logarithm
from compressors.logarithm.layout import HEAD_BYTES, Budget
from compressors.stream.container import pack, unpack
from compressors.verify import compare
from tests.helpers import compress_with_guard, decompress_with_guard, in_full, waves


class Copy(compressors.Codec):
    """Its payload is the logarithms themselves."""

    kind, devices = Kind.ERROR_BOUNDED, ("cpu", "gpu")

    def make_plan(self, job):
        assert job.pw_rel_bound is None
        return CopyPlan(job, job.nbytes)


class CopyPlan(Plan):
    def encode(self, data, buffer):
        buffer[: data.nbytes] = as_bytes(data)

    def payload_size(self):
        return self.job.nbytes

    def decode(self, payload, out):
        as_bytes(out)[...] = payload


class Worst(HostCodec):
    """Moves every value as far as `excess` times its bound allows, up and down in turn."""

    kind, excess = Kind.ERROR_BOUNDED, 1

    def encode(self, data, job):
        reach = self.excess * job.abs_bound
        moved = (data + np.resize([reach, -reach], data.shape)).astype(data.dtype)
        too_far = np.abs(moved.astype("f8") - data) > reach
        return np.where(too_far, np.nextafter(moved, data), moved).tobytes()

    def decode(self, payload, job):
        return np.frombuffer(payload, job.dtype)


class Worst32(Worst):
    dtypes = ("float32",)


def awkward(dtype, size=5003):
    """Random bits, values of one scale, each end of the type, and runs and scatters of holes."""
    rng, limits = np.random.default_rng(1), np.finfo(dtype)
    values = np.frombuffer(rng.bytes(size * limits.bits // 8), dtype).copy()
    values[: size // 2] = rng.lognormal(0, 2, size // 2)
    ends = [0, limits.smallest_subnormal, limits.smallest_normal, limits.max, limits.max / 2, np.inf, np.nan]
    values[rng.integers(size, size=size // 12)] = np.resize([*ends, *np.negative(ends)], size // 12)
    values[size // 5 : size // 4], values[size // 4 : size // 3] = 0, np.nan
    return values


def round_trip(codec, data, bound, writer="cpu", reader="cpu"):
    plans = (codec.prepare(data.shape, data.dtype, device=on, pw_rel_bound=bound) for on in (writer, reader))
    payload = move(compress_with_guard(next(plans), data), "cpu")
    return payload, decompress_with_guard(next(plans), payload)


def assert_pointwise(original, decoded, bound):
    finite = np.isfinite(original)
    assert decoded[~finite].tobytes() == original[~finite].tobytes()
    np.testing.assert_array_equal(np.signbit(decoded), np.signbit(original))
    x, y = original[finite].astype(np.longdouble), decoded[finite].astype(np.longdouble)
    assert np.all(np.abs(x - y) <= bound * np.abs(x))


@pytest.mark.parametrize(("codec", "dtype"), [(Worst, "f4"), (Worst32, "f4"), (Worst, "f8")])
def test_the_bound_holds_whenever_the_inner_codec_holds_its_own(codec, dtype):
    data = awkward(dtype)
    for bound in [0.999, *(digit * 10.0**-power for power in range(1, 18) for digit in (1, 3)), 1e-300]:
        assert_pointwise(data, round_trip(codec(), data, bound)[1], bound)


@pytest.mark.parametrize(("dtype", "bound"), [("f4", 1e-2), ("f4", 1e-5), ("f8", 1e-10)])
def test_an_inner_codec_that_breaks_its_bound_shows(dtype, bound):
    codec, data = Worst(), waves((50, 40), dtype)
    codec.excess = 1.02
    found = compare(data, round_trip(codec, data, bound)[1], value_range(data))
    assert "over the pointwise bound" in found.violation(codec.kind, Bound("pw_rel", bound))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_both_directions_round_by_less_than_is_set_aside(dtype):
    data = np.random.default_rng(0).uniform(0.5, 1, 500).astype(dtype)
    unit = Decimal(float(np.finfo(dtype).epsneg))
    decoded = round_trip(Copy(), data, 1e-2)[1]
    pairs = zip(data.tolist(), decoded.tolist(), strict=True)
    assert max(abs(Decimal(y) / Decimal(x) - 1) for x, y in pairs) < 5 * unit
    assert Budget.of(1e-2, data.dtype, data.dtype).inner_bound < math.log2(1.01) - 16 * float(unit)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "bound"), [("f4", 1e-2), ("f4", 1e-6), ("f8", 1e-3), ("f4", 1e-9)])
@pytest.mark.parametrize("size", [1, 5003, 70_000])
def test_the_devices_store_the_same_marks_and_restore_the_same_bits(dtype, bound, size):
    check_devices_agree(awkward(dtype, size), bound)


@pytest.mark.gpu
def test_the_devices_agree_over_several_rounds_of_the_prefix_scan():
    check_devices_agree(awkward("f4", 2**25 + 77), 1e-2)


def check_devices_agree(data, bound):
    payloads = []
    for writer in ("cpu", "gpu"):
        payload, on_gpu = round_trip(Copy(), data, bound, writer, "gpu")
        on_cpu = decompress_with_guard(Copy().plan_for(data, Bound("pw_rel", bound), "cpu"), payload)
        assert on_gpu.tobytes() == on_cpu.tobytes()
        assert_pointwise(data, on_gpu, bound)
        payloads.append(payload)
    logs = Logarithm(Copy(), data.shape, data.dtype, bound, "cpu").inner_job
    np.testing.assert_array_equal(*(each[: -logs.nbytes] for each in payloads))
    np.testing.assert_allclose(*(each[-logs.nbytes :].view(logs.dtype) for each in payloads), 3e-7, 3e-7)


def test_a_plan_serves_one_array_after_another(device):
    arrays = awkward("f4", 3000), waves((3000,)), -waves((3000,))
    with Copy().prepare((3000,), "f4", device=device, pw_rel_bound=1e-3) as plan:
        payloads = [compress_with_guard(plan, each) for each in arrays]
        for data, payload in zip(arrays, payloads, strict=True):
            assert_pointwise(data, decompress_with_guard(plan, payload), 1e-3)


@pytest.mark.parametrize("codec", ["cuszi", *in_full("sz3", "zfp")])
def test_streams_regions_and_fill_values(codec):
    data = awkward("f4", 4800).reshape(60, 80)
    stream = compressors.compress(data, codec, pw_rel_bound=1e-2)
    header, decoded = unpack(stream)[0], compressors.decompress(stream)
    assert (header.bound, header.wrapper) == (("pw_rel", 1e-2), "log")
    assert_pointwise(data, decoded, 1e-2)
    assert compressors.decompress(stream, np.s_[3:50:2, 7]).tobytes() == decoded[3:50:2, 7].tobytes()
    data = waves((60, 80)) - 3
    data[5:9] = -999.5
    decoded = compressors.decompress(compressors.compress(data, codec, pw_rel_bound=1e-2, fill_value=-999.5))
    assert_pointwise(data, decoded, 1e-2)
    assert (decoded[5:9] == -999.5).all()
    assert compressors.decompress(compressors.compress(data[:0], codec, pw_rel_bound=0.1)).shape == (0, 80)


def test_the_stream_decides_on_the_wrapper_and_never_names_code(monkeypatch):
    data, name = waves((500,)), f"{__name__}:Worst"
    stream = compressors.compress(data, name, pw_rel_bound=1e-2)
    with pytest.raises(compressors.UnavailableError, match="name its file again"):
        compressors.decompress(stream)
    header, payload = unpack(stream)
    with pytest.raises(compressors.StreamError, match="pw_rel, which Worst does not take"):
        compressors.decompress(pack(replace(header, wrapper=None), payload), codec=name)
    for bound in (Bound("abs", 0.1), Bound("pw_rel", 1.0), Bound("pw_rel", -1.0)):
        with pytest.raises(compressors.StreamError, match="malformed"):
            compressors.decompress(pack(replace(header, bound=bound), payload), codec=name)
    monkeypatch.setattr(Worst, "bound_modes", ("abs", "pw_rel"))
    assert_pointwise(data, compressors.decompress(stream, codec=name), 1e-2)


def test_damaged_marks_are_refused_or_stay_inside_the_array(device):
    data, refused = awkward("f4", 2100), 0
    payload = round_trip(Copy(), data, 1e-2)[0]
    plan = Copy().prepare(data.shape, data.dtype, device=device, pw_rel_bound=1e-2)
    for place in [1, 15, 23, 31, 39, *range(payload.size - data.nbytes - 40, payload.size - data.nbytes, 4)]:
        damaged = payload.copy()
        damaged[place] ^= 0x7F
        try:
            decompress_with_guard(plan, damaged)
        except compressors.StreamError:
            refused += 1
        else:
            assert place >= HEAD_BYTES
    assert refused > 5


@pytest.mark.parametrize(("dtype", "bound"), [("f4", 1e-7), ("f8", 1e-15)])
@pytest.mark.parametrize("end", ["max", "smallest_normal"])
def test_the_ends_of_the_type_are_exact_at_a_bound_that_leaves_no_room(dtype, bound, end, device):
    data = np.full(4, getattr(np.finfo(dtype), end))
    stream = compressors.compress(data, "cuszi", pw_rel_bound=bound, device=device)
    assert compressors.decompress(stream, device=device).tobytes() == data.tobytes()


def test_signs_zeros_and_units_are_cheap():
    def bits(data):
        return 8 * len(compressors.compress(data, "cuszi", pw_rel_bound=1e-2, device="cpu")) / data.size

    rng = np.random.default_rng(0)
    data = np.exp(waves((128, 256)) + rng.normal(0, 0.03, (128, 256))).astype("f4")
    plain, area = bits(data), waves(data.shape) > 3.5
    assert bits(-data) < plain + 0.05
    assert bits(np.where(area, -data, data)) < plain + 0.5
    assert bits(data * rng.choice([-1, 1], data.shape).astype("f4")) < plain + 1.2
    assert bits(data * (rng.random(data.shape) > 0.01)) < plain + 0.3
    for hole in (0, np.nan):
        assert bits(np.where(np.arange(128)[:, None] < 96, np.float32(hole), data)) < plain / 2
    assert bits(data * np.float32(1e30)) < plain + 0.05 > bits(data * np.float32(1e-30))


def test_counters_add_up():
    data = waves((40, 70)) - 3
    with compressors.create("cuszi").prepare(data.shape, data.dtype, device="cpu", pw_rel_bound=0.1) as plan:
        plan.compress(data, buffer := plan.new_buffer())
        sections = {name: size for name, size in plan.counters().items() if name.endswith("_bytes")}
        assert sum(sections.values()) == plan.payload_size() < buffer.size
        assert sections["sign_and_zero_bytes"] > HEAD_BYTES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"pw_rel_bound": 1}, "must be below 1"),
        ({"pw_rel_bound": 0}, "positive"),
        ({"pw_rel_bound": 0.1, "abs_bound": 1}, "abs_bound or pw_rel_bound, not both"),
        ({"pw_rel_bound": 0.1, "codec": "zstd"}, "takes no bound"),
        ({"pw_rel_bound": 0.1, "codec": f"{__name__}:Worst"}, "only for float32 and float64, not int32"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(compressors.CodecError, match=message):
        compressors.compress(np.arange(9, dtype="i4"), **arguments)


@pytest.mark.skipif(not os.environ.get("GPRESS_SAMPLES"), reason="needs the samples")
def test_ratio_on_nyx_density():
    data = np.load(Path(os.environ["GPRESS_SAMPLES"]) / "nyx_baryon_density.npy")
    assert data.nbytes / len(compressors.compress(data, "cuszi", pw_rel_bound=1e-2)) >= 13
