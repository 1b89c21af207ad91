import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from compressors.cuda import gpu_problem
from harness.data.generators import cache, rtm
from harness.data.generators.rtm import Solver
from harness.errors import UsageError

SHAPE = (24, 20, 16)


def test_the_wave_travels_at_the_speed_of_its_layer():
    """The source is in the 1500 m/s layer or just under it, and the wavelet peaks at step 150."""
    pressure = Solver((64, 64, 40), "cpu").pressure_at(230)
    line = pressure[31, 31:, 5]
    cells_travelled = np.argmax(line)
    assert 1500 * 80 * 0.8e-3 / 10 - 2 <= cells_travelled <= 1850 * 80 * 0.8e-3 / 10 + 2
    assert abs(line[-1]) < 1e-3 * line.max()


def test_the_sponge_absorbs_the_wave():
    solver = Solver(SHAPE, "cpu")
    early, late = (np.abs(solver.pressure_at(step)).max() for step in (150, 1200))
    assert 0 < late < early / 20


@pytest.mark.gpu
def test_the_gpu_agrees_with_the_cpu():
    on_cpu, on_gpu = (Solver((33, 27, 21), device).pressure_at(220) for device in ("cpu", "gpu"))
    assert_allclose(on_gpu.get(), on_cpu, rtol=0, atol=1e-5 * np.abs(on_cpu).max())


def test_a_series_runs_one_solver_on_and_then_frees_it(fields, monkeypatch):
    built = []
    monkeypatch.setattr(cache, "SLOW_SECONDS", np.inf)
    monkeypatch.setattr(rtm, "Solver", lambda *arguments: built.append(arguments) or Solver(*arguments))
    series = fields("{name: rtm, shape: 24x20x16, steps: [180, 60, 120, 60]}")
    values = {name: field.load("cpu") for name, field in series.items()}
    assert list(values) == ["step_0060", "step_0120", "step_0180"]
    assert len(built) == 1
    assert not rtm._running
    series["step_0120"].load("cpu")
    assert_array_equal(series["step_0060"].load("cpu"), values["step_0060"])
    assert_array_equal(series["step_0180"].load("cpu"), values["step_0180"])


def test_defaults_follow_the_machine_and_the_shape(fields):
    assert {field.shape for field in fields("rtm").values()} == {
        (80, 80, 48) if gpu_problem() else (449, 449, 235)
    }
    assert [name[5:] for name in fields("{name: RTM, shape: 449x449x235}")] == [
        "0400",
        "0700",
        "1000",
        "1400",
        "2000",
    ]
    assert {(each.shape, each.origin) for each in fields("rtm-large").values()} == {
        ((1008, 1008, 352), "generated")
    }


def test_steps_can_be_a_range(fields):
    found = fields("{name: rtm, steps: {first: 100, last: 300, every: 100}}")
    assert list(found) == ["step_0100", "step_0200", "step_0300"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("shape: 8x8", "three lengths"),
        ("dtype: int32", "float32 or float64"),
        ("seed: 1", "seed does not apply"),
    ],
)
def test_what_the_solver_cannot_do_is_refused(fields, keys, message):
    with pytest.raises(UsageError, match=message):
        fields(f"{{name: rtm, {keys}}}")
