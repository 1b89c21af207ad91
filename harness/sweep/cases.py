"""Expands codecs × options × bounds into the cases that each field of a data set goes through."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

from compressors import CodecError, Kind
from compressors.bounds import Bound
from harness.sweep.codec_entry import CodecSetting, SweptCodec
from harness.sweep.conditions import Condition
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.loading import SweepFile
from harness.sweep.schema import MetricEntry
from harness.sweep.values import REQUIRE, Bounds

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Case:
    codec: CodecSetting
    bound: Bound | None  # None if the codec is lossless, or runs at a given rate
    conditions: tuple[Condition, ...] = ()  # if the bound is REQUIRE
    metrics: tuple[MetricEntry, ...] = ()  # that the conditions need; planning finds them
    chunks: tuple[int, ...] | None = None  # None for the whole field


def count_cases(file: SweepFile, dataset: DatasetEntry) -> int:
    """For one field, without expanding anything. Repeats are counted."""

    def count(swept: SweptCodec, inherited: Bounds | None) -> int:
        return swept.setting_count * len(_bounds(swept, swept.first_kind, inherited))

    return sum(_for_each_codec(file, dataset, count)) * len(dataset.chunks or file.sweep.chunks)


def cases_for(file: SweepFile, dataset: DatasetEntry) -> list[Case]:
    def expand(swept: SweptCodec, inherited: Bounds | None) -> list[Case]:
        cases = []
        for setting in swept.settings():
            bounds = _bounds(swept, setting.kind, inherited)
            if setting.kind is Kind.FIXED_RATE and any(bounds):
                setting = setting.without(swept.rate_option)
            required = (swept.entry.bounds or inherited or Bounds.model_construct()).require
            cases += [Case(setting, bound, required * (bound == REQUIRE)) for bound in bounds]
        return cases

    groups = _for_each_codec(file, dataset, expand)
    shapes = dataset.chunks or file.sweep.chunks
    every = (replace(case, chunks=shape) for shape in shapes for cases in groups for case in cases)
    return list({repr(case): case for case in every}.values())  # a repeat runs once


def _for_each_codec(
    file: SweepFile, dataset: DatasetEntry, act: Callable[[SweptCodec, Bounds | None], _Result]
) -> list[_Result]:
    results = []
    for position, entry in enumerate(file.sweep.codecs):
        try:
            results.append(act(SweptCodec(entry, file.folder), dataset.bounds or file.sweep.bounds))
        except CodecError as error:
            raise file.error(f"codecs[{position}] ({entry.name})", error) from None
    return results


def _bounds(swept: SweptCodec, kind: Kind | None, inherited: Bounds | None) -> list[Bound | None]:
    """A codec's own bounds come before the data set's, and those before the sweep's."""
    if kind is Kind.FIXED_RATE:
        return _targets(swept, inherited)
    bounds = swept.entry.bounds or inherited
    if kind is not Kind.ERROR_BOUNDED:
        if kind and swept.entry.bounds and swept.entry.bounds.expand() != [REQUIRE]:
            raise CodecError(f"a {kind} codec takes no bounds; remove them from this entry")
        # A lossless codec competes under conditions too, and stands alone beside any other bounds.
        asked = bounds.expand() if kind and bounds else [None]
        return list(dict.fromkeys(each if each == REQUIRE else None for each in asked))
    if not bounds:
        raise CodecError("an error-bounded codec needs bounds; add, for example, bounds: {rel: [1e-3]}")
    return list(bounds.expand())


def _targets(swept: SweptCodec, inherited: Bounds | None) -> list[Bound | None]:
    """A fixed-rate codec runs at the rates in its entry, or else has its rate searched for any targets."""
    has_rate = swept.rate_option in (swept.entry.model_extra or {})
    if swept.entry.bounds and (has_rate or not all(bound.is_target for bound in swept.entry.bounds.expand())):
        raise CodecError(
            f"a fixed-rate codec takes either {swept.rate_option}, or bounds of psnr, ratio and require"
        )
    bounds = None if has_rate else swept.entry.bounds or inherited
    return [bound for bound in (bounds.expand() if bounds else []) if bound.is_target] or [None]
