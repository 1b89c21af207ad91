"""Builds the C++ form of the native codecs. If that fails, the package installs with their NumPy form."""

import os
import platform
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("compressors/native")
SHARED = NATIVE / "cpp"
# Nothing is fused behind our back: every rounding must be that of the kernels and of NumPy.
FLAGS = ["-fno-fast-math", "-ffp-contract=off", "-fno-trapping-math", "-fno-math-errno"]
FLAGS += ["-std=c++17", "-fvisibility=hidden", "-pthread"]
AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mlzcnt", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512bw", "-mavx512cd", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"]
# The oldest first. Of an inline function that several objects hold, the linker keeps the first copy,
# so no target calls code for a newer one.
TARGETS = {"portable": []} | ({"avx2": AVX2, "avx512": AVX512} if platform.machine() == "x86_64" else {})


class BuildLibrary(build_ext):
    """A plain shared library, with each codec compiled once for every instruction set."""

    def get_ext_filename(self, fullname: str) -> str:
        return os.path.join(*fullname.split(".")) + ".so"

    def build_extension(self, ext: Extension) -> None:
        ext.extra_compile_args = [*FLAGS, *(["-O1", "-g1"] if self.debug else ["-O3", "-g0"])]

        def compile_for(target: str, source: Path) -> str:
            flags = [*ext.extra_compile_args, *TARGETS[target], f"-DTARGET={target}", f"-I{SHARED}"]
            folder = os.path.join(self.build_temp, target)
            return str(self.compiler.compile([str(source)], folder, extra_postargs=flags)[0])

        work = [(target, source) for target in TARGETS for source in sorted(NATIVE.glob("*/cpp/*.cpp"))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            ext.extra_objects = list(pool.map(compile_for, *zip(*work, strict=True)))
        self.force = True  # setuptools would overlook a changed header
        super().build_extension(ext)


setup(
    ext_modules=[
        Extension(
            "compressors.native.libgpress_native",
            sorted(map(str, Path("compressors").glob("*/cpp/*.cpp"))),
            include_dirs=[str(SHARED)],
            libraries=["dl"],
            language="c++",
            extra_link_args=["-pthread"],
            optional=True,
        )
    ],
    cmdclass={"build_ext": BuildLibrary},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},  # it uses nothing of Python's
)
