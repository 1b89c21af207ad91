"""Codecs by name. All of them, the built-in ones too, come from one entry-point group."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from compressors.codec import Codec
from compressors.errors import CodecError, UnavailableError, did_you_mean

ENTRY_POINT_GROUP = "gpress.codecs"


@cache
def _entries() -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


def names() -> list[str]:
    """Every registered codec, whether or not it can run here."""
    return sorted(_entries())


def codec_class(name: str) -> type[Codec]:
    """Imports a codec's module on first use. Case does not matter."""
    entries = _entries().get(str(name).lower())
    if not entries:
        ending_alike = [known for known in names() if known.endswith(f"-{name}".lower())]
        hint = did_you_mean(ending_alike[0] if ending_alike else str(name), names())
        raise CodecError(f"unknown codec {name!r}. {hint}")
    if len(entries) > 1:
        owners = " and ".join(entry.dist.name if entry.dist else entry.value for entry in entries)
        raise CodecError(f"the codec name {name!r} is registered by both {owners}; uninstall one")
    try:
        loaded = entries[0].load()
    except Exception as error:  # a plugin can raise anything while it is imported
        raise UnavailableError(name, f"{entries[0].value} failed to import: {error!r}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, Codec)):
        raise UnavailableError(name, f"{entries[0].value} is not a subclass of compressors.Codec")
    return loaded


def create(name: str, /, **options: Any) -> Codec:
    """The named codec with these options."""
    codec = codec_class(name)
    try:
        return codec(**options)
    except CodecError:
        raise
    except Exception as error:  # such as a library that its constructor cannot load
        raise UnavailableError(name, f"it failed to start: {error!r}") from error
