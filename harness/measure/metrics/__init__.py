"""Quality metrics beyond the largest error and PSNR, computed where the arrays live."""

from harness.measure.metrics.compute import compute_metrics
from harness.measure.metrics.model import Metrics

__all__ = ["Metrics", "compute_metrics"]
