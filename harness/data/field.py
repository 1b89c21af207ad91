"""A field, which is described when the sweep is checked and read only when its turn comes.

Also what an entry can do to the fields of any data set: choose, mask, widen and mirror them.
"""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

import numpy as np

from compressors.arrays import NUMBERS, Array, Device, array_module, as_bits, device_of, move
from compressors.errors import did_you_mean
from harness.data.formats.variable import Encoding, check_exact, storable, with_room_for_nan
from harness.errors import UsageError

if TYPE_CHECKING:
    import sdrbench

Origin: TypeAlias = Literal["real", "mirrored", "generated", "unverified"]
"""`unverified` is for a file that has the name and size of an SDRBench file, but not its checksum."""

_MOST_LISTED = 12

_log = logging.getLogger(__name__)


class Source(Protocol):
    """Small and picklable: it says how to get the values, and holds none."""

    def read(self, device: Device) -> Array:
        """A new array, in any layout. `device` is where it is wanted, and only a hint."""

    def fingerprint(self) -> str:
        """Changes whenever the values that `read` gives might, and is the same on every machine."""


@dataclass(frozen=True)
class Field:
    dataset: str
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # in native byte order
    origin: Origin
    source: Source
    citation: str | None = None
    sdrbench_file: "sdrbench.Field | None" = None
    """What `obtain` must download and check before the field is loaded."""
    mirrored: bool = False
    """Whatever its origin."""
    stored_dtype: np.dtype[Any] | None = None
    """The type in the file, if the values were unpacked or widened to `dtype`."""
    skip_reason: str | None = None
    """Set if it stands for a file that cannot be read on this machine. It then has no shape or type."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def load(self, device: Device) -> Array:
        """A new C-contiguous array on `device`. Raises if a file changes while it is read."""
        return move(self.source.read(device), device)


@dataclass(frozen=True)
class _Unread:
    reason: str

    def read(self, device: Device) -> Array:
        raise UsageError(self.reason)

    def fingerprint(self) -> str:
        return "not read"


def unread_field(dataset: str, name: str, reason: str) -> Field:
    return Field(dataset, name, (), np.dtype("V"), "real", _Unread(reason), skip_reason=reason)


def select(wanted: Sequence[str], names: Collection[str], key: str = "fields") -> list[str]:
    """In the order asked for, each once. `key` is where the user typed them."""
    return list(dict.fromkeys(name for word in wanted for name in _matches(word.strip("/"), names, key)))


def matching(word: str, names: Collection[str]) -> list[str]:
    """By the first rule that finds any."""
    rules: list[Callable[[str], bool]] = [
        lambda name: name == word,
        lambda name: f"/{word}/" in f"/{name}/",  # a group, or a variable in every file or step
        lambda name: fnmatchcase(name, word),
        lambda name: f".{word}." in f".{name.replace('/', '.')}.",  # a module of a model
        lambda name: fnmatchcase(name, f"*/{word}"),
    ]
    return next(filter(None, (list(filter(rule, names)) for rule in rules)), [])


def _matches(word: str, names: Collection[str], key: str) -> list[str]:
    if found := matching(word, names):
        return found
    hint = did_you_mean(word, {part for name in names for part in (name, *name.split("/"))})
    hint = hint if hint.endswith("?") else f"Choose from: {listed(names)}."
    raise UsageError(f"{key}: there is no {word!r}. {hint}")


def listed(names: Collection[str]) -> str:
    more = len(names) - _MOST_LISTED
    return ", ".join(list(names)[:_MOST_LISTED]) + (f" and {more} more" if more > 0 else "")


@dataclass(frozen=True)
class _Masked:
    source: Source
    fills: tuple[float, ...]
    title: str

    def read(self, device: Device) -> Array:
        stored = self.source.read(device)
        for fill in self.fills:
            if not (stored == fill).any():
                with np.errstate(all="ignore"):
                    nearest = stored.flat[np.nan_to_num(abs(stored - np.float64(fill)), nan=np.inf).argmin()]
                _log.warning(
                    "%s: no value equals the fill_value %r; the nearest is %s", self.title, fill, nearest
                )
        return Encoding(self.fills).decode(stored)

    def fingerprint(self) -> str:
        return f"{self.source.fingerprint()} without {self.fills}"


def check_fills(field: Field, fills: Sequence[float], key: str = "fill_value") -> None:
    for fill in fills:
        if not storable([fill], field.dtype):
            raise UsageError(f"{key}: {field.name} is {field.dtype}, which cannot hold {fill}; correct it")


def masked(field: Field, fills: Sequence[float]) -> Field:
    """Turns the fill values into NaN, so that they stay out of the range."""
    check_fills(field, fills)
    typed = fills if field.dtype.name in NUMBERS and field.dtype.kind == "f" else storable(fills, field.dtype)
    source = _Masked(field.source, tuple(typed), f"{field.dataset} {field.name}")
    stored_dtype = field.dtype if field.dtype.kind in "iu" else field.stored_dtype
    return replace(field, dtype=with_room_for_nan(field.dtype), stored_dtype=stored_dtype, source=source)


@dataclass(frozen=True)
class _Widened:
    source: Source
    dtype: str

    def read(self, device: Device) -> Array:
        stored = self.source.read(device)
        values = stored.astype(self.dtype)
        check_exact(stored, values, np.False_, "cast: the integers")
        return values

    def fingerprint(self) -> str:
        return f"{self.source.fingerprint()} cast to {self.dtype}"


def widened(field: Field, dtype: str) -> Field:
    """Every value stays the same."""
    if dtype not in ("float32", "float64"):
        raise UsageError(f"cast: a field can be widened to float32 or float64, not to {dtype}")
    if not np.can_cast(field.dtype, dtype):
        raise UsageError(
            f"cast: {field.name} is {field.dtype}, and {dtype} would round its values; remove it"
        )
    if field.dtype == dtype:
        return field
    stored_dtype = field.dtype if field.stored_dtype is None else field.stored_dtype
    return replace(
        field, dtype=np.dtype(dtype), stored_dtype=stored_dtype, source=_Widened(field.source, dtype)
    )


def reflect_to(values: Array, shape: tuple[int, ...]) -> Array:
    """An axis that is longer than `shape` asks is cut."""
    for axis, (length, wanted) in enumerate(zip(values.shape, shape, strict=True)):
        indices = np.pad(np.arange(length), (0, wanted), mode="symmetric")[:wanted]
        values = values.take(array_module(device_of(values)).asarray(indices), axis=axis)
    return values


@dataclass(frozen=True)
class _Mirrored:
    source: Source
    shape: tuple[int, ...]

    def read(self, device: Device) -> Array:
        values = move(self.source.read(device), device)
        return reflect_to(as_bits(values), self.shape).view(values.dtype)

    def fingerprint(self) -> str:
        return f"{self.source.fingerprint()} mirrored to {self.shape}"


def mirrored(field: Field, shape: tuple[int, ...]) -> Field:
    """Grows a field by reflecting it at its ends, which keeps its local statistics."""
    if len(shape) != len(field.shape) or any(map(int.__lt__, shape, field.shape)):
        raise UsageError(
            f"mirror is {list(shape)} but {field.name} is {list(field.shape)}; "
            "give one length per axis, none shorter than the field's"
        )
    if shape == field.shape:
        return field
    origin: Origin = "mirrored" if field.origin == "real" else field.origin
    return replace(field, shape=shape, origin=origin, mirrored=True, source=_Mirrored(field.source, shape))
