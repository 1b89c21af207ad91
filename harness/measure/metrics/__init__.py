"""Quality metrics. A metric is a function of the original and the decoded array; see docs/metrics.md."""

from harness.measure.metrics.interface import Column, Metrics, metric

__all__ = ["Column", "Metrics", "metric"]
