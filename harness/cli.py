"""The `gpress` command. Each command imports what it needs, so that `--help` is instant."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from harness.errors import UsageError
from harness.notices import show_notices

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class Listable(enum.StrEnum):
    codecs = "codecs"
    datasets = "datasets"
    configs = "configs"


@app.callback()
def gpress() -> None:
    """Benchmarks GPU compressors on scientific data."""


@app.command()
def run(
    config: Annotated[str, typer.Argument(help="A sweep file, or the name of a shipped sweep.")],
    out: Annotated[
        Path | None, typer.Option(help="The results folder. By default, one under results/.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Fail on any excess over a bound, even under 1%.")
    ] = False,
) -> None:
    """Run a sweep and print its tables."""
    from harness.run.runner import run_sweep

    records = run_sweep(config, out, _console())
    raise typer.Exit(int(any(record.is_fault(strict) for record in records)))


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
