"""The `gpress` command. Each command imports what it needs, so that `--help` is instant."""

import enum
import importlib.metadata
import io
import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from typer.core import TyperGroup

from harness.cli import file_commands
from harness.errors import UsageError, show_notices


class _Commands(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Of a repeated option, Typer would keep the last value and say nothing."""
        _, command, rest = resolved = super().resolve_command(ctx, args)
        given = command.make_parser(typer.Context(command)).parse_args(list(rest))[2] if command else []
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise UsageError(f"{option.opts[0]} is given {count} times, but takes one value")
        return resolved


app = typer.Typer(cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
app.add_typer(file_commands.app)


class Listable(enum.StrEnum):
    codecs = "codecs"
    datasets = "datasets"
    configs = "configs"
    workloads = "workloads"
    metrics = "metrics"


class Device(enum.StrEnum):
    cpu = "cpu"
    gpu = "gpu"


class Language(enum.StrEnum):
    python = "python"
    cupy = "cupy"
    cuda = "cuda"
    c = "c"


class Metric(enum.StrEnum):
    compress = "compress"
    decompress = "decompress"
    time = "time"
    ratio = "ratio"
    psnr = "psnr"


Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="Results folders.")]


class Installed(enum.StrEnum):
    HDF5_PLUGIN = "hdf5-plugin"
    C_HEADER = "c-header"
    C_LIBRARY = "c-library"


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpress {importlib.metadata.version('gpress')}")
        raise typer.Exit


@app.callback()
def gpress(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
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
    rerun: Annotated[
        list[str] | None,
        typer.Option(metavar="CODEC", help="Measure this codec again, by name or label. May be repeated."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the cases and what would be done.")
    ] = False,
    stand_ins: Annotated[
        bool, typer.Option("--stand-ins", help="Run offline, on generated sets in place of SDRBench's.")
    ] = False,
) -> None:
    """Run what is missing of a sweep, and write its report. Under mpiexec or srun, on all ranks."""
    from harness.cli.run import run as run_sweep
    from harness.run.runner import Request

    request = Request(config, out, retry_failed, stand_ins, rerun or ())
    raise typer.Exit(run_sweep(request, strict, dry_run, _console()))


@app.command()
def report(
    folders: Folders,
    out: Annotated[Path | None, typer.Option(help="By default DIR itself, or report/ for several.")] = None,
    config: Annotated[str | None, typer.Option(help="A YAML file whose `report` section to use.")] = None,
    width: Annotated[str | None, typer.Option(help="single, double, or a length such as 12.2cm.")] = None,
    template: Annotated[str | None, typer.Option(help="ieee or acm: the paper's widths and fonts.")] = None,
) -> None:
    """Write figures, tables and one HTML page from the records of one run or several."""
    from harness.cli.report import report as write

    write(folders, out, config, width, template, _console())


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="The baseline: DIR for a run, or DIR:CODEC for a codec in it.")],
    b: Annotated[
        str | None,
        typer.Argument(help="What to set against it. Without it, A is set against its previous run."),
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(help="Such as 5%. Fail if B is worse by more than that and the noise.")
    ] = None,
    metric: Annotated[list[Metric] | None, typer.Option(help="Only this one. May be repeated.")] = None,
) -> None:
    """Compare a run with the one before it, two runs or two codecs, against the measured noise."""
    from harness.cli.compare import compare as judge

    raise typer.Exit(judge(a, b, threshold, [each.value for each in metric or []], _console()))


@app.command()
def advise(
    folders: Folders,
    bandwidth: Annotated[str | None, typer.Option(help="Of the link, such as 25GB/s or 100Gbit/s.")] = None,
    require: Annotated[
        list[str] | None,
        typer.Option(metavar="CONDITION", help="On any metric, such as 'dssim>=0.995'. May be repeated."),
    ] = None,
    min_psnr: Annotated[float | None, typer.Option(help="In dB.")] = None,
    max_error: Annotated[float | None, typer.Option(help="In the data's units.")] = None,
    max_rel_error: Annotated[float | None, typer.Option(help="As a share of each field's range.")] = None,
    dataset: Annotated[list[str] | None, typer.Option(help="Only this data set. May be repeated.")] = None,
    field: Annotated[list[str] | None, typer.Option(help="Only this field. May be repeated.")] = None,
    from_host: Annotated[
        bool, typer.Option("--from-host", help="The data starts and ends in host memory.")
    ] = False,
) -> None:
    """Name the setting that is smallest for each field, soonest over a link, or fastest in a workload."""
    from harness.cli.advise import Demands
    from harness.cli.advise import advise as recommend
    from harness.sweep.conditions import parse_conditions

    demands = Demands(min_psnr, max_error, max_rel_error, parse_conditions(require or []))
    recommend(folders, bandwidth, demands, dataset or [], field or [], from_host, _console())


@app.command()
def new(
    name: Annotated[Path, typer.Argument(help="Of the codec and its files. It may start with a folder.")],
    language: Annotated[Language, typer.Option(help="cupy and cuda are for the GPU.")] = Language.python,
) -> None:
    """Write a small codec that already works, and a sweep that measures it."""
    from harness.cli.new import write_codec

    print(write_codec(name, language))


@app.command()
def check(
    codec: Annotated[str, typer.Argument(help=file_commands.CODEC_HELP)],
    option: Annotated[list[str] | None, typer.Option(help="KEY=VALUE. May be repeated.")] = None,
    device: Annotated[Device | None, typer.Option(help="By default, the codec's own choice.")] = None,
    large: Annotated[bool, typer.Option("--large", help="Also try arrays above 4 GiB.")] = False,
    time_limit: Annotated[float, typer.Option(min=1, help="Seconds for each check or array.")] = 120,
) -> None:
    """Test a codec on hard inputs, and print which parts of the contract hold."""
    from harness.cli.check import run_checks

    passed = run_checks(codec, option or [], device and device.value, large, time_limit, _console())
    raise typer.Exit(int(not passed))


@app.command("list")
def list_(what: Listable) -> None:
    """List the codecs, the data sets, the shipped sweeps, the workloads or the metrics."""
    from harness.cli import listing

    _console().print(getattr(listing, f"list_{what}")().to_rich())


@app.command()
def fetch(
    dataset: Annotated[str, typer.Argument(help="A name from `gpress list datasets`.")],
    field: Annotated[list[str] | None, typer.Option(help="Only this field. May be repeated.")] = None,
) -> None:
    """Download a real data set ahead of a run, for compute nodes that are offline."""
    from harness.cli.listing import fetch_dataset

    fetch_dataset(dataset, field, _console())


@app.command()
def where(what: Installed) -> None:
    """Print a folder: that for HDF5_PLUGIN_PATH, or that of the C interface's header or library."""
    from compressors import UnavailableError
    from compressors.storage.hdf5 import plugin_folder

    try:
        print(plugin_folder() / "cpp" if what is Installed.C_HEADER else plugin_folder())
    except UnavailableError as error:
        raise UsageError(str(error)) from None


def _console() -> Console:
    """Output that goes to a file is not squeezed into 80 columns."""
    return Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # tables have signs that an ASCII locale lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    show_notices()
    try:
        app()
    except UsageError as error:
        print(f"gpress: {error}", file=sys.stderr)
        sys.exit(2)
