"""A toy compressor that is called like one of the peers, by the name of its file, and prints alike."""

import itertools
import math
import os
import pickle
import sys
import zlib
from array import array
from pathlib import Path


def read(path, code="f"):
    return array(code, Path(path).read_bytes())


def compress(values, bound, path):
    codes = array("q", (round(value / bound) for value in values))
    Path(path).write_bytes(zlib.compress(pickle.dumps((values.typecode, bound, codes))))


def decompress(stream, path):
    code, bound, codes = pickle.loads(zlib.decompress(Path(stream).read_bytes()))
    Path(path).write_bytes(array(code, (each * bound for each in codes)).tobytes())


def cuszi(*arguments):
    flags = dict(itertools.pairwise(arguments))
    if "-z" in arguments:
        values = read(flags["-i"])
        assert math.prod(map(int, (flags.get("-l") or flags["--dim3"]).split("x"))) == len(values)
        compress(values, float(flags["-e"]) * (max(values) - min(values)), flags["-i"] + ".cusza")
        print("  (subtotal)  1.000000  9.99\n\x1b[2m\x1b[0m  (total)\x1b[0m   2.500000  9.99")
    else:
        decompress(flags["-i"], Path(flags["-i"]).with_suffix(".cuszx"))
        print("  huff-dec  3.000000  9.99\n  (total)   4.000000  9.99")


def fzgpu(path, x, y, z, relative):
    values = [*read(path)]
    values += [0.0] * (-len(values) % 2048)
    bound = float(relative) * (max(values) - min(values))
    print("pre-quantization verification " + ("fail" if bound < 1e-6 else "succeed!"))
    print(f"compressed size: {round(bound * 1e6) + 1}")  # which tells the tests its bound
    print("compression e2e time: 2e-05 s\ndecompression e2e time: 3e-05 s")


def sleek(source, target, relative, original=None):
    """As the real one, it stores no bound, and rounds it down to a power of two."""
    values = read(original or source, code := "f" if "single" in name else "d")
    step = 2.0 ** math.frexp(array(code, [float(relative) * (max(values) - min(values))])[0])[1]
    if original:
        result = array(code, (each * step for each in read(source, "i")))
    else:
        result = array("i", (round(value / step) for value in values))
    Path(target).write_bytes(result.tobytes())


name, arguments = Path(sys.argv[0]).name, sys.argv[1:]
with open(os.environ["STAND_IN_LOG"], "a") as log:
    print(name, *arguments, file=log)
if name in ("cuszi", "cuszhi"):
    cuszi(*arguments)
elif name == "fz-gpu":
    fzgpu(*arguments)
elif name.startswith("sleek") or name.endswith(".exe"):
    if name.endswith("lossy"):
        sleek(*arguments)
    elif name == "speed-gpu-compress.exe":
        sys.exit("CUDA error 700 on line 318: an illegal memory access was encountered")
    else:
        Path(arguments[1]).write_bytes(Path(arguments[0]).read_bytes()[::-1])
    if not name.endswith(".exe") or arguments[2:] == ["y"]:
        print("decoding time: 0.000456 s" if "decompress" in name else "encoding time: 0.000727 s")
elif "_rel_" in name:
    Path(arguments[1]).write_bytes(Path(arguments[0]).read_bytes())
    print("lc comp ecltime,  0.001\nlc decomp ecltime,  0.002")
elif "decompress" in name:
    decompress(*arguments)
    print(*(f"lc decomp ecltime,  {seconds}" for seconds in (9, 0.004, 0.005, 0.006)), sep="\n")
else:
    compress(read(arguments[0], "f" if name.startswith("f32") else "d"), float(arguments[2]), arguments[1])
    print(*(f"lc comp ecltime,  {seconds}" for seconds in (9, 0.001, 0.002, 0.003)), sep="\n")
