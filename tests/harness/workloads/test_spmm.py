import itertools

import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import scipy.sparse

import compressors
from compressors.arrays import move
from harness.measure.bench import Bench
from harness.results.record import Record
from harness.run import in_worker
from harness.sweep.codec_entry import CodecSetting
from harness.sweep.schema import Sweep, TimingSettings
from harness.workloads.spmm import Spmm
from harness.workloads.spmm.product import Product, matrix_on, take_vectors
from harness.workloads.spmm.workload import stencil_matrix
from tests.helpers import waves

BOUND = 1e-3


@pytest.fixture
def measure(tmp_path, monkeypatch):
    def measure(data, codec=None, device="cpu", bound=BOUND, **options):
        monkeypatch.setattr(in_worker, "_benches", {device: Bench(data, device)})
        kind = codec and compressors.create(codec).kind
        abs_bound = bound if kind is compressors.Kind.ERROR_BOUNDED else None
        round_trip = Record.model_construct(kind=kind, abs_bound=abs_bound, shape=data.shape)
        workload, setting = (
            Spmm(Spmm.Options.parse(options), tmp_path),
            codec and CodecSetting(codec, {}, codec),
        )
        sweep = Sweep.model_construct(timing=TimingSettings(min_samples=1, precision=9))
        return in_worker.measure_workload(workload, setting, round_trip, device, sweep).fields

    return measure


@pytest.mark.parametrize("grid", [(9,), (4, 6), (3, 4, 5), (1, 4, 5)])
@pytest.mark.parametrize("box", [False, True])
def test_stencil_is_a_convolution(grid, box):
    kernel = -scipy.ndimage.generate_binary_structure(len(grid), len(grid) if box else 1).astype(float)
    points = int(np.count_nonzero(kernel))
    kernel[(1,) * len(grid)] = points - 1
    vector, matrix = np.random.default_rng(0).random(grid), stencil_matrix("float64", grid, points)
    expected = scipy.ndimage.convolve(vector, kernel, mode="constant")
    np.testing.assert_allclose(matrix @ vector.ravel(), expected.ravel(), atol=1e-12)
    assert matrix.data.all()  # stored zeros would count as work
    assert stencil_matrix("float32", grid, points).dtype == "float32"  # cuSPARSE mixes no types


@pytest.mark.parametrize(("interleaved", "dtype"), list(itertools.product([False, True], ["f4", "f8"])))
def test_product_equals_the_dense_one(device, interleaved, dtype):
    random = np.random.default_rng(0)
    dense = (random.integers(-9, 9, (30, 50)) * (random.random((30, 50)) < 0.2)).astype(dtype)
    x = random.integers(-9, 9, (50, 3)).astype(dtype)
    matrix = matrix_on(device, scipy.sparse.csr_array(dense))
    product = Product(matrix, move(x if interleaved else x.T, device), interleaved)
    product()
    product()
    y = move(product.y, "cpu")
    np.testing.assert_array_equal(y if interleaved else y.T, dense @ x)


def test_vectors_are_spread_over_the_field_and_never_overlap():
    field = np.arange(6 * 9).reshape(6, 9)
    assert [each[0, 0] for each in take_vectors(field, (3, 4), 4)] == [0, 4, 27, 31]
    assert [each[0, 0] for each in take_vectors(field, (1, 9), 2)] == [9, 36]
    assert [each.tolist() for each in take_vectors(field, (2,), 1)] == [[26, 27]]


@pytest.mark.parametrize("layout", ["separate", "interleaved"])
def test_error_is_that_of_an_independent_product(measure, tmp_path, device, layout):
    data = waves((5, 700))
    matrix = scipy.sparse.random_array((300, 700), density=0.02, dtype="f4", random_state=0) * np.float32(-3)
    scipy.io.mmwrite(tmp_path / "a.mtx", matrix.astype(float))
    case = measure(data, "cuszp", device, matrix="a.mtx", vectors=5, panel=2, layout=layout)

    # The quantiser treats each value alike, whatever the panel.
    decoded = compressors.decompress(compressors.compress(data, abs_bound=BOUND, device="cpu"))
    dense = matrix.toarray().astype(float)
    assert case["status"] == "ok"
    assert case["guarantee"] == pytest.approx(np.abs(dense).sum(1).max() * BOUND)
    expected = np.abs(dense @ (decoded.astype(float) - data).T).max()
    assert case["result_error"] == pytest.approx(expected, abs=case["rounding"])
    assert 10 * case["rounding"] < case["result_error"] < case["guarantee"]
    assert case["original_bytes"] == data.nbytes
    assert case["compressed_bytes"] == case["figures"]["held_bytes"]
    scratch = case["memory_bytes"] - case["compressed_bytes"] - 2 * 700 * 4
    assert scratch == 0 if device == "cpu" else scratch > 0
    assert case["figures"]["gflop_s"] == pytest.approx(2 * matrix.nnz * 5 / case["time"].seconds / 1e9)


def test_explicit_zeros_of_a_file_are_multiplied_and_counted(measure, tmp_path, device):
    lines = ["%%MatrixMarket matrix coordinate real symmetric", "2 2 3", "1 1 5", "2 1 0", "2 2 1"]
    (tmp_path / "a.mtx").write_text("\n".join(lines))
    case = measure(waves((16, 2)), None, device, matrix="a.mtx")
    assert (case["status"], case["figures"]["matrix_entries"]) == ("ok", 4)


@pytest.mark.parametrize("codec", [None, "zstd", "cuszp"])
def test_rounding_beyond_the_guarantee_is_not_blamed_on_the_codec(measure, codec):
    case = measure(waves((32, 6, 7)) * np.float32(1e4), codec, bound=1e-9, stencil=27)
    assert case["status"] == "ok"
    assert case["guarantee"] < case["result_error"] < case["rounding"]


@pytest.mark.parametrize(
    "codec",
    [
        *("sz3", "zfp", "lz4"),
        *(pytest.param(name, marks=pytest.mark.gpu) for name in ("nvcomp-lz4", "nvcomp-bitcomp-lossy")),
    ],
)
def test_other_codecs_work(measure, codec):
    device = compressors.create(codec).devices[0]
    case = measure(waves((64, 20, 30), "float64"), codec, device, vectors=6)
    assert (case["status"], case["original_bytes"]) == ("ok", 6 * 2 * 20 * 30 * 8)
    assert case["result_error"] <= case["guarantee"] + case["rounding"]


def test_values_that_are_not_finite_spoil_only_their_own_sums(measure, device):
    data = waves((32, 40))
    data[:, 7], data[:, 20] = np.nan, np.inf
    case = measure(data, "cuszp", device)
    assert case["status"] == "ok"
    assert 0 < case["result_error"] < case["guarantee"]


def test_sums_that_could_overflow_are_skipped(measure):
    case = measure(np.full((32, 40), 1e38, "f4"))
    assert (case["status"], "overflow float32" in case["reason"]) == ("skipped", True)
