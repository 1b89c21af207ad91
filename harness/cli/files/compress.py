"""`gpress compress`."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from numpy.typing import NDArray
from rich.filesize import decimal

import compressors
from compressors import Codec, Kind
from compressors.arrays import Device
from compressors.bounds import Bound, survey_range
from compressors.stream.container import Header, wrap
from compressors.stream.slabbed import SlabWriter, missing_or_equal
from compressors.stream.slabs import Slabbing, choose_slab_shape, stored_shape
from harness.cli.files.inputs import Input, open_input
from harness.cli.files.mistakes import explaining, parse_size
from harness.cli.files.output import check_target, writing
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
            bound, basis = _bound_of(request, codec), ""
            is_missing = partial(missing_or_equal, fills=source.fill_values)
            unseen = {source.dtype.type(fill) for fill in entry.fill_value or []}

            def slabs() -> Iterator[NDArray[Any]]:
                for values in map(source.read, slabbing.boxes(source.shape)):
                    unseen.difference_update([fill for fill in unseen if (values == fill).any()])
                    yield values

            if bound and bound.mode == "rel":
                whole, doubt = survey_range(values[~is_missing(values)] for values in slabs())
                if doubt:
                    _log.warning("%s. If it marks missing data, give --fill-value; if not, --abs", doubt)
                bound, basis = bound.within(whole), f" in values from {whole.low:g} to {whole.high:g}"
            header = Header.describing(request.codec, codec, source.shape, source.dtype, bound)
            header = replace(header, slabbing=slabbing)
            writer = SlabWriter(header, codec, options, device, is_missing)
            with writing(target, force) as file:
                file.writelines(wrap(header, writer.payload(slabs())))
                size = file.tell()

    for fill in unseen:
        _log.warning("no value equals the --fill-value %s; check its digits", fill)
    if writer.misses:
        _log.warning(
            "%s broke its guarantee at %d values, which were stored exactly", codec.label, writer.misses
        )
    if writer.reader_needs_options:
        _log.warning("a file never names a program or library; give gpress decompress the same --option")
    quality = codec.kind if bound is None else f"errors at most {bound.value:.6g}{basis}"
    return (
        f"{target}: {decimal(header.nbytes)} in {decimal(size)}, ratio {header.nbytes / size:.2f}, {quality}"
    )


def _bound_of(request: Request, codec: Codec) -> Bound | None:
    bound = Bound.given("--{}", rel=request.rel_bound, abs=request.abs_bound)
    if codec.kind is Kind.ERROR_BOUNDED and not bound:
        raise UsageError(f"{codec.label} needs one bound: --rel or --abs, such as --rel 1e-3")
    if codec.kind is not Kind.ERROR_BOUNDED and bound:
        raise UsageError(f"{codec.label} is {codec.kind} and takes no bound; remove --{bound.mode}")
    return bound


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
