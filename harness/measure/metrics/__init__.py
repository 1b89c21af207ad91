"""Quality metrics. A metric is a function of the original and the decoded array; see docs/metrics.md."""

from harness.measure.metrics.interface import Column, metric

__all__ = ["Column", "metric"]
