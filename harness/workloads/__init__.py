"""What compression does inside an application. These names are all that a new workload needs."""

from harness.errors import SkipError
from harness.workloads.interface import (
    Compression,
    Outcome,
    Trial,
    Workload,
    WorkloadOptions,
    decompress_in_order,
)
from harness.workloads.ranks import Ranks

__all__ = [
    "Compression",
    "Outcome",
    "Ranks",
    "SkipError",
    "Trial",
    "Workload",
    "WorkloadOptions",
    "decompress_in_order",
]
