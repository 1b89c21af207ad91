"""Sets results in rows and columns, as a table's entry asks or as fits a paper best."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from compressors import Kind
from harness.report.marks import NEVER_RANKED
from harness.report.table import SECOND_PLACE, Cell, Table, as_power
from harness.sweep.report_settings import TableEntry

_HEADINGS = {"dataset": "Data set"}
_UNBOUNDED = (Kind.LOSSLESS, Kind.FIXED_RATE)
_MODES = {"rel": "relative", "abs": "absolute"}
_FEW_SAMPLES_NOTE = "A time of under three samples has unknown noise, so it is never in bold or underlined."
_MOST_COLUMNS = 40


@dataclass
class Results:
    """Cells, each at one value of every dimension, such as `dataset`, `codec`, `bound` and `metric`."""

    title: str
    rows: list[str]
    columns: list[str]
    """The dimensions, in their usual places."""
    notes: list[str] = field(default_factory=list)
    cells: dict[tuple[str, ...], Cell] = field(default_factory=dict)
    """By the values of `rows` and then of `columns`. A metric of two lines has a heading above its own."""
    order: dict[str, Sequence[str]] = field(default_factory=dict)
    """Of a dimension's values, where it is not that in which they first appear."""
    last: Sequence[str] = ()
    """Rows that end in these are sums, which follow their parts."""
    headings: Mapping[str, str] = field(default_factory=dict)

    def table(self, entry: TableEntry) -> Table:
        if not self.cells:
            return Table.empty(self.title)
        rows, columns = self._placed(entry)
        arrangements = [(rows, columns)] if entry.dimensions else list(self._for_a_paper(rows, columns))
        for_paper = [partial(self._arranged, *each, for_paper=True) for each in arrangements]
        return replace(self._arranged(rows, columns), arrangements=for_paper)

    def _values(self, dimension: str) -> list[str]:
        at = (self.rows + self.columns).index(dimension)
        present = dict.fromkeys(key[at] for key in self.cells)
        return [value for value in self.order.get(dimension, present) if value in present]

    def _placed(self, entry: TableEntry) -> tuple[list[str], list[str]]:
        """A dimension that the entry does not place stays where it usually is, so nothing is merged."""
        asked, every = entry.dimensions, self.rows + self.columns
        rows, columns = ([each for each in own or () if each in every] for own in (entry.rows, entry.columns))
        unplaced = [each for each in self.rows if each not in asked]
        outer = [each for each in unplaced if each in ("ours", "study", "dataset")]
        placed = [*outer, *rows, *(each for each in unplaced if each not in outer)]
        across = [*columns, *(each for each in self.columns if each not in asked)]
        if (
            "bound" in across
            and "bound" not in asked
            and math.prod(map(len, map(self._values, across))) > _MOST_COLUMNS
        ):
            return [*placed, "bound"], [each for each in across if each != "bound"]
        return placed, across

    def _for_a_paper(self, rows: list[str], columns: list[str]) -> Iterator[tuple[list[str], list[str]]]:
        """The bounds come last, so that a codec that takes none can span them."""
        bound = ["bound"] * ("bound" in columns)
        inner = [each for each in columns if each != "bound"]
        yield rows, inner + bound
        if "dataset" in rows and "field" not in rows:
            yield [each for each in rows if each != "dataset"], ["dataset", *inner, *bound]
        if bound:
            codec = [each for each in rows if each in ("codec", "device")]
            yield [*(each for each in rows if each not in codec), *bound], codec + inner
            yield rows + bound, inner

    def _arranged(self, rows: list[str], columns: list[str], for_paper: bool = False) -> Table:
        every = self.rows + self.columns
        values = {each: self._values(each) for each in every}
        # A dimension that never varies needs no heading. As a row's, it is dropped when the table is shown.
        droppable = ["dataset", "field", "device", *["bound"] * for_paper]
        constant = [each for each in columns if each in droppable and len(values[each]) == 1]
        constant = [each for each in constant if each != "bound" or values[each][0] not in _UNBOUNDED]
        rows, columns = rows + constant, [each for each in columns if each not in constant]
        down, across = ([every.index(each) for each in own] for own in (rows, columns))
        grid: defaultdict[tuple[str, ...], dict[tuple[str, ...], Cell]] = defaultdict(dict)
        for key, cell in self.cells.items():
            grid[tuple(key[at] for at in down)][tuple(key[at] for at in across)] = cell
        places = {each: {value: at for at, value in enumerate(own)} for each, own in values.items()}

        def in_order(keys: Iterable[tuple[str, ...]], dimensions: list[str]) -> list[tuple[str, ...]]:
            """A dimension with no order keeps that in which its values appear under those before it."""
            ranks: dict[tuple[str, ...], list[Any]] = {}
            seen: dict[tuple[str, ...], int] = {}
            for key in keys:
                ranks[key] = [
                    places[each][key[at]]
                    if each in self.order or each in ("dataset", "codec", "metric")
                    else (key[at] in self.last, seen.setdefault(key[: at + 1], len(seen)))
                    for at, each in enumerate(dimensions)
                ]
            return sorted(ranks, key=ranks.__getitem__)

        heads = in_order(dict.fromkeys(head for line in grid.values() for head in line), columns)
        notes: list[str] = []
        names = {}
        if for_paper and columns[-1:] == ["bound"]:
            heads = _spanning(grid, heads, notes)
            names = _short_bounds([head[-1] for head in heads], notes)
        body: list[list[str | Cell]] = [
            [*key, *(grid[key].get(head, Cell("")) for head in heads)] for key in in_order(grid, rows)
        ]
        labels = []
        for head in heads:
            parts = zip(columns, head, strict=True)
            lines = (part.split("\n") if each == "metric" else [part] for each, part in parts)
            labels.append([names.get(line, line) for own in lines for line in own] or [self.title])
        words = [{**_HEADINGS, **self.headings}.get(each, each.capitalize()) for each in rows]
        groups = [()] * len(words) + [tuple(label[:-1]) for label in labels]
        header = words + [label[-1] for label in labels]
        return Table(self.title, header, body, len(words), notes if for_paper else self.notes, groups=groups)


def _spanning(
    grid: Mapping[tuple[str, ...], dict[tuple[str, ...], Cell]],
    heads: list[tuple[str, ...]],
    notes: list[str],
) -> list[tuple[str, ...]]:
    """The result of a codec that takes no bound goes across the bounds. Returns the columns that remain."""
    remaining, kinds = [], dict[str, None]()
    for head in heads:
        bounds = [each for each in heads if each[:-1] == head[:-1] and each[-1] not in _UNBOUNDED]
        lines = [line for line in grid.values() if head in line]
        if (
            head[-1] in _UNBOUNDED
            and len(bounds) > 1
            and not any(at in own for own in lines for at in bounds)
        ):
            kinds[head[-1]] = None
            for line in lines:
                line[bounds[0]] = replace(line.pop(head), span=len(bounds))
        else:
            remaining.append(head)
    notes += [f"A result set across the bounds is {' or '.join(kinds)}, and has no bound."] * bool(kinds)
    return remaining


def _short_bounds(names: list[str], notes: list[str]) -> dict[str, str]:
    """The numbers alone, if a note can say what kind of bound they all are."""
    found = {name: re.fullmatch(r"(rel|abs) (\d(?:\.\d\d?)?e-\d+)", name) for name in names}
    modes = {match[1] for match in found.values() if match}
    if len(modes) != 1 or any(name[:3] in _MODES and not match for name, match in found.items()):
        return {}
    notes.insert(0, f"Columns are {_MODES[modes.pop()]} error bounds.")
    numbers = {name: match[2] for name, match in found.items() if match}
    powers = all(number.startswith("1e") for number in numbers.values())
    return {name: as_power(float(number)) for name, number in numbers.items()} if powers else numbers


def rank(entrants: list[list[Cell]], merit: Callable[[float], float] = float) -> None:
    """In each column the highest merit comes first, and results that are printed alike share a place.

    A time of unknown noise is given no place, and neither does it pass that place on to a slower one.
    """
    for column in range(len(entrants[0])):
        fair = [own for own in entrants if own[column].value is not None]
        fair = [own for own in fair if NEVER_RANKED.isdisjoint(own[column].marks)]
        values = sorted({merit(float(own[column].text)) for own in fair}, reverse=True)
        places = dict(zip(values, (1, 2), strict=False)) if len(values) > 1 else {}
        for own in fair:
            if own[column].noise_known:
                own[column] = replace(own[column], rank=places.get(merit(float(own[column].text))))


def rank_notes(cells: Collection[Cell], opening: str) -> list[str]:
    notes = [f"{opening} best is in bold{SECOND_PLACE}."] * any(cell.rank for cell in cells)
    return notes + [_FEW_SAMPLES_NOTE] * (not all(cell.noise_known for cell in cells))
