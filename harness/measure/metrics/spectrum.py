"""How much compression changed the power spectrum, in half-octave bands of wavenumber."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from compressors.arrays import Array, array_module, device_of
from compressors.cuda.kernel import load_kernel
from compressors.cuda.nvrtc import C_TYPES, Source
from compressors.cuda.reduction import reduce_by_warps
from harness.measure.metrics.interface import RELEASED, metric
from harness.measure.metrics.pairs import CPU_BATCH, Pairs, Volumes

_KERNELS = Path(__file__).with_suffix(".cu")
_ORIGINAL, _DECODED = 0, 1
_BANDS = 16
# Of the squared wavenumber, in cycles per sample. The last edge is the Nyquist frequency.
_UPPER_EDGES = 0.25 / 2.0 ** np.arange(_BANDS - 2, -1, -1)
_CENTRES = 0.5 * 2 ** ((np.arange(_BANDS) - _BANDS + 1.5) / 2)
# A band with less than this share of the power holds little but the transform's own rounding.
_NEGLIGIBLE_SHARE = 1e-24
_BLOCKS, _THREADS = 1024, 256


@metric(takes="pairs", columns={"spectrum_error": RELEASED["spectrum_error"]})
def spectrum_change(pairs: Pairs) -> dict[str, Any]:
    """Over the bands in which the original has power."""
    if pairs.original.size == 1:
        return {}
    band_power = _band_power_on_gpu if pairs.on_gpu else _band_power_on_cpu
    field = Volumes.of(pairs.original.shape)
    before = band_power(pairs, _ORIGINAL, field)
    bands = before > _NEGLIGIBLE_SHARE * before.sum()
    if not bands.any():
        return {}
    after = band_power(pairs, _DECODED, field)
    centre_original, centre_decoded, _ = pairs.centrings
    gain = np.sqrt(after[bands] / before[bands]) * centre_original.scale / centre_decoded.scale
    deviations = gain**2 - 1
    return {
        "spectrum_error": float(abs(deviations).max()),
        "spectrum_wavenumbers": _rounded(_CENTRES[bands]),
        "spectrum_deviations": _rounded(deviations),
    }


def _rounded(values: Array) -> list[float]:
    """Enough digits for a plot, and few enough for a small record."""
    return [float(f"{value:.4g}") for value in values]


def _transform(values: Array, field: Volumes) -> Array:
    """The Fourier modes of each volume, in C order, with half of the last axis."""
    lengths = [length for length in field[1:] if length > 1]
    xp = array_module(device_of(values))
    modes = xp.fft.rfftn(values.reshape(-1, *lengths), axes=tuple(range(1, len(lengths) + 1)))
    return xp.ascontiguousarray(modes).reshape(-1)


def _band_power_on_gpu(pairs: Pairs, side: int, field: Volumes) -> Array:
    cupy = array_module("gpu")
    values = cupy.empty(pairs.original.size, np.float64)
    kernel = load_kernel(Source.of(_KERNELS, VALUE=C_TYPES[pairs.original.dtype.name]), "fluctuations")
    arguments = np.uint32(side), pairs.centrings[side].as_struct(), np.uint64(values.size), values
    kernel.launch(_BLOCKS, _THREADS, *pairs.kernel_arguments, *arguments)
    try:
        parts = _transform(values, field).view(np.float64)
        rows = reduce_by_warps(_KERNELS, _BANDS, parts, field.as_struct(), name="band_power")
    finally:
        cupy.fft.config.get_plan_cache().clear()  # a cached plan keeps its field-sized work area
    return rows.sum(axis=0)


def _band_power_on_cpu(pairs: Pairs, side: int, field: Volumes) -> Array:
    values = np.concatenate([pairs.centrings[side].apply(batch[side]) for batch in pairs.batches()])
    return sum(_sum_by_band(_transform(values, field), field))


def _sum_by_band(modes: Array, field: Volumes) -> Iterator[Array]:
    for start in range(0, modes.size, CPU_BATCH):
        batch = modes[start : start + CPU_BATCH]
        _, *place = np.unravel_index(start + np.arange(batch.size), (*field[:3], field.width // 2 + 1))
        squared = sum((np.minimum(i, n - i) / n) ** 2 for i, n in zip(place, field[1:], strict=True))
        # A real transform leaves out the mirror image of every column but these.
        copies = np.where((place[2] == 0) | (2 * place[2] == field.width), 1, 2)
        power = np.where(squared > 0, copies * (batch.real**2 + batch.imag**2), 0)
        yield np.bincount(np.searchsorted(_UPPER_EDGES, squared), power, _BANDS)
