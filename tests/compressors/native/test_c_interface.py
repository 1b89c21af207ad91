"""Streams are read without Python."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import compressors
from compressors.stream import container
from tests.command import run_gpress
from tests.compressors.native import c_interface, fuzz
from tests.helpers import waves

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="there is no compiler to build the C++")


def test_frozen_streams():
    read = 0
    for path in c_interface.frozen_streams():
        header, _ = container.unpack(stream := path.read_bytes())
        if header.codec in ("cuszp", "cuszi") and header.dtype.kind == "f" and not header.wrapper:
            np.testing.assert_array_equal(
                c_interface.decode(stream), compressors.decompress(stream), path.name
            )
            read += 1
    assert read > 30


@pytest.mark.parametrize(
    ("data", "codec", "bound", "message"),
    [
        (waves((9, 9)), "zstd", {}, "only streams of cuszp and cuszi"),
        (waves((9, 9), "f2"), "cuszp", {"mode": "lossless"}, "only streams of float32 and float64"),
        (waves((9, 9)), "cuszi", {"pw_rel_bound": 0.1}, "logarithmic wrapper"),
    ],
)
def test_streams_that_need_python(data, codec, bound, message):
    with pytest.raises(compressors.CodecError, match=message):
        c_interface.decode(compressors.compress(data, codec, **bound))


def test_forged_streams():
    outcomes = sum((fuzz.forge_streams(seed, "cpu") for seed in range(0, 60, 3)), start=fuzz.Counter())
    assert min(outcomes["refused"], outcomes["decoded"]) > 10


def test_example_decodes_a_file_in_slabs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header, library = (run_gpress(f"where {what}".split()).strip() for what in ("c-header", "c-library"))
    source = Path(__file__).parents[3] / "examples/decode.c"
    flags = f"-I{header}", f"-L{library}", "-lgpress_native", f"-Wl,-rpath,{library}"
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", source, "-o", "decode", *flags], check=True)

    data = waves((50, 40, 9)).T
    data[:, 3] = -999
    np.save("x.npy", data)
    run_gpress(
        [
            "compress",
            "x.npy",
            "x.gprs",
            "--codec",
            "cuszi",
            "--abs",
            "1e-2",
            "--fill-value",
            "-999",
            "--slab-size",
            "20kB",
        ]
    )
    assert subprocess.check_output(["./decode", "x.gprs", "x.raw"]) == b"float32 50x40x9, transposed\n"
    assert Path("x.raw").read_bytes() == compressors.decompress(Path("x.gprs").read_bytes()).T.tobytes()

    Path("x.gprs").write_bytes(Path("x.gprs").read_bytes()[:-9])
    assert b"checksum" in subprocess.run(["./decode", "x.gprs", "y.raw"], capture_output=True).stderr
