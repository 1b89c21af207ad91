"""The `gpress` command. Each command imports what it needs, so that `--help` is instant."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from harness.errors import UsageError, exit_status
from harness.notices import show_notices

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class Listable(enum.StrEnum):
    codecs = "codecs"
    datasets = "datasets"
    configs = "configs"


class Device(enum.StrEnum):
    cpu = "cpu"
    gpu = "gpu"


@app.callback()
def gpress() -> None:
    """Benchmarks GPU compressors on scientific data."""


@app.command()
def run(
    config: Annotated[str, typer.Argument(help="A sweep file, or the name of a shipped sweep.")],
    out: Annotated[Path | None, typer.Option(help="The results folder. By default, results/NAME.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on any excess over a bound, even under 1%.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run again the cases that failed.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the cases and what would be done.")
    ] = False,
) -> None:
    """Run what is missing of a sweep, and print its tables. Under mpiexec or srun, on all ranks."""
    from harness.run import cluster, local, runner
    from harness.run.dry_run import dry_run as list_cases

    request = runner.Request(config, out, strict, retry_failed)

    def lead(run_tasks: cluster.RunTasks) -> int:
        if dry_run:
            return exit_status(lambda: list_cases(request, _console()))
        return exit_status(lambda: runner.run_sweep(request, run_tasks, _console()))

    raise typer.Exit(cluster.run_on_ranks(lead) if cluster.launched_ranks() > 1 else lead(local.run_locally))


@app.command()
def check(
    codec: Annotated[str, typer.Argument(help="A name from `gpress list codecs`.")],
    option: Annotated[list[str] | None, typer.Option(help="KEY=VALUE. May be repeated.")] = None,
    device: Annotated[Device | None, typer.Option(help="By default, the codec's own choice.")] = None,
    large: Annotated[bool, typer.Option("--large", help="Also try arrays above 4 GiB.")] = False,
    time_limit: Annotated[float, typer.Option(min=1, help="Seconds for each check or array.")] = 120,
) -> None:
    """Test a codec on hard inputs, and print which parts of the contract hold."""
    from harness.check import run_checks

    passed = run_checks(codec, option or [], device and device.value, large, time_limit, _console())
    raise typer.Exit(int(not passed))


@app.command("list")
def list_(what: Listable) -> None:
    """List the codecs, the data sets or the shipped sweeps."""
    from harness import listing

    _console().print(getattr(listing, f"list_{what}")().to_rich())


@app.command()
def fetch(
    dataset: Annotated[str, typer.Argument(help="A name from `gpress list datasets`.")],
    field: Annotated[list[str] | None, typer.Option(help="Only this field. May be repeated.")] = None,
) -> None:
    """Download a real data set ahead of a run, for compute nodes that are offline."""
    from harness.data.fetch import fetch_dataset

    fetch_dataset(dataset, field, _console())


def _console() -> Console:
    """Output that goes to a file is not squeezed into 80 columns."""
    return Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def main() -> None:
    show_notices()
    try:
        app()
    except UsageError as error:
        print(f"gpress: {error}", file=sys.stderr)
        sys.exit(2)
