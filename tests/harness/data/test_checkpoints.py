"""safetensors files, and models' folders."""

import json
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from compressors.arrays import dtype_named
from harness.errors import UsageError
from tests.helpers import waves

save_file = pytest.importorskip("safetensors.numpy").save_file

W = waves((6, 10))


def write(path, tensors):
    """From each name's code, shape and bytes: NumPy's side of the library lacks some types."""
    header, data = {}, b""
    for name, (code, shape, raw) in tensors.items():
        header[name] = {"dtype": code, "shape": shape, "data_offsets": [len(data), len(data) + len(raw)]}
        data += raw
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_every_tensor_that_holds_numbers_is_a_field(tmp_path, fields):
    tensors = {f"layers.{number}.{kind}": (W + number).astype(kind) for number in range(12) for kind in "fed"}
    tensors |= {"conv": W.reshape(1, 2, 3, 10), "ids": np.arange(5), "codes": np.arange(3, dtype="i1")}
    others = {"step": np.array(3.0), "none": np.ones((0, 4)), "mask": W > 0}
    save_file(tensors | others, tmp_path / "m.safetensors", {"format": "pt"})
    found = fields("{path: m.safetensors}")
    assert found.keys() == tensors.keys()
    for name, field in found.items():
        assert_array_equal(field.load("cpu"), tensors[name], strict=True)
    assert len({field.source.fingerprint() for field in found.values()}) == len(found)
    assert list(fields("{path: m.safetensors, fields: layers.1}")) == [f"layers.1.{kind}" for kind in "def"]
    assert len(fields("{path: m.safetensors, fields: 'layers.*.e'}")) == 12
    with pytest.raises(UsageError, match="is a scalar"):
        fields("{path: m.safetensors, fields: step}")


def test_types_that_numpy_lacks_keep_their_width(tmp_path, fields, caplog):
    names = {"BF16": "bfloat16", "F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "C64": "complex64"}
    values = {code: W.astype(dtype_named(name)) for code, name in names.items()}
    tensors = {code: (code, W.shape, each.tobytes()) for code, each in values.items()}
    write(tmp_path / "m.safetensors", tensors | {"packed": ("F4", [6], b"abc"), "mask": ("BOOL", [1], b"\1")})
    found = fields("{path: m.safetensors}")
    assert found.keys() == names.keys()
    assert "packed holds F4" in caplog.text
    for code, field in found.items():
        assert field.stored_dtype is None
        with field.source.open() as read:
            assert_array_equal(read((range(2, 4), range(1, 5))), values[code][2:4, 1:5], strict=True)


@pytest.mark.parametrize("path", [".", "model.safetensors.index.json"])
def test_shards_are_one_checkpoint(tmp_path, fields, path):
    shard_of = {
        name: f"model-0000{number}-of-00002.safetensors" for number, name in enumerate(["a.w", "b.w"], 1)
    }
    for number, (name, shard) in enumerate(shard_of.items()):
        save_file({name: W + number}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    found = fields(f"{{path: {path}}}")
    assert list(found) == ["a.w", "b.w"]
    assert_array_equal(found["b.w"].load("cpu"), W + 1)
    assert len(fields("{path: 'model-*', fields: 'a.*'}")) == 1
    (tmp_path / shard).unlink()
    with pytest.raises(UsageError, match="model-00002-of-00002"):
        fields(f"{{path: {path}}}")


def test_a_models_folder_gives_its_weights(tmp_path, fields, caplog):
    save_file({"w": W}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text("{}")
    assert list(fields("{path: .}")) == ["w"]
    assert "config" not in caplog.text


@pytest.mark.parametrize("change", [lambda data: data[:-1], lambda data: data[:20], lambda data: data + b"0"])
def test_a_file_of_another_length_is_refused(tmp_path, fields, change):
    save_file({"w": W}, file := tmp_path / "m.safetensors")
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(UsageError, match="damaged or cut short"):
        fields("{path: m.safetensors}")
