"""The ctypes adapters, against stand-ins."""

import ctypes
import shutil

import numpy as np
import pytest

import compressors
from compressors import CodecError, StreamError, UnavailableError
from compressors.bounds import Bound
from compressors.stream.container import Header, pack
from tests.compressors.measuring import measure
from tests.helpers import assert_within_bound, compress_with_guard, decompress_with_guard, waves

pytestmark = pytest.mark.usefixtures("_on_the_host")

BOUND = 2**-7  # whose multiples the stand-ins reach exactly


def seen(library):
    return list((ctypes.c_long * 4).in_dll(ctypes.CDLL(str(library)), "seen"))


def with_zeros(shape, dtype="float32"):
    data = waves(shape, dtype)
    data.reshape(-1)[100:400] = 0
    return data


@pytest.mark.parametrize("shape", [(9, 10, 11), (33, 35, 37)], ids=["one warp", "several"])
@pytest.mark.parametrize("layout", ["1d", "2d", "3d"])
@pytest.mark.parametrize(("mode", "dtype"), [("fixed", "f4"), ("plain", "f8"), ("outlier", "f4")])
def test_cuszp_decodes_from_exactly_the_size_we_report(library, shape, layout, mode, dtype):
    data = with_zeros(shape, dtype)
    codec = compressors.create("upstream-cuszp", path=str(library), layout=layout, mode=mode)
    with codec.prepare(shape, dtype, BOUND) as plan:
        payload = compress_with_guard(plan, data)
        assert seen(library) == [*shape[::-1], ("fixed", "plain", "outlier").index(mode)]
        assert_within_bound(data, decompress_with_guard(plan, payload), BOUND)
    x, y, z = shape[::-1]
    blocks = {"1d": -(-data.size // 32), "2d": -(-x // 8) * -(-y // 8) * z}.get(layout)
    blocks = blocks or -(-x // 4) * -(-y // 4) * -(-z // 4)
    block_bytes = (128 if layout == "1d" else 256) + 3 * (mode == "outlier")
    assert payload.size == plan.min_payload_bytes + np.count_nonzero(payload[:blocks]) * block_bytes
    assert plan.min_payload_bytes % 4 == 0


@pytest.mark.parametrize("shape", [(999,), (40000,)], ids=["size of headers alone", "zeros unwritten"])
def test_cuszp_shows_its_faults_without_workarounds(library, tmp_path, shape):
    for workarounds, status in (("true", "ok"), ("false", "violated")):
        entry = f"{{name: upstream-cuszp, path: {library}, workarounds: {workarounds}}}"
        assert measure(tmp_path, with_zeros(shape), entry, f"{{abs: {BOUND}}}")[0]["status"] == status


@pytest.mark.parametrize("name", ["upstream-cuszp", "upstream-fsz"])
def test_bound_is_never_rounded_up(library, name):
    assert float(np.float32(0.1)) > 0.1
    data = np.full(40, 0.2, "f4")
    decoded = compressors.decompress(
        compressors.compress(data, name, abs_bound=0.1, path=str(library)), path=str(library)
    )
    assert decoded[0] == 2 * np.nextafter(np.float32(0.1), np.float32(0))
    with pytest.raises(CodecError, match="needs a bound of at least"):
        compressors.compress(data, name, abs_bound=1e-50, path=str(library))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fsz_round_trip(library, monkeypatch, dtype):
    monkeypatch.setenv("GPRESS_FSZ", str(library))
    data = waves((7, 9), dtype)
    assert_within_bound(
        data, compressors.decompress(compressors.compress(data, "upstream-fsz", abs_bound=BOUND)), BOUND
    )
    with pytest.raises(RuntimeError, match="failed: a code overflowed"):
        compressors.compress(data, "upstream-fsz", abs_bound=1e-20)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_cuzfp_round_trip(library, dtype):
    data = waves((5, 8, 12), dtype)
    codec = compressors.create("upstream-cuzfp", path=str(library), rate=24)
    with codec.prepare(data.shape, dtype) as plan:
        payload = compress_with_guard(plan, data)
        assert (payload.size, seen(library)[:3]) == (8 * 8 * 12 * 3 + 8, [12, 8, 5])
        assert_within_bound(data, decompress_with_guard(plan, payload), 2e-3)
        with pytest.raises(StreamError):
            plan.decompress(payload[:-8], plan.new_array())


@pytest.mark.parametrize("entry", ["name: upstream-fsz", "name: upstream-cuzfp, rate: 16"])
def test_a_case_is_ours_to_time_and_frees_all(library, tmp_path, entry):
    open_objects = ctypes.c_long.in_dll(ctypes.CDLL(str(library)), "open_objects")
    before = open_objects.value
    record, _ = measure(tmp_path, waves((4, 8, 8)), f"{{{entry}, path: {library}}}", f"{{abs: {BOUND}}}")
    assert record["status"] == "ok"
    assert "timed_by" not in record
    assert open_objects.value == before


@pytest.mark.parametrize(
    "typed", ["libs/build/libfsz.so", "./libs", "~/libs/", "$PLACE/libs", "${PLACE}/libs"]
)
def test_paths_are_resolved_but_kept_as_typed(library, tmp_path, monkeypatch, typed):
    (tmp_path / "libs/build").mkdir(parents=True)
    shutil.copy(library, tmp_path / "libs/build/libfsz.so")
    for variable in ("HOME", "PLACE"):
        monkeypatch.setenv(variable, str(tmp_path))
    record, setting = measure(
        tmp_path, waves((64,)), f"{{name: upstream-fsz, path: '{typed}'}}", f"{{abs: {BOUND}}}"
    )
    assert (record["status"], setting.options["path"]) == ("ok", typed)


def test_version_identifies_the_build(library, tmp_path):
    def version(contents):
        (tmp_path / "libfsz.so").write_bytes(contents)
        return compressors.create("upstream-fsz", path=str(tmp_path)).version

    original = compressors.create("upstream-fsz", path=str(library)).version
    assert version(library.read_bytes()) == original != version(library.read_bytes() + b"\0")


def test_unusable_builds_give_the_fix(library, tmp_path, monkeypatch):
    (tmp_path / "notes.txt").write_text("no library")
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "libzfp.so").touch()
    monkeypatch.setenv("STAND_IN_WITHOUT_CUDA", "1")
    for path, message in (
        (None, r"libzfp.so, in the option path or in \$GPRESS_CUZFP"),
        ("$NOT_SET/libzfp.so", "needs the environment variable NOT_SET"),
        (tmp_path / "absent", "there is no .*absent; correct the option path"),
        (tmp_path, "give the path of one"),
        (tmp_path / "notes.txt", "cannot be loaded"),
        (np._core._multiarray_umath.__file__, "is not zfp 1"),
        (library, "built without CUDA"),
    ):
        with pytest.raises(UnavailableError, match=message):
            compressors.create("upstream-cuzfp", path=path and str(path)).choose_device()


def test_a_stream_never_supplies_a_library(library):
    stream = compressors.compress(waves((9,)), "upstream-fsz", abs_bound=BOUND, path=str(library))
    assert library.name.encode() not in stream
    with pytest.raises(UnavailableError, match="GPRESS_FSZ"):
        compressors.decompress(stream)
    forged = pack(
        Header("upstream-fsz", {"path": str(library)}, (9,), np.dtype("f4"), Bound("abs", BOUND)), bytes(44)
    )
    with pytest.raises(StreamError, match="never takes from a stream"):
        compressors.decompress(forged)
