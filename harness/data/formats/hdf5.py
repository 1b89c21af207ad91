"""HDF5 through h5py, with its links, virtual data sets and external storage."""

import contextlib
import importlib.util
import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import dtype_named
from compressors.errors import UnavailableError
from compressors.storage import register_hdf5_filter
from compressors.stream.slabs import Box, shape_of
from harness.data.formats.variable import CF_ATTRIBUTES, BrokenLink, Encoding, ReadBox, Variable, slices

_FIRST_PLUGIN = 256  # filters with lower numbers are HDF5's own
# By bytes, bits of the exponent and of the mantissa, and the exponent's bias.
_NARROW_FLOATS = {(2, 8, 7, 127): "bfloat16", (1, 4, 3, 7): "float8_e4m3fn", (1, 5, 2, 15): "float8_e5m2"}


@dataclass(frozen=True, kw_only=True)
class _Dataset(Variable):
    @contextlib.contextmanager
    def open(self) -> Iterator[ReadBox]:
        with _opened(self.path, self.name) as dataset:
            yield partial(_read_bits, dataset) if _is_widened(dataset) else lambda box: dataset[slices(box)]

    def parts(self) -> list[tuple[Path, str]]:
        with _opened(self.path, self.name) as dataset:
            return [(self.path, f"hdf5 {self.name}"), *parts_of(dataset, check_filters=True)]


def is_hdf5(path: Path) -> bool:
    import h5py

    return bool(h5py.is_hdf5(path))


def variables(path: Path) -> list[Variable]:
    import h5py

    found: list[Variable] = []
    first_names: dict[tuple[Path, str], str] = {}
    with h5py.File(path, "r") as file:
        links = []  # they wait, so that an array is first listed under the name where it is stored

        def visit(name: str, above: frozenset[tuple[Path, str]]) -> None:
            item = file.get(_encoded(name or "/"))
            if isinstance(item, h5py.Dataset):
                first = first_names.setdefault(_place(item), name)
                found.append(_describe(path, name, item, None if first == name else first))
            elif isinstance(item, h5py.Group) and (place := _place(item)) not in above:  # links can loop
                for child in sorted(item.id):
                    below = f"{name}/{child.decode(errors='surrogateescape')}".lstrip("/"), above | {place}
                    if item.id.links.get_info(child).type == h5py.h5l.TYPE_HARD:
                        visit(*below)
                    else:
                        links.append((*below, item.id.links.get_val(child)))

        visit("", frozenset())
        for name, above, target in links:
            try:
                file[_encoded(name)]
            except (KeyError, RuntimeError):
                external = isinstance(target, tuple)
                text = os.fsdecode(b":".join(target) if external else target)
                found.append(
                    BrokenLink(
                        path=path, name=name, shape=(), dtype=np.dtype("V"), target=text, leaves_file=external
                    )
                )
            else:
                visit(name, above)
    return found


def _is_widened(dataset: Any) -> bool:
    """h5py converts a float that NumPy lacks to a wider one."""
    import h5py

    stored = dataset.id.get_type()
    return isinstance(stored, h5py.h5t.TypeFloatID) and stored.get_size() < dataset.dtype.itemsize


def _read_bits(dataset: Any, box: Box) -> NDArray[Any]:
    import h5py

    stored, shape, space = dataset.id.get_type(), shape_of(box), dataset.id.get_space()
    bits = np.empty(shape, f"{'>' if stored.get_order() == h5py.h5t.ORDER_BE else '<'}u{stored.get_size()}")
    space.select_hyperslab(tuple(each.start for each in box), shape)
    dataset.id.read(h5py.h5s.create_simple(shape), space, bits, stored)
    return bits


def _describe(path: Path, name: str, dataset: Any, same_as: str | None) -> Variable:
    if _is_widened(dataset):
        stored = dataset.id.get_type()
        size, (_, _, exponent, _, mantissa) = stored.get_size(), stored.get_fields()
        narrow = _NARROW_FLOATS.get((size, exponent, mantissa, stored.get_ebias()))
        refusal = None if narrow else f"holds {8 * size}-bit floats that NumPy has no type for"
        dtype, shape = dtype_named(narrow or "V"), dataset.shape or ()
        return _Dataset(path=path, name=name, shape=shape, dtype=dtype, same_as=same_as, refusal=refusal)
    attributes = {key: dataset.attrs[key] for key in CF_ATTRIBUTES if key in dataset.attrs}
    # HDF5's own fill value is zero unless it was chosen, and in integers it is rarely a mask.
    chosen = dataset.dtype.kind == "f" and dataset.fillvalue and not np.isnan(dataset.fillvalue)
    return _Dataset(
        path=path,
        name=name,
        shape=dataset.shape or (),
        dtype=np.dtype(dataset.dtype.str).newbyteorder("="),
        encoding=Encoding.from_cf(attributes, dataset.dtype, float(dataset.fillvalue) if chosen else None),
        is_coordinate=dataset.is_scale,
        same_as=same_as,
    )


def _encoded(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def _place(item: Any) -> tuple[Path, str]:
    """The file that holds a group or data set, and its address there."""
    import h5py

    return Path(item.file.filename), f"at {h5py.h5g.get_objinfo(item.id).objno[0]}"


@contextlib.contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    import h5py

    _register_plugins()
    with h5py.File(path, "r") as file:
        dataset = file[_encoded(name)]
        # HDF5 looks for external storage in the working folder only.
        if not all(each.exists() for each, _ in _external_files(dataset)):
            dataset.id.close()
            beside = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
            beside.set_efile_prefix(b"${ORIGIN}")
            dataset = h5py.Dataset(h5py.h5d.open(file.id, _encoded(name), beside))
        try:
            yield dataset
        finally:
            dataset.id.close()  # closing a file leaves open what its external links led to


def parts_of(
    dataset: Any, check_filters: bool = False, above: tuple[tuple[Path, str], ...] = ()
) -> list[tuple[Path, str]]:
    """As `Variable.parts`. HDF5 itself would silently give fill values for what is missing."""
    import h5py

    if (place := _place(dataset)) in above:
        raise ValueError(f"the virtual data set {dataset.name} is its own source")
    if check_filters:
        _check_filters(dataset)
    parts = [place]
    for file, end in _external_files(dataset):
        if not file.is_file() or file.stat().st_size < end:
            raise ValueError(f"{dataset.name} is stored in {file}, which is missing or cut short")
        parts.append((file, "storage"))
    for file, name in _virtual_sources(dataset):
        with h5py.File(file, "r") as source:
            parts += parts_of(source[name], check_filters, (*above, place))
    return list(dict.fromkeys(parts))


def _external_files(dataset: Any) -> Iterator[tuple[Path, int]]:
    """Each with the length that it must have."""
    left = dataset.nbytes
    for name, offset, size in dataset.external or []:
        if left > 0:
            folder = os.fsdecode(dataset.id.get_access_plist().get_efile_prefix())
            yield Path(folder, name).absolute(), offset + min(size, left)
        left -= size


def _virtual_sources(dataset: Any) -> Iterator[tuple[Path, str]]:
    settings = dataset.id.get_create_plist()
    count = settings.get_virtual_count() if dataset.is_virtual else 0
    stated = [(settings.get_virtual_filename(at), settings.get_virtual_dsetname(at)) for at in range(count)]
    for patterns in dict.fromkeys(stated):
        # %b stands for a number, in a series that ends at its first gap. %% is a percent sign.
        pieces = [pattern.split("%%") for pattern in patterns]
        is_series = any("%b" in piece for each in pieces for piece in each)
        for number in itertools.count() if is_series else [0]:
            file, name = ("%".join(piece.replace("%b", str(number)) for piece in each) for each in pieces)
            if (path := _find_source(dataset, file)) and _holds(path, name):
                yield path, name
            elif number:
                break
            else:
                raise ValueError(f"{dataset.name} is made from {file}:{name}, which is missing")


def _find_source(dataset: Any, stated: str) -> Path | None:
    """Looks in the places that HDF5 tries, in its order."""
    holder, name = Path(dataset.file.filename), Path(stated)
    if stated == ".":
        return holder
    prefix = os.fsdecode(dataset.id.get_access_plist().get_virtual_prefix())
    prefixes = filter(None, [*os.environ.get("HDF5_VDS_PREFIX", "").split(os.pathsep), prefix])
    folders: list[str | Path] = [*prefixes, holder.parent, Path.cwd(), holder.resolve().parent]
    places = [Path(folder, name.name if name.is_absolute() else name).absolute() for folder in folders]
    return next(filter(Path.is_file, [name, *places] if name.is_absolute() else places), None)


def _holds(path: Path, name: str) -> bool:
    import h5py

    with h5py.File(path, "r") as file:
        return isinstance(file.get(name), h5py.Dataset)


def filters_of(dataset: Any) -> dict[int, str]:
    """The number and the name of each filter that needs a plugin."""
    settings = dataset.id.get_create_plist()
    filters = map(settings.get_filter, range(settings.get_nfilters()))
    return {number: name.decode(errors="replace") for number, *_, name in filters if number >= _FIRST_PLUGIN}


def _check_filters(dataset: Any) -> None:
    import h5py

    for number, name in filters_of(dataset).items():
        if not h5py.h5z.filter_avail(number):
            installed = _register_plugins()
            fix = "add its plugin's folder to HDF5_PLUGIN_PATH" if installed else "pip install hdf5plugin"
            raise ValueError(f"{dataset.name} needs the filter {name or 'with no name'} ({number}); {fix}")


@cache
def _register_plugins() -> bool:
    """Before a data set is open, since HDF5 cannot replace a filter that is in use."""
    with contextlib.suppress(UnavailableError):
        register_hdf5_filter()
    if not importlib.util.find_spec("hdf5plugin"):
        return False
    import hdf5plugin

    # Importing netCDF4 puts its plugins on the path, and they are built for another copy of HDF5.
    hdf5plugin.register(force=True)
    return True
