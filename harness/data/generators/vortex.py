"""Fields like those of Hurricane Isabel: a vortex with spiral rain bands, on axes (height, y, x).

The eye is in the middle and has the same size in cells on every grid, so a narrower grid is a piece
around it. The levels always span the whole atmosphere. Only the pressure was fitted to real data;
`gpress run calibration` makes the comparison.
"""

from collections.abc import Callable
from functools import partial

from compressors.arrays import Array, array_module
from harness.data.generators.noise import Piece, Spectrum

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


def _temperature(storm: _Storm) -> Array:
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
_FORMULAS: dict[str, Callable[[_Storm], Array]] = {
    "CLOUD": partial(_water, (_DROPLETS, _ICE)),
    "PRECIP": partial(_water, (_RAIN, _GRAUPEL, _SNOW)),
    "P": _pressure,
    "QCLOUD": partial(_water, (_DROPLETS,)),
    "QGRAUP": partial(_water, (_GRAUPEL,)),
    "QICE": partial(_water, (_ICE,)),
    "QRAIN": partial(_water, (_RAIN,)),
    "QSNOW": partial(_water, (_SNOW,)),
    "QVAPOR": _vapour,
    "TC": _temperature,
    "U": partial(_wind, True),
    "V": partial(_wind, False),
    "W": _updraught,
}


def _evaluate(name: str, piece: Piece, grid: tuple[int, ...]) -> Array:
    return _FORMULAS[name](_Storm(piece, grid))


FIELDS = {name: partial(_evaluate, name) for name in _FORMULAS}
