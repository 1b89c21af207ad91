"""Reads an array in a file, whole for a sweep or by boxes for `gpress compress`, and notices a change."""

import contextlib
import hashlib
import logging
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from compressors.arrays import Array, Device, as_bits, is_narrow
from compressors.parallel import map_one_ahead
from compressors.stream.slabbed import missing_or_equal
from compressors.stream.slabs import Box, Slabbing, choose_slab_shape, stored_shape
from harness.data.formats import FORMATS
from harness.data.formats.variable import (
    Encoding,
    ReadBox,
    Variable,
    check_exact,
    storable,
    with_room_for_nan,
)
from harness.data.hashing import file_sha256, stamp
from harness.errors import UsageError

_SCAN_VALUES = 2**24
_MOST_PARTS_SPELT = 8

_log = logging.getLogger(__name__)


@contextlib.contextmanager
def reading(what: object) -> Iterator[None]:
    try:
        yield
    except (MemoryError, UsageError):
        raise
    except Exception as error:  # the formats' libraries raise all kinds on a damaged file
        raise UsageError(f"cannot read {what}: {' '.join(str(error).split())}") from None


@dataclass(frozen=True)
class FileSource:
    variable: Variable
    file: Path
    """The one that describes the variable."""
    file_format: str
    stamps: tuple[str, ...] = ()
    """Of the files when the variable was described: that of the first, and a hash of all."""
    decodes: bool = False
    """Whether missing values become NaN, and packed ones are unpacked. Integers then become floats."""

    @classmethod
    def of(cls, variable: Variable, file: Path, file_format: str) -> Self:
        source, encoding = cls(variable, file, file_format), variable.encoding
        source = replace(source, stamps=source.current_stamps())
        if encoding.packed or encoding.fills or not encoding.can_be_missing or variable.dtype.kind == "f":
            return replace(source, decodes=encoding.packed or encoding.can_be_missing)
        # Nearly every integer in netCDF could be missing. With no declared fill, the values decide.
        boxes = Slabbing(slab_shape=choose_slab_shape(variable.shape, _SCAN_VALUES)).boxes(variable.shape)
        with source.open() as read:
            return replace(source, decodes=any(encoding.missing(read(box)).any() for box in boxes))

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        """Of what `open` gives."""
        dtype = np.dtype(self.variable.dtype.type)
        return np.dtype(f"u{dtype.itemsize}") if self.variable.encoding.unsigned else dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        """Of what `read` gives."""
        none = np.zeros(0, self.stored_dtype)
        return (self.variable.encoding.decode(none) if self.decodes else none).dtype

    @property
    def is_converted(self) -> bool:
        return self.dtype != self.stored_dtype

    def paths(self) -> list[Path]:
        with reading(self.file):
            return [
                *([] if self.file.is_dir() else [self.file]),
                *(path for path, _ in self.variable.parts()),
            ]

    def fingerprint(self) -> str:
        with reading(self.file):
            parts = self.variable.parts()
            hashes = {path: file_sha256(path) for path in dict(parts)}
        encoding = self.variable.encoding
        plain = encoding == Encoding() and not is_narrow(self.dtype)
        meaning = "" if plain else f" {encoding} as {self.dtype}"
        spelt = " ".join(f"{hashes[path]} {what}" for path, what in parts)
        return (spelt if len(parts) <= _MOST_PARTS_SPELT else _hashed(spelt)) + meaning

    def read(self, device: Device) -> Array:
        variable = self.variable
        with self.open() as read:
            values = read(tuple(map(range, stored_shape(variable.shape, variable.order))))
        if self.decodes:
            values = variable.encoding.decode(values)
        elif variable.encoding.can_be_missing and variable.encoding.missing(values).any():
            raise self._changed("since it was checked")
        return values.T if variable.order == "F" else values

    @contextlib.contextmanager
    def open(self, since: tuple[str, ...] = ()) -> Iterator[ReadBox]:
        """As `Variable.open`, in native byte order. Leaving the block raises if a file has changed."""

        def read(box: Box) -> NDArray[Any]:
            with reading(self.file):
                values = read_stored(box)
            if not values.dtype.isnative:
                as_bits(values).byteswap(inplace=True)
            return values.view(self.stored_dtype)

        before = self.current_stamps()
        with contextlib.ExitStack() as stack:
            with reading(self.file):
                if before != self.stamps and not self._is_as_described(before):
                    raise self._changed("since it was checked")
                read_stored = stack.enter_context(self.variable.open())
            yield read
        if self.current_stamps() != (since or before):
            raise self._changed("while it was being read")

    def current_stamps(self) -> tuple[str, ...]:
        with reading(self.file):
            stamps = list(map(stamp, self.paths()))
        return stamps[0], _hashed("".join(stamps))  # a store can have a million chunks

    def _is_as_described(self, stamps: tuple[str, ...]) -> bool:
        if self.file_format == "raw":
            return stamps[0].split()[0] == self.stamps[0].split()[0]  # the size
        narrow = self.dtype.name if is_narrow(self.dtype) else None
        return repr(self.variable) in _descriptions(self.file, self.file_format, stamps, narrow)

    def _changed(self, when: str) -> UsageError:
        return UsageError(f"{self.file} changed {when}; run again once nothing writes to it")


@lru_cache(1)
def _descriptions(file: Path, file_format: str, stamps: tuple[str, ...], narrow: str | None) -> set[str]:
    return {repr(each.holding(narrow) if narrow else each) for each in FORMATS[file_format].variables(file)}


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


class SlabReader:
    """The values that a sweep reads, by slabs. Missing ones keep their stored value, unless packed."""

    def __init__(self, source: FileSource, fills: Sequence[float], dtypes: Collection[str]) -> None:
        """`fills` are the user's. Integers that can be missing become floats if `dtypes` lacks their type."""
        self.source, self._encoding = source, source.variable.encoding
        self.unseen = list(fills)
        """The user's fills that no slab has held so far."""
        self.dtype = source.stored_dtype
        name = f"{source.variable.name} in {source.file}" if source.variable.name else source.file
        if self._encoding.packed:
            self.dtype, self._encoding = source.dtype, Encoding()
            _log.info("%s is packed, so it is read as %s, with NaN for any fill", name, self.dtype)
        elif self.dtype.kind in "iu" and (source.decodes or fills) and self.dtype.name not in dtypes:
            self.dtype = with_room_for_nan(self.dtype)
            _log.info("%s has integers with missing values, so it is read as %s", name, self.dtype)
        declared = [*self._encoding.fills, *(self._encoding.default_fills if source.decodes else ())]
        self.fills = tuple(dict.fromkeys(filter(math.isfinite, storable([*declared, *fills], self.dtype))))
        self._stamps = source.current_stamps()

    def is_missing(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        return missing_or_equal(values, self.fills) | self._encoding.outside_range(values)

    def slabs(self, slabbing: Slabbing) -> Iterator[NDArray[Any]]:
        """Raises at the end if a file has changed, also between two passes."""
        variable = self.source.variable
        with (
            self.source.open(since=self._stamps) as read,
            contextlib.closing(map_one_ahead(read, slabbing.boxes(variable.shape))) as slabs,
        ):
            for values in slabs:
                if variable.encoding.packed:
                    values = variable.encoding.decode(values)
                elif values.dtype != self.dtype:
                    stored, values = values, values.astype(self.dtype)
                    check_exact(stored, values, self.is_missing(values))
                self.unseen = [fill for fill in self.unseen if not (values == fill).any()]
                yield values
