"""Codecs in the user's own files: Python ones, and those behind the C interface."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import compressors
from compressors import CodecError, StreamError, UnavailableError
from compressors.errors import BuildError
from compressors.external.c_interface import building
from compressors.stream.container import pack, unpack
from harness.cli.new import write_codec
from tests.helpers import assert_within_bound, waves

FIELD = waves((20, 30))
PADDED = """
import numpy as np
from compressors import HostCodec, Kind
{imports}
open("loaded", "a").close()

class Padded(HostCodec):
    kind = Kind.LOSSLESS
    def encode(self, data, job):
        return data.tobytes() + bytes(PADDING)
    def decode(self, payload, job):
        return np.frombuffer(payload[: job.nbytes], job.dtype)
"""

needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(autouse=True)
def _in_a_users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if str(tmp_path) in repr(sys.modules[name]):
            del sys.modules[name]


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def padding_of(name, **options):
    return unpack(compressors.compress(FIELD, name, **options))[1].size - FIELD.nbytes


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("mine.py", "./mine.py:Padded"),
        ("mine.py", "mine.py"),
        ("My codecs/v-2.py", "My codecs/v-2.py:Padded"),
        ("numpy.py", "./numpy.py:Padded"),
        ("lab/codecs/mine.py", "lab.codecs.mine:Padded"),
        ("compressors/mine.py", "./compressors/mine.py:Padded"),
        ("compressors/mine.py", "compressors.mine:Padded"),
        ("harness/mine.py", "harness.mine:Padded"),
    ],
)
def test_a_python_codec_needs_no_package(file, name):
    write(file, PADDED.format(imports="PADDING = 7"))
    path = list(sys.path)
    assert padding_of(name) == 7
    stream = compressors.compress(FIELD, name)
    assert unpack(stream)[0].codec == "user:Padded"
    np.testing.assert_array_equal(compressors.decompress(stream, codec=name), FIELD)
    assert sys.path == path


def test_two_versions_each_get_their_own_helper():
    for version, imports in (
        (1, "from aid import PADDING"),
        (2, "from aid import PADDING"),
        (3, "from .aid import PADDING"),
    ):
        write(f"v{version}/mine.py", PADDED.format(imports=imports))
        write(f"v{version}/aid.py", f"PADDING = {version}")
    assert [padding_of(f"v{version}/mine.py") for version in (1, 2, 3, 1)] == [1, 2, 3, 1]


@pytest.mark.parametrize(
    "named", ["user:Padded", "./mine.py:Padded", "user:./mine.py:Padded", "mine:Padded", "./mine.py"]
)
def test_a_stream_never_loads_code(named):
    write("mine.py", PADDED.format(imports="PADDING = 0"))
    header, payload = unpack(compressors.compress(FIELD, abs_bound=1))
    with pytest.raises(UnavailableError, match="the stream's codec"):
        compressors.decompress(pack(replace(header, codec=named, options={"codec": "./mine.py"}), payload))
    assert not Path("loaded").exists()


def test_a_stream_is_refused_to_another_codec():
    write("mine.py", PADDED.format(imports="PADDING = 0") + "class Other(Padded): pass")
    with pytest.raises(CodecError, match="written by Padded, not by Other"):
        compressors.decompress(compressors.compress(FIELD, "mine.py:Padded"), codec="mine.py:Other")
    with pytest.raises(CodecError, match=r"written by cuszp, not by mine\.py"):
        compressors.decompress(compressors.compress(FIELD, abs_bound=1), codec="mine.py:Other")


@pytest.mark.parametrize(
    ("text", "name", "kind", "message"),
    [
        ("", "./absent.py:X", CodecError, "there is no file .*absent.py"),
        ("", "./absent.cu", CodecError, "there is no file .*absent.cu"),
        ("", "absent.module:X", CodecError, "there is no module absent"),
        ("", "./mine:X", CodecError, "neither a file that ends in .py nor"),
        (PADDED, "mine.py:Paded", CodecError, "Did you mean 'Padded'"),
        (PADDED + "class B(Padded): pass", "mine.py", CodecError, "mine.py:CLASS.*Padded, B"),
        ("x = (", "mine.py:X", BuildError, r"SyntaxError.*mine.py, line 1"),
        ("\n1 / 0", "mine.py:X", BuildError, r"ZeroDivisionError.*\(mine.py, line 2\)"),
        ("raise SystemExit(3)", "mine.py:X", BuildError, "SystemExit"),
        ("import not_installed_here", "mine.py:X", UnavailableError, "not_installed_here"),
    ],
)
def test_mistakes_are_named(text, name, kind, message):
    write("mine.py", text.format(imports=""))
    with pytest.raises(kind, match=message) as caught:
        compressors.create(name)
    assert type(caught.value) is kind


@pytest.fixture
def c_codec():
    """Returns a function that edits it."""
    write_codec(Path("blk"), "c")

    def edit(old, new):
        text = Path("blk.c").read_text()
        assert old in text
        write("blk.c", text.replace(old, new))

    return edit


def as_a_new_process(name="blk.c", **options):
    building._attempt.cache_clear()
    return compressors.create(name, **options)


@needs_cc
def test_it_is_built_again_when_a_source_a_header_a_flag_or_a_library_changes(c_codec, caplog):
    caplog.set_level("INFO")
    c_codec('#include "gpress_codec.h"', '#include "gpress_codec.h"\n#include "a name.h"')
    c_codec('"Blk"', "NAME")
    write("in c/a name.h", '#ifndef NAME\n#define NAME "first"\n#endif')
    write("more.c", "int more;")
    write("libextra.a", "!<arch>\n")
    options = {"flags": ["-Iin c", "-L.", "-lextra"], "sources": "more.c"}
    versions = [as_a_new_process(**options).version for _ in range(2)]
    assert (versions[0], caplog.text.count("building blk.c")) == (versions[1], 1)

    write("in c/a name.h", '#ifndef NAME\n#define NAME "second"\n#endif')
    codec = as_a_new_process(**options)
    assert codec.label == "second"
    versions.append(codec.version)
    write("more.c", "int other;")
    versions.append(as_a_new_process(**options).version)
    subprocess.run("cc -fPIC -c more.c && ar r libextra.a more.o", shell=True, check=True)
    versions.append(as_a_new_process(**options).version)
    assert len(set(versions)) == 4
    assert as_a_new_process(flags=["-Iin c", '-DNAME="third"']).label == "third"


@needs_cc
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("free(state);", "free(state)", r"(?s)cc failed:\nblk\.c.*error: expected"),
        ("void gpress_destroy", "void misnamed", "does not define gpress_destroy"),
        ("free(state);", "void absent(void*); absent(state);", "undefined symbol: absent"),
        ("GPRESS_INTERFACE_VERSION", "2", "interface version 1"),
        ("GPRESS_FLOAT32", "0", "no valid kind, dtypes or dimensions"),
        ("GPRESS_ERROR_BOUNDED", "GPRESS_FIXED_RATE", "an option called rate"),
    ],
)
def test_a_codec_that_does_not_build_or_load_says_why(c_codec, old, new, message):
    c_codec(old, new)
    with pytest.raises(BuildError, match=message):
        compressors.create("blk.c")


@needs_cc
def test_its_own_functions_come_before_the_c_librarys(c_codec):
    c_codec(
        "static float dequantise",
        "__attribute__((noinline)) double step(double bound) { return 2 * bound; }\nfloat dequantise",
    )
    c_codec("(2 * bound)", "step(bound)")
    program = "import compressors, numpy; compressors.compress(numpy.ones(9, 'f4'), 'blk.c', abs_bound=1)"
    subprocess.run([sys.executable, "-c", program], check=True)


@needs_cc
def test_a_missing_compiler_makes_it_unavailable(c_codec, monkeypatch):
    monkeypatch.setenv("CC", "absent-cc -w")
    with pytest.raises(UnavailableError, match="no compiler absent-cc") as caught:
        compressors.create("blk.c")
    assert not isinstance(caught.value, BuildError)
    assert compressors.create("blk.c", compiler="cc").label == "Blk"


@needs_cc
def test_a_library_of_the_users_own_build(c_codec):
    command = ["cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{compressors.get_include()}"]
    subprocess.run([*command, "blk.c", "-o", "libblk.so", "-lm"], check=True)
    stream = compressors.compress(FIELD, "./libblk.so", abs_bound=0.01)
    assert_within_bound(FIELD, compressors.decompress(stream, codec="./blk.c"), 0.01)
    header, payload = unpack(stream)
    with pytest.raises(StreamError, match="the payload ends early"):
        compressors.decompress(pack(header, payload[:-1]), codec="./libblk.so")
    with pytest.raises(StreamError, match="never takes from a stream"):
        compressors.decompress(
            pack(replace(header, options={"compiler": "./run-me"}), payload), codec="./blk.c"
        )
    with pytest.raises(CodecError, match="built already"):
        compressors.create("./libblk.so", flags="-O0")


@pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
def test_options_the_job_and_messages_cross_the_interface():
    write(
        "echo.cpp",
        """#include <cstdio>
        #include "gpress_codec.h"
        static const gpress_option options[] = {{"level", "3"}, {"mode", "fast"}, {"on", "true"}, {}};
        static const gpress_codec_info info = {
          1, "Echo", GPRESS_LOSSLESS, GPRESS_CPU, GPRESS_INT16, 2, 3, options};
        const gpress_codec_info* gpress_info() { return &info; }
        uint64_t gpress_max_payload(const gpress_job*) { return 8; }
        int gpress_create(const gpress_job* job, void**, char* message) {
          snprintf(message, GPRESS_MESSAGE_BYTES, "%d %d %d %s %s %s", job->dtype == GPRESS_INT16,
            int(job->shape[0]), int(job->count), gpress_option_value(job, "level"),
            gpress_option_value(job, "mode"), gpress_option_value(job, "on"));
          return job->dimensions == 2 ? GPRESS_REFUSED : GPRESS_OK;
        }
        extern "C" void in_c();
        void gpress_destroy(void*) { in_c(); }
        int gpress_compress(void*, const void*, void*, uint64_t*, void*, char*) { return GPRESS_OK; }
        int gpress_decompress(void*, const void*, uint64_t, void*, void*, char*) { return 1; }
        """,
    )
    write("plain.c", "void in_c(void) {}")
    recipe = {"sources": "plain.c", "flags": ["-std=c++17", "-Werror"]}
    codec = compressors.create("echo.cpp", level=9, on=False, **recipe)
    assert codec.options_for_stream() == {"level": 9, "mode": "fast", "on": False}
    assert "2 to 3 dimensions" in codec.unsupported((4,), np.dtype("i2"))
    with pytest.raises(compressors.BoundError, match=r"gpress_create: 1 4 20 9 fast false$"):
        codec.prepare((4, 5), "i2")
    with pytest.raises(CodecError, match="it reports -1 bytes"):
        compressors.compress(np.zeros((2, 2, 2), "i2"), "echo.cpp", **recipe)
    with pytest.raises(CodecError, match="Did you mean 'level'"):
        compressors.create("echo.cpp", levle=1, **recipe)
