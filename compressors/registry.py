"""Codecs by name: from an entry point, as the built-in ones are, or from a file or module of the user's."""

import importlib
from collections.abc import Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from compressors import user_code
from compressors.codec import Codec
from compressors.errors import BuildError, CodecError, UnavailableError, did_you_mean
from compressors.options import locate

ENTRY_POINT_GROUP = "gpress.codecs"
USER_PREFIX = "user:"
"""In a stream, it marks a codec that the caller must name again."""

_COMPILED_SUFFIXES = (".so", ".cu", ".c", ".cpp", ".cc", ".cxx")


@cache
def _entries(group: str) -> dict[str, list[EntryPoint]]:
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=group):
        found.setdefault(entry.name.lower(), []).append(entry)
    return found


def plugin_names(group: str) -> list[str]:
    return sorted(_entries(group))


def entry_point(group: str, name: str, noun: str) -> EntryPoint:
    """Case does not matter."""
    entries, names = _entries(group).get(str(name).lower()), plugin_names(group)
    if not entries:
        ending_alike = [known for known in names if known.endswith(f"-{name}".lower())]
        hint = did_you_mean(ending_alike[0] if ending_alike else str(name), names)
        raise CodecError(f"unknown {noun} {name!r}. {hint}")
    if len(entries) > 1:
        owners = " and ".join(entry.dist.name if entry.dist else entry.value for entry in entries)
        raise CodecError(f"the {noun} name {name!r} is registered by both {owners}; uninstall one")
    return entries[0]


def load_plugin(group: str, name: str, base: type) -> Any:
    """A subclass of `base`, whose module is imported on first use."""
    entry = entry_point(group, name, base.__name__.lower())
    try:
        loaded = entry.load()
    except Exception as error:  # a plugin can raise anything while it is imported
        raise UnavailableError(name, f"{entry.value} failed to import: {error!r}") from error
    if not (isinstance(loaded, type) and issubclass(loaded, base)):
        package = base.__module__.rpartition(".")[0]
        raise UnavailableError(name, f"{entry.value} is not a subclass of {package}.{base.__name__}")
    return loaded


def names() -> list[str]:
    """Every registered codec, whether or not it can run here."""
    return plugin_names(ENTRY_POINT_GROUP)


def is_user_code(name: str) -> bool:
    """Whether it names a file or a module. Unlike in a registered name, case then matters."""
    name = str(name)
    return name.lower() not in _entries(ENTRY_POINT_GROUP) and (
        ":" in name or name.endswith((".py", *_COMPILED_SUFFIXES))
    )


def name_in_stream(name: str, codec: Codec) -> str:
    """Never a path: that would tell of the user's machine, and change the stream's size."""
    return USER_PREFIX + codec.own_name if is_user_code(name) else name.lower()


def codec_class(name: str, folder: Path = Path()) -> type[Codec]:
    """Imports a codec's module on first use. `folder` is where the path of a user's file starts."""
    if not is_user_code(name):
        registered: type[Codec] = load_plugin(ENTRY_POINT_GROUP, name, Codec)
        return registered
    name, folder = str(name), folder.absolute()
    if ":" in name.rpartition("/")[2] or name.endswith(".py"):
        return user_code.load_class(name, folder)
    if not (path := locate(name, folder)).is_file():
        raise CodecError(f"there is no file {path}")
    compiled: type[Codec] = importlib.import_module("compressors.external.c_interface").codec_class_for(
        path, folder
    )
    return compiled


def create(name: str, /, **options: Any) -> Codec:
    """The named codec with these options."""
    return create_in(Path(), name, options)


def create_in(folder: Path, name: str, options: Mapping[str, Any]) -> Codec:
    """`folder` is where relative paths start, in the name and in the options."""
    codec_type = codec_class(name, folder)
    try:
        codec = codec_type(**options)
    except CodecError:
        raise
    except Exception as error:  # such as a library that its constructor cannot load
        kind = BuildError if is_user_code(name) else UnavailableError
        raise kind(name, f"it failed to start: {user_code.where_raised(error)}") from error
    if folder != Path():
        codec.folder = folder
    return codec
