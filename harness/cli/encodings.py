"""The xarray `encoding` that stores a field with the setting that `gpress advise` chose for it."""

import contextlib
import json
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from compressors import CodecError, Job, Kind
from compressors.arrays import FLOATS, dtype_named
from compressors.storage.chunks import ChunkSetting
from compressors.storage.hdf5 import filter_parameters
from harness.report.marks import Row

_MOST_FIELDS = 3
_IMPORTS = {
    "ZarrCodec": "from compressors.storage import ZarrCodec",
    "hdf5_filter": "from compressors.storage import hdf5_filter",
    "numcodecs.get_codec": "import numcodecs",
    "imagecodecs_": "import imagecodecs.numcodecs; imagecodecs.numcodecs.register_codecs()",
}
_NOTES = {
    "write_once": "write_once is your promise to write every chunk whole, from the original values.",
    "imagecodecs_": "Whoever reads a store with a codec of imagecodecs must register it in that way too.",
    "ZarrCodec": "Missing values are stored as NaN. If you add a _FillValue or missing_value, give it to the "
    "codec as fill_value too.",
}


def encodings(cases: Sequence[Row], said: set[str]) -> list[str]:
    """Lines to print, for one setting's cases. Imports and notes go into `said`, and are given once."""
    lines = []
    for case in cases[:_MOST_FIELDS]:
        name = json.dumps(case["field"].rpartition("/")[2], ensure_ascii=False)  # xarray opens one group
        try:
            ways = list(_ways(case))
        except CodecError as error:
            return [f"It cannot be kept in Zarr or HDF5: {error}."]
        lines += [f"  {call}, encoding={{{name}: {encoding}}})" for call, encoding in ways]
    if not lines:
        return []
    text = "".join(lines)
    imports = [f"  {line}" for name, line in _IMPORTS.items() if name in text]
    notes = [note for name, note in _NOTES.items() if name in text]
    notes += dict.fromkeys(filter(None, map(_other_ratio, cases[:_MOST_FIELDS])))
    notes += ["--field shows this for another field."] * (len(cases) > _MOST_FIELDS)
    imports, notes = ([each for each in part if each not in said] for part in (imports, notes))
    said.update(imports, notes)
    return ["To store it so from xarray, use one of these:", *imports, *lines, *notes]


def _other_ratio(case: Row) -> str:
    """Why the store will not have the ratio that was measured, if so."""
    if not (chunks := _lengths(case["chunks"])):
        return "A store's chunks give another ratio than a whole field; add `chunks` to the sweep to see it."
    if any(map(operator.mod, _lengths(case["shape"]), chunks)):
        return "Where chunks do not divide a field, a store pads them in its own way, and its ratio differs."
    return ""


def _ways(case: Row) -> Iterator[tuple[str, str]]:
    name, keywords = case["codec"], _keywords(case)
    setting = ChunkSetting(name, **keywords, write_once=True)
    codec, bound = setting.codec, setting.bound
    keywords |= {} if codec.is_stable(bound) else {"write_once": True}
    arguments = ", ".join([repr(name), *(f"{key}={each!r}" for key, each in keywords.items())])
    chunks = tuple(map(min, _lengths(case["chunks"]), _lengths(case["shape"])))  # HDF5 takes none longer
    in_zarr = '"compressors": None' + f', "chunks": {chunks}' * bool(chunks)
    yield "ds.to_zarr(path", f'{{"serializer": ZarrCodec({arguments}), {in_zarr}}}'

    with contextlib.suppress(CodecError):  # the filter has only the native codecs
        filter_parameters(name, **keywords)
        # Dask would write HDF5's chunks in parts.
        data = "ds.compute()" if "write_once" in keywords else "ds"
        encoding = f"hdf5_filter({arguments})" + f' | {{"chunksizes": {chunks}}}' * bool(chunks)
        if case["dtype"] in FLOATS:
            yield f'{data}.to_netcdf(path, engine="h5netcdf"', encoding

    abs_bound, pw_rel_bound = keywords.get("abs_bound"), keywords.get("pw_rel_bound")
    job = Job((), dtype_named(case["dtype"]), abs_bound, "cpu", pw_rel_bound)
    if not codec.wrapper_for(bound) and (chain := codec.as_numcodecs(job)):
        filters = ", ".join(f"numcodecs.get_codec({each!r})" for each in chain)
        yield "ds.to_zarr(path, zarr_format=2", f'{{"filters": [{filters}], {in_zarr}}}'


def _lengths(shape: str) -> list[int]:
    return [int(each) for each in shape.split("x") if each]


def _keywords(case: Row) -> dict[str, Any]:
    """The codec's options, with the rate or the bound that this case had."""
    options: dict[str, Any] = json.loads(case["options"])
    if case["kind"] == Kind.FIXED_RATE and pd.notna(rate := case.get("match_setting")):
        options[case["match_option"]] = int(rate) if float(rate).is_integer() else float(rate)
    if case["kind"] == Kind.ERROR_BOUNDED and pd.isna(case["abs_bound"]):
        options["pw_rel_bound"] = float(case["pointwise"])
    elif case["kind"] == Kind.ERROR_BOUNDED:
        options["abs_bound"] = float(case["abs_bound"])
    return options
