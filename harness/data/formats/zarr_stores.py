"""Zarr 2 and 3, in a folder or a zip file, through zarr-python.

Each array is opened from its own metadata. So consolidated metadata that is out of date cannot mislead, and
an array that the library does not understand does not hide the others.
"""

import base64
import contextlib
import json
import os
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from compressors.arrays import NARROW_FLOATS, as_bits, dtype_named
from harness.data.formats.variable import CF_ATTRIBUTES, Encoding, ReadBox, Variable, slices

_Node: TypeAlias = Path | zipfile.Path
_Metadata: TypeAlias = dict[str, Any]

_METADATA_FILES = ("zarr.json", ".zarray", ".zgroup")
_XARRAY_DIMENSIONS = "_ARRAY_DIMENSIONS"  # in Zarr 2, which has no names for them


@dataclass(frozen=True, kw_only=True)
class _Array(Variable):
    key: str
    """Where it is in the store. In a zip file, that can include a folder around the root."""
    metadata: str

    @contextlib.contextmanager
    def open(self) -> Iterator[ReadBox]:
        with _store(self.path) as store:
            array = _opened(store, self.key, json.loads(self.metadata))
            yield lambda box: np.ascontiguousarray(array[slices(box)])

    def parts(self) -> list[tuple[Path, str]]:
        if not self.path.is_dir():
            return [(self.path, f"zarr {self.key}")]
        folder = self.path / self.key
        walk = os.walk(folder, onerror=_raise, followlinks=True)
        files = sorted(Path(parent, name) for parent, _, names in walk for name in names)
        return [(file, f"zarr {file.relative_to(folder)}") for file in files]


def _raise(error: OSError) -> None:
    raise error


def is_zarr(path: Path) -> bool:
    if path.is_dir():
        return _is_node(path)
    with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return _root_of(archive) is not None
    return False


def _is_node(folder: _Node) -> bool:
    return any((folder / name).is_file() for name in _METADATA_FILES)


def _root_of(archive: zipfile.ZipFile) -> zipfile.Path | None:
    """Zarr writes a store at the top of the archive, and `zip -r` one folder down."""
    top = zipfile.Path(archive)
    return next((each for each in (top, *top.iterdir()) if each.is_dir() and _is_node(each)), None)


def variables(path: Path) -> list[Variable]:
    with contextlib.ExitStack() as stack:
        root = path if path.is_dir() else _root_of(stack.enter_context(zipfile.ZipFile(path)))
        if root is None or not _is_node(root):
            raise ValueError(f"it has no {' or '.join(_METADATA_FILES)}")
        nodes = dict(_walk(root, ""))
        store = stack.enter_context(_store(path))
        coordinates = {each for name, metadata in nodes.items() for each in _coordinates(name, metadata)}
        prefix = root.at if isinstance(root, zipfile.Path) else ""
        return [
            replace(
                _describe(path, store, prefix + name, metadata), name=name, is_coordinate=name in coordinates
            )
            for name, metadata in nodes.items()
            if "shape" in metadata
        ]


def _walk(node: _Node, name: str) -> Iterator[tuple[str, _Metadata]]:
    """Groups and arrays, with the attributes of version 2 where version 3 has them."""
    metadata = _read(next(node / each for each in _METADATA_FILES if (node / each).is_file()))
    if "attributes" not in metadata:
        metadata["attributes"] = _read(node / ".zattrs") if (node / ".zattrs").is_file() else {}
    yield name, metadata
    if "shape" not in metadata:
        for child in sorted(each.name for each in node.iterdir() if each.is_dir() and _is_node(each)):
            yield from _walk(node / child, f"{name}/{child}".lstrip("/"))


def _read(file: _Node) -> _Metadata:
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{file} is damaged: {error}") from None


def _coordinates(name: str, metadata: _Metadata) -> list[str]:
    """The arrays that this array or group names as its coordinates."""
    attributes = metadata["attributes"]
    names = [*(metadata.get("dimension_names") or attributes.get(_XARRAY_DIMENSIONS, ()))]
    names += [each for key in ("coordinates", "bounds") for each in str(attributes.get(key, "")).split()]
    group = name.rpartition("/")[0] if "shape" in metadata else name
    return [f"{group}/{each}".lstrip("/") for each in names]


def _describe(path: Path, store: Any, key: str, metadata: _Metadata) -> _Array:
    found = _Array(
        path=path, shape=tuple(metadata["shape"]), dtype=np.dtype("V"), key=key, metadata=json.dumps(metadata)
    )
    try:
        array = _opened(store, key, metadata)
    except Exception as error:  # its type or its codecs may be from any package
        return replace(found, refusal=f"cannot be read: {error}")
    if narrow := _narrow_type(metadata):
        return replace(found, dtype=narrow)
    dtype = array.dtype.newbyteorder("=") if array.dtype.kind in "iufc" else np.dtype(array.dtype.kind)
    return replace(found, dtype=dtype, encoding=_encoding(metadata, dtype, array.fill_value))


def _encoding(metadata: _Metadata, dtype: np.dtype[Any], own_fill: Any) -> Encoding:
    """Zarr's own fill value is what absent chunks hold. It is 0 unless it was chosen, and is then no mask."""
    stated = metadata["attributes"]
    attributes = {key: stated[key] for key in CF_ATTRIBUTES if key in stated}
    if dtype.kind not in "iuf":
        return Encoding()
    if re.fullmatch(r"[A-Za-z0-9+/]{11}=", text := str(attributes.get("_FillValue"))):
        attributes["_FillValue"] = struct.unpack("<d", base64.b64decode(text))[0]  # as xarray writes floats
    packed = "scale_factor" in attributes or "add_offset" in attributes
    if _XARRAY_DIMENSIONS in stated and own_fill is not None and (own_fill or packed):
        attributes.setdefault("_FillValue", own_fill)
    chosen = dtype.kind == "f" and own_fill and not np.isnan(own_fill)
    return Encoding.from_cf(attributes, dtype, float(own_fill) if chosen else None)


def _narrow_type(metadata: _Metadata) -> np.dtype[Any] | None:
    name = metadata.get("data_type", metadata.get("dtype"))
    return dtype_named(name) if name in NARROW_FLOATS else None


def _opened(store: Any, key: str, metadata: _Metadata) -> Any:
    import zarr
    from zarr.storage import StorePath

    if "pickle" in json.dumps([metadata.get(each) for each in ("filters", "compressor", "codecs")]).lower():
        raise ValueError("it is stored with pickle, which could run any code")
    if narrow := _narrow_type(metadata):  # TensorStore writes these, and zarr-python can read their bits
        fill = str(metadata.get("fill_value") or 0)
        bits = int(fill, 16) if fill.startswith("0x") else int(as_bits(np.array(float(fill), narrow)))
        if metadata["zarr_format"] == 2:
            metadata = metadata | {"dtype": np.dtype(f"<u{narrow.itemsize}").str, "fill_value": bits}
        else:
            metadata = metadata | {"data_type": f"uint{8 * narrow.itemsize}", "fill_value": bits}
    return zarr.Array.from_dict(StorePath(store, key), metadata)


@contextlib.contextmanager
def _store(path: Path) -> Iterator[Any]:
    from zarr.core.sync import sync
    from zarr.storage import LocalStore, ZipStore

    opening = LocalStore.open(path, read_only=True) if path.is_dir() else ZipStore.open(path, mode="r")
    with sync(opening) as store:
        yield store
