"""A codec in C, C++ or CUDA, called through the interface of gpress_codec.h."""

import ctypes
import json
from collections.abc import Mapping
from ctypes import POINTER, c_char_p, c_double, c_int32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
import pydantic

from compressors.arrays import NUMBERS, Array, Device, array_module, pointer
from compressors.codec import Codec, Kind
from compressors.errors import BoundError, BuildError, CodecError, StreamError, UnknownOptionError
from compressors.external.builds import build_hash
from compressors.external.c_interface.building import Recipe, build
from compressors.options import CodecOptions, locate
from compressors.plan import Job, Plan

INTERFACE_VERSION = 1
_MESSAGE_BYTES, _MOST_COUNTERS = 1024, 64
_FUNCTIONS = ("info", "max_payload", "create", "compress", "decompress", "destroy")
_ERRORS = {2: BoundError, 3: StreamError}  # by status; any other is a RuntimeError

_Words = Annotated[
    tuple[str, ...], pydantic.BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
]


class _Option(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p))


class _Info(ctypes.Structure):
    _fields_ = (
        ("interface_version", c_int32),
        ("name", c_char_p),
        *((name, c_int32) for name in ("kind", "device", "dtypes", "min_dimensions", "max_dimensions")),
        ("options", POINTER(_Option)),
    )


class _Job(ctypes.Structure):
    _fields_ = (
        ("dtype", c_int32),
        ("dimensions", c_int32),
        ("shape", POINTER(c_uint64)),
        ("count", c_uint64),
        ("abs_bound", c_double),
        ("options", POINTER(_Option)),
    )


class _Counter(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_double))


class BuildOptions(CodecOptions):
    """Every other key is an option that the codec declares."""

    model_config = pydantic.ConfigDict(extra="allow", coerce_numbers_to_str=True)

    compiler: str | None = None
    flags: _Words = ()
    sources: _Words = ()


class CompiledCodec(Codec):
    """`codec_class_for` makes a subclass for each file. What it declares is known once that is loaded."""

    Options: ClassVar[type[CodecOptions]] = BuildOptions
    kinds: ClassVar[tuple[Kind, ...]] = tuple(Kind)
    build_options = tuple(BuildOptions.model_fields)
    path: ClassVar[Path]
    start: ClassVar[Path]
    """Where the paths in its build options start. `folder` is set too late for the constructor."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        file, self._version = self._built()
        self._library = _load(file, self.path.name)
        info = self._library.gpress_info().contents
        self._name, self.kind = _text(info.name) or self.path.stem, tuple(Kind)[info.kind]
        # These are a class's in Python, but here flags can change them.
        vars(self).update(
            devices=("gpu" if info.device else "cpu",),
            dtypes=tuple(name for bit, name in enumerate(NUMBERS) if info.dtypes >> bit & 1),
            dimensions=range(info.min_dimensions, info.max_dimensions + 1),
        )
        defaults, given = _defaults(info.options), self.options.model_extra
        if unknown := given.keys() - defaults.keys():
            known = [*defaults, *self.build_options]
            raise UnknownOptionError(min(unknown), known)
        if self.kind is Kind.FIXED_RATE and self.rate_option not in defaults:
            raise BuildError(self.path.name, "a fixed-rate codec must declare an option called rate")
        self.options = self.Options.parse(defaults | options)

    def _built(self) -> tuple[Path, str]:
        options = self.options
        if self.path.suffix != ".so":
            sources = (self.path, *(locate(each, self.start) for each in options.sources))
            return build(Recipe(sources, options.compiler, options.flags, self.start))
        if options.compiler or options.flags or options.sources:
            raise CodecError(
                f"{self.path.name} is built already, so compiler, flags and sources do not apply"
            )
        return self.path, _library_hash(self.path)

    @property
    def own_name(self) -> str:
        return self._name

    @property
    def version(self) -> str:
        return self._version

    def make_plan(self, job: Job) -> Plan:
        return _CompiledPlan(job, self._library, self.options.model_extra)

    def options_for_stream(self) -> dict[str, Any]:
        return dict(self.options.model_extra)

    @classmethod
    def options_from_stream(cls, stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """A stream holds the codec's own options, and never says how to build it."""
        building = {name: value for name, value in stored.items() if name in cls.build_options}
        return super().options_from_stream(building, given) | dict(stored)


@cache
def codec_class_for(path: Path, start: Path) -> type[Codec]:
    # Under a module name of its own, a sweep takes it for the plugin that it is.
    return type(path.stem, (CompiledCodec,), {"path": path, "start": start, "__module__": str(path)})


@cache
def _library_hash(path: Path) -> str:
    """Once, since a process keeps the build that it loaded first."""
    return build_hash([path])


@cache
def _load(file: Path, name: str) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(file))
    except OSError as error:
        raise BuildError(name, str(error).removeprefix(f"{file}: ")) from None
    if missing := [f"gpress_{each}" for each in _FUNCTIONS if not hasattr(library, f"gpress_{each}")]:
        raise BuildError(name, f"it does not define {', '.join(missing)} as gpress_codec.h declares")
    library.gpress_info.restype, library.gpress_max_payload.restype = POINTER(_Info), c_uint64
    library.gpress_destroy.restype = None
    if not (info := library.gpress_info()) or info.contents.interface_version != INTERFACE_VERSION:
        raise BuildError(name, f"gpress_info must give interface version {INTERFACE_VERSION}")
    stated = info.contents
    if not (
        0 <= stated.kind < len(Kind) and stated.dtypes and stated.min_dimensions <= stated.max_dimensions
    ):
        raise BuildError(name, "gpress_info gives no valid kind, dtypes or dimensions")
    return library


def _defaults(options: Any) -> dict[str, Any]:
    """Numbers become numbers, so that a default equals the same value in a sweep file."""
    defaults: dict[str, Any] = {}
    for option in options or ():
        if not option.name:
            break
        try:
            defaults[_text(option.name)] = json.loads(option.value or "")
        except ValueError:
            defaults[_text(option.name)] = _text(option.value)
    return defaults


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


class _CompiledPlan(Plan):
    leaves_gaps = True  # for all that is known

    def __init__(self, job: Job, library: ctypes.CDLL, options: Mapping[str, Any]) -> None:
        texts = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in options.items()
        }
        self._job = _Job(
            1 << NUMBERS.index(job.dtype.name),
            len(job.shape),
            (c_uint64 * len(job.shape))(*job.shape),
            job.size,
            job.abs_bound or 0.0,
            (_Option * (len(texts) + 1))(
                *(_Option(name.encode(), text.encode()) for name, text in texts.items())
            ),
        )
        self._library, self._state = library, c_void_p()
        self._message = ctypes.create_string_buffer(_MESSAGE_BYTES)
        self._size, self._open = _size_cell(job.device), False
        self._call("gpress_create", ctypes.byref(self._job), ctypes.byref(self._state))
        self._open = True
        super().__init__(job, library.gpress_max_payload(ctypes.byref(self._job)))

    def encode(self, data: Array, buffer: Array) -> None:
        arguments = pointer(data), pointer(buffer), pointer(self._size)
        self._call("gpress_compress", self._state, *arguments, self._stream())

    def payload_size(self) -> int:
        self.wait()
        return int(self._size[0])

    def decode(self, payload: Array, out: Array) -> None:
        arguments = pointer(payload), c_uint64(payload.size), pointer(out)
        self._call("gpress_decompress", self._state, *arguments, self._stream())

    def counters(self) -> dict[str, float]:
        if not hasattr(self._library, "gpress_counters"):
            return {}
        counters = (_Counter * _MOST_COUNTERS)()
        count = self._library.gpress_counters(self._state, counters, _MOST_COUNTERS)
        return {_text(each.name): each.value for each in counters[: max(count, 0)]}

    def close(self) -> None:
        if self._open:
            self._open = False
            self._library.gpress_destroy(self._state)

    def _stream(self) -> c_void_p:
        return c_void_p(self.stream.ptr if self.job.device == "gpu" else None)

    def _call(self, function: str, *arguments: Any) -> None:
        if status := getattr(self._library, function)(*arguments, self._message):
            message, self._message.value = _text(self._message.value), b""
            raise _ERRORS.get(status, RuntimeError)(f"{function}: {message or f'status {status}'}")


def _size_cell(device: Device) -> Array:
    """It starts out impossible, so that a codec which never writes it is caught."""
    memory = array_module("gpu").cuda.alloc_pinned_memory(8) if device == "gpu" else bytearray(8)
    cell = np.frombuffer(memory, np.int64, 1)
    cell[0] = -1
    return cell
