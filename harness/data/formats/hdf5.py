"""HDF5 through h5py. Fill values and packing are decoded by xarray, as for netCDF."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from compressors.arrays import NUMBERS, Array, Device
from harness.data.formats.variable import Variable
from harness.data.hashing import file_sha256

CF_ATTRIBUTES = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")


@dataclass(frozen=True)
class _Hdf5Dataset:
    path: Path
    name: str

    def read(self, device: Device) -> Array:
        import h5py

        with h5py.File(self.path, "r") as file:
            dataset = file[self.name]
            return decode_cf(self._stored_values(dataset), cf_attributes(dataset))

    def _stored_values(self, dataset: Any) -> Array:
        import h5py

        written = dataset.id.get_storage_size() == dataset.nbytes
        as_in_memory = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        if written and as_in_memory and (offset := dataset.id.get_offset()) is not None:
            return np.asarray(np.memmap(self.path, dataset.dtype, "r", offset, dataset.shape))
        return dataset[...]

    def fingerprint(self) -> str:
        import h5py

        with h5py.File(self.path, "r") as file:
            dataset = file[self.name]
            parts = [each.file_name for each in dataset.virtual_sources()] if dataset.is_virtual else []
            parts += [name for name, *_ in dataset.external or []]
        holders = [self.path, *(self.path.parent / name for name in dict.fromkeys(parts))]
        return f"{' '.join(file_sha256(each) for each in holders if each.is_file())} hdf5 {self.name}"


def hdf5_variables(path: Path) -> list[Variable]:
    import h5py

    variables = []

    def visit(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset):
            dtype = item.dtype
            if dtype.name in NUMBERS:
                dtype = decode_cf(np.zeros(1, dtype), cf_attributes(item)).dtype
            variables.append(Variable(name, item.shape or (), dtype, _Hdf5Dataset(path, name), item.is_scale))

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return variables


def cf_attributes(dataset: Any) -> dict[str, Any]:
    attributes = {name: _scalar(dataset.attrs[name]) for name in CF_ATTRIBUTES if name in dataset.attrs}
    # HDF5's own fill value is zero unless it was chosen, and in integers it is rarely a mask.
    if dataset.dtype.kind == "f" and dataset.fillvalue and not np.isnan(dataset.fillvalue):
        attributes.setdefault("_FillValue", dataset.fillvalue)
    return attributes


def decode_cf(values: Array, attributes: dict[str, Any]) -> Array:
    if not attributes:
        return values
    import xarray

    encoded = xarray.Dataset({"values": ([f"axis{axis}" for axis in range(values.ndim)], values, attributes)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xarray.SerializationWarning)
        return xarray.decode_cf(encoded)["values"].values


def _scalar(attribute: Any) -> Any:
    """Most writers store one value as an array of one, and text as bytes."""
    value = np.ravel(attribute)[0] if np.size(attribute) == 1 else attribute
    return value.decode() if isinstance(value, bytes) else value
