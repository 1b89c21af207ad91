"""Measures and wraps a figure's text, in the fonts that matplotlib's current settings name."""

import functools
from collections.abc import Iterable

from matplotlib import font_manager, rcParams
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

# Sizes are stated for this text size, and follow the style's.
TEXT_POINTS, SMALL_POINTS = 7.0, 6.0


@functools.cache
def _font(family: str) -> FT2Font:
    font = FT2Font(font_manager.findfont(font_manager.FontProperties(family=[family], weight="normal")))
    font.set_size(100, 72)
    return font


@functools.cache
def _ems(character: str, families: tuple[str, ...]) -> float | None:
    """In the first font that has it."""
    font = next((font for font in map(_font, families) if font.get_char_index(ord(character))), None)
    return font and font.load_char(ord(character)).linearHoriAdvance / 65536 / 100


def _widths(text: str, points: float) -> list[float]:
    families, size = tuple(rcParams["font.family"]), rcParams["font.size"] * points / TEXT_POINTS / 72
    return [size * (_ems(character, families) or 0) for character in text]


def line_inches() -> float:
    return float(1.25 * rcParams["font.size"] / 72)


def literal(text: str) -> str:
    """On one line. A character that the fonts lack is shown as its code point."""
    families = tuple(rcParams["font.family"])
    return "".join(
        f"[U+{ord(each):04X}]" if _ems(each, families) is None else each for each in " ".join(text.split())
    )


def inches(text: str, points: float = TEXT_POINTS) -> float:
    """The width of its longest line."""
    return max(sum(_widths(line, points)) for line in text.split("\n"))


def wrapped(text: str, room: float, points: float = TEXT_POINTS, most_lines: int = 3) -> str:
    """Within so many inches. What is too long loses its middle, since names tend to differ at the end."""
    lines: list[str] = []
    rest = literal(text)
    while len(lines) < most_lines - 1 and (fitting := _fitting(rest, room, points)) < len(rest):
        space = rest.rfind(" ", 0, fitting + 1)
        # An early space is the place only if that keeps the next word whole.
        whole = space > 0 and inches(rest[space:].split()[0], points) <= room
        end = space if whole or space >= max(fitting // 3, 1) else fitting
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    if inches(rest, points) > room:
        rest = "…" + rest[-_fitting(rest[::-1], room - inches("…", points), points) :]
    return "\n".join([*lines, rest])


def _fitting(text: str, room: float, points: float) -> int:
    """How many characters from the start, and at least one."""
    for count, width in enumerate(_widths(text, points)):
        room -= width
        if room < 0:
            return max(count, 1)
    return len(text)


def broken_title(title: str, room: float) -> str:
    """It breaks before its last part, the bound, rather than within it."""
    start, _, end = title.rpartition(", ")
    if not start or end.endswith(")"):
        return wrapped(title, room, most_lines=4)
    return f"{wrapped(start, room)}\n{wrapped(end, room, most_lines=2)}"


def close_lines(texts: Iterable[Text]) -> None:
    """STIX has room for mathematics between its lines."""
    for text in texts:
        text.set_linespacing(1.1)
