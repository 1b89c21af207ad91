"""`gpress check`: the contract that every codec owes its callers, as checks that can run on any."""

from harness.check.command import run_checks

__all__ = ["run_checks"]
