"""Shares work that releases the GIL, such as copying, checksumming and compiling, among a few threads."""

import collections
import contextlib
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

MOST_THREADS = 8

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS - 1, "gpress")


os.register_at_fork(after_in_child=_helpers.cache_clear)


def share(work: Callable[[Iterator[_Item]], None], items: Sequence[_Item]) -> None:
    """Calls `work` in several threads, which draw the items from one iterator.

    The caller is one of them and waits for no helper that has yet to start, so calls may nest and overlap.
    """
    remaining = iter(list(items))
    helpers: list[Future[None]] = []
    try:
        with contextlib.suppress(RuntimeError):  # no thread can start, as when the interpreter is ending
            while len(helpers) + 1 < min(len(items), MOST_THREADS, len(os.sched_getaffinity(0))):
                helpers.append(_helpers().submit(work, remaining))
        work(remaining)
    finally:
        collections.deque(remaining, maxlen=0)  # after an error, this stops the others
        wait(helpers := [each for each in helpers if not each.cancel()])
    for each in helpers:
        each.result()


def map_in_threads(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    if len(items) < 2:
        return list(map(function, items))
    results: dict[int, _Result] = {}

    def work(numbers: Iterator[int]) -> None:
        for number in numbers:
            results[number] = function(items[number])

    share(work, range(len(items)))
    return [results[number] for number in range(len(items))]


def map_one_ahead(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Generator[_Result]:
    """In order, in one other thread, which works on the next item while the caller has a result."""
    with ThreadPoolExecutor(1, "gpress") as thread:
        for started in one_ahead(thread.submit(function, each) for each in items):
            yield started.result()


def one_ahead(items: Iterable[_Item]) -> Iterator[_Item]:
    """Gives each item only once the next has been drawn, so work that drawing starts is under way."""
    held: list[_Item] = []
    for item in items:
        yield from held
        held = [item]
    yield from held


def cut(length: int, most: int) -> list[slice]:
    return [slice(start, min(start + most, length)) for start in range(0, length, most)]
