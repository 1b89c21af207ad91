"""The arguments of `compress`, `decompress` and `info`, apart from their work so that `--help` is instant."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()

Target = Annotated[Path, typer.Argument(metavar="OUT", readable=False, help="The file to write.")]
CodecOption = Annotated[list[str] | None, typer.Option(help="KEY=VALUE, for the codec. May be repeated.")]
Device = Annotated[str | None, typer.Option(metavar="cpu|gpu", help="By default, the codec's own choice.")]
Force = Annotated[bool, typer.Option("--force", "-f", help="Replace OUT if it exists.")]

CODEC_HELP = "A name from `gpress list codecs`, or your own: ./mine.py:Mine, ./mine.cu, ./libmine.so."
_INPUT = "About the input"


@app.command()
def compress(
    source: Annotated[
        Path, typer.Argument(metavar="IN", help="Raw, NumPy, HDF5, netCDF, Zarr, SEG-Y, RSF or safetensors.")
    ],
    target: Target,
    rel_bound: Annotated[
        float | None, typer.Option("--rel", help="The largest error, as a share of the values' range.")
    ] = None,
    abs_bound: Annotated[
        float | None, typer.Option("--abs", help="The largest error, in the data's units.")
    ] = None,
    pw_rel_bound: Annotated[
        float | None, typer.Option("--pw-rel", help="The largest error, as a share of each value.")
    ] = None,
    codec: Annotated[str, typer.Option(help=CODEC_HELP)] = "cuszp",
    option: CodecOption = None,
    device: Device = None,
    slab_size: Annotated[str, typer.Option(help="The most data that is worked on at once.")] = "128MiB",
    force: Force = False,
    field: Annotated[
        str | None, typer.Option("--field", "--variable", help="If IN has several.", rich_help_panel=_INPUT)
    ] = None,
    fill_value: Annotated[
        list[float] | None,
        typer.Option(help="Kept exactly, and out of the range. May be repeated.", rich_help_panel=_INPUT),
    ] = None,
    file_format: Annotated[
        str | None, typer.Option("--format", help="By default, by name or contents.", rich_help_panel=_INPUT)
    ] = None,
    shape: Annotated[
        str | None, typer.Option(help="Raw: such as 100x500x500.", rich_help_panel=_INPUT)
    ] = None,
    dtype: Annotated[str | None, typer.Option(help="Raw: such as float32.", rich_help_panel=_INPUT)] = None,
    order: Annotated[
        str | None,
        typer.Option(help="Raw: C if the last axis is the fastest, or else F.", rich_help_panel=_INPUT),
    ] = None,
    byte_order: Annotated[
        str | None, typer.Option(help="Raw: little, or big.", rich_help_panel=_INPUT)
    ] = None,
    offset: Annotated[
        int | None, typer.Option(help="Raw: bytes before the first value.", rich_help_panel=_INPUT)
    ] = None,
) -> None:
    """Compress an array in a file, and verify every value against the bound."""
    from harness.cli.files import Request, compress_file, describe_input

    layout = {"shape": shape, "dtype": dtype, "order": order, "byte_order": byte_order, "offset": offset}
    entry = describe_input(source, fields=field, fill_value=fill_value, format=file_format, **layout)
    request = Request(codec, option or [], rel_bound, abs_bound, pw_rel_bound, device, slab_size)
    print(compress_file(entry, target, request, force))


@app.command()
def decompress(
    source: Annotated[Path, typer.Argument(metavar="IN", help="A compressed file.")],
    target: Annotated[
        Path, typer.Argument(metavar="OUT", readable=False, help="Raw, unless its name ends in .npy.")
    ],
    codec: Annotated[
        str | None, typer.Option(help="If it was written by a codec in a file of your own, name that again.")
    ] = None,
    option: CodecOption = None,
    device: Device = None,
    max_bytes: Annotated[
        str | None, typer.Option(help="The largest slab that is accepted. By default, 4GiB.")
    ] = None,
    force: Force = False,
) -> None:
    """Decompress a file, to raw values or to .npy."""
    from harness.cli.files import decompress_file

    print(decompress_file(source, target, codec, option or [], device, max_bytes, force))


@app.command()
def info(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A compressed file.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Check a compressed file's checksum, and say what it holds."""
    from harness.cli.files import describe_file

    print(describe_file(file, as_json))
