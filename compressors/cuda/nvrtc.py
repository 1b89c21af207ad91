"""Compiles CUDA C++ to machine code, with or without a GPU, and caches it on disk.

CuPy's own compile step will not do: it forces subnormals to zero, and it needs a driver.
"""

import contextlib
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import platformdirs

from compressors.atomic import writing_atomically

C_TYPES = {
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float16": "Half",
    "float32": "float",
    "float64": "double",
}

_SHARED_HEADERS = Path(__file__).parent
# NumPy must be able to repeat every rounding, so nothing is fused or flushed behind our back.
_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--generate-line-info")


@dataclass(frozen=True)
class Source:
    """A .cu file and the macros that select its variant."""

    path: Path
    macros: tuple[str, ...] = ()
    folders: tuple[Path, ...] = ()
    """Of headers, besides its own folder and this one."""

    @classmethod
    def of(cls, path: Path, *folders: Path, **macros: str | int) -> Self:
        return cls(path, tuple(f"{name}={value}" for name, value in macros.items()), folders)


def cache_folder() -> Path:
    return Path(os.environ.get("GPRESS_CACHE") or platformdirs.user_cache_path("gpress"))


def compile_source(source: Source, architecture: str, form: Literal["cubin", "ptx"] = "cubin") -> bytes:
    """Code for an architecture such as "90". PTX, which later GPUs run too, needs a driver."""
    from cuda.bindings import nvrtc

    options = *_OPTIONS, f"--gpu-architecture=sm_{architecture}", *(f"-D{each}" for each in source.macros)
    folders = source.path.parent, *source.folders, _SHARED_HEADERS
    files = source.path, *(header for folder in folders for header in sorted(folder.glob("*.cuh")))
    texts = [(path.name, path.read_text("utf-8")) for path in files]
    key = hashlib.sha256(repr((nvrtc.nvrtcVersion()[1:], options, texts)).encode()).hexdigest()
    cached = cache_folder() / "kernels" / f"{source.path.stem}-{key[:32]}.{form}"
    with contextlib.suppress(OSError):
        return cached.read_bytes()

    code = _run_nvrtc(source.path, texts[0][1], (*options, *(f"-I{each}" for each in folders)), form)
    with contextlib.suppress(OSError):  # a read-only home folder only costs time
        cached.parent.mkdir(parents=True, exist_ok=True)
        with writing_atomically(cached) as file:
            file.write(code)
    return code


def _run_nvrtc(path: Path, text: str, options: tuple[str, ...], form: str) -> bytes:
    """Not through cuda.core, whose import can take longer than the compiling."""
    from cuda.bindings import nvrtc

    def fetch(what: str) -> bytes:
        answer = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, answer)
        return bytes(answer)

    # Under a bare name, NVRTC would look for headers in the working folder first.
    status, program = nvrtc.nvrtcCreateProgram(text.encode(), os.fsencode(path), 0, [], [])
    if status:
        raise RuntimeError(f"NVRTC cannot start on {path.name}: {status.name}")
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), list(map(os.fsencode, options)))
        if status:
            log = fetch("ProgramLog").rstrip(b"\0").decode(errors="replace")
            raise RuntimeError(f"{path.name} does not compile ({status.name}): {log}")
        return fetch(form.upper())
    finally:
        nvrtc.nvrtcDestroyProgram(program)
