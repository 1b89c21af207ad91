"""Finds what a plugin depends on, as a compiler's dependency file does: by watching it load.

A record keeps each dependency with a stamp of its state, and is reused only while all stamps hold.
gpress's own codecs need none of this, since their versions cover all their code.
"""

import ast
import contextlib
import hashlib
import importlib.util
import json
import os
import re
import shutil
import site
import stat
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import IO, Any

import compressors
from compressors.cuda.nvrtc import cache_folder
from compressors.external.builds import linked_libraries
from harness.data.hashing import file_sha256

_OWN_PACKAGES = ("compressors", "harness")
_INSTALLED = tuple(os.path.join(each, "") for each in (*site.getsitepackages(), site.getusersitepackages()))
_PYTHONS = os.path.join(sysconfig.get_path("stdlib"), "")
_SYSTEM = ("/lib", "/usr/lib", "/usr/local/cuda", "/usr/local/nvidia")
_NO_INPUT = re.compile(r"^/(proc|sys|dev)/|/\.(cache|cupy|nv|triton)/|\.(dist|egg)-info/")
_LIBRARY = re.compile(r"\.so(\.|$)")
_VARIABLE = re.compile(r"^[A-Z][A-Z0-9_]+$|(?<=\$)\w+|(?<=\$\{)\w+")
_FILE_NAME = re.compile(r"[^\0\n]{1,200}\.[A-Za-z]\w{0,11}")
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD")
_UNKNOWN, _MISSING = "changed while in use", "missing"


def _mapped_libraries() -> set[str]:
    with contextlib.suppress(OSError), open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {
            line[line.index("/") :].rstrip("\n").removesuffix(" (deleted)") for line in maps if "/" in line
        }
        return set(filter(_LIBRARY.search, paths))
    return set()


_BEFORE_ANY_PLUGIN = {*sys.modules, *_mapped_libraries()}


class _Watcher:
    """Of this process. Nothing can be unloaded, so it never forgets."""

    def __init__(self) -> None:
        self.plugins: set[str] = set()
        self.files: dict[str, tuple[int, ...] | None] = {}  # None for one that the codec wrote itself
        self.libraries: set[str] = set()
        self.made_ns = time.time_ns()
        self.started_ns: int | None = None
        self.journal: IO[str] | None = None
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "ctypes.dlopen" and "/" in str(arguments[0]):
            self.libraries.add(os.path.abspath(os.fsdecode(arguments[0])))
        if self.started_ns is None:
            return
        if (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)) or event == "ctypes.dlopen":
            self.note(arguments[0])
        elif event == "subprocess.Popen":
            for each in (shutil.which(arguments[0]), *arguments[1][1:]):
                self.note(each)

    def note(self, place: Any) -> None:
        """It may run inside a timed call, so it reads nothing."""
        if not isinstance(place, str | bytes | os.PathLike):
            return
        path = os.path.abspath(os.fsdecode(place))
        if path.endswith(".pyc") and "__pycache__" in path:
            path = importlib.util.source_from_cache(path)
        if path in self.files or _is_ours_or_pythons(path) or not (state := _state(path)):
            return
        # A data file that is newer than this call is the codec's own output.
        is_output = state[-1] >= (self.started_ns or time.time_ns()) and not _is_code(path)
        self.files[path] = None if is_output else state
        if self.journal and not is_output and not path.startswith(_INSTALLED):
            print(json.dumps(path), file=self.journal, flush=True)


_watcher = cache(_Watcher)


def start() -> None:
    """From now on, this process notes the libraries that are loaded."""
    _watcher()


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Notes what the block imports, loads, reads and starts."""
    watcher = _watcher()
    watcher.started_ns = time.time_ns() - 10**7  # file times lag by a tick of the kernel's clock
    try:
        yield
    finally:
        watcher.started_ns = None


def plugins_in(*loaded: object) -> frozenset[str]:
    """The modules that define those of these codecs and workloads that are not gpress's own."""
    names = frozenset(type(each).__module__ for each in loaded if each is not None)
    found = frozenset(name for name in names if name.partition(".")[0] not in _OWN_PACKAGES)
    _watcher().plugins |= found
    return found


def loaded_plugins() -> set[str]:
    return _watcher().plugins


def stamps(folder: Path, options: object) -> dict[str, str]:
    """Of all that this process has loaded. Paths below `folder` are relative, so a project can move."""
    watcher, modules = _watcher(), set()
    for name, module in list(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(path, str) and name not in _BEFORE_ANY_PLUGIN and not _is_ours_or_pythons(path):
            modules.add(name.partition(".")[0])
            watcher.note(path)
    for path in _mapped_libraries() - _BEFORE_ANY_PLUGIN:
        watcher.note(path)
    # Installing a package anew renews its first file, so that one stands for the others.
    own = tuple(root + name.partition(".")[0] for root in _INSTALLED for name in watcher.plugins)
    files = {
        path: state
        for path, state in watcher.files.items()
        if state and os.path.exists(path) and (path.startswith(own) or not path.startswith(_INSTALLED))
    }
    # What compiled code opens, and what is looked for in vain, shows only as a name in the source.
    variables, named = set(_LOADER_VARIABLES), set()
    mentions = [(Path(path).parent, *_mentions(path, files[path])) for path in files if path.endswith(".py")]
    for home, texts, imported in [*mentions, (folder, _texts_in(options), ())]:
        modules.update(
            name for name in imported if name not in sys.modules and _stamp(f"module {name}", folder) is None
        )
        for text in texts:
            variables.update(_VARIABLE.findall(text))
            if _FILE_NAME.fullmatch(text):
                named |= {os.path.abspath(start / text) for start in (home, folder, Path())}
    names = [f"module {name}" for name in modules]
    names += [f"variable {name}" for name in variables - {"CUDA_VISIBLE_DEVICES"}]  # workers differ in that
    names += [
        f"file {_relative(path, folder)}" for path in named if _was_there_or_absent(path, watcher.made_ns)
    ]
    found = {name: _stamp(name, folder) or _MISSING for name in sorted(names)}
    for path, state in sorted(files.items()):
        name = f"file {_relative(path, folder)}"
        found[name] = str(_stamp(name, folder)) if _state(path) == state else _UNKNOWN
    return found


def library_clash() -> str:
    """A process loads only one library of each name, so a second build would silently run the first one's."""
    by_name: dict[str, Path] = {}
    for library in sorted(_watcher().libraries):
        for path in _linked(library):
            if not (first := by_name.setdefault(path.name, path)).samefile(path):
                return f"{first} and {path} have the same name, so one process cannot load both"
    return ""


def users_files(stamps: Mapping[str, str]) -> dict[str, str]:
    """The files among these that no package or system owns, each with the start of its SHA-256."""
    files = {
        name.removeprefix("file "): stamp
        for name, stamp in stamps.items()
        if name.startswith("file ") and stamp != _MISSING
    }
    return {path: stamp for path, stamp in files.items() if not path.startswith(_SYSTEM + _INSTALLED)}


def first_changed(earlier: Mapping[str, str], folder: Path) -> str | None:
    return next((name for name, then in earlier.items() if _stamp(name, folder) not in (then, None)), None)


@contextlib.contextmanager
def journalling(journal: Path | None, folder: Path, options: object) -> Iterator[None]:
    """Writes down each dependency at once, so that those of a case that crashes are known too."""
    with journal.open("w") if journal else contextlib.nullcontext() as file:
        if file:
            print(json.dumps(stamps(folder, options)), file=file, flush=True)
        _watcher().journal = file
        try:
            yield
        finally:
            _watcher().journal = None


def read_journal(journal: Path, folder: Path) -> dict[str, str]:
    first, *paths = map(json.loads, journal.read_text().splitlines() or ["{}"])
    names = [f"file {_relative(path, folder)}" for path in paths if os.path.exists(path)]
    return dict(first) | {name: str(_stamp(name, folder)) for name in names}


def _stamp(name: str, folder: Path) -> str | None:
    """None for a module that can be found only while the plugin runs. Its files have stamps too."""
    what, _, which = name.partition(" ")
    if what == "variable":  # hashed, since it may be a secret
        return hashlib.sha256(repr(os.environ.get(which)).encode()).hexdigest()[:12]
    try:
        if what == "module":
            if not ((spec := importlib.util.find_spec(which)) and spec.origin):
                return None
            if not spec.origin.startswith(_INSTALLED):
                return _relative(spec.origin, folder)
            which = spec.origin
        if which.startswith(_SYSTEM) or what == "module":  # large, or one of many
            return str(os.stat(which).st_mtime_ns)
        return file_sha256(folder / which)[:16]
    except OSError:
        return _MISSING
    except ValueError:  # a module that was made without a spec
        return None


@cache
def _linked(library: str) -> list[Path]:
    return [] if library.startswith(_SYSTEM + _INSTALLED) else linked_libraries(Path(library))


@cache
def _mentions(source: str, state: object) -> tuple[set[str], set[str]]:
    """The string literals of a Python file, and the top-level modules that it imports."""
    try:
        nodes = list(ast.walk(ast.parse(Path(source).read_bytes())))
    except (OSError, SyntaxError, ValueError):
        return set(), set()
    imported = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return texts, {name.partition(".")[0] for name in imported}


def _texts_in(value: object) -> set[str]:
    if isinstance(value, dict | list):
        return set().union(*map(_texts_in, value.values() if isinstance(value, dict) else value))
    return {value} if isinstance(value, str) else set()


def _was_there_or_absent(path: str, since_ns: int) -> bool:
    """Not a file that has been written meanwhile, which is the codec's own output."""
    if state := _state(path):
        return state[-1] < since_ns
    return not os.path.lexists(path) and " " not in os.path.basename(path)  # which would be a sentence


def _relative(path: str, folder: Path) -> str:
    inside = [
        Path(path).relative_to(each) for each in (folder, folder.resolve()) if Path(path).is_relative_to(each)
    ]
    return str(inside[0]) if inside else path


def _state(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def _is_code(path: str) -> bool:
    return path.endswith(".py") or bool(_LIBRARY.search(path))


def _is_ours_or_pythons(path: str) -> bool:
    if path.startswith(_own_folders()) or (_NO_INPUT.search(path) and not _is_code(path)):
        return True
    return path.startswith(_PYTHONS) and not path.startswith(_INSTALLED)


@cache
def _own_folders() -> tuple[str, ...]:
    folders = Path(compressors.__file__).parent, Path(__file__).parents[1], cache_folder()
    return tuple(os.path.join(each.absolute(), "") for each in folders)
