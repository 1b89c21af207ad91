"""`gpress compress`."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from rich.filesize import decimal

import compressors
from compressors import Codec, Kind
from compressors.arrays import Device
from compressors.bounds import ValueRange, value_range
from compressors.stream.container import Header, wrap
from compressors.stream.slabs import Slabbing, choose_slab_shape, stored_shape
from harness.cli.files.inputs import Input, open_input
from harness.cli.files.mistakes import explaining, parse_size
from harness.cli.files.output import check_target, writing
from harness.cli.files.slab_writer import SlabWriter, holes_in
from harness.data.formats import format_by_suffix
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.options import parse_options

_SMALLEST_SLAB = 2**10  # bytes

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    codec: str
    options: list[str]
    rel_bound: float | None
    abs_bound: float | None
    device: str | None
    slab_size: str


def compress_file(entry: DatasetEntry, target: Path, request: Request, force: bool) -> str:
    """Returns a line on what it wrote."""
    with explaining(entry.path, "choose a smaller --slab-size"):
        options = parse_options(request.codec, request.options)
        codec = compressors.create(request.codec, **options)
        device = codec.choose_device(cast(Device | None, request.device))
        with open_input(entry) as source:
            check_target(target, force, Path(str(entry.path)), source.path)
            if (file_format := format_by_suffix(target) or "raw") != "raw":
                raise UsageError(f"{target} would not be {file_format}; end its name in .gprs")
            slabbing = _cut(source, codec, parse_size("--slab-size", request.slab_size, _SMALLEST_SLAB))
            _check_bounds(request, codec)
            unseen = {source.dtype.type(fill) for fill in entry.fill_value or []}

            def slabs() -> Iterator[NDArray[Any]]:
                for values in map(source.read, slabbing.boxes(source.shape)):
                    unseen.difference_update([fill for fill in unseen if (values == fill).any()])
                    yield values

            bound, basis = request.abs_bound, ""
            if request.rel_bound:
                whole = _whole_range(slabs(), source.fill_values)
                bound = whole.scaled(request.rel_bound)
                basis = f" in values from {whole.low:g} to {whole.high:g}"  # shows an undeclared fill value
            header = Header.describing(request.codec, codec, source.shape, source.dtype, bound)
            header = replace(header, slabbing=slabbing)
            writer = SlabWriter(header, codec, options, device, source.fill_values)
            with writing(target, force) as file:
                file.writelines(
                    wrap(header, (part for each in enumerate(slabs()) for part in writer.parts(*each)))
                )
                size = file.tell()

    for fill in unseen:
        _log.warning("no value equals the --fill-value %s; check its digits", fill)
    if writer.misses:
        _log.warning(
            "%s broke its promise at %d values, which were stored exactly", codec.label, writer.misses
        )
    if writer.reader_needs_options:
        _log.warning("a file never names a program or library; give gpress decompress the same --option")
    quality = codec.kind if bound is None else f"errors at most {bound:.6g}{basis}"
    return (
        f"{target}: {decimal(header.nbytes)} in {decimal(size)}, ratio {header.nbytes / size:.2f}, {quality}"
    )


def _check_bounds(request: Request, codec: Codec) -> None:
    bounds = {"--rel": request.rel_bound, "--abs": request.abs_bound}
    given = {name: bound for name, bound in bounds.items() if bound is not None}
    if codec.kind is Kind.ERROR_BOUNDED and len(given) != 1:
        raise UsageError(f"{codec.label} needs one bound: --rel or --abs, such as --rel 1e-3")
    for name, bound in given.items():
        if codec.kind is not Kind.ERROR_BOUNDED:
            raise UsageError(f"{codec.label} is {codec.kind} and takes no bound; remove {name}")
        if not 0 < bound < math.inf:
            raise UsageError(f"{name} must be a positive, finite number, not {bound}")


def _cut(source: Input, codec: Codec, slab_bytes: int) -> Slabbing:
    stored = stored_shape(source.shape, source.order)
    slab_shape = choose_slab_shape(stored, slab_bytes // source.dtype.itemsize)
    if problem := codec.unsupported(slab_shape, source.dtype):
        mend = "another --codec or --slab-size"
        if source.dtype.name not in codec.dtypes:
            mend = "another --codec, such as a lossless one"
        raise UsageError(f"{codec.label} does not suit {source.path}: {problem}. Choose {mend}")
    fills = tuple(fill.item() for fill in source.fill_values)
    return Slabbing(slab_shape=slab_shape, order=source.order, fill_values=fills)


def _whole_range(slabs: Iterator[NDArray[Any]], fills: tuple[Any, ...]) -> ValueRange:
    ends: list[float] = []
    for values in slabs:
        if not (holes := holes_in(values, fills)).all():
            ends += value_range(values[~holes] if holes.any() else values)
    return value_range(np.array(ends))
