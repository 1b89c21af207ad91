"""The tables that say what was measured, and where: data, codecs, machines and timing."""

import pandas as pd
from rich.filesize import decimal

from harness.measure.machine import Machine
from harness.report.pooling import some_of
from harness.report.table import Table, digits
from harness.results.folder import RunInfo

_ORIGINS = {
    "generated": "Generated data was made by gpress. Its ratios are not those of the data it resembles.",
    "mirrored": "Mirrored data was grown by reflection. That flatters lossless codecs, not predictive ones.",
    "unverified": "Unverified data has the name and size of an SDRBench file, but not its checksum.",
}


def origin_notes(cases: pd.DataFrame) -> list[str]:
    present = set(cases["origin"]) | ({"mirrored"} if cases["mirrored"].any() else set())
    return [note for origin, note in _ORIGINS.items() if origin in present]


def data_table(cases: pd.DataFrame) -> Table:
    body = [
        [
            *(
                str(data),
                own["origin"].iloc[0],
                some_of(own["path"].dropna()),
                some_of(own["field"], most=13),
            ),
            *(some_of(own["shape"]), some_of(own["dtype"]), decimal(int(own["original_bytes"].sum()))),
        ]
        for data, own in cases.drop_duplicates(["data", "field"]).groupby("data", sort=False)
    ]
    return Table(
        "Data",
        ["Data set", "Origin", "Path", "Fields", "Shape", "Type", "Size"],
        body,
        6,
        origin_notes(cases),
    )


def codec_table(cases: pd.DataFrame) -> Table:
    columns = ["setting", "codec", "codec_version", "kind", "options", "device_name", "timed_by"]
    body = cases.loc[cases["measured"], columns].fillna("").astype(str).drop_duplicates().to_numpy().tolist()
    return Table(
        "Codecs", ["In this report", "Codec", "Version", "Kind", "Options", "Device", "Timed by"], body, 7, []
    )


def machine_table(runs: list[RunInfo]) -> Table:
    body = [
        [
            run.run_id,
            run.sweep_name,
            f"{machine.host}, {machine.system}",
            machine.cpu,
            _gpu(machine),
            _pairs(machine.versions),
            _pairs(run.sweep.get("timing", {})),
        ]
        for run in runs
        for machine in run.machines
    ]
    return Table("Machines", ["Run", "Sweep", "Host", "CPU", "GPU", "Software", "Timing"], body, 7, [])


def _gpu(machine: Machine) -> str:
    if not (gpu := machine.gpu):
        return "none"
    return (
        f"{gpu.name}, {decimal(gpu.memory_bytes)}, driver {gpu.driver or 'unknown'}; "
        f"copies at {digits(gpu.copy_gb_s)}, uploads at {digits(gpu.upload_gb_s)} "
        f"and downloads at {digits(gpu.download_gb_s)} GB/s"
    )


def _pairs(values: dict[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())
