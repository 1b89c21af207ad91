"""`gpress run`."""

import contextlib
import json
import shlex
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from harness.cli.report import print_summary
from harness.errors import UsageError
from harness.report.marks import counted
from harness.report.writing import PAGE_FILE
from harness.results.folder import SUPERSEDED_FILE
from harness.results.record import Record
from harness.run import cluster, runner
from harness.run.runner import Reproduction, Request, RunTasks
from harness.run.supervisor import NO_RANKS, PlannedCase, RankExecutor
from harness.sweep.values import shape_text


def run(request: Request, strict: bool, dry_run: bool, console: Console) -> int:
    """Returns the exit status. Under MPI, every rank calls it."""

    def lead(run_tasks: RunTasks, ranks: RankExecutor | None) -> int:
        if dry_run:
            return exit_status(lambda: _list_cases(request, console))
        return exit_status(lambda: _run_sweep(request, run_tasks, ranks, strict, console))

    return cluster.run_on_ranks(lead) if cluster.launched_ranks() > 1 else lead(runner.run_locally, None)


class _Signalled(BaseException):
    pass


def exit_status(command: Callable[[], int]) -> int:
    """Runs a command, with a line on stderr in place of a traceback for what users cause."""

    def stop(number: int, _: FrameType | None) -> None:
        raise _Signalled(number)

    earlier = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        return command()
    except UsageError as error:
        print(f"gpress: {error}", file=sys.stderr)
        return 2
    except _Signalled as signalled:
        print(
            "gpress: stopped. What had finished is kept; the same command goes on from there", file=sys.stderr
        )
        return 128 + int(signalled.args[0])
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _run_sweep(
    request: Request, run_tasks: RunTasks, ranks: RankExecutor | None, strict: bool, console: Console
) -> int:
    finished = runner.run_sweep(request, run_tasks, ranks, _progress)
    print_summary(finished.summary, console)
    reused = sum(record.run_id != finished.run_id for record in finished.records)
    summary = counted(len(finished.records), "case") + (
        f", {reused} of them from earlier runs" if reused else ""
    )
    console.out(f"\n{summary}. The report is {finished.folder / PAGE_FILE}")
    for folder, count in finished.set_aside.items():
        if count:
            rows, file = counted(count, "earlier row"), folder / SUPERSEDED_FILE
            console.out(f"Moved {rows}, replaced or no longer in the sweep, to {file}")
    here = shlex.quote(str(finished.folder))
    if reproduction := finished.reproduction:
        _print_differences(reproduction, console)
        if not reproduction.original.samefile(finished.folder):
            console.out(
                f"To check the results: gpress compare {shlex.quote(str(reproduction.original))} {here}"
            )
    if finished.replaced_results:
        console.out(f"To see what changed since the previous run: gpress compare {here}")
    return int(any(record.is_fault(strict) for record in finished.records))


def _print_differences(reproduction: Reproduction, console: Console) -> None:
    if reproduction.differences:
        console.out(
            f"What differs from the run in {reproduction.original}:", *reproduction.differences, sep="\n  "
        )
    else:
        console.out(f"The data, packages, code and devices are those of the run in {reproduction.original}")


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[Record], object]]:
    columns = (
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=2) as progress:
        bar = progress.add_task("", total=total)
        yield lambda each: progress.update(
            bar, advance=1, description=f"{each.dataset} {each.field}: {each.label}"
        )


def _list_cases(request: Request, console: Console) -> int:
    counts: Counter[str] = Counter()

    def show(cases: list[PlannedCase]) -> None:
        varied = _varied_options([each.description for each in cases])
        for planned in cases:
            (action, detail), case = _action(planned), planned.description
            counts[action] += 1
            console.out(
                f"{action:4}",
                case["dataset"],
                case["field"],
                _describe(case, varied[case["codec"]]),
                detail,
                sep="  ",
            )

    plan, reproduction = runner.look_ahead(request, show)
    console.out(
        f"{counts['run']} to run, {counts['keep']} to keep from earlier runs, {counts['skip']} to skip"
    )
    for each in plan.workloads:
        lacks_ranks = each.workload.uses_ranks and cluster.launched_ranks() == 1
        detail = f"skipped, since {NO_RANKS}" if lacks_ranks else "uncompressed and with each of these cases"
        console.out(f"then {each.name} {json.dumps(each.options)}, {detail}")
    if reproduction:
        _print_differences(reproduction, console)
    return 0


def _varied_options(cases: Sequence[dict[str, Any]]) -> dict[str, set[str]]:
    """By codec, the options that tell its cases apart. A program's others would fill the screen."""
    varied: defaultdict[str, set[str]] = defaultdict(set)
    first = {case["codec"]: case["options"] for case in reversed(cases)}
    for case in cases:
        own, other = case["options"], first[case["codec"]]
        varied[case["codec"]].update(key for key in own | other if own.get(key) != other.get(key))
    return varied


def _describe(case: dict[str, Any], shown: set[str]) -> str:
    options = [f"{key}={json.dumps(value)}" for key, value in case["options"].items() if key in shown]
    codec = " ".join([f"{case['codec']} ({case['label']})", *options])
    if case["chunks"]:
        codec += f"  chunks {shape_text(case['chunks'])}"
    if not case["bound_mode"]:
        return codec
    return f"{codec}  {case['bound_mode']} {case['criteria'] or format(case['bound'], 'g')}"


def _action(planned: PlannedCase) -> tuple[str, str]:
    found = planned.availability
    if planned.earlier and planned.is_reusable:
        return "keep", planned.earlier.status
    if found.skip_reason:
        return "skip", found.skip_reason
    cause = f", since the {planned.changed} has changed" if planned.changed else ""
    return "run", found.failure or f"on {found.device_name}{cause}"
