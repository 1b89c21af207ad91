"""An array in a file: how to read a box of it, and what its stored values mean."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import DTYPES, NUMBERS, dtype_named
from compressors.stream.slabs import Box, Order
from harness.errors import UsageError

ReadBox: TypeAlias = Callable[[Box], NDArray[Any]]

_FILLS, _LIMITS = ("_FillValue", "missing_value"), ("valid_range", "valid_min", "valid_max")
_PACKING = ("scale_factor", "add_offset")
CF_ATTRIBUTES = (*_FILLS, *_LIMITS, *_PACKING, "_Unsigned")


@dataclass(frozen=True)
class Encoding:
    """Which stored values are missing, and how the rest are packed, by the rules of netCDF4-python."""

    fills: tuple[float, ...] = ()
    default_fills: tuple[float, ...] = ()
    """The format's own, for values that were never written."""
    valid_min: float | None = None
    valid_max: float | None = None
    unsigned: bool = False
    scale: Any = None  # NumPy scalars, since their types decide that of the unpacked values
    offset: Any = None
    ignored: tuple[str, ...] = ()
    """Attributes that do not suit the stored type."""

    @classmethod
    def from_cf(cls, attributes: Mapping[str, Any], dtype: np.dtype[Any], default_fill: Any = None) -> Self:
        if dtype.name not in NUMBERS:
            return cls()
        arrays = {name: np.ravel(value) for name, value in attributes.items()}
        flag = arrays.pop("_Unsigned", np.array([])).tolist()
        unsigned = dtype.kind == "i" and flag in (["true"], ["True"], [b"true"], [b"True"])
        numbers = {name: each.tolist() for name, each in arrays.items() if each.dtype.kind in "iuf"}

        # netCDF4-python ignores a float64 fill on float32 data, but its writer rounded it as we do here.
        used = {name: fills for name in _FILLS if (fills := storable(numbers.get(name, []), dtype))}
        for name, length in zip(_LIMITS, (2, 1, 1), strict=True):
            if len(given := numbers.get(name, [])) == length:
                stored = storable(given, dtype)
                used |= {name: stored} if np.array_equal(stored, given, equal_nan=True) else {}
        if all(len(numbers.get(name, [])) == 1 for name in _PACKING if name in arrays):
            used |= {name: list(arrays[name]) for name in _PACKING if name in arrays}

        def viewed(values: Iterable[Any]) -> list[Any]:
            return [each % 256**dtype.itemsize if unsigned and each else each for each in values]

        def only(name: str) -> Any:
            return used.get(name, [None])[0]

        low, high = viewed(used.get("valid_range", [only("valid_min"), only("valid_max")]))
        fills = viewed(each for name in _FILLS for each in used.get(name, []) if not math.isnan(each))
        defaults = [] if default_fill is None or "_FillValue" in used else storable([default_fill], dtype)
        return cls(
            *(tuple(dict.fromkeys(fills)), tuple(viewed(defaults)), low, high, unsigned),
            *(only("scale_factor"), only("add_offset"), tuple(sorted(arrays.keys() - used.keys()))),
        )

    @property
    def packed(self) -> bool:
        return self.scale is not None or self.offset is not None

    @property
    def can_be_missing(self) -> bool:
        return bool(self.fills or self.default_fills) or (self.valid_min, self.valid_max) != (None, None)

    def missing(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        """NaN needs no marking, and gets none."""
        mask = self.outside_range(stored)
        for fill in (*self.fills, *self.default_fills):
            mask |= stored == fill
        return mask

    def outside_range(self, stored: NDArray[Any]) -> NDArray[np.bool_]:
        mask = np.zeros_like(stored, bool)
        if self.valid_min is not None:
            mask |= stored < self.valid_min
        if self.valid_max is not None:
            mask |= stored > self.valid_max
        return mask

    @np.errstate(all="ignore")
    def decode(self, stored: NDArray[Any]) -> NDArray[Any]:
        """Unpacked floats, with NaN where values are missing. It may overwrite `stored`."""
        missing = self.missing(stored)
        values = stored.astype(with_room_for_nan(stored.dtype), copy=False)
        if not self.packed:
            check_exact(stored, values, missing)
        if self.scale is not None and self.offset is not None:
            if (self.scale, self.offset) != (1, 0):
                values = values * self.scale + self.offset
            elif self.scale.dtype.kind == "f":
                values = stored.astype(self.scale.dtype)
        elif self.scale not in (None, 1):
            values = values * self.scale
        elif self.offset not in (None, 0):
            values = values + self.offset
        values[missing] = np.nan
        return values


def storable(values: Iterable[float], dtype: np.dtype[Any]) -> list[Any]:
    """Each as the type holds it. Floats may be rounded, but not to 0 or infinity. The rest are left out."""
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return [int(each) for each in values if limits.min <= each <= limits.max and each == int(each)]
    with np.errstate(over="ignore"):
        pairs = [(each, dtype.type(each).item().real) for each in values]
    # A float8 that has no infinity overflows to NaN.
    return [
        stored
        for each, stored in pairs
        if not math.isfinite(each) or stored == each or 0 < abs(stored) < math.inf
    ]


def with_room_for_nan(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.promote_types(dtype, np.float32) if dtype.kind in "iu" else dtype.newbyteorder("=")


def check_exact(
    stored: NDArray[Any],
    floats: NDArray[Any],
    missing: NDArray[np.bool_] | np.bool_,
    subject: str = "integers with missing values",
) -> None:
    if stored.dtype.kind in "iu" and stored.itemsize == floats.itemsize:
        with np.errstate(invalid="ignore"):
            rounded = (floats.astype(stored.dtype) != stored) | (floats == float(np.iinfo(stored.dtype).max))
        if (rounded := rounded & ~missing).any():
            raise UsageError(f"{subject} are read as float64, which cannot hold {stored[rounded][0]}")


@dataclass(frozen=True, kw_only=True)
class Variable(ABC):
    """A format's reader lists these without reading their values. They are small and picklable."""

    path: Path
    name: str = ""  # empty where the format holds one array only
    shape: tuple[int, ...]
    dtype: np.dtype[Any]  # as stored
    order: Order = "C"
    encoding: Encoding = Encoding()  # it is frozen
    is_coordinate: bool = False
    same_as: str | None = None
    """The first name of an array that has several."""
    refusal: str | None = None
    """Why its reader cannot or will not read it."""

    @abstractmethod
    def open(self) -> contextlib.AbstractContextManager[ReadBox]:
        """Gives new arrays of the stored values. An array in order F is indexed as its transpose."""

    @abstractmethod
    def parts(self) -> list[tuple[Path, str]]:
        """Every file on which the values depend, with what is read from it. Raises if one is missing."""

    @property
    def problem(self) -> str | None:
        """Why it cannot be a field."""
        if self.refusal:
            return self.refusal
        if self._is_opaque and self.dtype.itemsize in (1, 2):
            likely = "bfloat16" if self.dtype.itemsize == 2 else "float8_e4m3fn"
            return f"holds values of no stated type; give their dtype, such as {likely}"
        if self.dtype.name not in DTYPES:
            return f"holds {self.dtype.name}, not numbers"
        if not self.shape:
            return "is a scalar"
        return "is empty" if 0 in self.shape else None

    @property
    def _is_opaque(self) -> bool:
        return self.dtype.type is np.void and not self.dtype.names

    def holding(self, narrow: str) -> Self:
        """Formats that lack the narrow floats store their bits as opaque values or as integers."""
        dtype = dtype_named(narrow)
        if self.dtype.itemsize != dtype.itemsize or not (self._is_opaque or self.dtype.kind in "iu"):
            return self
        return replace(self, dtype=dtype.newbyteorder(self.dtype.byteorder), encoding=Encoding())


@dataclass(frozen=True, kw_only=True)
class BrokenLink(Variable):
    """A name in a file whose target is missing."""

    target: str
    leaves_file: bool

    def open(self) -> contextlib.AbstractContextManager[ReadBox]:
        raise ValueError(self.problem)

    def parts(self) -> list[tuple[Path, str]]:
        raise ValueError(self.problem)

    @property
    def problem(self) -> str:
        return f"is a link to {self.target}, which is missing or cannot be opened"


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(each.start, each.stop) for each in box)
