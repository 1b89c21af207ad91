"""What a report's figures have in common: their width, and each codec's name, colour and marker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.sweep.report_settings import parse_width

# Inches. They fit the columns of both the IEEE and the ACM templates.
_WIDTHS = {"single": 3.33, "double": 7.0}

# From the colour-blind-safe schemes of Okabe and Ito, and of Tol. The markers tell codecs apart in
# greyscale; the two counts are coprime, so a pair repeats only after 345 codecs.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#882255", "#56B4E9"),
    *("#332288", "#CC79A7", "#999933", "#444444", "#44AA99", "#EE3377"),
    *("#117733", "#F0E442", "#AA4499", "#661100", "#BBCC33", "#6699CC"),
    *("#FFAABB", "#225555", "#EE8866", "#DDCC77", "#99DDFF"),
)
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "p", "d", (4, 1, 0), "h", (6, 1, 0))
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_FILLS = ("full", "none", "left", "bottom", "right", "top")


@dataclass(frozen=True)
class CodecStyle:
    position: int
    variant: int = 0
    """Tells apart one codec's settings and devices."""

    @property
    def colour(self) -> str:
        return _COLOURS[self.position % len(_COLOURS)]

    @property
    def line(self) -> dict[str, Any]:
        """Arguments for `Axes.plot`."""
        marker = _MARKERS[self.position % len(_MARKERS)]
        size = 6 if marker == "*" or isinstance(marker, tuple) else 3.6 if marker in "sD" else 4.4
        return {
            "color": self.colour,
            "marker": marker,
            "markersize": size * (1 + 0.3 * (self.variant // len(_FILLS) % 4)),  # once the fills repeat
            "markeredgewidth": 0.6 if self.variant else 0.3,
            "markeredgecolor": self.colour if self.variant else "black",
            "fillstyle": _FILLS[self.variant % len(_FILLS)],
            "linestyle": _DASHES[self.variant % len(_DASHES)],
        }


@dataclass(frozen=True)
class Style:
    width: str | float = "double"
    """`single`, `double`, inches, or a length such as `12.2cm`."""
    order: Sequence[str] = ()
    """Codecs and data sets that come first."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """New names for codecs, data sets and devices."""
    _positions: dict[str, int] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "width", parse_width(self.width))
        except ValueError as error:
            raise ValueError(f"width: {error} (got {self.width!r})") from None
        object.__setattr__(self, "order", (self.order,) if isinstance(self.order, str) else tuple(self.order))

    @property
    def inches(self) -> float:
        return _WIDTHS[self.width] if isinstance(self.width, str) else self.width

    def label(self, name: str) -> str:
        return self.labels.get(name, name)

    def of_codec(self, name: str, variant: int = 0) -> CodecStyle:
        """A name keeps the style that it was first given."""
        return CodecStyle(self._positions.setdefault(name, len(self._positions)), variant)
