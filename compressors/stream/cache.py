"""Keeps prepared plans between calls, since preparing one takes longer than most calls' own work.

A call takes its plan out of the cache, and puts it back once all its work has ended. So a plan serves one
thread and one CUDA stream at a time, and an idle one can be handed on or freed at any moment.
"""

import atexit
import collections
import contextlib
import gc
import numbers
import os
import re
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

from compressors import transfers
from compressors.arrays import array_module
from compressors.batch import Batch
from compressors.errors import CodecError
from compressors.plan import Plan
from compressors.stream.container import Header

DEFAULT_LIMIT_BYTES = 2**31
MOST_PLANS = 64
_REMEMBERED_KEYS = 1024
_OLDEST_GENERATION = 2

_Result = TypeVar("_Result")


@dataclass(eq=False)
class Prepared:
    header: Header
    plan: Plan
    batch: Batch | None
    scratch_bytes: int
    """What preparing took from CuPy."""
    gpu: int | None
    may_be_kept: bool

    @property
    def nbytes(self) -> int:
        """Memory that was allocated elsewhere cannot be seen, and is taken to be one array's worth."""
        return self.scratch_bytes or self.plan.job.nbytes

    def close(self) -> None:
        with contextlib.nullcontext() if self.gpu is None else array_module("gpu").cuda.Device(self.gpu):
            (self.batch or self.plan).close()


class CacheInfo(NamedTuple):
    plans: int
    plan_bytes: int
    limit_bytes: float
    pinned_bytes: int


class _Cache:
    """Drops the least recently used. Of the plans that have served only once it keeps just the newest, so
    that a run of calls whose bounds all differ neither fills it nor displaces the others."""

    def __init__(self) -> None:
        self.limit: float = DEFAULT_LIMIT_BYTES
        self.lock = threading.Lock()
        self.idle: collections.OrderedDict[Prepared, Hashable] = collections.OrderedDict()
        self.nbytes = 0
        self._by_key: dict[Hashable, list[Prepared]] = {}
        self._seen: collections.OrderedDict[Hashable, None] = collections.OrderedDict()
        self._on_trial: Prepared | None = None

    def take(self, key: Hashable) -> tuple[Prepared | None, bool]:
        """An idle plan for the current GPU, if there is one, and whether the key was asked for before."""
        with self.lock:
            for each in reversed(self._by_key.get(key, ())):
                if each.gpu is None or each.gpu == array_module("gpu").cuda.runtime.getDevice():
                    return self._remove(each), True
            is_known, self._seen[key] = key in self._seen, None
            if len(self._seen) > _REMEMBERED_KEYS:
                self._seen.popitem(last=False)
            # Before the new plan is made, which can then have its memory.
            dropped = [] if is_known else self._end_trial()
        _close(dropped)
        return None, is_known

    def put(self, key: Hashable, prepared: Prepared, is_known: bool) -> None:
        if not prepared.may_be_kept or prepared.nbytes > self.limit or not self.limit:
            return prepared.close()
        with self.lock:
            dropped = []
            if not is_known:
                dropped, self._on_trial = self._end_trial(), prepared
            self.idle[prepared] = key
            self._by_key.setdefault(key, []).append(prepared)
            self.nbytes += prepared.nbytes
            dropped += self._shrink(self.limit, MOST_PLANS)
        return _close(dropped)

    def shrink(self, nbytes: float, wait: bool = True) -> bool:
        """Whether it dropped any."""
        if not self.lock.acquire(wait):
            return False
        try:
            dropped = self._shrink(nbytes, MOST_PLANS if nbytes else 0)
        finally:
            self.lock.release()
        _close(dropped)
        return bool(dropped)

    def _shrink(self, nbytes: float, plans: int) -> list[Prepared]:
        dropped = []
        while self.nbytes > nbytes or len(self.idle) > plans:
            dropped.append(self._remove(next(iter(self.idle))))
        return dropped

    def _end_trial(self) -> list[Prepared]:
        return [self._remove(self._on_trial)] if self._on_trial else []

    def _remove(self, prepared: Prepared) -> Prepared:
        alike = self._by_key[key := self.idle.pop(prepared)]
        alike.remove(prepared)
        if not alike:
            del self._by_key[key]
        if prepared is self._on_trial:
            self._on_trial = None
        self.nbytes -= prepared.nbytes
        return prepared


def _close(dropped: list[Prepared]) -> None:
    for each in dropped:
        each.close()


_cache = _Cache()
_inherited: list[_Cache] = []


def with_plan(key: Hashable, prepare: Callable[[], Prepared], work: Callable[[Prepared], _Result]) -> _Result:
    """`work` must wait for all that it queues. With None for a key, nothing is kept."""
    try:
        return _with_plan(key, prepare, work)
    except (MemoryError, RuntimeError) as error:
        if not (is_out_of_memory(error) and _cache.shrink(0)):
            raise
    return _with_plan(key, prepare, work)


def _with_plan(
    key: Hashable, prepare: Callable[[], Prepared], work: Callable[[Prepared], _Result]
) -> _Result:
    prepared, is_known = (None, False) if key is None else _cache.take(key)
    prepared = prepared or prepare()
    try:
        result = work(prepared)
    except BaseException:  # it may be in any state, and its kernels may still be running
        if prepared.gpu is not None:
            with contextlib.suppress(RuntimeError):
                prepared.plan.stream.synchronize()
        prepared.close()
        raise
    if key is None:
        prepared.close()
    else:
        _cache.put(key, prepared, is_known)
    return result


def is_out_of_memory(error: Exception) -> bool:
    """CUDA and the codecs' libraries raise RuntimeError."""
    return isinstance(error, MemoryError) or bool(re.search("out.of.memory", str(error), re.IGNORECASE))


def cache_info() -> CacheInfo:
    """What is being kept for later calls."""
    with _cache.lock:
        return CacheInfo(len(_cache.idle), _cache.nbytes, _cache.limit, transfers.pinned_bytes())


def clear_cache() -> None:
    """Frees the idle plans and pinned buffers. GPU memory goes back to CuPy's pool."""
    _cache.shrink(0)
    transfers.release()


def set_cache_limit(nbytes: float) -> None:
    """The most memory that idle plans may hold. With 0, none is kept."""
    if not (isinstance(nbytes, numbers.Real) and cast(float, nbytes) >= 0):
        raise CodecError(f"the limit must be a number of bytes, not {nbytes!r}")
    _cache.limit = nbytes
    _cache.shrink(nbytes)


def _on_collection(phase: str, details: dict[str, Any]) -> None:
    """CuPy runs a full collection before it gives up on an allocation, whoever asked for that."""
    if phase == "start" and details["generation"] == _OLDEST_GENERATION:
        _cache.shrink(0, wait=False)  # the collection may have interrupted the lock's holder


def _after_fork() -> None:
    """Neither CUDA nor a library's threads survive a fork, so the child must not even close the plans."""
    global _cache
    _inherited.append(_cache)
    _cache = _Cache()
    _cache.limit = _inherited[-1].limit


gc.callbacks.append(_on_collection)
os.register_at_fork(after_in_child=_after_fork)
atexit.register(clear_cache)
