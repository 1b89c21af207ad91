import socket

import pytest

from harness.run.planning import plan_sweep
from harness.sweep.loading import load_sweep


@pytest.fixture(autouse=True)
def _offline(monkeypatch, tmp_path):
    """No test may download, or see the user's own copies of SDRBench."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("SDRBENCH_CACHE", str(tmp_path / ".sdrbench"))
    monkeypatch.delenv("SDRBENCH_DATA", raising=False)
    monkeypatch.delenv("SDRBENCH_SOURCE", raising=False)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("a test reached for the network"))


@pytest.fixture
def fields(tmp_path):
    """The fields, by name, of a data set entry in YAML. Its paths start at tmp_path."""

    def plan(entry):
        sweep = tmp_path / ".sweep.yaml"
        sweep.write_text(f"datasets: [{entry}]\ncodecs: cuszp\nbounds: {{rel: 1e-3}}\n")
        return {work.field.name: work.field for work in plan_sweep(load_sweep(str(sweep))).work}

    return plan


@pytest.fixture
def load(fields):
    """The values of an entry's only field, which must be as it was described."""

    def values_of(entry):
        (field,) = fields(entry).values()
        values = field.load("cpu")
        assert (values.shape, values.dtype, values.flags.c_contiguous) == (field.shape, field.dtype, True)
        return values

    return values_of
