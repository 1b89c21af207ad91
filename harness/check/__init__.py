"""`gpress check`: the contract that every codec owes its callers, as checks that can run on any."""

from rich.console import Console


def run_checks(
    name: str, options: list[str], device: str | None, large: bool, time_limit: float, console: Console
) -> bool:
    """Prints what holds of the codec. True if nothing failed."""
    raise NotImplementedError
