"""Results folders of each release. Every later one must open them whole, so never change them.

Of the first, `cpu` is a run with every kind of stored file, and `gpu` is part of an H100 run, with peers that
time themselves. `0.2` adds criteria, chunks, pointwise bounds, a user's metric, provenance and an
earlier run.
"""

import io
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from harness.results.folder import read_as, read_records, read_runs
from harness.results.frame import to_csv, to_frame
from harness.results.provenance import read_provenance
from harness.results.record import Record, WorkloadRecord
from tests.command import run_gpress

FROZEN = Path(__file__).with_name("frozen")


def assert_holds(read, stored):
    """Later releases may add fields."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(read[key], value)
    elif isinstance(stored, list):
        for each, value in zip(read, stored, strict=True):
            assert_holds(each, value)
    else:
        assert read == stored


@pytest.mark.parametrize(
    ("name", "model"), [("cpu", Record), ("gpu", Record), ("0.2", Record), ("cpu/workloads", WorkloadRecord)]
)
def test_records_and_runs_keep_every_value(name, model):
    folder = FROZEN / name
    records = read_as(model, folder)
    runs = read_runs([folder], {record.run_id for record in records})
    stored = (folder / "results.jsonl").read_text().splitlines()
    stored += [path.read_text() for path in sorted(folder.glob("runs/*.json"))]
    assert_holds(
        [json.loads(each.model_dump_json()) for each in records + runs], list(map(json.loads, stored))
    )


@pytest.mark.parametrize("name", ["cpu", "gpu", "0.2"])
def test_the_flat_view_has_the_same_figures(name):
    stored = pd.read_csv(FROZEN / name / "results.csv")
    today = pd.read_csv(io.BytesIO(to_csv(to_frame(read_records(FROZEN / name)))))
    pd.testing.assert_frame_equal(today[stored.columns], stored)


def test_a_report_draws_on_all_that_is_stored(tmp_path):
    folders = [shutil.copytree(FROZEN / name, tmp_path / name) for name in ("cpu", "gpu")]
    run_gpress(["report", *folders, "--out", tmp_path / "out"])
    drawn = {path.stem for path in (tmp_path / "out" / "figures").glob("*.pdf")}
    assert {"slices", "rate-distortion", "workload-spmm-1"} <= drawn
    tables = (tmp_path / "out" / "tables.md").read_text()
    assert all(label in tables for label in ("cuSZ-I-like", "zfp", "FZ-GPU", "cuZFP", "spmm"))


def test_commands_draw_on_the_history_and_the_criteria(tmp_path):
    folder = shutil.copytree(FROZEN / "0.2", tmp_path / "study")
    assert "The ratios are equal" in run_gpress(["compare", folder])
    assert "use cuSZ" in run_gpress(["advise", folder, "--require", "mean_shift>=0"])
    run_gpress(["report", folder])
    assert "psnr" in (folder / "tables" / "criteria.md").read_text()
    assert read_provenance(folder).codecs.keys() == {"cuSZp-like tiled", "cuSZ-I-like"}
