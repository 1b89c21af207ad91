"""`gpress compress`, `decompress` and `info`: one array of any size, between files."""

import contextlib
import json
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pydantic
from numpy.typing import NDArray
from rich.filesize import decimal

import compressors
from compressors import Codec, CodecError, Kind, LimitError, StreamError
from compressors.arrays import Array, Device, as_bytes, is_narrow, move
from compressors.atomic import writing_atomically
from compressors.bounds import Bound, survey_range
from compressors.options import ByteCount
from compressors.parallel import map_one_ahead
from compressors.stream import container, payloads
from compressors.stream.cache import is_out_of_memory
from compressors.stream.container import Header, Stored
from compressors.stream.slabbed import SlabbedStream, SlabWriter, is_surely_complete
from compressors.stream.slabs import Slabbing, choose_slab_shape, shape_of, stored_shape
from harness.data.field import check_fills, listed
from harness.data.files import file_fields
from harness.data.formats import format_by_suffix, is_store
from harness.data.formats.checkpoints import checkpoint_in
from harness.data.reading import FileSource, SlabReader
from harness.errors import UsageError
from harness.sweep.dataset_entry import DatasetEntry, as_text
from harness.sweep.loading import describe_mistake
from harness.sweep.options import parse_options

_SMALLEST_SLAB = 2**10  # bytes
_MOST_LINKS = 40  # in a row, as in Linux

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    codec: str
    options: list[str]
    rel_bound: float | None
    abs_bound: float | None
    pw_rel_bound: float | None
    device: str | None
    slab_size: str


def describe_input(path: Path, **keys: Any) -> DatasetEntry:
    """The options are the keys of a sweep's data set, and are checked as those are."""
    keys["fill_value"] = list(filter(math.isfinite, keys["fill_value"] or [])) or None  # others always stay
    try:
        return DatasetEntry.model_validate({"path": str(path), "label": as_text(path.name)} | keys)
    except pydantic.ValidationError as error:
        key, colon, mistake = describe_mistake(error).partition(": ")
        raise UsageError(
            f"--{key.partition('[')[0].replace('_', '-')}: {mistake}" if colon else key
        ) from None


def compress_file(entry: DatasetEntry, target: Path, request: Request, force: bool) -> str:
    """Returns a line on what it wrote."""
    with _explaining(entry.path, "choose a smaller --slab-size, or --device cpu if the GPU is full"):
        options = parse_options(request.codec, request.options)
        codec = compressors.create(request.codec, **options)
        device = codec.choose_device(cast(Device | None, request.device))
        source = _find_array(entry)
        _check_target(target, force, *source.paths())
        if file_format := format_by_suffix(target):
            raise UsageError(f"{target} would not be {file_format}; end its name in .gprs")
        reader = SlabReader(source, entry.fill_value or [], codec.dtypes)
        slabbing = _cut(reader, codec, _parse_size("--slab-size", request.slab_size, _SMALLEST_SLAB))
        bound, basis = _bound_of(request, codec), " of each value" if request.pw_rel_bound else ""
        if bound and bound.mode == "rel":
            whole, doubt = survey_range(_measured(each, reader, device) for each in reader.slabs(slabbing))
            if doubt:
                _log.warning("%s. If it marks missing data, give --fill-value; if not, --abs", doubt)
            bound, basis = bound.within(whole), f" in values from {whole.low:g} to {whole.high:g}"
        dtype = reader.dtype.newbyteorder(source.variable.dtype.byteorder)
        header = Header.describing(request.codec, codec, source.variable.shape, dtype, bound)
        header = replace(header, slabbing=slabbing)
        reading = payloads.fewest_options(header, request.codec, options, device)
        writer = SlabWriter(header, codec, reading, device, reader.is_missing)
        with _writing(target, force) as file:
            _write_behind(file, container.wrap(header, writer.payload(reader.slabs(slabbing))))
            size = file.tell()

    for fill in reader.unseen:
        _log.warning("no value equals the --fill-value %s; check its digits", fill)
    if writer.misses:
        _log.warning(
            "%s broke its guarantee at %d values, which were stored exactly", codec.label, writer.misses
        )
    if flags := sorted({"--codec" if name == "codec" else "--option" for name in reading}):
        _log.warning(
            "a file never names code to load; give gpress decompress the same %s", " and ".join(flags)
        )
    quality = codec.kind if bound is None else f"errors at most {bound.value:.6g}{basis}"
    ratio = f"ratio {header.nbytes / size:.2f}"
    if (stored := source.stored_dtype).itemsize < dtype.itemsize:
        stored_bytes = math.prod(header.shape) * stored.itemsize
        ratio += f" as {dtype.name} ({stored_bytes / size:.2f} against the stored {stored.name})"
    return f"{target}: {decimal(header.nbytes)} in {decimal(size)}, {ratio}, {quality}"


def _measured(values: NDArray[Any], reader: SlabReader, device: Device) -> Array:
    """Those that are not missing: on `device`, if that is all of them."""
    there = move(values, device)
    return (
        there
        if is_surely_complete(there, reader.fills, reader.is_missing)
        else values[~reader.is_missing(values)]
    )


def _find_array(entry: DatasetEntry) -> FileSource:
    path = Path(str(entry.path))
    if not path.exists():
        raise UsageError(f"there is no file {path}")
    if not (is_store(path) or checkpoint_in(path)):
        with _open_input(path) as start:
            if not entry.shape and start[: len(container.MAGIC)] == container.MAGIC:
                raise UsageError(f"{path} is compressed already; gpress decompress reads it")
    field, *others = fields = file_fields(entry, path, {}, "--field")
    if field.skip_reason:
        raise UsageError(f"{path}: {field.skip_reason}")
    if others:
        raise UsageError(f"{path} holds {listed([each.name for each in fields])}; choose one with --field")
    check_fills(field, entry.fill_value or [], "--fill-value")
    return cast(FileSource, field.source)


def _bound_of(request: Request, codec: Codec) -> Bound | None:
    bound = Bound.given(_flag, rel=request.rel_bound, abs=request.abs_bound, pw_rel=request.pw_rel_bound)
    if codec.kind is Kind.ERROR_BOUNDED and not bound:
        raise UsageError(f"{codec.label} needs one bound: --rel, --abs or --pw-rel, such as --rel 1e-3")
    if codec.kind is not Kind.ERROR_BOUNDED and bound:
        raise UsageError(f"{codec.label} is {codec.kind} and takes no bound; remove {_flag(bound.mode)}")
    return bound


def _flag(mode: str) -> str:
    return f"--{mode.replace('_', '-')}"


def _cut(reader: SlabReader, codec: Codec, slab_bytes: int) -> Slabbing:
    variable, dtype = reader.source.variable, reader.dtype
    full = choose_slab_shape(stored_shape(variable.shape, variable.order), slab_bytes // dtype.itemsize)
    slabbing = Slabbing(slab_shape=full, order=variable.order, fill_values=reader.fills)
    for shape in dict.fromkeys(map(shape_of, slabbing.boxes(variable.shape))):  # some may be shorter
        if problem := codec.unsupported(shape, dtype):
            fix = f"Choose another --codec, or a --slab-size that gives no slab of {list(shape)}"
            if dtype.name not in codec.dtypes:
                fix = "Choose another --codec, such as a lossless one"
            raise UsageError(f"{codec.label} does not suit {reader.source.file}: {problem}. {fix}")
    return slabbing


def decompress_file(
    source: Path,
    target: Path,
    codec: str | None,
    options: list[str],
    device: str | None,
    max_bytes: str | None,
    force: bool,
) -> str:
    """Returns a line on what it wrote."""
    limit = payloads.DEFAULT_MAX_BYTES if max_bytes is None else _parse_size("--max-bytes", max_bytes)
    if (file_format := format_by_suffix(target) or "raw") not in ("raw", "npy"):
        raise UsageError(f"{target} would not be {file_format}; end its name in .npy, or .raw for raw values")
    with _open_input(source) as stream, _explaining(source, "try --device cpu, or a larger machine"):
        _check_target(target, force, source)
        header, payload = container.check(stream)
        typed = {"codec": codec} if codec else {}
        # What the stream calls its codec is only ever looked up among the installed ones.
        if options and (codec or header.codec in compressors.names()):
            typed |= parse_options(codec or header.codec, options)
        with _writing(target, force) as file:
            if file_format == "npy":
                # NumPy's format has no name for a narrow float, so its values are opaque, as from np.save.
                descr = f"|V{header.dtype.itemsize}" if is_narrow(header.dtype) else header.dtype.str
                layout = {"descr": descr, "fortran_order": _order_of(header) == "F"}
                np.lib.format.write_array_header_1_0(file, layout | {"shape": header.shape})
            pieces = _pieces(stream, header, payload, typed, cast(Device | None, device), limit)
            _write_behind(file, (as_bytes(each.astype(header.dtype, copy=False)) for each in pieces))
    return f"{target}: {_describe_array(header)}"


def _pieces(
    stream: Stored, header: Header, payload: slice, options: dict[str, Any], device: Device | None, limit: int
) -> Iterator[NDArray[Any]]:
    """The slabs in order, or the whole of a stream that `compressors.compress` made."""
    if header.slabbing:
        slabbed = SlabbedStream(stream, header, payload)
        yield from (slabbed.decode(slab, options, device, limit) for slab in slabbed.slabs())
    else:
        coded = np.frombuffer(stream[payload], np.uint8)
        yield move(payloads.Decoder(header, options, device, limit).decode(coded), "cpu")


def describe_file(path: Path, as_json: bool) -> str:
    with _open_input(path) as stream, _explaining(path, "free some"):
        header, payload = container.check(stream)
        if slabbing := header.slabbing:
            SlabbedStream(stream, header, payload)
    facts = {
        "format_version": container.VERSION,
        "codec": header.codec,
        "options": header.options,
        "dtype": header.dtype.name,
        "shape": header.shape,
        "order": _order_of(header),
        "byte_order": _byte_order(header),
        "abs_bound": header.bound and header.bound.value_if("abs"),
        "pw_rel_bound": header.bound and header.bound.value_if("pw_rel"),
        "wrapper": header.wrapper,
        "fill_values": slabbing.fill_values if slabbing else (),
        "slabs": slabbing.count(header.shape) if slabbing else 1,
        "slab_shape": stored_shape(slabbing.slab_shape, slabbing.order) if slabbing else header.shape,
        "original_bytes": header.nbytes,
        "compressed_bytes": len(stream),
        "ratio": float(f"{header.nbytes / len(stream):.4g}"),
    }
    if as_json:
        return json.dumps(facts)
    return "\n".join(
        f"{name:<18}{value if isinstance(value, str) else json.dumps(value)}"
        for name, value in facts.items()
        if value not in (None, (), {})
    )


def _describe_array(header: Header) -> str:
    return (
        f"{header.dtype.name} {list(header.shape)}, order {_order_of(header)}, {_byte_order(header)}-endian"
    )


def _order_of(header: Header) -> str:
    return header.slabbing.order if header.slabbing else "C"


def _byte_order(header: Header) -> str:
    return "big" if header.dtype.str.startswith(">") else "little"


class _StreamFile:
    """Only the parts that are asked for are in memory."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        self._lock = threading.Lock()  # several threads work on the checksum

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice, /) -> bytes:
        start, stop, _ = part.indices(self._size)
        try:
            with self._lock:
                self._file.seek(start)
                contents = self._file.read(stop - start)
        except OSError as error:
            raise StreamError(f"it cannot be read: {error.strerror}") from None
        if len(contents) < stop - start:
            raise StreamError("it was cut short while it was being read")
        return contents


@contextlib.contextmanager
def _open_input(path: Path) -> Iterator[_StreamFile]:
    with contextlib.ExitStack() as stack:
        try:
            if path.exists() and not path.is_file():
                raise UsageError(f"{path} is not a regular file; name one")
            stream = _StreamFile(stack.enter_context(path.open("rb")))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        yield stream


def _check_target(target: Path, force: bool, *sources: Path) -> None:
    """Before any work is done."""
    with _explaining_failure(target):
        if str(target) == "-" or _is_descriptor(target):
            raise UsageError("gpress does not write to standard output or another open stream; name a file")
        if not _destination(target).parent.is_dir():
            raise UsageError(f"there is no folder {_destination(target).parent}; make it first")
        if not target.exists():
            return
        if any(target.samefile(source) for source in sources):
            raise UsageError(f"{target} is the input, which is never replaced; choose another name")
        if not target.is_file():
            raise UsageError(f"{target} is not a regular file; give the name of one to write")
        if not force:
            raise FileExistsError


def _is_descriptor(path: Path) -> bool:
    """Such as /dev/stdout, which links through /proc to a file that the shell may be appending to."""
    for _ in range(_MOST_LINKS):
        if not path.is_symlink():
            break
        if _destination(path.parent).is_relative_to("/proc"):
            return True
        path = path.parent / path.readlink()
    return False


@contextlib.contextmanager
def _writing(target: Path, force: bool) -> Iterator[BinaryIO]:
    """The file appears whole or not at all."""
    # A batch system's SIGTERM, or a lost terminal, would leave the partial file. Under nohup it goes on.
    fatal = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for each in fatal:
        signal.signal(each, lambda number, _: sys.exit(128 + number))
    try:
        with _explaining_failure(target), writing_atomically(_destination(target), overwrite=force) as file:
            yield file
    finally:
        for each in fatal:
            signal.signal(each, signal.SIG_DFL)


def _write_behind(file: BinaryIO, parts: Iterable[Any]) -> None:
    """Each is written while the next is being made."""
    for _ in map_one_ahead(file.write, filter(len, parts)):
        pass


def _destination(target: Path) -> Path:
    """A link stays a link."""
    return Path(os.path.realpath(target))


@contextlib.contextmanager
def _explaining_failure(target: Path) -> Iterator[None]:
    try:
        yield
    except FileExistsError:
        raise UsageError(f"{target} exists; choose another name, or replace it with --force") from None
    except OSError as error:
        raise UsageError(f"cannot write {target}: {error.strerror or error}") from None


def _parse_size(name: str, typed: str, least: int = 0) -> int:
    try:
        size = int(pydantic.TypeAdapter(ByteCount).validate_python(typed))
    except pydantic.ValidationError:
        raise UsageError(f"{name} must be a size such as 256MiB or 8GB, not {typed!r}") from None
    if size < least:
        raise UsageError(f"{name} must be at least {least} bytes, not {size}; is its unit missing?")
    return size


@contextlib.contextmanager
def _explaining(source: object, memory_advice: str) -> Iterator[None]:
    """Turns what can go wrong into one line."""
    try:
        yield
    except LimitError as error:
        raise UsageError(f"{source}: {error.naming('--max-bytes=')}") from None
    except StreamError as error:
        raise UsageError(f"{source}: {error}") from None
    except CodecError as error:
        raise UsageError(str(error)) from None
    except (MemoryError, RuntimeError) as error:  # the latter from CUDA, or a codec's program or library
        if is_out_of_memory(error):
            raise UsageError(f"{source}: there is not enough memory; {memory_advice}") from None
        raise UsageError(f"{source}: the codec failed: {error}") from None
