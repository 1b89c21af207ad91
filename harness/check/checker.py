"""Runs the checks in a worker, so that a crash or a hang fails one of them and the rest go on."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from harness.check.inputs import (
    ORDINARY,
    CodecUnderTest,
    Sample,
    find_codec,
    fitted,
    inputs_for,
    large_arrays,
    ordinary_sample,
)
from harness.check.round_trips import (
    Invariant,
    Outcome,
    RoundTrip,
    Tried,
    does_not_apply,
    fails,
    judge_input,
    judge_invariant,
    try_sample,
)
from harness.check.uses import (
    check_alignment,
    check_fresh_decoding,
    check_leaks,
    check_other_device,
    check_region,
    check_reuse,
    check_stream,
    write_stream,
)
from harness.errors import UsageError
from harness.run.worker import Worker, WorkerError

LEAKS = "leaks no memory"
_A_PROGRAM = does_not_apply("it is a program, with memory of its own")
_USES = {
    "reuses a plan": check_reuse,
    "needs only its declared alignment": check_alignment,
    "decodes a region": check_region,
    "keeps order on a non-default stream": check_stream,
    LEAKS: check_leaks,
}
_READINGS = {
    "decodes in a fresh process": check_fresh_decoding,
    "decodes on the other device": check_other_device,
}


class Checker:
    """Streams are read back by `reader`, which never compresses. Without one, the worker is restarted
    for that, since a GPU may admit only one process. `time_limit` is for each call of a worker."""

    def __init__(self, worker: Worker, time_limit: float, reader: Worker | None = None) -> None:
        self._worker, self._time_limit, self._reader = worker, time_limit, reader

    def find(self, name: str, options: list[str], device: str | None) -> CodecUnderTest:
        try:
            found = self._worker.call(find_codec, name, options, device, time_limit=self._time_limit)
        except WorkerError as error:
            raise UsageError(f"{name} could not be loaded: {error}") from None
        if isinstance(found, str):
            raise UsageError(found)
        return found

    def check(
        self, tested: CodecUnderTest, large: bool = False, leaks: bool = True
    ) -> Iterator[tuple[str, Outcome]]:
        """Each check's name and outcome, as it ends."""
        everything: Tried = []
        for name, samples in inputs_for(tested).items():
            everything += (tried := self._try(tested, samples))
            outcome = judge_input(tested, tried)
            if name == ORDINARY and all(trip.refusal for _, trip in tried):
                outcome = fails(f"it refuses them all, so little can be checked: {outcome.detail}")
            yield name, outcome
        for name, samples in large_arrays().items():
            if large and tested.device == "gpu":
                everything += (tried := self._try(tested, [fitted(tested, each) for each in samples]))
                yield name, judge_input(tested, tried)
            else:
                yield name, does_not_apply("needs --large" if tested.device == "gpu" else "for the GPU only")
        for invariant in Invariant:
            yield (
                invariant.value,
                judge_invariant(tested, invariant, everything) if tested.in_process else _A_PROGRAM,
            )

        # The other checks measure against the first round trip, and would pass anything if that is far off.
        _, plain = everything[0]
        usable = plain.completed and plain.error < np.ptp(ordinary_sample(tested).values) / 2
        no_baseline = does_not_apply("needs an ordinary field to come back")
        if not tested.decodes:
            usable, no_baseline = False, does_not_apply("it has no program that decodes a stream")
        for name, check in _USES.items():
            if not tested.in_process:
                yield name, _A_PROGRAM
            elif leaks or name != LEAKS:
                yield name, self._run(self._worker, check, tested) if usable else no_baseline
        yield from self._read_back(tested) if usable else ((name, no_baseline) for name in _READINGS)

    def check_leaks(self, tested: CodecUnderTest) -> Outcome:
        """By itself, for callers that do not always have the GPU to themselves."""
        return self._run(self._worker, check_leaks, tested)

    def _try(self, tested: CodecUnderTest, samples: list[Sample]) -> Tried:
        tried: Tried = []
        for sample in samples:
            try:
                trip = self._worker.call(try_sample, tested, sample, time_limit=self._time_limit)
            except WorkerError as error:
                return [*tried, (sample, RoundTrip(fault=str(error)))]
            tried.append((sample, trip))
        return tried

    def _read_back(self, tested: CodecUnderTest) -> Iterator[tuple[str, Outcome]]:
        try:
            written = self._worker.call(write_stream, tested, time_limit=self._time_limit)
        except WorkerError as error:
            yield from dict.fromkeys(_READINGS, fails(f"while writing the stream: {error}")).items()
            return
        if self._reader is None:
            self._worker.stop()
        for name, check in _READINGS.items():
            yield name, self._run(self._reader or self._worker, check, tested, written)

    def _run(self, worker: Worker, check: Callable[..., Outcome], *arguments: Any) -> Outcome:
        try:
            return worker.call(check, *arguments, time_limit=self._time_limit)
        except WorkerError as error:
            return fails(str(error))
