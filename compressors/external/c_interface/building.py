"""Builds a codec's source files into a library in the cache, and again when they or a header change."""

import contextlib
import hashlib
import json
import logging
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from compressors.cuda.availability import compute_capability, gpu_problem
from compressors.cuda.nvrtc import cache_folder
from compressors.errors import BuildError, CodecError, UnavailableError
from compressors.options import expand

INCLUDE_FOLDER = Path(__file__).parent

# By suffix, the environment's names for the compiler and its flags, and the usual compiler.
_CXX = "CXX", "CXXFLAGS", "c++"
_LANGUAGES = {
    ".cu": ("NVCC", "NVCCFLAGS", "nvcc"),
    ".cpp": _CXX,
    ".cc": _CXX,
    ".cxx": _CXX,
    ".c": ("CC", "CFLAGS", "cc"),
}
_NAMES_A_GPU = re.compile(r"--?(arch|gencode|gpu-architecture|generate-code|cuda-gpu-arch)")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    sources: tuple[Path, ...]
    """The first names the codec."""
    compiler: str | None
    flags: tuple[str, ...]
    folder: Path
    """Where the compiler runs, and so where the paths in its flags start."""


def build(recipe: Recipe) -> tuple[Path, str]:
    """The library, and a hash of all that went into it. As with an import, a process builds only once."""
    if isinstance(outcome := _attempt(recipe), BuildError):
        raise outcome
    return outcome


@cache
def _attempt(recipe: Recipe) -> tuple[Path, str] | BuildError:
    name, command = recipe.sources[0].name, _command(recipe)
    tool = Path(command[0]).resolve()
    # The list of headers depends on where the files lie, and the library only on what they hold.
    inputs_file = cache_folder() / "codecs" / f"{_hash(recipe, command)}.json"
    linked = list(_files_named_in(command[1:], recipe.folder))

    def library_for(inputs: Sequence[Path]) -> tuple[Path, str]:
        version = _hash(command[1:], tool.name, *(path.read_bytes() for path in (*inputs, *linked)))
        built_by = _hash(recipe, tool, tool.stat().st_mtime_ns, Path(__file__).read_bytes())
        library = inputs_file.with_name(f"{recipe.sources[0].stem}-{version}-{built_by}.so")
        return library, f"{version}.{_tool_version(tool)}"

    with contextlib.suppress(OSError):
        library, version = library_for(list(map(Path, json.loads(inputs_file.read_text()))))
        if library.exists():
            return library, version
    try:
        inputs_file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=inputs_file.parent) as scratch:
            _log.info("building %s with %s", name, Path(command[0]).name)
            started, inputs = time.time_ns(), _compile(recipe, command, Path(scratch))
            library, version = library_for(inputs)
            if any(started < path.stat().st_ctime_ns < time.time_ns() for path in inputs):
                raise BuildError(name, "its files changed while it was being built; run again")
            Path(scratch, "inputs").write_text(json.dumps(list(map(str, inputs))))
            Path(scratch, "library").replace(library)
            Path(scratch, "inputs").replace(inputs_file)
    except BuildError as error:
        return error
    except OSError as error:
        return BuildError(name, f"{error}; it is built in the folder that GPRESS_CACHE names")
    return library, version


def _command(recipe: Recipe) -> list[str]:
    """The compiler, and the flags for compiling and for linking alike."""
    for path in recipe.sources:
        if path.suffix not in _LANGUAGES or not path.is_file():
            raise CodecError(f"there is no C, C++ or CUDA file {path}")
    suffix = next(each for each in _LANGUAGES if any(path.suffix == each for path in recipe.sources))
    variable, flags_variable, usual = _LANGUAGES[suffix]
    name, *flags = (
        [expand(recipe.compiler)] if recipe.compiler else shlex.split(os.environ.get(variable) or usual)
    )
    toolkit = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "bin")
    search = os.pathsep.join([os.environ.get("PATH", ""), str(toolkit)])
    if not (compiler := shutil.which(recipe.folder / name if "/" in name else name, path=search)):
        fix = f"install it, or name yours in the option compiler or in ${variable}"
        raise UnavailableError(recipe.sources[0].name, f"there is no compiler {name}; {fix}")
    flags += [*shlex.split(os.environ.get(flags_variable, "")), *map(expand, recipe.flags)]
    if not any(flag.startswith("-O") for flag in flags):
        flags.append("-O3")
    if "nvcc" not in Path(compiler).name:
        return [os.path.abspath(compiler), "-fPIC", *flags]
    if not gpu_problem() and not any(map(_NAMES_A_GPU.match, flags)):
        flags.append(f"-arch=sm_{compute_capability()}")
    return [os.path.abspath(compiler), "-Xcompiler=-fPIC", *flags]


def _compile(recipe: Recipe, command: list[str], scratch: Path) -> list[Path]:
    """Leaves `library` in the scratch folder. Returns the source files and all that they include."""
    compiler, *flags = command
    inputs, objects = [], []
    for number, source in enumerate(recipe.sources):
        objects.append(str(scratch / f"{number}.o"))
        compiling = [flag for flag in flags if not re.match(r"-[lL]|.*\.(a|o|so)$", flag)]
        if source.suffix == ".c" and "nvcc" not in Path(compiler).name:  # c++ would take it for C++
            compiling = [*(flag for flag in compiling if not re.match(r"-std=\w+\+\+", flag)), "-xc"]
        listing = ["-MMD", "-MF", str(scratch / "included"), f"-I{INCLUDE_FOLDER}"]
        _run(
            recipe,
            [compiler, *compiling, *listing, "-c", os.path.relpath(source, recipe.folder), "-o", objects[-1]],
        )
        rule = os.fsdecode((scratch / "included").read_bytes()).replace("\\\n", " ").partition(": ")[2]
        words = re.findall(r"(?:\\[ #]|\S)+", rule)
        inputs += [recipe.folder / re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]
    run_paths = [
        word for folder in _library_folders(flags, recipe.folder) for word in ("-Xlinker", f"-rpath={folder}")
    ]
    own_symbols_first = "-Xlinker", "-Bsymbolic"  # or a function called `step` would be the C library's
    linking = ["-shared", *own_symbols_first, *objects, *flags, *run_paths, "-lm"]
    _run(recipe, [compiler, *linking, "-o", str(scratch / "library")])
    return list(dict.fromkeys(Path(os.path.normpath(path)) for path in inputs))


def _run(recipe: Recipe, arguments: list[str]) -> None:
    done = subprocess.run(
        arguments,
        cwd=recipe.folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    printed = done.stdout.decode(errors="replace").strip()
    if done.returncode:
        raise BuildError(recipe.sources[0].name, f"{Path(arguments[0]).name} failed:\n{printed}")
    if printed:
        _log.warning("%s", printed)


def _library_folders(flags: Sequence[str], folder: Path) -> list[Path]:
    return [folder / each for each in _values_of("-L", flags)]


def _files_named_in(flags: Sequence[str], folder: Path) -> Iterator[Path]:
    """The objects and libraries that are linked in."""
    places = [folder / flag for flag in flags if flag.endswith((".a", ".o", ".so"))]
    for each in _library_folders(flags, folder):
        places += [
            each / f"lib{name}{suffix}" for name in _values_of("-l", flags) for suffix in (".a", ".so")
        ]
    return filter(os.path.isfile, places)


def _values_of(flag: str, flags: Sequence[str]) -> list[str]:
    """Joined to the flag, or in the next word."""
    return [
        each[2:] or following
        for each, following in zip(flags, [*flags[1:], ""], strict=True)
        if each.startswith(flag)
    ]


def _tool_version(tool: Path) -> str:
    printed = subprocess.run([tool, "--version"], capture_output=True, stdin=subprocess.DEVNULL).stdout
    return _hash(printed)[:4]


def _hash(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(hashlib.sha256(part if isinstance(part, bytes) else ascii(part).encode()).digest())
    return digest.hexdigest()[:12]
