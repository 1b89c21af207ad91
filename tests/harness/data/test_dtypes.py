"""bfloat16, float8 and complex values keep their width from the file to the results."""

import json
import os
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from compressors.arrays import as_bits, dtype_named
from harness.cli.files import Request, compress_file, decompress_file, describe_input
from harness.errors import UsageError
from harness.results.slices import Slices
from harness.sweep.report_settings import Plane
from tests.command import run_gpress
from tests.helpers import waves

W = waves((40, 50))
NARROW = ["bfloat16", "float8_e4m3fn", "float8_e5m2"]
ZSTD = Request("zstd", [], None, None, None, None, "1KiB")


def typed(dtype):
    return (W + 1j * W[::-1] if "complex" in dtype else W).astype(dtype_named(dtype))


def compress(source, request=ZSTD, **keys):
    return compress_file(
        describe_input(source, fill_value=None, **keys), Path(f"{source}.gprs"), request, True
    )


def decompressed(source):
    decompress_file(Path(f"{source}.gprs"), target := Path(f"{source}.npy"), None, [], None, None, True)
    return np.load(target)


@pytest.mark.parametrize("dtype", [*NARROW, "complex64"])
@pytest.mark.parametrize("order", ["little", "big"])
def test_raw_files(tmp_path, load, dtype, order):
    values = typed(dtype)
    (as_bits(values).byteswap() if order == "big" else values).tofile(tmp_path / "x")
    entry = f"{{path: x, shape: 40x50, dtype: {dtype}, byte_order: {order}}}"
    assert_array_equal(load(entry), values, strict=True)
    compress(tmp_path / "x", shape="40x50", dtype=dtype, byte_order=order)
    back = decompressed(tmp_path / "x")
    assert_array_equal(back.view(values.dtype) if dtype in NARROW else back, values)


@pytest.mark.parametrize("dtype", NARROW)
def test_numpy_files_need_the_name_of_the_type(tmp_path, fields, dtype):
    np.save(tmp_path / "x.npy", values := typed(dtype))
    with pytest.raises(UsageError, match="give their dtype"):
        fields("{path: x.npy}")
    field = fields(f"{{path: x.npy, dtype: {dtype}}}")["x"]
    os.utime(tmp_path / "x.npy", (0, 0))  # so it is described again
    assert_array_equal(field.load("cpu"), values, strict=True)


def test_dtype_names_the_bits_of_integers_and_never_converts(tmp_path, fields, load):
    values = typed("float8_e5m2")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["bits"], file["floats"] = as_bits(values), W
    assert_array_equal(load("{path: x.h5, fields: bits, dtype: float8_e5m2}"), values, strict=True)
    entries = [f"{{path: x.h5, fields: bits, dtype: {each}}}" for each in ("null", *NARROW[1:])]
    assert len({fields(entry)["bits"].source.fingerprint() for entry in entries}) == 3
    with pytest.raises(UsageError, match="floats is float32"):
        fields("{path: x.h5, fields: floats, dtype: bfloat16}")


def save_custom_floats(path, bits, exponent, mantissa, base=h5py.h5t.IEEE_F32LE):
    stored = base.copy()
    stored.set_fields(exponent + mantissa, mantissa, exponent, 0, mantissa)
    stored.set_size(bits.itemsize)
    stored.set_ebias(2 ** (exponent - 1) - 1)
    with h5py.File(path, "w") as file:
        dataset = h5py.h5d.create(file.id, b"w", stored, h5py.h5s.create_simple(bits.shape))
        dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, bits, stored)


@pytest.mark.parametrize(("dtype", "layout"), list(zip(NARROW, [(8, 7), (4, 3), (5, 2)], strict=True)))
@pytest.mark.parametrize("big", [False, True])
def test_hdf5s_own_narrow_floats_are_not_widened(tmp_path, fields, dtype, layout, big):
    bits, base = as_bits(typed(dtype)), h5py.h5t.IEEE_F32BE if big else h5py.h5t.IEEE_F32LE
    save_custom_floats(tmp_path / "x.h5", bits.byteswap() if big else bits, *layout, base)
    with h5py.File(tmp_path / "x.h5") as file, fields("{path: x.h5}")["w"].source.open() as read:
        assert_array_equal(box := read((range(3, 9), range(5, 8))), file["w"][3:9, 5:8])
    assert box.dtype == dtype


def test_other_floats_of_hdf5_are_refused(tmp_path, fields):
    save_custom_floats(tmp_path / "x.h5", np.zeros(4, "u2"), 6, 9)
    with pytest.raises(UsageError, match="16-bit floats"):
        fields("{path: x.h5}")


def test_complex_values_are_taken_when_named_or_alone(tmp_path, fields, load):
    values = typed("complex128")
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["z"], file["real"] = values, W[0]
    assert list(fields("{path: x.h5}")) == ["real"]
    assert_array_equal(load("{path: x.h5, fields: z}"), values, strict=True)
    with netCDF4.Dataset(tmp_path / "x.nc", "w", auto_complex=True) as file:
        axes = [file.createDimension(*each) for each in zip("yx", W.shape, strict=True)]
        file.createVariable("z", np.complex128, axes)[:] = values
    assert_array_equal(load("{path: x.nc}"), values, strict=True)


@pytest.mark.parametrize("dtype", NARROW)
def test_masking_and_mirroring_keep_the_type_and_a_cast_is_marked(tmp_path, fields, device, dtype):
    np.array([1, -64, 2], dtype_named(dtype)).tofile(tmp_path / "x")
    entry = f"path: x, shape: [3], dtype: {dtype}"
    field = fields(f"{{{entry}, fill_value: -64, mirror: [5]}}")["x"]
    assert (field.dtype, field.stored_dtype) == (dtype, None)
    assert (
        as_bits(field.load(device)).tolist() == as_bits(np.array([1, np.nan, 2, 2, np.nan], dtype)).tolist()
    )
    field = fields(f"{{{entry}, cast: float32}}")["x"]
    assert (field.load(device).tolist(), field.stored_dtype) == ([1, -64, 2], dtype)
    with pytest.raises(UsageError, match="cannot hold"):
        fields(f"{{{entry}, fill_value: 1e300}}")


def test_slices_can_be_saved(tmp_path):
    (tmp_path / "x.npz").write_bytes(Slices.cut(values := typed("bfloat16"), values, Plane()).to_bytes())
    assert_array_equal(Slices.read(tmp_path / "x.npz").decoded, values.astype("f4"))


def test_compressing_packed_integers_states_the_ratio_against_them(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("p", data=(W * 100).astype("i2")).attrs["scale_factor"] = np.float32(0.01)
    line = compress(tmp_path / "x.h5")
    ratio = 2 * W.size / (tmp_path / "x.h5.gprs").stat().st_size
    assert f"as float32 ({ratio:.2f} against the stored int16)" in line


def test_a_store_is_compressed_in_slabs(tmp_path):
    pytest.importorskip("zarr").create_array(tmp_path / "x.zarr", data=W, chunks=(7, 9))
    compress(tmp_path / "x.zarr")
    assert_array_equal(decompressed(tmp_path / "x.zarr"), W, strict=True)


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("x.zarr.zip", "zarr", "zarr"), ("x.sgy", "segyio", "segy"), ("x.safetensors", *["safetensors"] * 2)],
)
def test_a_missing_library_is_named_and_other_files_are_read(
    tmp_path, fields, monkeypatch, name, module, extra
):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).touch()
    np.savez(tmp_path / "y.npz", w=W)
    read, unread = fields("{path: ., fields: [w, elsewhere], cast: float64}").values()
    assert (read.name, read.skip_reason) == ("y/w", None)
    assert f"pip install 'gpress[{extra}]'" in unread.skip_reason
    with pytest.raises(UsageError, match=rf"gpress\[{extra}\]"):
        compress(tmp_path / name)


def test_a_sweep_measures_them_in_their_own_width_and_skips_what_it_cannot_read(tmp_path):
    entries = [{"path": "x.sgy"}]
    for dtype in ("bfloat16", "float8_e4m3fn", "complex64"):
        typed(dtype).tofile(tmp_path / dtype)
        entries.append({"path": dtype, "dtype": dtype, "shape": W.shape})
    (tmp_path / "x.sgy").touch()
    (tmp_path / "segyio.py").write_text("raise ImportError('not here')")
    sweep = {"datasets": entries, "codecs": ["zstd", "cuszp"], "bounds": {"rel": 1e-3}, "metrics": ["ssim"]}
    sweep |= {"timing": {"min_samples": 1}, "report": {"figures": [], "tables": ["ratio"]}}
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    run_gpress(["run", "sweep.yaml", "--out", "out"], tmp_path, PYTHONPATH=path)
    rows = pd.read_csv(tmp_path / "out" / "results.csv")
    assert rows.status.tolist() == ["skipped"] * 2 + ["ok", "skipped"] * 3
    assert rows.reason[:2].str.contains("gpress[segy]", regex=False).all()
    measured = rows[rows.status == "ok"]
    assert measured.original_bytes.tolist() == [2 * W.size, W.size, 8 * W.size]
    assert measured.ratio.tolist() == measured.stored_ratio.tolist()
    assert measured[["pearson", "ssim"]].to_numpy() == pytest.approx(1)


@pytest.mark.gpu
def test_a_sweep_on_the_gpu_never_asks_cupy_to_work_in_float8(tmp_path):
    entries = []
    for dtype in (*NARROW, "complex64", "complex128"):
        typed(dtype).tofile(tmp_path / dtype)
        entries.append({"path": dtype, "dtype": dtype, "shape": W.shape, "mirror": [400, 500]})
    sweep = {"datasets": entries, "codecs": ["nvcomp-ans", "nvcomp-bitcomp"], "metrics": ["ssim", "ks"]}
    sweep |= {
        "profile": True,
        "random_access": [8],
        "timing": {"max_seconds": 0.01},
        "report": {"figures": []},
    }
    (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
    run_gpress(["run", "sweep.yaml", "--out", "out"], tmp_path)
    rows = pd.read_csv(tmp_path / "out" / "results.csv")
    assert rows.status.tolist() == ["ok"] * 10
    assert rows[["pearson", "ssim"]].to_numpy() == pytest.approx(1)
    assert len(pd.read_csv(tmp_path / "out" / "profile" / "regions.csv")) == 10
