"""Expands codecs × options × bounds into the cases that each field of a data set goes through."""

from dataclasses import dataclass

from compressors import CodecError, Kind
from harness.sweep.codec_entry import CodecEntry, CodecSetting
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.loading import SweepFile
from harness.sweep.values import Bound, Bounds


@dataclass(frozen=True)
class Case:
    codec: CodecSetting
    bound: Bound | None  # None unless the codec is error-bounded


def cases_for(file: SweepFile, dataset: DatasetEntry) -> list[Case]:
    """A codec's own bounds come before the data set's, and those before the sweep's."""
    cases: dict[str, Case] = {}
    for position, entry in enumerate(file.sweep.codecs):
        try:
            expanded = _expand(entry, entry.bounds or dataset.bounds or file.sweep.bounds)
        except CodecError as error:
            raise file.error(f"codecs[{position}] ({entry.name})", error) from None
        cases |= {repr(case): case for case in expanded}  # a repeated case runs once
    return list(cases.values())


def _expand(entry: CodecEntry, bounds: Bounds | None) -> list[Case]:
    kind = entry.settings[0].kind
    if kind is not Kind.ERROR_BOUNDED:
        if kind and entry.bounds:
            raise CodecError(f"a {kind} codec takes no bounds; remove them from this entry")
        return [Case(setting, None) for setting in entry.settings]
    if bounds is None:
        raise CodecError("an error-bounded codec needs bounds; add, for example, bounds: {rel: [1e-3]}")
    return [Case(setting, bound) for setting in entry.settings for bound in bounds.expand()]
