"""What `gpress advise` prints to paste does store the field, with the error that was measured."""

import numpy as np
import pandas as pd
import pytest
import xarray

from compressors.native import library
from tests.command import run_gpress
from tests.helpers import waves

WITH_FILTER = library.LIBRARY.exists()


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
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
def test_printed_lines_run(codec, bounds, ways, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("T.npy", data := waves((12, 30, 40)) + 9)
    sweep = f"datasets: [{{path: T.npy}}]\ncodecs: [{codec}]\nbounds: {bounds}\nmetrics: []\n"
    (tmp_path / "s.yaml").write_text(sweep + "timing: {max_seconds: 0.01}\nreport: {figures: [], tables: []}")
    run_gpress(["run", "s.yaml", "--out", "out"])
    (measured,) = pd.read_csv("out/results.csv")["max_error"]
    printed = run_gpress(["advise", "out", "--min-psnr", "20"]).partition("one of these:\n")[2]

    names, stores = {"ds": xarray.Dataset({"T": (tuple("zyx"), data)})}, 0
    for number, line in enumerate(each.strip() for each in printed.splitlines() if each.startswith("  ")):
        exec(line, names | {"path": f"store{number}"} if line.startswith("ds.") else names)
        if line.startswith("ds."):
            with xarray.open_dataset(
                f"store{number}", engine="zarr" if "to_zarr" in line else "h5netcdf"
            ) as read:
                assert np.abs(read["T"].values - data).max() == pytest.approx(measured, rel=0.2)
            stores += 1
    assert stores == ways
