"""The `gpress check` command: runs every check on one codec and prints the table."""

from collections import Counter

from rich.console import Console

from harness.check.checker import Checker
from harness.check.inputs import CodecUnderTest
from harness.check.round_trips import Outcome, Verdict
from harness.errors import UsageError
from harness.report.table import Table
from harness.run.worker import Worker


def run_checks(
    name: str, options: list[str], device: str | None, large: bool, time_limit: float, console: Console
) -> bool:
    """Prints what holds of the codec. True if nothing failed."""
    if not time_limit > 0:
        raise UsageError(f"the time limit must be a positive number of seconds, not {time_limit:g}")
    outcomes: dict[str, Outcome] = {}
    with Worker() as worker, console.status("Checking") as status:
        checker = Checker(worker, time_limit)
        tested = checker.find(name, options, device)
        for check, outcome in checker.check(tested, large=large):
            outcomes[check] = outcome
            status.update(f"Checking: {len(outcomes)} done")
    console.print(_table(tested, outcomes).to_rich())
    return all(outcome.verdict is not Verdict.FAILS for outcome in outcomes.values())


def _table(tested: CodecUnderTest, outcomes: dict[str, Outcome]) -> Table:
    counts = Counter(outcome.verdict for outcome in outcomes.values())
    return Table(
        f"{tested.label}, {tested.kind}, on the {tested.device.upper()}",
        ["Check", "Result", "Detail"],
        [[check, outcome.verdict, outcome.detail] for check, outcome in outcomes.items()],
        3,
        [", ".join(f"{verdict}: {counts[verdict]}" for verdict in Verdict)],
    )
