"""Fields like those of a Nyx run: log-normal densities, a temperature that follows, and smooth flows.

The constants were fitted to strips of a real run; `gpress run calibration` makes the comparison.
"""

from collections.abc import Callable
from functools import partial

from compressors.arrays import Array, array_module
from harness.data.generators.noise import Piece, Spectrum

_MATTER = Spectrum(slope=0.0, smooth_below=6, octaves=6)
_CLUMPS = Spectrum(slope=0.0, smooth_below=0.5, octaves=3)
_FLOW = Spectrum(slope=1.2, smooth_below=2, octaves=9)

# A field's range, and so its relative bounds, hang on its densest halo. Every realisation is
# constrained to hold one in its first strip, as the real strip does.
_HALO_CENTRE, _HALO_RADIUS, _HALO_HEIGHT = (0, 14, 40), 3.0, 4.1


def _contrast(piece: Piece) -> Array:
    """Gaussian, in standard deviations."""
    at_centre = piece.at(tuple(range(at, at + 1) for at in _HALO_CENTRE)).noise("matter", _MATTER)
    squares = sum((axis - at) ** 2 for axis, at in zip(piece.coordinates(), _HALO_CENTRE, strict=True))
    return piece.noise("matter", _MATTER) + (_HALO_HEIGHT - at_centre) / (1 + squares / _HALO_RADIUS**2)


def _log_density(piece: Piece) -> Array:
    """Collapse stretches the dense tail beyond a plain log-normal's."""
    contrast = _contrast(piece)
    return -1 + 0.7 * contrast + 0.24 * array_module(piece.device).maximum(contrast, 0) ** 2


def _baryon_density(piece: Piece, grid: tuple[int, ...]) -> Array:
    return array_module(piece.device).exp(_log_density(piece))


def _dark_matter_density(piece: Piece, grid: tuple[int, ...]) -> Array:
    """No pressure smooths it."""
    return array_module(piece.device).exp(_log_density(piece) + 0.4 * piece.noise("clumps", _CLUMPS))


def _temperature(piece: Piece, grid: tuple[int, ...]) -> Array:
    """In kelvin: a power of the density."""
    return 1e4 * array_module(piece.device).exp(0.5 * _log_density(piece))


def _velocity(axis: str, piece: Piece, grid: tuple[int, ...]) -> Array:
    """In cm/s."""
    return 8e6 * piece.noise(f"flow {axis}", _FLOW)


FIELDS: dict[str, Callable[[Piece, tuple[int, ...]], Array]] = {
    "baryon_density": _baryon_density,
    "dark_matter_density": _dark_matter_density,
    "temperature": _temperature,
    **{f"velocity_{axis}": partial(_velocity, axis) for axis in "xyz"},
}
