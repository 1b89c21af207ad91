"""Chooses the cases whose slices a run saves: those that the report's `slices` figures will show."""

from collections import Counter, defaultdict

from compressors.bounds import Bound
from harness.errors import UsageError
from harness.results.slices import plane_index
from harness.run.planning import FieldWork
from harness.sweep.loading import SweepFile
from harness.sweep.report_settings import FigureEntry
from harness.sweep.values import matches

_MOST_PER_FIELD = 48


def choose_slices(file: SweepFile, work: list[FieldWork]) -> dict[int, frozenset[int]]:
    """By the position of their field, the cases' numbers."""
    settings = file.sweep.report
    chosen: defaultdict[int, set[int]] = defaultdict(set)
    for entry in settings.figure_entries:
        if entry.name == "slices":
            for position in _fields(file, entry, work)[: settings.pages]:
                cases = work[position].cases
                bounds = entry.bounds.expand() if entry.bounds else [_usual_bound(work[position])]
                numbers = [number for number, case in enumerate(cases) if case.bound in bounds]
                chosen[position].update(numbers[:_MOST_PER_FIELD])
    return {position: frozenset(numbers) for position, numbers in chosen.items()}


def _fields(file: SweepFile, entry: FigureEntry, work: list[FieldWork]) -> list[int]:
    """Those that are named, or else the middle one of each data set."""
    settings = file.sweep.report
    asked = set(entry.bounds.expand()) if entry.bounds else None
    by_dataset: defaultdict[str, list[int]] = defaultdict(list)
    for position, each in enumerate(work):
        field = each.field
        names = field.dataset, settings.labels.get(field.dataset, field.dataset)
        if (
            any(matches(name, entry.datasets or ["*"]) for name in names)
            and matches(field.name, entry.fields or ["*"])
            and any(case.bound and (asked is None or case.bound in asked) for case in each.cases)
        ):
            try:
                if plane_index(field.shape, settings.plane):
                    by_dataset[field.dataset].append(position)
            except UsageError as error:
                raise file.error("report.plane", f"{field.dataset} {field.name}: {error}") from None
    if entry.fields:
        return [position for own in by_dataset.values() for position in own]
    return [own[len(own) // 2] for own in by_dataset.values()]


def _usual_bound(work: FieldWork) -> Bound:
    """A matched ratio is the fairest. Otherwise the first that most codecs have."""
    counts = Counter(case.bound for case in work.cases if case.bound)
    return max(counts, key=lambda bound: (bound.mode == "ratio", counts[bound]))
