"""Chooses the metrics for one case and gathers them."""

from collections.abc import Collection

from compressors.arrays import Array
from compressors.value_range import ValueRange
from harness.measure.metrics.model import Metrics


def compute_metrics(
    original: Array, decoded: Array, value_range: ValueRange, error_limit: float, costly: Collection[str]
) -> Metrics:
    return Metrics()
