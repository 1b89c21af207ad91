"""Users' metrics: what they get, what they may return, and how they are found."""

import math
from importlib.metadata import EntryPoint

import numpy as np
import pytest

from compressors import registry
from compressors.arrays import move
from compressors.verify import Verifier
from harness.errors import UsageError
from harness.measure.metrics.interface import Column, Metrics
from harness.measure.metrics.registry import MetricError, compute_metrics, measure_columns, metrics_for
from harness.run.planning import check_metrics
from harness.sweep.conditions import parse_conditions
from harness.sweep.loading import load_sweep
from harness.sweep.schema import MetricEntry

X = np.arange(12, dtype="float32").reshape(3, 4)
IMPORTS = "import collections, sys\nimport numpy as np\nfrom harness.measure.metrics import Column, metric\n"


@pytest.fixture
def run(tmp_path):
    """The function `f` of that source, and then the built-in bias."""

    def run(source, device="cpu", original=X, **keys):
        (tmp_path / "qoi.py").write_text(IMPORTS + source)
        verifier, decoded = Verifier(move(original.copy(), device)), move(original + 1, device)
        entries = [MetricEntry(name="./qoi.py:f", **keys), MetricEntry(name="bias")]
        found = compute_metrics(verifier.data, decoded, verifier.value_range, 1, entries, tmp_path)
        verifier.check_input()
        assert found.bias == 1
        assert Metrics.model_validate_json(found.model_dump_json()) == found
        return found.without(["bias"])

    return run


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ("np.abs(x - y).sum()", {"f": 12}),
        ("np.array([[2]])", {"f": 2}),
        ("(x < y).all()", {"f": 1}),
        ("-np.inf", {"f": -math.inf}),
        ("np.nan", {"f": None}),
        ("np.ma.masked", {"f": None}),
        ("1, np.float32(2)", {"f_0": 1, "f_1": 2}),
        ("x[:2, 0]", {"f_0": 0, "f_1": 4}),
        ("{'f': 1, 'f_max': 2, '../low k': 3}", {"f": 1, "f_max": 2, "f_low_k": 3}),
        ("__import__('pandas').Series({'lo': 1, 'hi': 2})", {"f_lo": 1, "f_hi": 2}),
        ("__import__('scipy.stats').stats.ttest_ind(x[0], x[0])", {"f_statistic": 0, "f_pvalue": 1}),
        ("collections.namedtuple('T', 'a b')(1, 2)", {"f_a": 1, "f_b": 2}),
    ],
)
def test_what_it_may_return(run, result, expected):
    found = run(f"def f(x, y): return {result}")
    assert (found.model_extra, list(found.columns), found.problems) == (expected, list(expected), [])


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("pass", "returned None, not a real number"),
        ("return '1.5'", "returned '1.5', not a real number"),
        ("return np.complex64(1j)", "returned 1j, not a real number"),
        ("return x - y", "returned an array of shape (3, 4), not a number"),
        ("return np.zeros(100)", "must return from 1 to 32 numbers"),
        ("return {}", "must return from 1 to 32 numbers"),
        ("return {'a b': 1, 'a_b': 2}", "returned keys that would share a column: a b, a_b"),
        ("raise ValueError('no grid')", "raised ValueError: no grid (qoi.py, line 4)"),
        ("sys.exit(3)", "raised SystemExit: 3 (qoi.py, line 4)"),
        ("return (", "cannot be loaded: SyntaxError"),
        ("pass\nimport absent", "cannot be loaded: ModuleNotFoundError: No module named 'absent'"),
    ],
)
def test_one_that_fails_says_why_and_costs_no_other(run, body, problem):
    found = run(f"def f(x, y): {body}")
    assert found.problems[0].startswith(f"the metric f {problem}")
    assert not found.model_extra


def test_it_gets_numpy_arrays_that_it_may_write_to(run, device):
    source = "def f(x, y):\n x -= y\n y[:] = 0\n return [type(x) is type(y) is np.ndarray, x.sum(), x.ndim]"
    assert run(source, device).model_extra == {"f_0": 1, "f_1": -12, "f_2": 2}


def test_it_may_ask_for_the_devices_arrays(run, device):
    source = "@metric(takes='device')\ndef f(x, y):\n x -= y\n return type(x) is np.ndarray, x.sum()"
    assert run(source, device).model_extra == {"f_0": device == "cpu", "f_1": -12}


def test_a_nan_from_a_mask_is_explained(run, device):
    found = run("def f(x, y): return np.mean(y - x), np.nanmean(y - x)", device, np.where(X == 5, np.nan, X))
    assert found.model_extra == {"f_0": None, "f_1": 1}
    assert "Masked and fill values reach it as NaN" in found.problems[0]


def test_the_function_and_the_sweep_file_describe_its_columns(run):
    source = (
        "@metric(label='Energy', better='lower', columns={'kept': Column(label='Kept', better='higher')})\n"
        "def f(x, y, scale=1): return {'lost': scale, 'kept': 2}"
    )
    assert run(source).columns == {
        "f_lost": Column(label="Energy, lost", better="lower"),
        "f_kept": Column(label="Kept", better="higher"),
    }
    found = run(source, column="e", label="E", better="zero", scale=5)
    assert (found.e_lost, found.columns["e_kept"]) == (5, Column(label="E, kept", better="zero"))


def largest(original, decoded):
    return decoded.max()


def test_an_entry_point_and_a_module(monkeypatch):
    known = registry._entries("gpress.metrics")
    monkeypatch.setitem(known, "my-peak", [EntryPoint("my-peak", f"{__name__}:largest", "gpress.metrics")])
    conditions = parse_conditions("my_peak > 1, largest > 1, psnr > 1, ks_p > 0.05")
    entries = metrics_for(conditions, [MetricEntry(name=f"{__name__}:largest"), MetricEntry(name="ssim")])
    assert [each.name for each in entries] == ["my-peak", f"{__name__}:largest", "ks"]
    found = measure_columns([each.column for each in conditions], Verifier(X), X + 0.11, entries)
    assert found == pytest.approx({"my_peak": 11.11, "largest": 11.11, "psnr": 40, "ks_p": 1}, rel=1e-5)
    with pytest.raises(MetricError, match="no metric gave the column 'largest_x'"):
        measure_columns(["largest_x"], Verifier(X), X, entries)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("dsim > 1", "unknown metric 'dsim'"),
        ("ks_pvalue > 1", "there is no column 'ks_pvalue'"),
        ("speed > 1", "bias, dssim, gradient_error, ks, ks_p, pearson, spectrum_error, ssim"),
        ("bias < 1e-3", r"lets any negative bias pass. Write abs\(bias\) < 0.001"),
        ("ks >= 0.05", "For the KS p-value, write ks_p >= 0.05"),
    ],
)
def test_a_condition_on_the_wrong_column(condition, message):
    with pytest.raises(UsageError, match=message):
        metrics_for(parse_conditions(condition), [])


def test_a_signed_column_needs_a_limit_on_both_sides():
    mine = [MetricEntry(name=f"{__name__}:largest", better="zero")]
    assert len(metrics_for(parse_conditions("bias < 1, > -2, abs(largest) < 1"), mine)) == 2
    with pytest.raises(UsageError, match="lets any negative largest pass"):
        metrics_for(parse_conditions("largest <= 1"), mine)


def checked(folder, text):
    (folder / "qoi.py").write_text("def f(x, y, n=0): return n\npsnr = pearson = bias = größe = f", "utf-8")
    (folder / "sweep.yaml").write_text(f"datasets: zeros\ncodecs: zstd\n{text}", "utf-8")
    check_metrics(file := load_sweep(str(folder / "sweep.yaml")))
    return file.sweep


def test_what_a_sweep_may_name(tmp_path):
    own = "{name: qoi.py:psnr, column: mine, n: [2, '2']}, ./qoi.py:bias"
    report = "report: {tables: [mine_a, max-pw-rel-error], figures: [rate-bias, rate_ssim]}"
    sweep = checked(tmp_path, f"metrics: [{own}, SSIM, ssim, psnr, pearson, ks_p, gradient-error]\n{report}")
    assert sweep.metrics[0].model_extra == {"n": [2, "2"]}
    shown = [each.metric for each in (*sweep.report.tables, *sweep.report.figures)]
    assert shown == ["mine_a", "max_pw_rel_error", "bias", "ssim"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "metrics: spectrun",
            r"metrics\[0\] \(spectrun\): unknown metric 'spectrun'. Did you mean 'spectrum'",
        ),
        ("metrics: ssim_3d", "unknown metric 'ssim_3d'"),
        ("metrics: other.py:f", "there is no file"),
        ("metrics: absent.module:f", "there is no module absent"),
        ("metrics: qoi.py", "write qoi.py:FUNCTION"),
        ("metrics: qoi.py:g", "qoi.py has no function 'g'"),
        ("metrics: qoi.py:psnr", "results.csv has a column psnr already; .* column: my_metric"),
        ("metrics: qoi.py:pearson", "the name pearson is also that of pearson"),
        ("metrics: [bias, qoi.py:bias]", "the name bias is also that of bias"),
        ("metrics: [qoi.py:f, {name: qoi.py:f, n: 1}]", "give yours a `column`"),
        ("metrics: qoi.py:größe", "a column's name is a letter"),
        ("metrics: {name: qoi.py:f, beter: zero}", "unknown key 'beter'. Did you mean 'better'"),
        ("metrics: math:sqrt", r"it is called with \(original, decoded\) .* too many positional arguments"),
        ("metrics: {name: dssim, window: 7}", "takes no further keys"),
        (
            "report: {tables: [ratio, thruput]}",
            r"report.tables\[1\].name: unknown table. Did you mean 'throughput'",
        ),
        ("report: {figures: rate-distorsion}", "unknown figure. Did you mean 'rate-distortion'"),
    ],
)
def test_a_mistake_is_found_before_the_run(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        checked(tmp_path, text)
