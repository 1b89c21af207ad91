"""How figures look: their size, fonts and axes, and each codec's name, colour and marker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from matplotlib.colors import to_hex, to_rgb

from harness.sweep.report_settings import LegendPlace, ReportSettings, Scale, Template, parse_width
from harness.sweep.values import folded

# Inches, of a column and of the page's text. With no template they fit both.
_WIDTHS = {
    None: {"single": 3.33, "double": 7.0},
    "ieee": {"single": 252 / 72.27, "double": 516 / 72.27},
    "acm": {"single": 241.14 / 72.27, "double": 506.29 / 72.27},
}

# From the colour-blind-safe schemes of Okabe and Ito, and of Tol. The markers tell codecs apart in
# greyscale; the two counts are coprime, so a pair repeats only after 345 codecs.
_COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#E69F00", "#882255", "#56B4E9"),
    *("#332288", "#CC79A7", "#999933", "#444444", "#44AA99", "#EE3377"),
    *("#117733", "#F0E442", "#AA4499", "#661100", "#BBCC33", "#6699CC"),
    *("#FFAABB", "#225555", "#EE8866", "#DDCC77", "#99DDFF"),
)
# Where some codec is ours, the reds are kept for it.
_OUR_COLOURS = ("#E3120B", "#8C0712", "#FF7B6B", "#D55E00")
_REDS = ("#D55E00", "#882255", "#EE3377", "#661100", "#EE8866")
_THEIR_COLOURS = tuple(colour for colour in _COLOURS if colour not in _REDS)
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "*", "p", "d", (4, 1, 0), "h", (6, 1, 0))
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_FILLS = ("full", "none", "left", "bottom", "right", "top")


def palette(families: Mapping[int, bool]) -> dict[int, str]:
    """A colour for each position among the codecs, given whether it is ours."""
    ours = sorted(position for position, own in families.items() if own)
    theirs = _THEIR_COLOURS if ours else _COLOURS
    return {
        position: _OUR_COLOURS[ours.index(position) % len(_OUR_COLOURS)]
        if own
        else theirs[(position - sum(each < position for each in ours)) % len(theirs)]
        for position, own in families.items()
    }


def paler(colour: str, share: float) -> str:
    red, green, blue = (share + (1 - share) * part for part in to_rgb(colour))
    return to_hex((red, green, blue))


@dataclass(frozen=True)
class CodecStyle:
    position: int
    variant: int = 0
    """Tells apart one codec's settings and devices."""
    chosen_colour: str = ""
    ours: bool = False

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> Self:
        """For a case or a pool."""
        return cls(row["style_index"], row["variant"], row["colour"], row["ours"])

    @property
    def colour(self) -> str:
        return self.chosen_colour or _COLOURS[self.position % len(_COLOURS)]

    @property
    def line(self) -> dict[str, Any]:
        """Arguments for `Axes.plot`."""
        marker = _MARKERS[self.position % len(_MARKERS)]
        size = 6 if marker == "*" or isinstance(marker, tuple) else 3.6 if marker in "sD" else 4.4
        size *= 1.2 if self.ours else 1
        return ({"linewidth": 1.7, "zorder": 2.5} if self.ours else {}) | {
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
    """New names for codecs and their variants, data sets and devices."""
    ours: Sequence[str] = ()
    """Codecs that stand out, and that the claims are about."""
    template: Template | None = None
    colours: Mapping[str, str] = field(default_factory=dict)
    legend: LegendPlace = "top"
    style: str | None = None
    """The path of a matplotlib style file."""
    height: float | None = None
    """In inches."""
    scale: Mapping[Literal["x", "y"], Scale] = field(default_factory=dict)
    limits: Mapping[Literal["x", "y"], tuple[float | None, float | None]] = field(default_factory=dict)
    _positions: dict[str, int] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "width", parse_width(self.width))
        except ValueError as error:
            raise ValueError(f"width: {error} (got {self.width!r})") from None
        for name in ("order", "ours"):
            words = getattr(self, name)
            object.__setattr__(self, name, (words,) if isinstance(words, str) else tuple(words))
        if self.template not in _WIDTHS:
            raise ValueError(f"template: write ieee or acm (got {self.template!r})")

    @classmethod
    def of(cls, settings: ReportSettings) -> Self:
        names = ("width", "order", "labels", "ours", "template", "colours", "legend", "style")
        return cls(**{name: getattr(settings, name) for name in names})

    @property
    def inches(self) -> float:
        return _WIDTHS[self.template][self.width] if isinstance(self.width, str) else self.width

    def label(self, name: str, *others: str) -> str:
        """The one that is given for that name, or else for the first of the others that has one."""
        given = {folded(old): new for old, new in self.labels.items()}
        found = (self.labels.get(each) or given.get(folded(each)) for each in (name, *others))
        return next(filter(None, found), name)

    def of_codec(self, name: str, variant: int = 0) -> CodecStyle:
        """A name keeps the style that it was first given."""
        return CodecStyle(self._positions.setdefault(name, len(self._positions)), variant)
