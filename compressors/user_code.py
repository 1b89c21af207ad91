"""Imports a codec or a metric from a Python file or module of the user's, which need not be installed."""

import hashlib
import importlib
import os
import sys
import sysconfig
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from compressors.codec import Codec
from compressors.errors import BuildError, CodecError, UnavailableError, did_you_mean
from compressors.options import locate

_OWN_PACKAGES = ("compressors", "harness")
_NOT_THE_USERS = (
    *(sysconfig.get_path(each) for each in ("stdlib", "purelib")),
    *(os.path.join(Path(__file__).parents[1], each, "") for each in _OWN_PACKAGES),
)


class _Neighbours:
    """Finds the modules beside the codec that was named last.

    It is asked after all other finders and leaves `sys.path` alone, so that no file or folder of the user's
    can take the place of a module that gpress needs.
    """

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._found: dict[str, Path] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if (
            path is not None
            or not self._folder
            or not (spec := PathFinder.find_spec(name, [str(self._folder)]))
        ):
            return None
        self._found[name] = self._folder
        if spec.submodule_search_locations:  # a namespace package would look for itself on sys.path
            spec.submodule_search_locations = list(spec.submodule_search_locations)
        return spec

    def move_to(self, folder: Path) -> None:
        """Two versions of a codec, each in its folder, may have helpers of the same name."""
        if self not in sys.meta_path:
            sys.meta_path.append(self)
        self._folder = folder
        stale = {
            name
            for name, home in self._found.items()
            if home != folder and PathFinder.find_spec(name, [str(folder)])
        }
        for name in [each for each in sys.modules if each.partition(".")[0] in stale] if stale else ():
            del sys.modules[name]


_neighbours = _Neighbours()


def load_class(name: str, folder: Path) -> type[Codec]:
    """From `file.py:Class` or `package.module:Class`. A file with one codec needs no `:Class`."""
    place, _, class_name = (name, "", "") if name.endswith(".py") else name.rpartition(":")
    module = import_named(name, place, folder)
    codecs = {
        key: each for key, each in vars(module).items() if isinstance(each, type) and issubclass(each, Codec)
    }
    own = [key for key, each in codecs.items() if each.__module__.partition(".")[0] not in _OWN_PACKAGES]
    if not class_name and len(own) != 1:
        raise CodecError(f"write {place}:CLASS, with its codec's class. {did_you_mean('', own)}")
    if (class_name or own[0]) not in codecs:
        raise CodecError(f"{place} has no codec {class_name!r}. {did_you_mean(class_name, own)}")
    return codecs[class_name or own[0]]


def import_named(name: str, place: str, folder: Path) -> ModuleType:
    """`place` is the file or module in a plugin's `name`."""
    try:
        return _import(place, folder)
    except CodecError:
        raise
    except ImportError as error:
        if isinstance(error, ModuleNotFoundError) and f"{place}.".startswith(f"{error.name}."):
            raise CodecError(f"there is no module {error.name}, installed or in {folder}") from None
        # A package that is missing here, such as CuPy, says nothing against the code.
        kind = UnavailableError if isinstance(error, ModuleNotFoundError) else BuildError
        raise kind(name, where_raised(error)) from error
    except (Exception, SystemExit) as error:
        raise BuildError(name, where_raised(error)) from error


def _import(place: str, folder: Path) -> ModuleType:
    if place.endswith(".py"):
        if not (path := locate(place, folder)).is_file():
            raise CodecError(f"there is no file {path}")
        return _import_below(Path(os.path.normpath(path.parent)), path.stem)
    if not all(map(str.isidentifier, place.split("."))):
        raise CodecError(f"{place!r} is neither a file that ends in .py nor the name of a module")
    if place.partition(".")[0] in _OWN_PACKAGES and (folder / place.partition(".")[0]).is_dir():
        return _import_below(folder, place)
    _neighbours.move_to(folder)
    return importlib.import_module(place)


def _import_below(folder: Path, module: str) -> ModuleType:
    """The folder becomes a package with a name of its own, so that the module may be called anything."""
    _neighbours.move_to(folder)
    package = f"gpress_user_{hashlib.sha256(os.fsencode(folder)).hexdigest()[:12]}"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(folder)]
        sys.modules[package] = module_from_spec(spec)
    return importlib.import_module(f"{package}.{module}")


def where_raised(error: BaseException) -> str:
    """The error, with the last line of the user's own code that it passed through."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if os.path.isfile(frame.filename) and not frame.filename.startswith(_NOT_THE_USERS)
    ]
    place = f" ({os.path.basename(frames[-1].filename)}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}".removesuffix(": ") + (
        "" if isinstance(error, SyntaxError) else place
    )
