"""`gpress list`, and `gpress fetch`, which brings a real data set here ahead of a run."""

from pathlib import Path

from rich.console import Console
from rich.filesize import decimal

import compressors
from compressors.registry import codec_class
from harness.data import resolve_fields
from harness.data.catalogue import catalogue
from harness.data.sdrbench_sets import files_of, find_copy, obtain, size_of
from harness.errors import UsageError
from harness.measure.metrics.interface import OF_THE_VERIFIER
from harness.measure.metrics.registry import ALWAYS, declared_columns, registered_names
from harness.report.table import Table
from harness.sweep.dataset_entry import DatasetEntry
from harness.sweep.loading import load_sweep, shipped_sweeps
from harness.sweep.schema import MetricEntry
from harness.sweep.values import shape_text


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
        here = _where_it_runs(compressors.create(name))
    except compressors.UnavailableError as error:
        here = error.reason
    except compressors.CodecError as error:  # it has options without a default
        here = str(error)
    kind = " or ".join(codec_type.kinds or [codec_type.kind])
    return [name, kind, ", ".join(codec_type.Options.model_fields), here]


def _where_it_runs(codec: compressors.Codec) -> str:
    device, form = codec.choose_device(), codec.implementation("cpu")
    on_the_cpu = "" if not form else f", as {form}" if device == "cpu" else f", and on the CPU as {form}"
    return f"runs on the {device.upper()}{on_the_cpu}"


def list_datasets() -> Table:
    import sdrbench

    descriptions = {name: entry.description for name, entry in catalogue().items()}
    renamed = {entry.sdrbench for entry in catalogue().values()}
    for base, published in sdrbench.catalog()["datasets"].items():
        for name in (f"{base}/{variant}" for variant in published["variants"]):
            if name not in renamed and (dataset := sdrbench.dataset(name)).fields:
                descriptions[name] = dataset.title
    return Table(
        "Data sets",
        ["Name", "What it is", "Origin", "Here", "Shape", "Fields", "Size"],
        [_dataset_row(name, description) for name, description in descriptions.items()],
        5,
        ["`gpress fetch NAME` downloads a real set. Without its /variant, a name means the first variant."],
    )


def _dataset_row(name: str, description: str) -> list[str]:
    fields = resolve_fields(DatasetEntry(name=name), Path())
    shapes = {shape_text(field.shape) for field in fields}
    if files := files_of(fields):
        present = sum(find_copy(file) is not None for file in files)
        here = {0: "no", len(files): "yes"}.get(present, f"{present} of {len(files)} files")
        size = size_of(files)
    else:
        here, size = "on demand", decimal(sum(field.nbytes for field in fields))
    shape = shapes.pop() if len(shapes) == 1 else "various"
    return [name, description, fields[0].origin, here, shape, str(len(fields)), size]


def list_workloads() -> Table:
    from harness.workloads.interface import descriptions

    return Table("Workloads", ["Name", "Options", "Description"], descriptions(), 3, [])


def list_metrics() -> Table:
    rows = []
    for entry in (MetricEntry(name=name) for name in registered_names()):
        try:
            columns = "; ".join(f"{name}: {each.label}" for name, each in declared_columns(entry).items())
        except compressors.CodecError as error:
            columns = str(error)
        rows.append([entry.name, columns, "always" if entry in ALWAYS else f"metrics: [{entry.name}]"])
    notes = [
        f"Every case also has {', '.join(OF_THE_VERIFIER)}. Name a function of yours as ./file.py:function."
    ]
    return Table("Metrics", ["Name", "Columns", "Measured"], rows, 3, notes)


def list_configs() -> Table:
    rows = [[name, load_sweep(str(path)).sweep.description] for name, path in shipped_sweeps().items()]
    return Table("Shipped sweeps", ["Name", "What it measures"], rows, 2, [])


def fetch_dataset(name: str, fields: list[str] | None, console: Console) -> None:
    if not name:
        raise UsageError("give the name of a data set; `gpress list datasets` shows them")
    wanted = resolve_fields(DatasetEntry(name=name, fields=fields or None), Path())
    if not (files := files_of(wanted)):
        console.out(f"{name} is generated when a sweep runs, so there is nothing to fetch.")
        return
    missing = [file for file in files if not find_copy(file)]
    console.out(f"{name}: {size_of(files)} in all, of which {size_of(missing)} must be downloaded.")
    if unverified := [field.name for field in obtain(wanted) if field.origin != "real"]:
        raise UsageError(f"{name}: the checksum is wrong for {', '.join(unverified)}")
    console.out(f"{name} is here, and matches SDRBench's checksums.")
