"""The tables of `gpress list`."""

import compressors
from compressors.registry import codec_class
from harness.report.table import Table
from harness.sweep.loading import load_sweep, shipped_sweeps


def list_codecs() -> Table:
    return Table(
        "Codecs",
        ["Name", "Kind", "Options", "Here"],
        [_codec_row(name) for name in compressors.names()],
        4,
        [],
    )


def _codec_row(name: str) -> list[str]:
    try:
        codec_type = codec_class(name)
    except compressors.CodecError as error:
        return [name, "", "", str(error)]
    try:
        here = f"runs on the {codec_type().choose_device().upper()}"
    except compressors.UnavailableError as error:
        here = error.reason
    except compressors.CodecError as error:  # it has options without a default
        here = str(error)
    return [name, codec_type.kind, ", ".join(codec_type.Options.model_fields), here]


def list_configs() -> Table:
    rows = [[name, load_sweep(str(path)).sweep.description] for name, path in shipped_sweeps().items()]
    return Table("Shipped sweeps", ["Name", "What it measures"], rows, 2, [])
