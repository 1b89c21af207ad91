"""What a mode does: it turns the codes of each sheet into words, and back."""

from typing import NamedTuple, Protocol

from compressors.native.cuszp.reference.sheets import Sheets
from compressors.native.cuszp.reference.words import Counts, Mask, Reader, Section, Words


class Packed(NamedTuple):
    section: Section
    flags: Counts  # five bits for the sheet's directory entry
    blank: Mask  # nothing is left to code after prediction


class Mode(Protocol):
    has_constant_tiles: bool

    def pack(self, codes: Words, sheets: Sheets, has_exceptions: Mask) -> Packed: ...

    def unpack(self, reader: Reader, flags: Counts, sheets: Sheets, coded: Mask) -> Words:
        """The codes of the sheets under `coded`, as patches."""
