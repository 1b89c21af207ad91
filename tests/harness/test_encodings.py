"""What `gpress advise` prints to paste does store the field, with the error that was measured."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray

from compressors.native import library
from tests.command import run_gpress
from tests.helpers import assert_within_bound, waves

WITH_FILTER = library.LIBRARY.exists()
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored_as_advised(ds, dataset, codec, bounds):
    """The variable `T`, as it reads from each store."""
    sweep = f"datasets: [{dataset}]\ncodecs: [{codec}]\nbounds: {bounds}\nmetrics: []\n"
    Path("s.yaml").write_text(sweep + "timing: {max_seconds: 0.01}\nreport: {figures: [], tables: []}")
    run_gpress(["run", "s.yaml", "--out", "out"])
    printed = run_gpress(["advise", "out", "--min-psnr", "20"]).partition("one of these:\n")[2]

    names, stored = {"ds": ds}, []
    for number, line in enumerate(each.strip() for each in printed.splitlines() if each.startswith("  ")):
        exec(line, names | {"path": f"store{number}"} if line.startswith("ds.") else names)
        if line.startswith("ds."):
            stored.append(
                xarray.load_dataset(f"store{number}", engine="zarr" if "to_zarr" in line else "h5netcdf")["T"]
            )
    return stored


@pytest.mark.parametrize(
    ("codec", "bounds", "ways"),
    [
        ("{name: cuszp, mode: plain}", "{rel: [1e-3]}", 1 + WITH_FILTER),
        pytest.param("cuszi", "{psnr: [60]}", 1 + WITH_FILTER, marks=pytest.mark.full),
        pytest.param("sz3", "{pw_rel: [1e-3]}", 1, marks=pytest.mark.full),
        pytest.param("sperr", "{rel: [1e-3]}", 2, marks=pytest.mark.full),
        ("bitround", "{pw_rel: [1e-3]}", 2),
        pytest.param("{name: blosc, shuffle: bytedelta}", "{rel: [1e-3]}", 2, marks=pytest.mark.full),
    ],
)
def test_printed_lines_run(codec, bounds, ways):
    np.save("T.npy", data := waves((12, 30, 40)) + 9)
    stored = stored_as_advised(xarray.Dataset({"T": (tuple("zyx"), data)}), "{path: T.npy}", codec, bounds)
    (measured,) = pd.read_csv("out/results.csv")["max_error"]
    assert [np.abs(each.values - data).max() for each in stored] == [pytest.approx(measured, rel=0.2)] * ways


@pytest.mark.full
def test_lines_keep_the_bound_and_the_mask_of_a_group_that_dask_reads_by_planes():
    data = waves((40, 100, 120))
    data[:, :9] = np.nan
    xarray.Dataset({"T": (tuple("zyx"), data)}).to_netcdf(
        "a.nc", group="atm", encoding={"T": {"_FillValue": -999}}
    )
    with xarray.open_dataset("a.nc", group="atm", chunks={"z": 1}) as ds:
        stored = stored_as_advised(ds, "{path: a.nc}", "cuszi", "{abs: [0.01]}")
    assert len(stored) == 1 + WITH_FILTER
    for each in stored:
        assert_within_bound(data, each.values, 0.01)


@pytest.mark.full
@pytest.mark.parametrize(("dtype", "ways"), [("f4", 1 + WITH_FILTER), ("i4", 1)])
def test_lines_have_the_measured_chunks_and_suit_the_type(dtype, ways):
    np.save("T.npy", data := (99 * waves((12, 30, 40))).astype(dtype))
    ds, dataset = xarray.Dataset({"T": (tuple("zyx"), data)}), "{path: T.npy, chunks: [4x16x64]}"
    stored = stored_as_advised(ds, dataset, "{name: cuszp, mode: lossless}", "{abs: [1]}")
    assert [tuple(each.encoding["preferred_chunks"].values()) for each in stored] == [(4, 16, 40)] * ways
    assert all(np.array_equal(each, data) for each in stored)
