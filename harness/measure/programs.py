"""Measures a codec that is a program: by its own timer, but from its files where it writes them."""

import statistics
import time
from dataclasses import dataclass

from compressors import Job
from compressors.arrays import Array, move
from compressors.bounds import ValueRange
from compressors.external.command.codec import Command, Run
from compressors.verify import Quality, compare
from harness.measure.timer import Timing, timing_of


@dataclass(frozen=True)
class ProgramTrip:
    payload_bytes: int
    compress: Timing | None
    """None if it prints no time. That of the whole process is mostly its start and its files."""
    decompress: Timing | None
    verified: bool
    claimed_violation: str | None
    decoded: Array | None
    quality: Quality | None
    quality_seconds: float


def measure_program(codec: Command, job: Job, data: Array, value_range: ValueRange, runs: int) -> ProgramTrip:
    recipe = codec.recipe
    timed = recipe.compress_time_pattern or (recipe.decompress_time_pattern and not recipe.decompress)
    compressions: list[Run] = []
    for _ in range(runs if timed else 1):
        _keep(compressions, codec.run_compress(data, job))
    last = compressions[-1]

    decompressions = [] if recipe.decompress else compressions
    if recipe.decompress:
        for _ in range(runs if recipe.decompress_time_pattern else 1):
            _keep(decompressions, codec.run_decompress(last.payload, job))

    output = decompressions[-1].decoded
    decoded = None if output is None else move(output, job.device)
    started = time.perf_counter()
    return ProgramTrip(
        payload_bytes=last.payload_bytes,
        compress=_timing([each for run in compressions for each in run.compress_seconds], compressions),
        decompress=_timing(
            [each for run in decompressions for each in run.decompress_seconds], decompressions
        ),
        verified=recipe.writes_stream and recipe.writes_output,
        claimed_violation=next(
            filter(None, (run.claimed_violation for run in compressions + decompressions)), None
        ),
        decoded=decoded,
        quality=None if decoded is None else compare(data, decoded, value_range),
        quality_seconds=time.perf_counter() - started,
    )


def _keep(runs: list[Run], run: Run) -> None:
    """Only the last run's arrays are needed."""
    if runs:
        runs[-1].payload = runs[-1].decoded = None
    runs.append(run)


def _timing(seconds: list[float], runs: list[Run]) -> Timing | None:
    if not seconds:
        return None
    wall_seconds = statistics.median(run.wall_seconds for run in runs)
    return timing_of(sorted(seconds)).model_copy(update={"wall_seconds": wall_seconds})
