"""Fields that are a formula of position and noise, made slab by slab to spare memory.

The constants were fitted to real data: strips of a Nyx run, and Isabel's pressure only.
`gpress run calibration` makes the comparison.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from compressors.arrays import Array, Device, array_module
from harness.data.field import Source, select
from harness.data.generators.cache import cached, generating_device
from harness.data.generators.noise import Piece, Spectrum
from harness.errors import UsageError

VERSION = 1
"""Raise it with any change to the noise or to a formula that alters values."""

_Formula = Callable[[Piece, tuple[int, ...]], Array]  # of a piece, and the shape of the whole grid

# Like a Nyx run: log-normal densities, a temperature that follows, and smooth flows.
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


_COSMOLOGY: dict[str, _Formula] = {
    "baryon_density": _baryon_density,
    "dark_matter_density": _dark_matter_density,
    "temperature": _temperature,
    **{f"velocity_{axis}": partial(_velocity, axis) for axis in "xyz"},
}


# Like Hurricane Isabel: a vortex with spiral rain bands, on axes (height, y, x). The eye is in the middle and
# has the same size in cells on every grid, so a narrower grid is a piece around it. The levels always span
# the whole atmosphere.
_EYE_RADIUS = 31.0  # cells
_EDDIES = Spectrum(slope=0.7, smooth_below=0.8, octaves=7)
_COLUMNS = Spectrum(slope=0.5, smooth_below=0.3, octaves=6)


class _Storm:
    def __init__(self, piece: Piece, grid: tuple[int, ...]) -> None:
        levels, rows, columns = piece.box
        about_the_eye = [range(-(len(each) // 2), len(each) - len(each) // 2) for each in (rows, columns)]
        self.xp = array_module(piece.device)
        self.piece = piece.at((levels, *about_the_eye))
        level, self.y, self.x = self.piece.coordinates()
        self.height = level / grid[0]  # from 0 to 1
        self.distance = self.xp.sqrt(self.x**2 + self.y**2 + 0.25)
        self.radius = self.distance / (_EYE_RADIUS * (1 + 0.2 * self.height))  # the eye widens upwards

    def eddies(self, stream: str) -> Array:
        return self.piece.noise(stream, _EDDIES)

    def columns(self, stream: str) -> Array:
        """Noise that is the same at every height."""
        return self.piece.at((range(1), *self.piece.box[1:])).noise(stream, _COLUMNS)

    def depression(self) -> Array:
        """Holland's radial profile: 1 in the eye and 0 far away."""
        return 1 - self.xp.exp(-(self.radius**-2.5))

    def convection(self) -> Array:
        """Positive in the eye wall and in parts of the spiral bands."""
        xp = self.xp
        bands = xp.cos(2 * xp.arctan2(self.y, self.x) + 5 * xp.log(self.radius))
        wall = xp.exp(-8 * (self.radius - 1.1) ** 2)
        outside_the_eye = 1 - self.depression() ** 4
        return 2 * wall + outside_the_eye * (0.6 * bands + 0.7 * self.columns("cells") + 1) - 1.6


def _pressure(storm: _Storm) -> Array:
    """In pascals, as a departure from the mean at that height."""
    depth = (1.05 - storm.height) ** 2
    return (
        depth * (70 * storm.columns("pressure") - 5000 * storm.depression() + 700)
        + storm.eddies("pressure") * 9
    )


def _wind(eastward: bool, storm: _Storm) -> Array:
    speed = 130 * storm.radius / (1 + storm.radius**2) * (1 - storm.height)
    direction = (-storm.y if eastward else storm.x) / storm.distance
    return speed * direction + 5 * storm.eddies(f"wind {eastward}")


def _updraught(storm: _Storm) -> Array:
    profile = 4 * storm.height * (1 - storm.height)
    return profile * (storm.xp.maximum(storm.convection(), 0) + 0.2) * (1 + 2 * storm.eddies("updraught"))


def _air_temperature(storm: _Storm) -> Array:
    """In °C, with a warm core under a cold tropopause."""
    ambient = 28 - 125 * storm.xp.minimum(storm.height, 0.8)
    return ambient + 40 * storm.depression() * storm.height * (1 - storm.height) + storm.eddies("heat")


def _vapour(storm: _Storm) -> Array:
    return 0.018 * storm.xp.exp(-8 * storm.height + 0.1 * storm.convection() + 0.15 * storm.eddies("vapour"))


def _water(layers: tuple[tuple[float, float], ...], storm: _Storm) -> Array:
    """A mixing ratio that is exactly zero outside the clouds. A layer is a height and a half-thickness."""
    lift = storm.convection() + 0.5 * storm.eddies("water")
    excesses = (lift - ((storm.height - middle) / half) ** 2 for middle, half in layers)
    return 3e-4 * sum(storm.xp.maximum(excess, 0) ** 2 for excess in excesses)


_DROPLETS, _ICE, _RAIN, _GRAUPEL, _SNOW = (0.15, 0.12), (0.62, 0.12), (0.05, 0.18), (0.35, 0.1), (0.48, 0.15)
_VORTEX: dict[str, Callable[[_Storm], Array]] = {
    "CLOUD": partial(_water, (_DROPLETS, _ICE)),
    "PRECIP": partial(_water, (_RAIN, _GRAUPEL, _SNOW)),
    "P": _pressure,
    "QCLOUD": partial(_water, (_DROPLETS,)),
    "QGRAUP": partial(_water, (_GRAUPEL,)),
    "QICE": partial(_water, (_ICE,)),
    "QRAIN": partial(_water, (_RAIN,)),
    "QSNOW": partial(_water, (_SNOW,)),
    "QVAPOR": _vapour,
    "TC": _air_temperature,
    "U": partial(_wind, True),
    "V": partial(_wind, False),
    "W": _updraught,
}


def _evaluate(name: str, piece: Piece, grid: tuple[int, ...]) -> Array:
    return _VORTEX[name](_Storm(piece, grid))


_FORMULAS: dict[str, Mapping[str, _Formula]] = {
    "vortex": {name: partial(_evaluate, name) for name in _VORTEX},
    "cosmology": _COSMOLOGY,
}
_SLAB_CELLS = {"cpu": 2**22, "gpu": 2**25}


@dataclass(frozen=True)
class _Volume:
    model: str
    name: str
    shape: tuple[int, ...]
    dtype: str
    seed: int

    def read(self, device: Device) -> Array:
        return cached(self.fingerprint(), self._generate)

    def _generate(self) -> Array:
        device, grid = generating_device(), (1, 1, *self.shape)[-3:]
        values = array_module(device).empty(grid, self.dtype)
        thickness = max(1, _SLAB_CELLS[device] // math.prod(grid[1:]))
        for start in range(0, grid[0], thickness):
            piece = Piece(
                (range(grid[0])[start : start + thickness], *map(range, grid[1:])), self.seed, device
            )
            values[start : start + thickness] = _FORMULAS[self.model][self.name](piece, grid)
        return values.reshape(self.shape)

    def fingerprint(self) -> str:
        recipe = f"{self.model} {VERSION} {self.name} {self.shape} {self.dtype} seed {self.seed}"
        return f"{recipe} on {generating_device()}"


def sources(
    model: str, shape: tuple[int, ...], dtype: str, seed: int, fields: list[str]
) -> dict[str, Source]:
    if len(shape) > 3:
        raise UsageError(f"shape: give one to three lengths, not {list(shape)}")
    return {name: _Volume(model, name, shape, dtype, seed) for name in select(fields, _FORMULAS[model])}
