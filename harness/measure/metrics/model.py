"""What a record keeps of the metrics. docs/metrics.md defines them."""

import pydantic


class Metrics(pydantic.BaseModel):
    """None stands for not computed, or undefined for this field."""

    model_config = pydantic.ConfigDict(frozen=True, ser_json_inf_nan="strings")

    pearson: float | None = None
    autocorrelation: list[float] | None = None
    """Of the signed error, at lags 1, 2, ..."""
    histogram: list[int] | None = None
    """Of the signed error, in equal bins from -histogram_limit to +histogram_limit."""
    histogram_limit: float | None = None
    ssim: float | None = None
    spectrum_error: float | None = None
    """The largest relative error of the power in any band of wavenumbers."""
    spectrum_wavenumbers: list[float] | None = None
    """The centre of each band, in cycles per sample."""
    spectrum_deviations: list[float] | None = None
    """The decoded field's power over the original's, less 1, in each band."""
