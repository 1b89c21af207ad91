"""Each figure is a function from a frame of cases to a matplotlib Figure."""

from harness.report.cases import load_results
from harness.report.figures.bars import speed_up, throughput, time_split
from harness.report.figures.breakdown import kernels, random_access, sections, spectrum
from harness.report.figures.curves import (
    error_autocorrelation,
    error_distribution,
    pareto,
    rate_distortion,
    rate_metric,
    rate_ssim,
    transfer_time,
)
from harness.report.figures.grouped import ablation, grouped_bars
from harness.report.figures.planes import slices
from harness.report.figures.series import NothingToDrawError
from harness.report.figures.trends import chunk_shape, chunk_size, input_size, time_steps
from harness.report.style import Style

__all__ = [
    "NothingToDrawError",
    "Style",
    "ablation",
    "chunk_shape",
    "chunk_size",
    "error_autocorrelation",
    "error_distribution",
    "grouped_bars",
    "input_size",
    "kernels",
    "load_results",
    "pareto",
    "random_access",
    "rate_distortion",
    "rate_metric",
    "rate_ssim",
    "sections",
    "slices",
    "spectrum",
    "speed_up",
    "throughput",
    "time_split",
    "time_steps",
    "transfer_time",
]
